/* The state of MPI in this process, for the files that start, end and describe it. */
#ifndef RANKLAB_MPI_PROCESS_H
#define RANKLAB_MPI_PROCESS_H

#include "adapter.h"

#include <pthread.h>
#include <sys/types.h>

/* As ENTER, for the functions that may be called before MPI_Init and after MPI_Finalize. */
#define ENTER_ANY_TIME()                                                                           \
    __attribute__((cleanup(call_leave))) struct call call_frame;                                   \
    call_enter_any_time(&call_frame, __func__, __builtin_return_address(0))

void call_enter_any_time(struct call *call, const char *name, const void *return_address);

/* For clocks, which any thread may use at any time. False if the runner cannot be asked now. */
bool call_try_enter(struct call *call, const char *name, const void *return_address);

/* From now on, a bad address within a call is reported as that call's error. */
void call_catch_faults(void);

struct process {
    _Atomic enum { BEFORE_INIT, RUNNING, FINALIZED } phase;
    int rank, size;
    bool simulated, buffered;
    int64_t phase_site; /* of MPI_Init, and then of MPI_Finalize */
    pid_t id;
    pthread_t main_thread;
    int thread_level;
    bool wants_multiple; /* it asked for MPI_THREAD_MULTIPLE, and got less */
};

extern struct process process;

/* In the thread that called MPI_Init, and not in a child that it forked. */
bool is_main_thread(void);

void handles_report_leaks(void);

void errhandlers_init(void);
void errhandler_retain(MPI_Errhandler handle);
void errhandler_release(MPI_Errhandler handle);
void errhandler_call(MPI_Errhandler handle, MPI_Comm comm, int code);

void infos_init(void);
/* Fails unless it is MPI_INFO_NULL or an info object. */
void check_info(MPI_Info info);

#endif
