/* `core.streams`: pipes, socket pairs, and TCP sockets on 127.0.0.1. Failures return nil and a
 * reason. */
#include "streams.h"

#include "binding/modules.h"

#include <errno.h>
#include <fcntl.h>
#include <lauxlib.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdbool.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

enum { READ_BYTES = 65536 };

static const char METATABLE[] = "ranklab.stream";

int *stream_push(lua_State *L)
{
    int *fd = lua_newuserdatauv(L, sizeof *fd, 0);
    *fd = -1;
    luaL_setmetatable(L, METATABLE);
    return fd;
}

int stream_check(lua_State *L, int index)
{
    return *(int *)luaL_checkudata(L, index, METATABLE);
}

int stream_result(lua_State *L, int code)
{
    errno = code;
    return luaL_fileresult(L, code == 0, NULL);
}

/* Closes what the failed call had opened, which the collector may not reach for long. */
static int fail_and_close(lua_State *L, int *fd)
{
    int code = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    return stream_result(L, code);
}

static int stream_close(lua_State *L)
{
    int *fd = luaL_checkudata(L, 1, METATABLE);
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    return 0;
}

static int stream_reset(lua_State *L)
{
    struct linger at_once = {.l_onoff = 1};
    (void)setsockopt(stream_check(L, 1), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    return stream_close(L);
}

static int stream_read(lua_State *L)
{
    char bytes[READ_BYTES];
    ssize_t got = read(stream_check(L, 1), bytes, sizeof bytes);
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
        return 0;
    lua_pushlstring(L, bytes, got < 0 ? 0 : (size_t)got);
    return 1;
}

/* The whole wait for a program's call. The other streams are looked at last, so that whatever was
 * written to them before these bytes is noticed. */
static int stream_read_alone(lua_State *L)
{
    enum { FIRST_OTHER = 3, MOST_STREAMS = 4 };
    struct pollfd states[MOST_STREAMS] = {{.fd = stream_check(L, 1), .events = POLLIN}};
    nfds_t count = 1;
    for (int at = FIRST_OTHER; at <= lua_gettop(L) && count < MOST_STREAMS; at++)
        states[count++] = (struct pollfd){.fd = stream_check(L, at), .events = POLLIN};
    int ready = poll(states, count, (int)(luaL_checknumber(L, 2) * 1000));
    return ready == 1 && states[0].revents ? stream_read(L) : 0;
}

static int stream_write(lua_State *L)
{
    size_t length = 0;
    const char *bytes = luaL_checklstring(L, 2, &length);
    size_t done = (size_t)luaL_checkinteger(L, 3);
    while (done < length) {
        ssize_t sent = send(stream_check(L, 1), bytes + done, length - done, MSG_NOSIGNAL);
        if (sent >= 0)
            done += (size_t)sent;
        else if (errno == EAGAIN)
            break;
        else if (errno != EINTR)
            return stream_result(L, errno);
    }
    lua_pushinteger(L, (lua_Integer)done);
    return 1;
}

static int stream_undelivered(lua_State *L)
{
    int count = 0;
    struct pollfd state = {.fd = stream_check(L, 1)};
    bool broken = poll(&state, 1, 0) > 0 || ioctl(state.fd, SIOCOUTQ, &count) != 0;
    lua_pushinteger(L, broken ? 0 : count);
    return 1;
}

static int stream_wait(lua_State *L)
{
    struct pollfd state = {.fd = stream_check(L, 1), .events = POLLIN};
    lua_pushboolean(L, poll(&state, 1, (int)(luaL_checknumber(L, 2) * 1000)) > 0);
    return 1;
}

static int stream_connected(lua_State *L)
{
    struct pollfd state = {.fd = stream_check(L, 1), .events = POLLOUT};
    if (poll(&state, 1, 0) > 0 && (state.revents & (POLLERR | POLLHUP)))
        return 0;
    lua_pushboolean(L, state.revents != 0);
    return 1;
}

static void send_at_once(int fd)
{
    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

static struct sockaddr_in loopback(lua_Integer port)
{
    return (struct sockaddr_in){.sin_family = AF_INET,
                                .sin_port = htons((uint16_t)port),
                                .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

static int stream_accept(lua_State *L)
{
    int listener = stream_check(L, 1);
    int *fd = stream_push(L);
    do {
        *fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    } while (*fd < 0 && (errno == ECONNABORTED || errno == EINTR));
    if (*fd < 0)
        return errno == EAGAIN ? 0 : stream_result(L, errno);
    send_at_once(*fd);
    return 1;
}

static int open_bound(lua_State *L, int type, bool listens)
{
    struct sockaddr_in address = loopback(luaL_optinteger(L, 1, 0));
    int *fd = stream_push(L);
    *fd = socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (*fd < 0 || bind(*fd, (struct sockaddr *)&address, sizeof address) != 0 ||
        (listens && listen(*fd, SOMAXCONN) != 0) ||
        getsockname(*fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) != 0)
        return fail_and_close(L, fd);
    lua_pushinteger(L, ntohs(address.sin_port));
    return 2;
}

static int open_listener(lua_State *L)
{
    return open_bound(L, SOCK_STREAM, true);
}

static int bind_tcp(lua_State *L)
{
    return open_bound(L, SOCK_STREAM, false);
}

static int bind_udp(lua_State *L)
{
    return open_bound(L, SOCK_DGRAM, false);
}

static int dial(lua_State *L)
{
    struct sockaddr_in address = loopback(luaL_checkinteger(L, 1));
    int *fd = stream_push(L);
    *fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (*fd < 0 || (connect(*fd, (struct sockaddr *)&address, sizeof address) != 0 &&
                    errno != EINPROGRESS && errno != ECONNREFUSED))
        return fail_and_close(L, fd);
    send_at_once(*fd);
    return 1;
}

/* The first end is this process's, and blocks only if argument 1 says so. */
static int open_ends(lua_State *L, bool two_way)
{
    bool blocks = lua_toboolean(L, 1);
    int *near = stream_push(L), *far = stream_push(L), ends[2];
    if (two_way ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) : pipe2(ends, O_CLOEXEC))
        return stream_result(L, errno);
    *near = ends[0];
    *far = ends[1];
    return blocks || fcntl(*near, F_SETFL, O_NONBLOCK) == 0 ? 2 : stream_result(L, errno);
}

static int open_pipe(lua_State *L)
{
    return open_ends(L, false);
}

static int open_pair(lua_State *L)
{
    return open_ends(L, true);
}

static int open_memory(lua_State *L)
{
    int *fd = stream_push(L);
    *fd = memfd_create("ranklab-tensors", MFD_CLOEXEC);
    if (*fd < 0)
        return stream_result(L, errno);
    lua_pushfstring(L, "/proc/%d/fd/%d", (int)getpid(), *fd);
    return 2;
}

static int duplicate(lua_State *L)
{
    int original = (int)luaL_checkinteger(L, 1), *fd = stream_push(L);
    *fd = fcntl(original, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    return *fd < 0 ? stream_result(L, errno) : 1;
}

/* One system call for a whole list, however few of its streams have anything to read. The wait
 * also ends when the stream at index 3 can be written. */
static int select_readable(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    int milliseconds = (int)(luaL_optnumber(L, 2, 0) * 1000);
    lua_Integer count = (lua_Integer)lua_rawlen(L, 1), found = 0;
    int writing = lua_isnoneornil(L, 3) ? -1 : stream_check(L, 3);
    struct pollfd *states = lua_newuserdatauv(L, ((size_t)count + 1) * sizeof *states, 0);
    states[count] = (struct pollfd){.fd = writing, .events = POLLOUT};
    for (lua_Integer at = 0; at < count; at++) {
        lua_rawgeti(L, 1, at + 1);
        states[at] = (struct pollfd){.fd = stream_check(L, -1), .events = POLLIN};
        lua_pop(L, 1);
    }
    /* A wait that fails finds none. A mere look that fails makes the caller try them all. */
    bool all = poll(states, (nfds_t)count + 1, milliseconds) < 0 && milliseconds == 0;
    lua_newtable(L);
    for (lua_Integer at = 0; at < count; at++) {
        if (states[at].fd < 0 || !(all || states[at].revents))
            continue;
        lua_rawgeti(L, 1, at + 1);
        lua_rawseti(L, -2, ++found);
    }
    return 1;
}

void streams_register(lua_State *L)
{
    static const luaL_Reg methods[] = {{"read", stream_read},
                                       {"read_alone", stream_read_alone},
                                       {"write", stream_write},
                                       {"accept", stream_accept},
                                       {"wait", stream_wait},
                                       {"connected", stream_connected},
                                       {"undelivered", stream_undelivered},
                                       {"close", stream_close},
                                       {"reset", stream_reset},
                                       {NULL, NULL}};
    static const luaL_Reg events[] = {
        {"__gc", stream_close}, {"__close", stream_close}, {NULL, NULL}};
    static const luaL_Reg functions[] = {{"listen", open_listener},     {"bind_tcp", bind_tcp},
                                         {"bind_udp", bind_udp},        {"dial", dial},
                                         {"pipe", open_pipe},           {"pair", open_pair},
                                         {"memory", open_memory},       {"duplicate", duplicate},
                                         {"readable", select_readable}, {NULL, NULL}};
    luaL_newmetatable(L, METATABLE);
    luaL_setfuncs(L, events, 0);
    luaL_newlib(L, methods);
    lua_setfield(L, -2, "__index");
    lua_pop(L, 1);
    luaL_newlib(L, functions);
    lua_setfield(L, -2, "streams");
}
