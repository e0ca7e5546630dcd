/* Finding a peer: addresses, options, names, retries and refusals. */
#include "faults.h"
#include "mesh.h"
#include "transport/socket.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void peer_lists_are_read_as_people_write_them(void)
{
    const char *lists[] = {"a:1,[::1]:2", " a:1 , [::1]:2 ,\n", "a:1\r\n[::1]:2\r\n",
                           "a:1,\n\t[::1]:2"};
    for (size_t at = 0; at < sizeof lists / sizeof *lists; at++) {
        struct peer_table table;
        struct address address;
        CHECK_OK(peer_table_parse(lists[at], &table, &error));
        peer_table_get(&table, 1, &address);
        CHECK(table.size == 2 && strcmp(address.host, "::1") == 0 && address.port == 2);
        peer_table_free(&table);
    }
    const char *bad[][2] = {{"", "empty"},          {"a:1,,b:2", "rank 1"},   {"a", "no port"},
                            {"a:65536", "65535"},   {"a:-1", "not a number"}, {":1", "no host"},
                            {"::1:80", "brackets"}, {"[::1]", "no port"},     {"[a]:1", "IPv6"},
                            {"a b:1", "neither"},   {"http://a:1", "neither"}};
    for (size_t at = 0; at < sizeof bad / sizeof *bad; at++) {
        struct peer_table table;
        CHECK_FAILS(peer_table_parse(bad[at][0], &table, &error), RANKLAB_INVALID_PEERS);
        CHECK_SAYS(bad[at][1]);
    }
}

static void a_table_from_a_master_rises_by_one_port(void)
{
    char *peers = NULL;
    CHECK_OK(peer_table_format(2, "::1", 65534, &peers, &error));
    CHECK(strcmp(peers, "[::1]:65534,[::1]:65535") == 0);
    free(peers);
    CHECK_FAILS(peer_table_format(3, "a", 65534, &peers, &error), RANKLAB_INVALID_PEERS);
    CHECK_FAILS(peer_table_format(INT64_MAX, "a", 1, &peers, &error), RANKLAB_INVALID_PEERS);
    CHECK_FAILS(peer_table_format(0, "a", 1, &peers, &error), RANKLAB_INVALID_PEERS);
    CHECK_FAILS(peer_table_format(1, "a,b", 1, &peers, &error), RANKLAB_INVALID_PEERS);
}

#define REFUSES(field, value, kind)                                                                \
    do {                                                                                           \
        ranklab_tcp_options options = mesh_options(0);                                             \
        options.field = value;                                                                     \
        CHECK_FAILS(ranklab_tcp_open(&options, &mesh.ranks[1], &error), kind);                     \
    } while (0)

static void bad_options_are_refused(void)
{
    mesh_reserve(2);
    REFUSES(rank, 2, RANKLAB_RANK_OUT_OF_RANGE);
    REFUSES(rank, RANKLAB_NO_RANK, RANKLAB_INVALID_ARGUMENT);
    REFUSES(size, 3, RANKLAB_INVALID_PEERS);
    REFUSES(peers, NULL, RANKLAB_INVALID_PEERS);
    REFUSES(connect_timeout, NAN, RANKLAB_INVALID_ARGUMENT);
    REFUSES(max_payload, RANKLAB_MAX_PAYLOAD + 1, RANKLAB_TOO_LARGE);
    REFUSES(struct_size, 0, RANKLAB_INVALID_ARGUMENT);
    mesh_open(0);
    REFUSES(rank, 0, RANKLAB_IO);
    CHECK_SAYS("another process");
    mesh_close();
}

static void the_environment_describes_a_rank(void)
{
    ranklab_tcp_options options = RANKLAB_TCP_OPTIONS_INIT;
    char port[16];
    mesh_reserve(2);
    (void)sprintf(port, "%d", mesh.ports[1] - 1);
    setenv("RANK", "1x", 1);
    CHECK_FAILS(ranklab_tcp_open(&options, &mesh.ranks[1], &error), RANKLAB_INVALID_ARGUMENT);
    setenv("RANK", "1", 1);
    setenv("WORLD_SIZE", "2", 1);
    setenv("MASTER_ADDR", "127.0.0.1", 1);
    setenv("MASTER_PORT", port, 1);
    CHECK_OK(ranklab_tcp_open(&options, &mesh.ranks[1], &error));
    setenv("RANK", "0", 1);
    setenv("RANKLAB_PEERS", mesh.peers, 1);
    CHECK_OK(ranklab_tcp_open(&options, &mesh.ranks[0], &error));
    SEND(mesh.ranks[0], 1, 1, "found");
    EXPECT(mesh.ranks[1], 0, 1, "found");
    mesh_close();
}

