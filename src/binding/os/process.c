/* `core.process`: this process's terminal, standard output and signals. Failures return nil and a
 * reason. */
#include "binding/modules.h"
#include "streams.h"

#include <errno.h>
#include <fcntl.h>
#include <lauxlib.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { DEFAULT_COLUMNS = 80 };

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
        return stream_result(L, errno);
    stream->f = fdopen(copy, "w");
    if (!stream->f) {
        int code = errno == EINVAL ? EBADF : errno; /* it is not open for writing */
        close(copy);
        return stream_result(L, code);
    }
    stream->closef = close_stream;
    if (fflush(stdout) != 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        return stream_result(L, errno);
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
        return stream_result(L, errno);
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

static void exit_for_signal(int number)
{
    _exit(128 + number);
}

static int exit_on_interrupt(lua_State *L)
{
    (void)L;
    struct sigaction action = {.sa_handler = exit_for_signal};
    sigaction(SIGINT, &action, NULL);
    return 0;
}

/* The next file or socket would take a closed one's number, and get what is printed. Each is
 * opened the wrong way round, so that using it still fails. */
static void occupy_closed_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0)
            (void)open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
    }
}

void process_register(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"terminal_width", terminal_width},
        {"take_stdout", take_stdout},
        {"mute", mute},
        {"survive_failed_writes", survive_failed_writes},
        {"exit_on_interrupt", exit_on_interrupt},
        {NULL, NULL},
    };
    occupy_closed_standard_descriptors();
    luaL_newlib(L, functions);
    lua_setfield(L, -2, "process");
}
