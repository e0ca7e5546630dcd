#include "faults.h"

#include "base/hash.h"

#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

/* Relaxed throughout, or these would order the threads and hide races from the sanitizer. */
#define ADD(counter, amount) atomic_fetch_add_explicit(&(counter), amount, memory_order_relaxed)
#define GET(variable) atomic_load_explicit(&(variable), memory_order_relaxed)

static atomic_long allocations, threads, calls, first_failure, end_of_failures, dice, late_lookups;
static atomic_size_t largest, cap;
static atomic_bool interrupting, slow_name_released;

long live_allocations(void)
{
    return allocations;
}

long live_threads(void)
{
    return threads;
}

size_t largest_allocation(void)
{
    return largest;
}

void fail_calls(long nth, long run)
{
    calls = 0;
    first_failure = nth;
    end_of_failures = nth + run;
}

bool stop_failing(void)
{
    end_of_failures = 0;
    return calls > first_failure;
}

void interrupt_calls(bool on)
{
    interrupting = on;
}

void cap_allocations(size_t bytes)
{
    cap = bytes;
}

void release_slow_name(void)
{
    slow_name_released = true;
}

static bool fails(int code)
{
    if (GET(end_of_failures) == 0)
        return false;
    long number = ADD(calls, 1);
    if (number < GET(first_failure) || number >= GET(end_of_failures))
        return false;
    errno = code;
    return true;
}

static uint64_t roll(void)
{
    return hash_scramble((uint64_t)ADD(dice, 1));
}

static bool interrupted(void)
{
    if (!GET(interrupting) || roll() % 2 == 0)
        return false;
    errno = EINTR;
    return true;
}

static bool interrupted_or_fails(int code)
{
    return interrupted() || fails(code);
}

static size_t shortened(size_t length)
{
    return GET(interrupting) && length > 1 ? 1 + roll() % length : length;
}

static bool allocation_fails(size_t size)
{
    if (size > GET(largest))
        atomic_store_explicit(&largest, size, memory_order_relaxed);
    if (GET(cap) == 0 || size <= GET(cap))
        return fails(ENOMEM);
    errno = ENOMEM;
    return true;
}

static void *counted(void *block)
{
    ADD(allocations, block != NULL);
    return block;
}

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses): the linker's names
#define WRAP(type, name, parameters)                                                               \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters

#define WRAP_FAILING(name, failure, parameters, ...)                                               \
    WRAP(int, name, parameters)                                                                    \
    {                                                                                              \
        return failure ? -1 : __real_##name(__VA_ARGS__);                                          \
    }

WRAP(void *, malloc, (size_t size))
{
    return allocation_fails(size) ? NULL : counted(__real_malloc(size));
}

WRAP(void *, calloc, (size_t count, size_t size))
{
    return allocation_fails(count * size) ? NULL : counted(__real_calloc(count, size));
}

WRAP(void *, aligned_alloc, (size_t alignment, size_t size))
{
    return allocation_fails(size) ? NULL : counted(__real_aligned_alloc(alignment, size));
}

WRAP(void *, realloc, (void *block, size_t size))
{
    if (allocation_fails(size))
        return NULL;
    return block ? __real_realloc(block, size) : counted(__real_realloc(block, size));
}

WRAP(void *, reallocarray, (void *block, size_t count, size_t size))
{
    return __wrap_realloc(block, count * size);
}

WRAP(char *, strdup, (const char *text))
{
    return allocation_fails(strlen(text) + 1) ? NULL : counted(__real_strdup(text));
}

WRAP(void, free, (void *block))
{
    ADD(allocations, block ? -1 : 0);
    __real_free(block);
}

WRAP(int, pthread_create, (pthread_t * thread, void *attributes, void *(*run)(void *), void *with))
{
    int code = fails(EAGAIN) ? EAGAIN : __real_pthread_create(thread, attributes, run, with);
    ADD(threads, code == 0);
    return code;
}

WRAP(int, pthread_join, (pthread_t thread, void **result))
{
    ADD(threads, -1);
    return __real_pthread_join(thread, result);
}

