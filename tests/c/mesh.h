/* Worlds on loopback for the tests: their ranks, ranks in other processes, and bare sockets. */
#ifndef TESTS_MESH_H
#define TESTS_MESH_H

#include "check.h"

enum { MESH_RANKS = 4 };

/* The one world of a test. Its ports are held, with nothing listening, until mesh_close, so a rank
 * can start late or restart without another program taking its port. */
extern struct mesh {
    int size;
    int ports[MESH_RANKS];
    int holders[MESH_RANKS];
    char peers[MESH_RANKS * 32];
    ranklab_transport *ranks[MESH_RANKS];
} mesh;

void mesh_reserve(int size);
/* Changes the host in one entry of the peer table, for ranks opened from now on. */
void mesh_rename(int rank, const char *host);
ranklab_tcp_options mesh_options(int rank);
ranklab_transport *mesh_open_with(ranklab_tcp_options options);
ranklab_transport *mesh_open(int rank);
/* Reserves and opens every rank, or with `in_process` claims every rank of a session. */
void mesh_open_all(int size, bool in_process);
void mesh_release(int rank);
void mesh_close(void);

/* A process that will run `run`, forked while the test has no threads and held until started. */
struct actor {
    pid_t pid;
    int gate;
};

struct actor actor_prepare(void (*run)(void));
void actor_start(const struct actor *actor);
/* Returns the wait status. */
int actor_wait(const struct actor *actor);
void actor_kill(const struct actor *actor);
_Noreturn void wait_to_be_killed(void);

/* Blocking sockets that know nothing of the library. */
int raw_connect(int rank);
int raw_listen(int rank);
void raw_write(int fd, const void *bytes, size_t length);
void raw_read(int fd, void *bytes, size_t length);
/* A header that claims `length`, and then `text`. */
void raw_frame(int fd, uint32_t source, uint64_t tag, uint32_t length, const char *text);
/* Waits for the other end to close, and closes. */
void raw_await_close(int fd);

#endif
