/* A forkserver is a single-threaded interpreter that has loaded ranklab and forks a child whenever
 * its worker asks, which is twenty times cheaper than starting an interpreter.
 *
 * Each child leads a process group. The forkserver reaps a child only when told to, so until then
 * the worker may signal it by number. When the worker's end of the channel closes, whatever
 * the reason, the forkserver kills every group and exits. */
#ifndef RANKLAB_FORKSERVER_H
#define RANKLAB_FORKSERVER_H

#include "values/values.h"

#include <limits.h>
#include <signal.h>
#include <stdatomic.h>

/* Where an interpreter that children.c started finds the socket to its parent. */
enum { PARENT_CHANNEL = 3 };

/* The descriptors that go with a request to fork. The streams may be left out. */
enum { FD_CONFIG, FD_FOLDER, FD_FIRST_STREAM, MOST_FDS = FD_FIRST_STREAM + 3 };

/* A request is a pid_t: 0 to fork, else the child to kill and reap. The answer is an int: the
 * new pid or the wait status, or else minus an errno value. */

/* Asks a child where it is. Asked twice, it answers even from inside a C function. */
#define LOCATE_SIGNAL SIGUSR2
#if defined(__SANITIZE_THREAD__) /* it holds other signals back until a library call */
#undef LOCATE_SIGNAL
#define LOCATE_SIGNAL SIGSYS
#endif

/* The start of the memory file FD_CONFIG, which both sides map; the config follows it. The child
 * writes it, and it outlasts the child. */
struct child_state {
    struct determinism determinism;
    int exec_error;
    atomic_bool located; /* set after the next two */
    site where;
    char file[PATH_MAX];
};

/* In a forkserver: serves requests on `channel`. Returns only in a child, with its descriptors (-1
 * for one that was left out). */
void forkserver_serve(int channel, int fds[MOST_FDS]);

#endif
