/* `core.children`: child processes, which are this executable started again, or forked by a
 * forkserver (see forkserver.h). Failures return nil and a reason, and a forkserver that has died
 * gives EPIPE. */
#include "binding/modules.h"
#include "forkserver.h"
#include "host/fields.h"
#include "streams.h"

#include <errno.h>
#include <fcntl.h>
#include <lauxlib.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static const char METATABLE[] = "ranklab.child";

struct child {
    struct child_state *state; /* only of a forked child, until it is closed */
    pid_t pid;                 /* 0 once it is reaped */
};

static struct child *push_child(lua_State *L)
{
    struct child *child = lua_newuserdatauv(L, sizeof *child, 0);
    *child = (struct child){0};
    luaL_setmetatable(L, METATABLE);
    return child;
}

static int spawn(lua_State *L)
{
    int channel = stream_check(L, 1), count = lua_gettop(L) - 1;
    char **words = lua_newuserdatauv(L, ((size_t)count + 1) * sizeof *words, 0);
    for (int at = 0; at < count; at++)
        words[at] = (char *)luaL_checkstring(L, at + 2);
    words[count] = NULL;
    struct child *child = push_child(L);

    posix_spawn_file_actions_t actions;
    int code = posix_spawn_file_actions_init(&actions);
    if (code != 0)
        return stream_result(L, code);
    code = posix_spawn_file_actions_adddup2(&actions, channel, PARENT_CHANNEL);
    if (code == 0)
        code = posix_spawn(&child->pid, "/proc/self/exe", &actions, NULL, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    return code == 0 ? 1 : stream_result(L, code);
}

/* Returns the forkserver's answer, or minus an errno value. */
static int ask(int channel, pid_t target, const int *fds, size_t count)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(MOST_FDS * sizeof(int))] = {0};
    struct iovec part = {&target, sizeof target};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    if (count > 0) {
        message.msg_control = control;
        message.msg_controllen = CMSG_SPACE(count * sizeof(int));
        struct cmsghdr *header = CMSG_FIRSTHDR(&message);
        header->cmsg_len = CMSG_LEN(count * sizeof(int));
        header->cmsg_level = SOL_SOCKET;
        header->cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(header), fds, count * sizeof(int));
    }
    if (TEMP_FAILURE_RETRY(sendmsg(channel, &message, MSG_NOSIGNAL)) < 0)
        return -errno;
    int answer = 0;
    ssize_t got = TEMP_FAILURE_RETRY(recv(channel, &answer, sizeof answer, MSG_WAITALL));
    return got == sizeof answer ? answer : -EPIPE;
}

/* Returns 0 or an errno value. */
static int write_config(struct child *child, int file, const char *config, size_t length)
{
    if (ftruncate(file, (off_t)(sizeof(struct child_state) + length)) != 0)
        return errno;
    for (size_t done = 0; done < length;) {
        ssize_t written =
            pwrite(file, config + done, length - done, (off_t)(sizeof(struct child_state) + done));
        if (written < 0)
            return errno;
        done += (size_t)written;
    }
    void *state = mmap(NULL, sizeof(struct child_state), PROT_READ, MAP_SHARED, file, 0);
    if (state == MAP_FAILED)
        return errno;
    child->state = state;
    return 0;
}

static int fork_child(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    int channel = stream_check(L, 2), fds[MOST_FDS];
    size_t length = 0, count = FD_FIRST_STREAM;
    const char *config = luaL_checklstring(L, 3, &length);
    for (int at = 4; at <= lua_gettop(L) && count < MOST_FDS; at++)
        fds[count++] = stream_check(L, at);
    struct child *child = push_child(L);
    lua_pushvalue(L, -1);
    lua_setfield(L, 1, "handle");

    fds[FD_CONFIG] = memfd_create("ranklab-config", MFD_CLOEXEC);
    if (fds[FD_CONFIG] < 0)
        return stream_result(L, errno);
    fds[FD_FOLDER] = open(".", O_PATH | O_CLOEXEC);
    int code = fds[FD_FOLDER] < 0 ? errno : write_config(child, fds[FD_CONFIG], config, length);
    int answer = code == 0 ? ask(channel, 0, fds, count) : -code;
    close(fds[FD_CONFIG]);
    if (fds[FD_FOLDER] >= 0)
        close(fds[FD_FOLDER]);
    if (answer < 0)
        return stream_result(L, -answer);
    child->pid = answer;
    return 1;
}

static struct child *check_child(lua_State *L)
{
    return luaL_checkudata(L, 1, METATABLE);
}

