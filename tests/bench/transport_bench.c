/* ranklab's C library with default settings, as two threads. Prints ns_per_message=N.
 *
 *   usage: transport_bench inproc|tcp pingpong|stream SIZE COUNT
 *
 * Link it with libranklab. pair.h describes the workloads. */
#include "pair.h"
#include "transport/ranklab.h"

#include <pthread.h>

#define USAGE "usage: transport_bench inproc|tcp pingpong|stream SIZE COUNT"

struct end {
    _Alignas(128) ranklab_transport *transport;
    ranklab_message *last;
    int peer;
    struct workload workload;
    ranklab_error error;
};

static void succeed(const struct end *end, ranklab_status status)
{
    require(status == RANKLAB_OK, end->error.message);
}

static void end_send(struct end *end, const unsigned char *payload, size_t size)
{
    succeed(end, ranklab_send(end->transport, end->peer, 1, payload, size, &end->error));
}

static const unsigned char *end_receive(struct end *end, size_t size)
{
    ranklab_message_free(end->last);
    succeed(end, ranklab_recv(end->transport, end->peer, 1, RANKLAB_DEFAULT_TIMEOUT, &end->last,
                              &end->error));
    require(ranklab_message_length(end->last) == size, "a payload arrived with another length");
    return ranklab_message_data(end->last);
}

static void open_in_process(struct end ends[2])
{
    ranklab_session *session = NULL;
    succeed(ends, ranklab_session_create(2, &session, &ends->error));
    for (int rank = 0; rank < 2; rank++)
        succeed(ends,
                ranklab_session_transport(session, rank, &ends[rank].transport, &ends->error));
    ranklab_session_release(session);
}

static void open_tcp(struct end ends[2])
{
    ranklab_listener *listeners[2];
    for (int rank = 0; rank < 2; rank++)
        succeed(ends, ranklab_listen("127.0.0.1:0", &listeners[rank], &ends->error));
    char peers[64];
    (void)snprintf(peers, sizeof peers, "%s,%s", ranklab_listener_address(listeners[0]),
                   ranklab_listener_address(listeners[1]));
    for (int rank = 0; rank < 2; rank++) {
        ranklab_tcp_options options = RANKLAB_TCP_OPTIONS_INIT;
        options.rank = rank;
        options.peers = peers;
        options.listener = listeners[rank];
        succeed(ends, ranklab_tcp_open(&options, &ends[rank].transport, &ends->error));
        ranklab_listener_release(listeners[rank]);
    }
}

static void *run(void *argument)
{
    struct end *end = argument;
    workload_run(&end->workload, end, !end->peer);
    ranklab_message_free(end->last);
    ranklab_transport_release(end->transport);
    return NULL;
}

int main(int argc, char **argv)
{
    require(argc == 5 && (strcmp(argv[1], "inproc") == 0 || strcmp(argv[1], "tcp") == 0), USAGE);
    struct workload workload = workload_parse(argv + 2, USAGE);
    struct end ends[2] = {{.peer = 1, .workload = workload}, {.peer = 0, .workload = workload}};
    (strcmp(argv[1], "tcp") == 0 ? open_tcp : open_in_process)(ends);
    pthread_t peer;
    require(pthread_create(&peer, NULL, run, &ends[1]) == 0, "cannot start a thread");
    run(&ends[0]);
    return pthread_join(peer, NULL);
}
