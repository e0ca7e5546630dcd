/* `core.child`: a child's side of children.c, and how a forked one becomes a program or a rank. */
#include "binding/modules.h"
#include "binding/world/view.h"
#include "forkserver.h"
#include "host/parking.h"
#include "seal.h"
#include "streams.h"

#include <errno.h>
#include <fcntl.h>
#include <lauxlib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CANNOT_RUN = 127 };

/* Shell scripts use the descriptors up to 9, and shells the next few. */
enum { FIRST_FREE_FOR_CALLS = 20 };

static struct child_state *state;
static struct lone_rank lone;
static volatile sig_atomic_t times_asked, in_call;

static _Noreturn void cannot_run(void)
{
    if (state)
        state->exec_error = errno;
    _exit(CANNOT_RUN);
}

static int wrap_coroutines(lua_State *L)
{
    parking_wrap_coroutines(L);
    return 0;
}

/* A parent that died before this call has closed the channel, which the child soon reads. */
static int join_parent(lua_State *L)
{
    int type = 0;
    if (getsockopt(PARENT_CHANNEL, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) != 0 ||
        fcntl(PARENT_CHANNEL, F_SETFD, FD_CLOEXEC) != 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) != 0)
        return stream_result(L, errno);
    *stream_push(L) = PARENT_CHANNEL;
    return 1;
}

static int serve(lua_State *L)
{
    int fds[MOST_FDS];
    forkserver_serve(PARENT_CHANNEL, fds);

    struct stat file;
    if (fstat(fds[FD_CONFIG], &file) != 0)
        cannot_run();
    size_t size = (size_t)file.st_size;
    void *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fds[FD_CONFIG], 0);
    state = mapped == MAP_FAILED ? NULL : mapped;
    if (!state || fchdir(fds[FD_FOLDER]) != 0)
        cannot_run();
    close(fds[FD_CONFIG]);
    close(fds[FD_FOLDER]);
    lua_pushlstring(L, (const char *)(state + 1), size - sizeof *state);
    for (int at = FD_FIRST_STREAM; at < MOST_FDS; at++)
        *stream_push(L) = fds[at];
    return 1 + MOST_FDS - FD_FIRST_STREAM;
}

// NOLINTBEGIN(concurrency-mt-unsafe): the process has one thread
/* The inode lets a descendant that has the variable but not the socket tell so. */
static bool offer_calls(int socket)
{
    int inherited = fcntl(socket, F_DUPFD, FIRST_FREE_FOR_CALLS);
    struct stat file;
    char text[48];
    return inherited >= 0 && fstat(inherited, &file) == 0 &&
           snprintf(text, sizeof text, "%d:%ju", inherited, (uintmax_t)file.st_ino) > 0 &&
           setenv("RANKLAB_CALLS", text, true) == 0;
}

static int become_program(lua_State *L)
{
    lua_Integer count = luaL_len(L, 1);
    char **words = lua_newuserdatauv(L, ((size_t)count + 1) * sizeof *words, 0);
    for (lua_Integer at = 0; at <= count; at++) {
        lua_rawgeti(L, 1, at + 1);
        words[at] = (char *)lua_tostring(L, -1); /* the list keeps it alive */
        lua_pop(L, 1);
    }
    for (lua_pushnil(L); lua_next(L, 2); lua_pop(L, 1)) {
        const char *name = lua_tostring(L, -2), *value = lua_tostring(L, -1);
        if ((value ? setenv(name, value, true) : unsetenv(name)) != 0)
            cannot_run();
    }
    const char *folder = luaL_optstring(L, 3, ".");
    if (chdir(folder) == 0 && dup2(stream_check(L, 4), STDOUT_FILENO) >= 0 &&
        dup2(stream_check(L, 5), STDERR_FILENO) >= 0 && offer_calls(stream_check(L, 6))) {
        if (lua_toboolean(L, 7))
            seal_process();
        execvp(words[0], words);
    }
    cannot_run();
}
// NOLINTEND(concurrency-mt-unsafe)

