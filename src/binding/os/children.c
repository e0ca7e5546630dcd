/* `core.children`: a worker's side of its forkserver; see forkserver.h. Failures return nil and a
 * reason, and a forkserver that has died gives EPIPE. */
#include "binding/modules.h"
#include "forkserver.h"
#include "host/fields.h"
#include "streams.h"

#include <errno.h>
#include <fcntl.h>
#include <lauxlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static const char METATABLE[] = "ranklab.child";

struct child {
    struct notes *notes; /* NULL once it is closed */
    pid_t pid;           /* 0 once it is reaped */
};

/* Returns the forkserver's answer, or minus an errno value. */
static int ask(int channel, pid_t target, const int *gifts, size_t count)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(MOST_GIFTS * sizeof(int))] = {0};
    struct iovec part = {&target, sizeof target};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    if (count > 0) {
        message.msg_control = control;
        message.msg_controllen = CMSG_SPACE(count * sizeof(int));
        struct cmsghdr *header = CMSG_FIRSTHDR(&message);
        header->cmsg_len = CMSG_LEN(count * sizeof(int));
        header->cmsg_level = SOL_SOCKET;
        header->cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(header), gifts, count * sizeof(int));
    }
    if (TEMP_FAILURE_RETRY(sendmsg(channel, &message, MSG_NOSIGNAL)) < 0)
        return -errno;
    int answer = 0;
    ssize_t got = TEMP_FAILURE_RETRY(recv(channel, &answer, sizeof answer, MSG_WAITALL));
    return got == sizeof answer ? answer : -EPIPE;
}

/* Returns 0 or an errno value. */
static int write_order(struct child *child, int file, const char *order, size_t length)
{
    if (ftruncate(file, (off_t)(sizeof(struct notes) + length)) != 0)
        return errno;
    for (size_t done = 0; done < length;) {
        ssize_t written =
            pwrite(file, order + done, length - done, (off_t)(sizeof(struct notes) + done));
        if (written < 0)
            return errno;
        done += (size_t)written;
    }
    void *notes = mmap(NULL, sizeof(struct notes), PROT_READ, MAP_SHARED, file, 0);
    if (notes == MAP_FAILED)
        return errno;
    child->notes = notes;
    return 0;
}

static int fork_child(lua_State *L)
{
    int channel = (int)luaL_checkinteger(L, 1), gifts[MOST_GIFTS];
    size_t length = 0, count = GIFT_FIRST_STREAM;
    const char *order = luaL_checklstring(L, 2, &length);
    for (int at = 3; at <= lua_gettop(L) && count < MOST_GIFTS; at++)
        gifts[count++] = stream_check(L, at);
    struct child *child = lua_newuserdatauv(L, sizeof *child, 0);
    *child = (struct child){0};
    luaL_setmetatable(L, METATABLE);

    gifts[GIFT_ORDER] = memfd_create("ranklab-order", MFD_CLOEXEC);
    if (gifts[GIFT_ORDER] < 0)
        return stream_result(L, errno);
    gifts[GIFT_FOLDER] = open(".", O_PATH | O_CLOEXEC);
    int code =
        gifts[GIFT_FOLDER] < 0 ? errno : write_order(child, gifts[GIFT_ORDER], order, length);
    int answer = code == 0 ? ask(channel, 0, gifts, count) : -code;
    close(gifts[GIFT_ORDER]);
    if (gifts[GIFT_FOLDER] >= 0)
        close(gifts[GIFT_FOLDER]);
    if (answer < 0)
        return stream_result(L, -answer);
    child->pid = answer;
    return 1;
}

static struct child *check_child(lua_State *L)
{
    struct child *child = luaL_checkudata(L, 1, METATABLE);
    luaL_argcheck(L, child->notes, 1, "the child is closed");
    return child;
}

static int signal_group(lua_State *L, int number)
{
    const struct child *child = check_child(L);
    if (child->pid > 0)
        kill(-child->pid, number);
    return 0;
}

static int child_kill(lua_State *L)
{
    return signal_group(L, SIGKILL);
}

static int child_freeze(lua_State *L)
{
    return signal_group(L, SIGSTOP);
}

static int child_thaw(lua_State *L)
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

static int child_reap(lua_State *L)
{
    struct child *child = check_child(L);
    int channel = (int)luaL_checkinteger(L, 2);
    int status = child->pid > 0 ? ask(channel, child->pid, NULL, 0) : -ECHILD;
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
    if (child->notes->exec_error)
        set_text(L, "exec_error", strerrordesc_np(child->notes->exec_error));
    return 1;
}

static int child_drew_random(lua_State *L)
{
    lua_pushboolean(L, check_child(L)->notes->determinism.drew_random);
    return 1;
}

static int child_location(lua_State *L)
{
    const struct notes *notes = check_child(L)->notes;
    if (!atomic_load(&notes->located))
        return 0;
    if (notes->where != NO_SITE)
        site_learn_file(notes->file, strnlen(notes->file, sizeof notes->file));
    lua_pushinteger(L, (lua_Integer)notes->where);
    return 1;
}

static int child_close(lua_State *L)
{
    struct child *child = luaL_checkudata(L, 1, METATABLE);
    if (child->notes)
        munmap(child->notes, sizeof *child->notes);
    child->notes = NULL;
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
                                       {"freeze", child_freeze},
                                       {"thaw", child_thaw},
                                       {"locate", child_locate},
                                       {"location", child_location},
                                       {"exit_stream", child_exit_stream},
                                       {"drew_random", child_drew_random},
                                       {"reap", child_reap},
                                       {"close", child_close},
                                       {NULL, NULL}};
    static const luaL_Reg functions[] = {
        {"fork", fork_child}, {"allow_more_descriptors", allow_more_descriptors}, {NULL, NULL}};
    luaL_newmetatable(L, METATABLE);
    lua_pushcfunction(L, child_close);
    lua_setfield(L, -2, "__gc");
    luaL_newlib(L, methods);
    lua_setfield(L, -2, "__index");
    lua_pop(L, 1);
    luaL_newlib(L, functions);
    lua_setfield(L, -2, "children");
}
