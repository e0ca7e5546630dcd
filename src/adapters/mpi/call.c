/* The call that is being made: who may make it, what it asks the runner, and how it fails. */
#include "process.h"

#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { LONGEST_MESSAGE = 4096, SITE_TEXTS = 4 };

struct process process;

static _Thread_local struct call *current;
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER; /* held during a thread's outermost call */

static void push(struct call *call, const char *name, const void *return_address)
{
    *call = (struct call){name, return_address, current};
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

void call_enter(struct call *call, const char *name, const void *return_address)
{
    call_enter_any_time(call, name, return_address);
    if (process.phase == BEFORE_INIT)
        fail("rank_error", "it is called before MPI_Init");
    if (process.phase == FINALIZED)
        fail("rank_error", "it is called after %s", site_text(process.phase_site));
}

void call_leave(struct call *call)
{
    current = call->outer;
    if (!current)
        pthread_mutex_unlock(&turn);
}

void process_connect(void)
{
    if (process.size > 0)
        return;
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
    static char texts[SITE_TEXTS][PATH_MAX];
    static size_t used;
    char *text = texts[used++ % SITE_TEXTS];
    struct value results = ask_at(site, CLIENT_WORLD, "describe", NIL).results;
    struct value where = value_item(results, 0), call = value_item(results, 1);
    (void)snprintf(text, PATH_MAX, "%.*s at %.*s", (int)call.length, call.bytes, (int)where.length,
                   where.bytes);
    return text;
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

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size ? size : 1);
    if (!memory)
        fail("no_memory", "there is no memory for %zu times %zu bytes", count, size);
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