static void exchange_through_listeners(const char *address)
{
    ranklab_listener *listeners[2];
    ranklab_transport *t[2];
    char peers[128];
    for (int rank = 0; rank < 2; rank++)
        CHECK_OK(ranklab_listen(address, &listeners[rank], &error));
    (void)sprintf(peers, "%s,%s", ranklab_listener_address(listeners[0]),
                  ranklab_listener_address(listeners[1]));
    for (int rank = 0; rank < 2; rank++) {
        ranklab_tcp_options options = mesh_options(rank);
        options.peers = peers;
        options.listener = listeners[rank];
        CHECK_OK(ranklab_tcp_open(&options, &t[rank], &error));
        CHECK_FAILS(ranklab_tcp_open(&options, &t[rank], &error), RANKLAB_INVALID_ARGUMENT);
        ranklab_listener_release(listeners[rank]);
    }
    for (int rank = 0; rank < 2; rank++) {
        SEND(t[rank], !rank, 1, "hello");
        EXPECT(t[!rank], rank, 1, "hello");
    }
    ranklab_transport_release(t[0]);
    ranklab_transport_release(t[1]);
}

static void meshes_come_and_go(void)
{
    for (int turn = 0; turn < 200; turn++)
        exchange_through_listeners("127.0.0.1:0");
}

static void ipv6_works(void)
{
    ranklab_listener *listener = NULL;
    if (ranklab_listen("[::1]:0", &listener, &error) == RANKLAB_IO)
        skip("this host has no IPv6 loopback");
    ranklab_listener_release(listener);
    exchange_through_listeners("[::1]:0");
}

static void a_dial_waits_for_a_late_peer_and_a_late_name(void)
{
    bool ready = true;
    mesh_reserve(2);
    mesh_rename(1, "late.test");
    mesh_open(0);
    CHECK_OK(
        transport_prepare_send(mesh.ranks[0], 1, clock_now() + 20 * MILLISECOND, &ready, NULL));
    CHECK(!ready);
    mesh_rename(1, "127.0.0.1");
    mesh_open(1);
    SEND(mesh.ranks[0], 1, 1, "at last");
    EXPECT(mesh.ranks[1], 0, 1, "at last");
    mesh_close();
}

static void every_address_is_tried_and_a_failure_lists_each(void)
{
    mesh_reserve(2);
    mesh_rename(1, "dual.test");
    ranklab_tcp_options options = mesh_options(0);
    options.connect_timeout = 0.05;
    mesh_open_with(options);
    await_explanation(mesh.ranks[0], 1, "never been reached ([::1]:");
    CHECK_FAILS(ranklab_send(mesh.ranks[0], 1, 1, "", 0, &error), RANKLAB_IO);
    CHECK_SAYS("([::1]:");
    CHECK_SAYS(", 127.0.0.1:");
    CHECK(error.peer == 1 && strstr(error.address, "dual.test:") &&
          strstr(error.reason, "refused"));
    mesh_release(0);
    mesh_open(0);
    mesh_rename(1, "127.0.0.1");
    mesh_open(1);
    SEND(mesh.ranks[0], 1, 1, "second address");
    EXPECT(mesh.ranks[1], 0, 1, "second address");
    mesh_close();
}

static void *send_to_rank_2(void *transport)
{
    SEND(transport, 2, 1, "waited");
    return NULL;
}

static void absent_peers_and_slow_names_stall_no_other(void)
{
    bool ready = true;
    mesh_reserve(4);
    mesh_rename(3, "slow.test");
    ranklab_transport *me = mesh_open(0);
    CHECK_OK(transport_prepare_send(me, 3, 0, &ready, &error));
    CHECK(!ready);
    pthread_t stalled = start_thread(send_to_rank_2, me);
    nap();
    mesh_open(1);
    SEND(me, 1, 1, "unhindered");
    EXPECT(mesh.ranks[1], 0, 1, "unhindered");
    EXPECT(mesh_open(2), 0, 1, "waited");
    pthread_join(stalled, NULL);
    release_slow_name();
    mesh_close();
}

