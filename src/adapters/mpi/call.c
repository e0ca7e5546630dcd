/* The call that is being made: who may make it, what it asks the runner, and how it fails. */
#include "adapters/client/python.h"
#include "base/vector.h"
#include "process.h"

#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { LONGEST_MESSAGE = 4096 };

struct process process;

static atomic_int callers; /* threads in a call that the thread level restricts */
static _Thread_local struct call *current;
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER; /* held during a thread's outermost call */

static void push(struct call *call, const char *name, const void *return_address)
{
    *call = (struct call){name, return_address, current, false};
    current = call;
}

void call_enter_any_time(struct call *call, const char *name, const void *return_address)
{
    if (!current)
        pthread_mutex_lock(&turn);
    push(call, name, return_address);
}

bool call_try_enter(struct call *call, const char *name, const void *return_address)
{
    if (process.phase != RUNNING || current || pthread_mutex_trylock(&turn) != 0)
        return false;
    push(call, name, return_address);
    return true;
}

bool is_main_thread(void)
{
    return process.id == getpid() && pthread_equal(pthread_self(), process.main_thread);
}

/* Another Python thread might yet make the call that this one waits for, and the runner would see a
 * deadlock. So a script that was promised that is refused as soon as it has a second thread. */
static const char NEEDS_MULTIPLE[] =
    "the script has several threads, and ranklab does not support MPI_THREAD_MULTIPLE\n\n"
    "  next: if no two of them call MPI at once, set mpi4py.rc.thread_level = \"serialized\" "
    "before MPI is imported";

void call_enter(struct call *call, const char *name, const void *return_address)
{
    bool outermost = !current, crowded = outermost && callers++ > 0;
    bool needs_multiple = outermost && process.wants_multiple && python_stop_other_threads();
    call_enter_any_time(call, name, return_address);
    call->counted = outermost;
    if (needs_multiple)
        fail("unsupported", "%s", NEEDS_MULTIPLE);
    if (crowded)
        fail("rank_error", "another thread was in an MPI call, which needs MPI_THREAD_MULTIPLE");
    if (process.phase == BEFORE_INIT)
        fail("rank_error", "it is called before MPI_Init");
    if (process.phase == FINALIZED)
        fail("rank_error", "it is called after %s", site_text(process.phase_site));
    if (process.thread_level < MPI_THREAD_SERIALIZED &&
        !pthread_equal(pthread_self(), process.main_thread))
        fail("rank_error", "this thread did not start MPI, so it may call it only if "
                           "MPI_Init_thread asked for MPI_THREAD_SERIALIZED");
}

void call_leave(struct call *call)
{
    if (!call->outer && process.phase == RUNNING)
        requests_deliver_freed();
    current = call->outer;
    if (call->counted)
        callers--;
    if (!current)
        pthread_mutex_unlock(&turn);
}

static void process_connect(void)
{
    if (process.size > 0)
        return;
    /* MPICH's mpiexec would hand the rank's one connection to each of its processes. */
    if (getenv("PMI_FD"))
        client_give_up("mpiexec started this process, but ranklab takes the place of mpiexec");
    struct value welcome = client_connect();
    process.rank = (int)value_field(welcome, "rank").integer;
    process.size = (int)value_field(welcome, "size").integer;
    process.simulated = value_field(welcome, "simulated").boolean;
    process.buffered = value_field(welcome, "buffered").boolean;
}

bool nothing_is_buffered(void)
{
    return !process.buffered;
}

const char *call_name(void)
{
    return current->name;
}

int64_t call_site(const char *type)
{
    process_connect();
    return client_site(current->return_address, current->name, type);
}

struct answer ask_at(int64_t site, int64_t object, const char *method, struct value arguments)
{
    struct answer answer = client_call(site, object, method, arguments);
    if (answer.error.kind != VALUE_NIL)
        client_fail(site, NULL, NULL);
    return answer;
}

struct answer ask(int64_t object, const char *method, struct value arguments)
{
    return ask_at(call_site(NULL), object, method, arguments);
}

const char *site_text(int64_t site)
{
    static VECTOR(char *) texts; /* by site */
    while (texts.count <= (size_t)site) {
        char **slot = VECTOR_PUSH(texts);
        if (!slot)
            client_give_up("no memory for a site");
        *slot = NULL;
    }
    if (!texts.items[site]) {
        struct value results = ask_at(site, CLIENT_WORLD, "describe", NIL).results;
        struct value where = value_item(results, 0), call = value_item(results, 1);
        size_t room = call.length + where.length + sizeof " at ";
        texts.items[site] = allocate(room, 1);
        (void)snprintf(texts.items[site], room, "%.*s at %.*s", (int)call.length, call.bytes,
                       (int)where.length, where.bytes);
    }
    return texts.items[site];
}

void fail(const char *kind, const char *format, ...)
{
    static char message[LONGEST_MESSAGE];
    int used = snprintf(message, sizeof message, "%s: ", current->name);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message + used, sizeof message - (size_t)used, format, arguments);
    va_end(arguments);
    client_fail(call_site(NULL), kind, message);
}

void check_pointer(const void *pointer, const char *name)
{
    if (!pointer)
        fail("invalid_argument", "%s is NULL", name);
}

void check_count(int64_t count, const char *name)
{
    if (count < 0)
        fail("invalid_argument", "%s is %lld, and must not be negative", name, (long long)count);
}

/* In a program built with LeakSanitizer. Some of the adapter's objects are never freed. */
// NOLINTNEXTLINE(bugprone-reserved-identifier)
__attribute__((weak, visibility("default"))) void __lsan_ignore_object(const void *memory);

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size ? size : 1);
    if (!memory)
        fail("no_memory", "there is no memory for %zu times %zu bytes", count, size);
    if (__lsan_ignore_object)
        __lsan_ignore_object(memory);
    return memory;
}

static struct sigaction earlier_segv, earlier_bus;

/* The process ends here, so it does not matter that `fail` is not safe in a handler. */
static void on_fault(int number, siginfo_t *info, void *context)
{
    if (current && info->si_code > 0)
        fail("invalid_argument",
             "it crashed on memory that the program may not use (%s)\n\n"
             "  next: a count is probably larger than its buffer, or a pointer is wrong",
             number == SIGBUS ? "SIGBUS" : "SIGSEGV");
    const struct sigaction *earlier = number == SIGBUS ? &earlier_bus : &earlier_segv;
    if (earlier->sa_flags & SA_SIGINFO) {
        earlier->sa_sigaction(number, info, context);
    } else {
        sigaction(number, earlier, NULL);
        (void)raise(number);
    }
}

void call_catch_faults(void)
{
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigaction(SIGSEGV, &action, &earlier_segv);
    sigaction(SIGBUS, &action, &earlier_bus);
}
