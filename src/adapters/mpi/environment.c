/* Starting and ending MPI, and what a program can ask about it. */
#include "adapters/client/python.h"
#include "comm.h"
#include "process.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void start(int thread_level)
{
    if (process.phase != BEFORE_INIT)
        fail("rank_error", "MPI can be started only once, and this is after %s",
             site_text(process.phase_site));
    process.phase_site = call_site(NULL);
    process.main_thread = pthread_self();
    process.id = getpid();
    process.thread_level = thread_level;
    process.phase = RUNNING;
    call_catch_faults();
    errhandlers_init();
    infos_init();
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

/* A program that gets less than it asked for may give up, or go on as if it had not; either would
 * look like its own fault. Only mpi4py, which asks for every script, is granted less. */
int MPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    ENTER_ANY_TIME();
    (void)argc, (void)argv;
    check_pointer(provided, "provided");
    if (required < MPI_THREAD_SINGLE || required > MPI_THREAD_MULTIPLE)
        fail("invalid_argument", "required is %d, which is no level of thread support", required);
    if (required == MPI_THREAD_MULTIPLE && !python_is_loaded())
        fail("unsupported", "ranklab does not support MPI_THREAD_MULTIPLE\n\n"
                            "  next: if no two threads call MPI at once, ask for "
                            "MPI_THREAD_SERIALIZED");
    *provided = required == MPI_THREAD_MULTIPLE ? MPI_THREAD_SERIALIZED : required;
    start(*provided);
    process.wants_multiple = required == MPI_THREAD_MULTIPLE;
    return MPI_SUCCESS;
}

/* The runner takes a rank whose last site is this one to have finalized. */
int MPI_Finalize(void)
{
    ENTER();
    attributes_delete(comm_of(MPI_COMM_SELF));
    attributes_delete(comm_of(MPI_COMM_WORLD));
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

/* Any thread may ask these at any time, so they wait for no other call unless they must fail. */
#define ANSWER(place, value) answer(place, value, #place, __func__, __builtin_return_address(0))

static int answer(int *place, int value, const char *name, const char *function,
                  const void *return_address)
{
    if (place) {
        *place = value;
        return MPI_SUCCESS;
    }
    struct call call;
    call_enter_any_time(&call, function, return_address);
    fail("invalid_argument", "%s is NULL", name);
}

int MPI_Initialized(int *flag)
{
    return ANSWER(flag, process.phase != BEFORE_INIT);
}

int MPI_Finalized(int *flag)
{
    return ANSWER(flag, process.phase == FINALIZED);
}

int MPI_Query_thread(int *provided)
{
    return ANSWER(provided, process.thread_level);
}

int MPI_Is_thread_main(int *flag)
{
    return ANSWER(flag, is_main_thread());
}

int MPI_Get_version(int *version, int *subversion)
{
    ANSWER(version, MPI_VERSION);
    return ANSWER(subversion, MPI_SUBVERSION);
}

int give_text(const char *text, char *place, int *length)
{
    check_pointer(place, "the place for the text");
    check_pointer(length, "resultlen");
    *length = (int)strlen(text);
    memcpy(place, text, strlen(text) + 1);
    return MPI_SUCCESS;
}

int MPI_Get_library_version(char *version, int *resultlen)
{
    ENTER_ANY_TIME();
    return give_text("ranklab's MPI adapter", version, resultlen);
}

int MPI_Get_processor_name(char *name, int *resultlen)
{
    ENTER();
    char host[MPI_MAX_PROCESSOR_NAME] = "";
    gethostname(host, sizeof host - 1);
    return give_text(host, name, resultlen);
}

int MPI_Comm_get_parent(MPI_Comm *parent)
{
    ENTER();
    check_pointer(parent, "parent");
    *parent = MPI_COMM_NULL;
    return MPI_SUCCESS;
}

int MPI_Alloc_mem(MPI_Aint size, MPI_Info info, void *baseptr)
{
    ENTER();
    check_count(size, "size");
    check_info(info);
    check_pointer(baseptr, "baseptr");
    *(void **)baseptr = allocate((size_t)size, 1);
    return MPI_SUCCESS;
}

int MPI_Free_mem(void *base)
{
    ENTER();
    free(base);
    return MPI_SUCCESS;
}

int MPI_Pcontrol(const int level, ...)
{
    (void)level;
    return MPI_SUCCESS;
}