/* Opens `rank` of a world that `peers` describes, on a port of its own. */
static ranklab_transport *open_outsider(int rank, const char *peers)
{
    ranklab_transport *transport = NULL;
    ranklab_tcp_options options = mesh_options(rank);
    options.peers = peers;
    CHECK_OK(ranklab_listen("127.0.0.1:0", &options.listener, &error));
    CHECK_OK(ranklab_tcp_open(&options, &transport, &error));
    ranklab_listener_release(options.listener);
    return transport;
}

static void a_size_mismatch_is_raised_on_the_dialler_every_time(void)
{
    char peers[sizeof mesh.peers + 16];
    mesh_reserve(2);
    mesh_open(0);
    (void)sprintf(peers, "%s,unused.test:1", mesh.peers);
    ranklab_transport *outsider = open_outsider(1, peers);
    CHECK_FAILS(receive(outsider, 0, 1, PATIENCE), RANKLAB_WORLD_SIZE_MISMATCH);
    CHECK(error.expected == 2 && error.actual == 3 && error.rank == 1);
    CHECK_FAILS(ranklab_send(outsider, 0, 1, "", 0, &error), RANKLAB_WORLD_SIZE_MISMATCH);
    await_explanation(mesh.ranks[0], 1, "rank 1, which believes in a world of size 3");
    ranklab_transport_release(outsider);
    mesh_close();
}

static void a_duplicate_is_refused_and_the_holder_undisturbed(void)
{
    mesh_open_all(2, false);
    SEND(mesh.ranks[1], 0, 1, "holder");
    EXPECT(mesh.ranks[0], 1, 1, "holder");
    ranklab_transport *duplicate = open_outsider(1, mesh.peers);
    ranklab_status status = ranklab_send(duplicate, 0, 1, "intruder", 8, &error);
    CHECK_FAILS(status ? status : receive(duplicate, 0, 1, PATIENCE), RANKLAB_DUPLICATE_RANK);
    CHECK(error.rank == 1);
    SEND(mesh.ranks[1], 0, 1, "still the holder");
    EXPECT(mesh.ranks[0], 1, 1, "still the holder");
    mesh_release(1);
    await_explanation(mesh.ranks[0], 1, "has closed");
    SEND(duplicate, 0, 1, "heir");
    EXPECT(mesh.ranks[0], 1, 1, "heir");
    ranklab_transport_release(duplicate);
    mesh_close();
}

static void a_table_that_points_at_the_wrong_rank_is_refused(void)
{
    char peers[96];
    mesh_reserve(3);
    mesh_open(1);
    (void)sprintf(peers, "unused.test:1,unused.test:1,127.0.0.1:%d", mesh.ports[1]);
    ranklab_transport *confused = open_outsider(0, peers);
    CHECK_FAILS(receive(confused, 2, 1, PATIENCE), RANKLAB_INVALID_PEERS);
    CHECK_SAYS("but rank 1 listens there");
    ranklab_transport_release(confused);
    mesh_close();
}

/* The dialler is bound here, since `connect` may share the port that it picks with other programs.
 */
static void a_diallers_port_is_still_free_to_listen_on(void)
{
    char problem[PROBLEM_CAPACITY], address[ADDRESS_CAPACITY];
    struct addrinfo *any = socket_resolve(&(struct address){"127.0.0.4", 0}, true, problem);
    CHECK(any);
    int dialler = socket_open(any);
    CHECK(dialler >= 0 && bind(dialler, any->ai_addr, any->ai_addrlen) == 0);
    CHECK(getsockname(dialler, any->ai_addr, &any->ai_addrlen) == 0);
    socket_format(any->ai_addr, any->ai_addrlen, address);
    ranklab_listener *listener = NULL;
    CHECK_OK(ranklab_listen(address, &listener, &error));
    ranklab_listener_release(listener);
    close(dialler);
    freeaddrinfo(any);
}

RUN_TESTS(TEST(peer_lists_are_read_as_people_write_them),
          TEST(a_table_from_a_master_rises_by_one_port), TEST(bad_options_are_refused),
          TEST(the_environment_describes_a_rank), TEST(meshes_come_and_go), TEST(ipv6_works),
          TEST(a_diallers_port_is_still_free_to_listen_on),
          TEST(a_dial_waits_for_a_late_peer_and_a_late_name),
          TEST(every_address_is_tried_and_a_failure_lists_each),
          TEST(absent_peers_and_slow_names_stall_no_other),
          TEST(a_size_mismatch_is_raised_on_the_dialler_every_time),
          TEST(a_duplicate_is_refused_and_the_holder_undisturbed),
          TEST(a_table_that_points_at_the_wrong_rank_is_refused))