static void write_location(lua_State *L)
{
    lua_Debug frame;
    for (int level = 0; state->where == NO_SITE && lua_getstack(L, level, &frame); level++) {
        lua_getinfo(L, "Sl", &frame);
        bool named = frame.source[0] == '@' || frame.source[0] == '=';
        const char *name = named ? frame.source + 1 : frame.short_src;
        size_t length = strnlen(name, sizeof state->file - 1);
        memcpy(state->file, name, length);
        state->file[length] = '\0';
        state->where = site_of_frame(&frame);
    }
    atomic_store(&state->located, true);
}

static void locate_from_hook(lua_State *L, lua_Debug *frame)
{
    (void)frame;
    lua_sethook(L, NULL, 0, 0);
    write_location(L);
}

/* A hook knows the exact line, but runs only between instructions. Reading the stack from here is
 * safe inside a C function, which is where a rank is if the hook has not run. If that is wrong,
 * no harm is done: the question comes just before SIGKILL. */
static void on_locate(int number)
{
    (void)number;
    if (in_call || times_asked++ > 0)
        write_location(lone.running);
    else
        hook_at_once(lone.running, locate_from_hook);
}

static int become_rank(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTHREAD);
    lone.main = lone.running = lua_tothread(L, 1);
    parking_follow(&lone);
    state->determinism.random = (uint64_t)luaL_checkinteger(L, 2);
    state->determinism.key_shuffle = (uint64_t)luaL_checkinteger(L, 3);
    determinism_select(&state->determinism);
    struct sigaction action = {.sa_handler = on_locate, .sa_flags = SA_RESTART};
    sigaction(LOCATE_SIGNAL, &action, NULL);
    return 0;
}

static int return_all(lua_State *L, int status, lua_KContext context)
{
    (void)status, (void)context;
    return lua_gettop(L);
}

/* Only `me:leave` yields. */
static int call_method(lua_State *L)
{
    if (lua_gc(L, LUA_GCISRUNNING) < 0)
        view_refuse_outsider(L);
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_pushinteger(L, (lua_Integer)site_find(L, 1));
    lua_pushboolean(L, !lone.unyieldable && lua_isyieldable(L));
    lua_rotate(L, 1, 3);
    lua_callk(L, lua_gettop(L) - 1, LUA_MULTRET, 0, return_all);
    return lua_gettop(L);
}

static int wrap_method(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TFUNCTION);
    lua_settop(L, 1);
    lua_pushcclosure(L, call_method, 1);
    return 1;
}

/* What the rank has printed goes out first, since it may be killed at any call. */
static int call_blocking(lua_State *L)
{
    lua_CFunction method = lua_tocfunction(L, lua_upvalueindex(1));
    (void)fflush(stdout);
    in_call = true;
    int results = method(L);
    in_call = false;
    return results;
}

static int wrap_blocking(lua_State *L)
{
    luaL_argcheck(L, lua_iscfunction(L, 1), 1, "not a stream's method");
    lua_settop(L, 1);
    lua_pushcclosure(L, call_blocking, 1);
    return 1;
}

static int make_token(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    lua_newuserdatauv(L, 0, 0);
    lua_pushvalue(L, 1);
    lua_setmetatable(L, -2);
    return 1;
}

static int has_left(lua_State *L)
{
    lua_pushboolean(L, parking_has_left(L, lua_gettop(L)));
    return 1;
}

static int flush_files(lua_State *L)
{
    (void)L;
    (void)fflush(NULL);
    return 0;
}

static int leave(lua_State *L)
{
    (void)L;
    _exit(EXIT_SUCCESS);
}

void child_register(lua_State *L)
{
    static const luaL_Reg functions[] = {{"wrap_coroutines", wrap_coroutines},
                                         {"join_parent", join_parent},
                                         {"serve", serve},
                                         {"token", make_token},
                                         {"become_program", become_program},
                                         {"become_rank", become_rank},
                                         {"method", wrap_method},
                                         {"blocking", wrap_blocking},
                                         {"has_left", has_left},
                                         {"flush", flush_files},
                                         {"exit", leave},
                                         {NULL, NULL}};
    luaL_newlib(L, functions);
    lua_setfield(L, -2, "child");
}
