/* The system calls that the command needs and Lua lacks: terminals, and child
 * interpreters that each have a stream socket (a "channel") to their parent.
 *
 * Private to ranklab's Lua code, which owns the descriptors and children
 * that it is given. Failures return nil and a reason, as in Lua's io library. */
#include "process.h"

#include <errno.h>
#include <fcntl.h>
#include <lauxlib.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CHILD_CHANNEL = 3, DEFAULT_COLUMNS = 80, READ_BYTES = 65536 };

static int check_int(lua_State *L, int index)
{
    return (int)luaL_checkinteger(L, index);
}

static int failure(lua_State *L, int code)
{
    errno = code;
    return luaL_fileresult(L, 0, NULL);
}

static int terminal_width(lua_State *L)
{
    luaL_Stream *stream = luaL_checkudata(L, 1, LUA_FILEHANDLE);
    if (!stream->closef || !isatty(fileno(stream->f)))
        return 0;
    struct winsize size = {0};
    ioctl(fileno(stream->f), TIOCGWINSZ, &size);
    lua_pushinteger(L, size.ws_col ? size.ws_col : DEFAULT_COLUMNS);
    return 1;
}

static int close_stream(lua_State *L)
{
    luaL_Stream *stream = luaL_checkudata(L, 1, LUA_FILEHANDLE);
    return luaL_fileresult(L, fclose(stream->f) == 0, NULL);
}