WRAP_FAILING(socket, fails(EMFILE), (int family, int type, int protocol), family, type, protocol)
WRAP_FAILING(bind, fails(ENOBUFS), (int fd, void *name, socklen_t size), fd, name, size)
WRAP_FAILING(listen, fails(EADDRINUSE), (int fd, int backlog), fd, backlog)
WRAP_FAILING(connect, fails(EADDRNOTAVAIL), (int fd, void *name, socklen_t size), fd, name, size)
WRAP_FAILING(getsockname, fails(ENOBUFS), (int fd, void *name, void *size), fd, name, size)
WRAP_FAILING(getpeername, fails(ENOBUFS), (int fd, void *name, void *size), fd, name, size)
WRAP_FAILING(epoll_create1, fails(EMFILE), (int flags), flags)
WRAP_FAILING(eventfd, fails(EMFILE), (unsigned count, int flags), count, flags)
WRAP_FAILING(accept4, interrupted_or_fails(EMFILE), (int fd, void *name, void *size, int flags), fd,
             name, size, flags)
WRAP_FAILING(setsockopt, fails(ENOMEM), (int fd, int level, int name, void *value, socklen_t size),
             fd, level, name, value, size)
WRAP_FAILING(epoll_ctl, action != EPOLL_CTL_DEL && fails(ENOMEM),
             (int epoll, int action, int fd, void *event), epoll, action, fd, event)
WRAP_FAILING(epoll_wait, interrupted(), (int epoll, void *events, int most, int wait), epoll,
             events, most, wait)
WRAP_FAILING(poll, interrupted_or_fails(ENOMEM), (void *fds, nfds_t count, int wait), fds, count,
             wait)
WRAP_FAILING(ppoll, interrupted_or_fails(ENOMEM), (void *fds, nfds_t count, void *wait, void *mask),
             fds, count, wait, mask)

WRAP(ssize_t, getrandom, (void *bytes, size_t length, unsigned flags))
{
    return interrupted_or_fails(ENOSYS) ? -1 : __real_getrandom(bytes, shortened(length), flags);
}

WRAP(ssize_t, recv, (int fd, void *bytes, size_t length, int flags))
{
    return interrupted_or_fails(ENOMEM) ? -1 : __real_recv(fd, bytes, shortened(length), flags);
}

WRAP(ssize_t, send, (int fd, const void *bytes, size_t length, int flags))
{
    return interrupted_or_fails(ENOBUFS) ? -1 : __real_send(fd, bytes, shortened(length), flags);
}

WRAP(ssize_t, sendmsg, (int fd, const struct msghdr *parts, int flags))
{
    if (GET(interrupting))
        return __wrap_send(fd, parts->msg_iov->iov_base, parts->msg_iov->iov_len, flags);
    return fails(ENOBUFS) ? -1 : __real_sendmsg(fd, parts, flags);
}

WRAP(int, getaddrinfo,
     (const char *host, const char *port, const struct addrinfo *hints, struct addrinfo **list))
{
    if (fails(ENOMEM))
        return EAI_MEMORY;
    struct addrinfo numeric = *hints;
    numeric.ai_flags |= AI_NUMERICHOST;
    int code = __real_getaddrinfo(host, port, &numeric, list);
    if (code == 0 || (hints->ai_flags & AI_NUMERICHOST))
        return code;
    while (strcmp(host, "slow.test") == 0 && !slow_name_released)
        usleep(1000);
    if (strcmp(host, "dual.test") == 0 && __real_getaddrinfo("::1", port, &numeric, list) == 0)
        return __real_getaddrinfo("127.0.0.1", port, &numeric, &(*list)->ai_next);
    if (strcmp(host, "v4.test") == 0 ||
        (strcmp(host, "late.test") == 0 && ADD(late_lookups, 1) >= 2))
        return __real_getaddrinfo("127.0.0.1", port, &numeric, list);
    return EAI_NONAME;
}
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses)
