/* The state of MPI in this process, for the files that start, end and describe it. */
#ifndef RANKLAB_MPI_PROCESS_H
#define RANKLAB_MPI_PROCESS_H

#include "adapter.h"

#include <pthread.h>

/* As ENTER, for the functions that may be called before MPI_Init and after MPI_Finalize. */
#define ENTER_ANY_TIME()                                                                           \
    __attribute__((cleanup(call_leave))) struct call call_frame;                                   \
    call_enter_any_time(&call_frame, __func__, __builtin_return_address(0))

void call_enter_any_time(struct call *call, const char *name, const void *return_address);

/* For clocks, which any thread may use at any time. False if the runner cannot be asked now. */
bool call_try_enter(struct call *call, const char *name, const void *return_address);

/* Connects, unless that has been done. */
void process_connect(void);

/* From now on, a bad address within a call is reported as that call's error. */
void call_catch_faults(void);

struct process {
    _Atomic enum { BEFORE_INIT, RUNNING, FINALIZED } phase;
    int rank, size;
    bool simulated, buffered;
    int64_t phase_site; /* of MPI_Init, and then of MPI_Finalize */
    pthread_t main_thread;
    int thread_level;
    bool wants_multiple; /* it asked for MPI_THREAD_MULTIPLE, and got less */
};

extern struct process process;

void handles_report_leaks(void);

#endif
