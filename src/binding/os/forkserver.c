/* The forkserver's own side; see forkserver.h. */
#include "forkserver.h"

#include "base/vector.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

struct children {
    pid_t *pids;
    size_t count, capacity;
};

/* A group of its own keeps a Ctrl-C, or a kill of the runner's group, from ending the forkserver
 * before it has ended its children. Those must inherit nothing by chance. */
static void detach(int channel)
{
    (void)setpgid(0, 0);
    closefrom(channel + 1);
    int nothing = open("/dev/null", O_RDONLY);
    if (nothing > STDIN_FILENO) {
        dup2(nothing, STDIN_FILENO);
        close(nothing);
    }
    for (int number = 1; number < SIGRTMIN; number++)
        (void)signal(number, SIG_DFL);
    (void)signal(SIGTTOU, SIG_IGN); /* a rank may print although it is in the background */
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
}

static bool receive_request(int channel, pid_t *target, int fds[MOST_FDS], bool *whole)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(MOST_FDS * sizeof(int))];
    pid_t named = 0;
    struct iovec part = {&named, sizeof named};
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    ssize_t got = 0;
    do {
        got = recvmsg(channel, &message, MSG_CMSG_CLOEXEC | MSG_WAITALL);
    } while (got < 0 && errno == EINTR);
    if (got != sizeof named)
        return false;
    memset(fds, -1, MOST_FDS * sizeof(int));
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header)
        memcpy(fds, CMSG_DATA(header), header->cmsg_len - CMSG_LEN(0));
    *target = named;
    *whole = !(message.msg_flags & MSG_CTRUNC);
    return true;
}

static void kill_group(pid_t pid)
{
    kill(-pid, SIGKILL);
    kill(pid, SIGKILL); /* it may have left its group */
}

static int reap(struct children *children, pid_t pid)
{
    for (size_t at = 0; at < children->count; at++) {
        if (children->pids[at] != pid)
            continue;
        children->pids[at] = children->pids[--children->count];
        kill_group(pid);
        int status = 0;
        return waitpid(pid, &status, 0) < 0 ? -errno : status;
    }
    return -ECHILD;
}

/* Returns 0 in the child. */
static int fork_child(struct children *children)
{
    pid_t *pids = vector_extend(children->pids, children->count, &children->capacity, sizeof *pids);
    if (!pids)
        return -ENOMEM;
    children->pids = pids;
    pid_t forkserver = getpid(), pid = fork();
    if (pid < 0)
        return -errno;
    (void)setpgid(pid, 0); /* on both sides, since either may run first */
    if (pid > 0)
        pids[children->count++] = pid;
    else if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != forkserver)
        _exit(EXIT_FAILURE);
    return pid;
}

void forkserver_serve(int channel, int fds[MOST_FDS])
{
    detach(channel);
    struct children children = {0};
    pid_t target = 0;
    for (bool whole = false; receive_request(channel, &target, fds, &whole);) {
        int answer = -EMFILE;
        if (whole)
            answer = target ? reap(&children, target) : fork_child(&children);
        if (!target && answer == 0) {
            free(children.pids);
            close(channel);
            return;
        }
        for (int at = 0; at < MOST_FDS && fds[at] >= 0; at++)
            close(fds[at]);
        (void)send(channel, &answer, sizeof answer, MSG_NOSIGNAL);
    }
    for (size_t at = 0; at < children.count; at++)
        kill_group(children.pids[at]);
    while (children.count > 0)
        reap(&children, children.pids[0]);
    _exit(EXIT_SUCCESS);
}