static const struct child_state *check_state(lua_State *L)
{
    const struct child_state *state = check_child(L)->state;
    luaL_argcheck(L, state, 1, "the child is closed, or was not forked");
    return state;
}

/* Only a forked child leads a group. */
static int signal_group(lua_State *L, int number)
{
    const struct child *child = check_child(L);
    if (child->pid > 0)
        kill(child->state ? -child->pid : child->pid, number);
    return 0;
}

static int child_terminate(lua_State *L)
{
    return signal_group(L, SIGTERM);
}

static int child_kill(lua_State *L)
{
    return signal_group(L, SIGKILL);
}

static int child_pause(lua_State *L)
{
    return signal_group(L, SIGSTOP);
}

static int child_resume(lua_State *L)
{
    return signal_group(L, SIGCONT);
}

static int child_locate(lua_State *L)
{
    const struct child *child = check_child(L);
    if (child->pid > 0)
        kill(child->pid, LOCATE_SIGNAL);
    return 0;
}

static int child_exit_stream(lua_State *L)
{
    const struct child *child = check_child(L);
    int *fd = stream_push(L);
    *fd = (int)syscall(SYS_pidfd_open, child->pid, 0);
    return *fd < 0 ? stream_result(L, errno) : 1;
}

static int child_condition(lua_State *L)
{
    siginfo_t info = {0};
    int flags = WEXITED | WSTOPPED | WNOHANG | WNOWAIT;
    bool known = waitid(P_PID, (id_t)check_child(L)->pid, &info, flags) == 0;
    if (known && info.si_pid == 0)
        lua_pushliteral(L, "running");
    else
        lua_pushstring(L, known && info.si_code == CLD_STOPPED ? "stopped" : "ended");
    return 1;
}

static int child_reap(lua_State *L)
{
    struct child *child = check_child(L);
    int status = -ECHILD;
    if (child->pid > 0 && child->state)
        status = ask(stream_check(L, 2), child->pid, NULL, 0);
    else if (child->pid > 0 && TEMP_FAILURE_RETRY(waitpid(child->pid, &status, 0)) < 0)
        status = -errno;
    child->pid = 0;
    if (status < 0)
        return stream_result(L, -status);
    lua_newtable(L);
    if (WIFSIGNALED(status)) {
        set_integer(L, "signal", WTERMSIG(status));
        set_text(L, "signal_name", sigabbrev_np(WTERMSIG(status)));
    } else {
        set_integer(L, "status", WEXITSTATUS(status));
    }
    if (child->state && child->state->exec_error)
        set_text(L, "exec_error", strerrordesc_np(child->state->exec_error));
    return 1;
}

static int child_pid(lua_State *L)
{
    lua_pushinteger(L, ((struct child *)luaL_checkudata(L, 1, METATABLE))->pid);
    return 1;
}

static int child_drew_random(lua_State *L)
{
    lua_pushboolean(L, check_state(L)->determinism.drew_random);
    return 1;
}

static int child_location(lua_State *L)
{
    const struct child_state *state = check_state(L);
    if (!atomic_load(&state->located))
        return 0;
    if (state->where != NO_SITE)
        site_learn_file(state->file, strnlen(state->file, sizeof state->file));
    lua_pushinteger(L, (lua_Integer)state->where);
    return 1;
}

static int child_close(lua_State *L)
{
    struct child *child = check_child(L);
    if (child->state)
        munmap(child->state, sizeof *child->state);
    *child = (struct child){0};
    return 0;
}

static int allow_more_descriptors(lua_State *L)
{
    (void)L;
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &limit);
    }
    return 0;
}

void children_register(lua_State *L)
{
    static const luaL_Reg methods[] = {{"kill", child_kill},
                                       {"terminate", child_terminate},
                                       {"pause", child_pause},
                                       {"resume", child_resume},
                                       {"locate", child_locate},
                                       {"location", child_location},
                                       {"exit_stream", child_exit_stream},
                                       {"drew_random", child_drew_random},
                                       {"pid", child_pid},
                                       {"condition", child_condition},
                                       {"reap", child_reap},
                                       {"close", child_close},
                                       {NULL, NULL}};
    static const luaL_Reg functions[] = {{"spawn", spawn},
                                         {"fork", fork_child},
                                         {"allow_more_descriptors", allow_more_descriptors},
                                         {NULL, NULL}};
    luaL_newmetatable(L, METATABLE);
    lua_pushcfunction(L, child_close);
    lua_setfield(L, -2, "__gc");
    luaL_newlib(L, methods);
    lua_setfield(L, -2, "__index");
    lua_pop(L, 1);
    luaL_newlib(L, functions);
    lua_setfield(L, -2, "children");
}
