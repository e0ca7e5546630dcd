/* Starting and ending MPI, and what a program can ask about it. */
#include "process.h"

#include <stdio.h>
#include <stdlib.h>

/* Weak until each has its file. */
__attribute__((weak)) void datatypes_init(void)
{
}
__attribute__((weak)) void ops_init(void)
{
}
__attribute__((weak)) void comms_init(int world_rank, int world_size)
{
    (void)world_rank, (void)world_size;
}
__attribute__((weak)) void requests_finalize(void)
{
}

static void start(int thread_level)
{
    if (process.phase != BEFORE_INIT)
        fail("rank_error", "MPI can be started only once, and this is after %s",
             site_text(process.phase_site));
    process.phase_site = call_site(NULL);
    process.main_thread = pthread_self();
    process.thread_level = thread_level;
    process.phase = RUNNING;
    call_catch_faults();
    datatypes_init();
    ops_init();
    comms_init(process.rank, process.size);
    ask(CLIENT_WORLD, "mark", NIL);
}

int MPI_Init(int *argc, char ***argv)
{
    ENTER_ANY_TIME();
    (void)argc, (void)argv;
    start(MPI_THREAD_SINGLE);
    return MPI_SUCCESS;
}

/* The runner takes a rank whose last site is this one to have finalized. */
int MPI_Finalize(void)
{
    ENTER();
    requests_finalize();
    handles_report_leaks();
    process.phase_site = call_site(NULL);
    ask(CLIENT_WORLD, "mark", NIL);
    process.phase = FINALIZED;
    return MPI_SUCCESS;
}

int MPI_Abort(MPI_Comm comm, int errorcode)
{
    ENTER_ANY_TIME();
    (void)comm;
    fail("rank_error", "the program gave up, with error code %d", errorcode);
}
