/* What the machine itself costs, as two threads that never sleep. Prints ns_per_message=N.
 *
 *   usage: floor_bench inproc pingpong SIZE COUNT
 *          floor_bench tcp pingpong|stream SIZE COUNT
 *
 * In process, a sender copies the payload to just behind a counter on which the receiver spins.
 * Over TCP, two one-way sockets are polled. It needs two cores. pair.h describes the workloads. */
#include "pair.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#define USAGE "usage: floor_bench inproc pingpong SIZE COUNT | tcp pingpong|stream SIZE COUNT"

struct drop_box {
    _Atomic uint64_t count;
    unsigned char payload[];
};

struct end {
    _Alignas(128) int rank;
    struct workload workload;
    struct drop_box *inbox;  /* over TCP, just a buffer */
    struct drop_box *outbox; /* NULL over TCP */
    uint64_t sent;
    uint64_t received;
    int in;
    int out;
};

static void end_send(struct end *end, const unsigned char *payload, size_t size)
{
    if (!end->outbox) {
        require(write(end->out, payload, size) == (ssize_t)size, "cannot write");
        return;
    }
    memcpy(end->outbox->payload, payload, size);
    atomic_store_explicit(&end->outbox->count, ++end->sent, memory_order_release);
}

static const unsigned char *end_receive(struct end *end, size_t size)
{
    if (end->outbox) {
        end->received++;
        while (atomic_load(&end->inbox->count) != end->received)
            continue;
        return end->inbox->payload;
    }
    unsigned char *buffer = (unsigned char *)end->inbox;
    for (size_t filled = 0; filled < size;) {
        ssize_t count = recv(end->in, buffer + filled, size - filled, MSG_DONTWAIT);
        require(count > 0 || (count < 0 && errno == EAGAIN), "cannot read");
        filled += count > 0 ? (size_t)count : 0;
    }
    return buffer;
}

static void connect_one_way(struct end *from, struct end *to)
{
    struct sockaddr_in name = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof name;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    from->out = socket(AF_INET, SOCK_STREAM, 0);
    require(bind(listener, (struct sockaddr *)&name, length) == 0 && listen(listener, 1) == 0 &&
                getsockname(listener, (struct sockaddr *)&name, &length) == 0 &&
                connect(from->out, (struct sockaddr *)&name, length) == 0 &&
                setsockopt(from->out, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0,
            "cannot connect on loopback");
    to->in = accept(listener, NULL, NULL);
    close(listener);
}

static void *run(void *argument)
{
    struct end *end = argument;
    workload_run(&end->workload, end, end->rank);
    return NULL;
}

int main(int argc, char **argv)
{
    require(argc == 5, USAGE);
    struct workload workload = workload_parse(argv + 2, USAGE);
    bool tcp = strcmp(argv[1], "tcp") == 0;
    require(tcp || (strcmp(argv[1], "inproc") == 0 && workload.pingpong), USAGE);
    static struct end ends[2];
    for (int rank = 0; rank < 2; rank++) {
        ends[rank].rank = rank;
        ends[rank].workload = workload;
        ends[rank].inbox = (struct drop_box *)page_aligned(sizeof(struct drop_box) + workload.size);
        atomic_init(&ends[rank].inbox->count, 0);
        if (tcp)
            connect_one_way(&ends[!rank], &ends[rank]);
        else
            ends[!rank].outbox = ends[rank].inbox;
    }
    pthread_t peer;
    require(pthread_create(&peer, NULL, run, &ends[1]) == 0, "cannot start a thread");
    run(&ends[0]);
    return pthread_join(peer, NULL);
}