static int take_stdout(lua_State *L)
{
    luaL_Stream *stream = lua_newuserdatauv(L, sizeof *stream, 0);
    stream->closef = NULL;
    luaL_setmetatable(L, LUA_FILEHANDLE);
    int copy = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (copy < 0)
        return failure(L, errno);
    stream->f = fdopen(copy, "w");
    if (!stream->f) {
        int code = errno;
        close(copy);
        return failure(L, code);
    }
    stream->closef = close_stream;
    if (fflush(stdout) != 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        return failure(L, errno);
    return 1;
}

/* While it is on, what anyone writes to standard output or error is lost. */
static int mute(lua_State *L)
{
    static int kept[] = {-1, -1};
    bool wanted = lua_toboolean(L, 1);
    if (wanted == (kept[0] >= 0))
        return 0;
    (void)fflush(stdout);
    int nowhere = wanted ? open("/dev/null", O_WRONLY | O_CLOEXEC) : -1;
    if (wanted && nowhere < 0)
        return failure(L, errno);
    for (int at = 0; at < 2; at++) {
        int stream = STDOUT_FILENO + at, was = kept[at];
        kept[at] = wanted ? fcntl(stream, F_DUPFD_CLOEXEC, STDERR_FILENO + 1) : -1;
        if (kept[at] >= 0) {
            dup2(nowhere, stream);
        } else if (was >= 0) {
            dup2(was, stream);
            close(was);
        }
    }
    if (wanted)
        close(nowhere);
    return 0;
}

static void do_nothing(int number)
{
    (void)number;
}

/* With a handler, since the programs that we start would inherit SIG_IGN. */
static int survive_failed_writes(lua_State *L)
{
    (void)L;
    struct sigaction action = {.sa_handler = do_nothing, .sa_flags = SA_RESTART};
    sigaction(SIGPIPE, &action, NULL);
    sigaction(SIGXFSZ, &action, NULL);
    return 0;
}

/* Returns 0 or an errno value. */
static int start_interpreter(pid_t *child, char **words, int channel)
{
    posix_spawn_file_actions_t actions;
    int code = posix_spawn_file_actions_init(&actions);
    if (code != 0)
        return code;
    code = posix_spawn_file_actions_adddup2(&actions, channel, CHILD_CHANNEL);
    if (code == 0)
        code = posix_spawn(child, "/proc/self/exe", &actions, NULL, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    return code;
}

static int spawn_interpreter(lua_State *L)
{
    int count = lua_gettop(L);
    char **words = lua_newuserdatauv(L, ((size_t)count + 1) * sizeof *words, 0);
    for (int at = 0; at < count; at++)
        words[at] = (char *)luaL_checkstring(L, at + 1);
    words[count] = NULL;

    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return failure(L, errno);
    pid_t child = 0;
    int code = start_interpreter(&child, words, ends[1]);
    close(ends[1]);
    if (code != 0) {
        close(ends[0]);
        return failure(L, code);
    }
    lua_pushinteger(L, child);
    lua_pushinteger(L, ends[0]);
    return 2;
}

/* A parent that died before this call has closed the channel, which the child soon reads. */
static int join_parent(lua_State *L)
{
    int type = 0;
    socklen_t length = sizeof type;
    if (getsockopt(CHILD_CHANNEL, SOL_SOCKET, SO_TYPE, &type, &length) != 0 ||
        fcntl(CHILD_CHANNEL, F_SETFD, FD_CLOEXEC) != 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) != 0)
        return failure(L, errno);
    lua_pushinteger(L, CHILD_CHANNEL);
    return 1;
}

static int channel_write(lua_State *L)
{
    int channel = check_int(L, 1);
    size_t length = 0;
    const char *bytes = luaL_checklstring(L, 2, &length);
    for (size_t done = 0; done < length;) {
        ssize_t sent = send(channel, bytes + done, length - done, MSG_NOSIGNAL);
        if (sent >= 0)
            done += (size_t)sent;
        else if (errno != EINTR)
            return failure(L, errno);
    }
    lua_pushboolean(L, 1);
    return 1;
}

static int channel_read(lua_State *L)
{
    int channel = check_int(L, 1);
    size_t wanted = (size_t)luaL_checkinteger(L, 2);
    luaL_Buffer buffer;
    luaL_buffinit(L, &buffer);
    while (wanted > 0) {
        size_t step = wanted < READ_BYTES ? wanted : READ_BYTES;
        ssize_t got = read(channel, luaL_prepbuffsize(&buffer, step), step);
        if (got < 0 && errno == EINTR)
            continue;
        if (got <= 0)
            return failure(L, got < 0 ? errno : EPIPE);
        luaL_addsize(&buffer, (size_t)got);
        wanted -= (size_t)got;
    }
    luaL_pushresult(&buffer);
    return 1;
}

static int channel_close(lua_State *L)
{
    close(check_int(L, 1));
    return 0;
}

static int readable(lua_State *L)
{
    int milliseconds = (int)(luaL_checknumber(L, 1) * 1000);
    int count = lua_gettop(L) - 1;
    struct pollfd *watched = lua_newuserdatauv(L, (size_t)count * sizeof *watched, 0);
    for (int at = 0; at < count; at++)
        watched[at] = (struct pollfd){.fd = check_int(L, at + 2), .events = POLLIN};
    if (poll(watched, (nfds_t)count, milliseconds) < 0 && errno != EINTR)
        return failure(L, errno);
    lua_newtable(L);
    for (int at = 0; at < count; at++) {
        lua_pushboolean(L, watched[at].revents != 0);
        lua_rawseti(L, -2, watched[at].fd);
    }
    return 1;
}

static int signal_child(lua_State *L)
{
    pid_t child = check_int(L, 1);
    luaL_argcheck(L, child > 0, 1, "not a process");
    return luaL_fileresult(L, kill(child, check_int(L, 2)) == 0, NULL);
}

static int wait_child(lua_State *L)
{
    pid_t child = check_int(L, 1);
    int status = 0;
    while (waitpid(child, &status, 0) < 0) {
        if (errno != EINTR)
            return failure(L, errno);
    }
    lua_pushstring(L, WIFSIGNALED(status) ? "signal" : "status");
    lua_pushinteger(L, WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
    return 2;
}

int process_open(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"terminal_width", terminal_width},
        {"take_stdout", take_stdout},
        {"mute", mute},
        {"survive_failed_writes", survive_failed_writes},
        {"spawn_interpreter", spawn_interpreter},
        {"join_parent", join_parent},
        {"write", channel_write},
        {"read", channel_read},
        {"close", channel_close},
        {"readable", readable},
        {"signal", signal_child},
        {"wait", wait_child},
        {NULL, NULL},
    };
    luaL_newlib(L, functions);
    return 1;
}
