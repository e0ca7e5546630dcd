#include "mesh.h"

#include <arpa/inet.h>
#include <endian.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

struct mesh mesh;

static struct sockaddr_in loopback(int port)
{
    return (struct sockaddr_in){AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}, {0}};
}

static int bound_socket(int *port)
{
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in name = loopback(*port);
    socklen_t length = sizeof name;
    CHECK(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0);
    CHECK(bind(fd, (struct sockaddr *)&name, length) == 0);
    CHECK(getsockname(fd, (struct sockaddr *)&name, &length) == 0);
    *port = ntohs(name.sin_port);
    return fd;
}

void mesh_rename(int rank, const char *host)
{
    char *end = mesh.peers;
    for (int at = 0; at < mesh.size; at++)
        end +=
            sprintf(end, "%s%s:%d", at ? "," : "", at == rank ? host : "127.0.0.1", mesh.ports[at]);
}

void mesh_reserve(int size)
{
    mesh = (struct mesh){.size = size};
    for (int rank = 0; rank < size; rank++)
        mesh.holders[rank] = bound_socket(&mesh.ports[rank]);
    mesh_rename(0, "127.0.0.1");
}

ranklab_tcp_options mesh_options(int rank)
{
    ranklab_tcp_options options = RANKLAB_TCP_OPTIONS_INIT;
    options.rank = rank;
    options.peers = mesh.peers;
    return options;
}

ranklab_transport *mesh_open_with(ranklab_tcp_options options)
{
    CHECK_OK(ranklab_tcp_open(&options, &mesh.ranks[options.rank], &error));
    return mesh.ranks[options.rank];
}

ranklab_transport *mesh_open(int rank)
{
    return mesh_open_with(mesh_options(rank));
}

void mesh_open_all(int size, bool in_process)
{
    ranklab_session *session = NULL;
    mesh_reserve(size);
    if (in_process)
        CHECK_OK(ranklab_session_create(size, &session, &error));
    for (int rank = 0; rank < size; rank++) {
        if (in_process)
            CHECK_OK(ranklab_session_transport(session, rank, &mesh.ranks[rank], &error));
        else
            mesh_open(rank);
    }
    ranklab_session_release(session);
}

void mesh_release(int rank)
{
    ranklab_transport_release(mesh.ranks[rank]);
    mesh.ranks[rank] = NULL;
}

void mesh_close(void)
{
    for (int rank = 0; rank < mesh.size; rank++) {
        mesh_release(rank);
        close(mesh.holders[rank]);
    }
}

struct actor actor_prepare(void (*run)(void))
{
    int gate[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate) == 0);
    pid_t pid = fork();
    CHECK(pid >= 0);
    if (pid == 0) {
        char go = 0;
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        close(gate[1]);
        raw_read(gate[0], &go, 1);
        run();
        _exit(0);
    }
    close(gate[0]);
    return (struct actor){pid, gate[1]};
}

void actor_start(const struct actor *actor)
{
    raw_write(actor->gate, "!", 1);
    close(actor->gate);
}

int actor_wait(const struct actor *actor)
{
    int status = 0;
    CHECK(waitpid(actor->pid, &status, 0) == actor->pid);
    return status;
}

void actor_kill(const struct actor *actor)
{
    CHECK(kill(actor->pid, SIGKILL) == 0);
    CHECK(WIFSIGNALED(actor_wait(actor)));
}

void wait_to_be_killed(void)
{
    for (;;)
        pause();
}

int raw_connect(int rank)
{
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in name = loopback(mesh.ports[rank]);
    CHECK(connect(fd, (struct sockaddr *)&name, sizeof name) == 0);
    return fd;
}

int raw_listen(int rank)
{
    int fd = bound_socket(&mesh.ports[rank]);
    CHECK(listen(fd, 16) == 0);
    return fd;
}

void raw_write(int fd, const void *bytes, size_t length)
{
    CHECK(send(fd, bytes, length, MSG_NOSIGNAL) == (ssize_t)length);
}

void raw_read(int fd, void *bytes, size_t length)
{
    CHECK(recv(fd, bytes, length, MSG_WAITALL) == (ssize_t)length);
}

void raw_frame(int fd, uint32_t source, uint64_t tag, uint32_t length, const char *text)
{
    struct __attribute__((packed)) {
        uint32_t source;
        uint64_t tag;
        uint32_t length;
        char text[64];
    } frame = {htole32(source), htole64(tag), htole32(length), ""};
    (void)snprintf(frame.text, sizeof frame.text, "%s", text);
    raw_write(fd, &frame, 16 + strlen(text));
}

void raw_await_close(int fd)
{
    char bytes[256];
    while (read(fd, bytes, sizeof bytes) > 0)
        continue;
    close(fd);
}
