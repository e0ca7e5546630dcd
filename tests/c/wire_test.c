/* The bytes on the wire, seen from bare sockets: plain peers, strangers, lies and limits. */
#include "faults.h"
#include "mesh.h"
#include "transport/transport.h"
#include "transport/wire.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

/* Version 1, up to the incarnation: rank 0 of 2 greets rank 1. */
#define GREETING "\xff\xff\xff\xffranklabH\x3c\0\0\0\1\0\0\0\0\0\0\0\0\0\0\0\2\0\0\0\1\0\0\0"

static void what_a_rank_writes_is_pinned(void)
{
    char bytes[CONTROL_FRAME_SIZE];
    mesh_reserve(2);
    int listener = raw_listen(1);
    SEND(mesh_open(0), 1, 0x0102030405060708, "hi");
    mesh_release(0);
    int fd = accept(listener, NULL, NULL);
    raw_read(fd, bytes, 76);
    CHECK(memcmp(bytes, GREETING, sizeof GREETING - 1) == 0);
    raw_read(fd, bytes, 18);
    CHECK(memcmp(bytes, "\0\0\0\0\x08\7\6\5\4\3\2\1\2\0\0\0hi", 18) == 0);
    raw_read(fd, bytes, 76);
    CHECK(memcmp(bytes, "\xff\xff\xff\xffranklabG", 12) == 0 && read(fd, bytes, 1) == 0);
    close(fd);
    close(listener);
    mesh_close();
}

static void a_later_versions_greeting_and_frames_are_accepted(void)
{
    char greeting[CONTROL_FRAME_SIZE + 4] = GREETING "life";
    greeting[12] += 4; /* the length */
    greeting[16] = 2;  /* the version */
    mesh_reserve(2);
    ranklab_transport *me = mesh_open(1);
    int fd = raw_connect(1);
    for (size_t at = 0; at < sizeof greeting; at++)
        raw_write(fd, greeting + at, 1);
    raw_frame(fd, CONTROL_SOURCE, 77, 7, "unknown");
    raw_frame(fd, 0, 1, 4, "data");
    EXPECT(me, 0, 1, "data");
    CHECK(recv(fd, greeting, 1, MSG_DONTWAIT) == -1); /* nothing flows back */
    close(fd);
    CHECK_FAILS(receive(me, 0, 1, PATIENCE), RANKLAB_PEER_LOST);
    mesh_close();
}

static void a_plain_peer_closes_between_frames_and_dies_within_one(void)
{
    mesh_reserve(2);
    ranklab_transport *me = mesh_open(0);
    for (int turn = 0; turn < 30; turn++) { /* a connection for each message */
        int fd = raw_connect(0);
        raw_frame(fd, 1, 1, 1, (char[]){(char)('A' + turn), 0});
        close(fd);
    }
    for (int turn = 0; turn < 30; turn++)
        EXPECT_BYTES(me, 1, 1, &(char){(char)('A' + turn)}, 1);
    await_explanation(me, 1, "rank 1 has closed");
    int fd = raw_connect(0);
    raw_frame(fd, 1, 1, 10, "half");
    close(fd);
    CHECK_FAILS(receive(me, 1, 1, PATIENCE), RANKLAB_PEER_LOST);
    mesh_close();
}

/* Rank 0 sends "old" and then "new", each on a connection of its own and after `greeting`. The
 * first is accepted while silent, and `me` hears of the second before it hears of those bytes. */
static void send_on_two_connections(ranklab_transport *me, char *greeting, size_t length)
{
    struct mailbox *box = NULL;
    int fds[2] = {raw_connect(1)};
    close(raw_connect(1));
    await_explanation(me, 0, "dropped 1 connection from a stranger");
    CHECK_OK(me->kind->open_mailbox(me, &box, &error)); /* keeps the rank from reading */
    fds[1] = raw_connect(1);
    for (int at = 0; at < 2; at++) {
        greeting[sizeof GREETING - 1] = (char)(1 + at); /* the incarnation */
        raw_write(fds[at], greeting, length);
        raw_frame(fds[at], 0, 1, 3, at == 0 ? "old" : "new");
        close(fds[at]);
    }
    me->kind->close_mailbox(me);
}

static void a_peers_connections_are_read_in_the_order_made(void)
{
    char greeting[CONTROL_FRAME_SIZE] = GREETING;
    for (int greets = 0; greets < 2; greets++) {
        mesh_reserve(2);
        ranklab_transport *me = mesh_open(1);
        send_on_two_connections(me, greeting, greets ? sizeof greeting : 0);
        EXPECT(me, 0, 1, "old");
        EXPECT(me, 0, 1, "new");
        mesh_close();
    }
}

static void a_frame_from_another_source_is_malformed(void)
{
    mesh_reserve(3);
    ranklab_transport *me = mesh_open(0);
    int fd = raw_connect(0);
    raw_frame(fd, 1, 1, 4, "good");
    raw_frame(fd, 2, 1, 6, "forged");
    raw_await_close(fd);
    EXPECT(me, 1, 1, "good");
    CHECK_FAILS(receive(me, 1, 1, PATIENCE), RANKLAB_MALFORMED_FRAME);
    CHECK(error.peer == 1 && strstr(error.reason, "rank 2"));
    CHECK_FAILS(receive(me, 2, 1, 0), RANKLAB_RECV_TIMEOUT);
    mesh_close();
}

static void another_service_at_a_peers_address_is_named(void)
{
    bool ready = false;
    mesh_reserve(2);
    int listener = raw_listen(1);
    CHECK_OK(transport_prepare_send(mesh_open(0), 1, NEVER, &ready, &error));
    int fd = accept(listener, NULL, NULL);
    raw_write(fd, "HTTP/1.1 400 Bad Request\r\n", 26);
    CHECK_FAILS(receive(mesh.ranks[0], 1, 1, PATIENCE), RANKLAB_MALFORMED_FRAME);
    CHECK_SAYS("other protocol");
    close(fd);
    close(listener);
    mesh_close();
}

static void strangers_are_dropped_counted_and_cost_no_memory(void)
{
    const char *junk[] = {"GET /metrics HTTP/1.1\r\n\r\n", "SSH-2.0-scanner\r\n\r\n",
                          "\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff"};
    mesh_open_all(2, false);
    for (int at = 0; at < 3; at++) {
        int fd = raw_connect(0);
        raw_write(fd, junk[at], strlen(junk[at]));
        raw_await_close(fd);
    }
    close(raw_connect(0));
    int silent = raw_connect(0);
    int liar = raw_connect(0);
    raw_frame(liar, 1, 1, 1 << 30, "not quite a gibibyte");
    await_explanation(mesh.ranks[0], 1, "dropped 4 connections from strangers");
    SEND(mesh.ranks[1], 0, 1, "the job goes on");
    EXPECT(mesh.ranks[0], 1, 1, "the job goes on");
    CHECK(largest_allocation() < 1 << 20);
    raw_await_close(liar);
    close(silent);
    mesh_close();
}

static void junk_that_begins_like_a_frame_does_not_break_a_link(void)
{
    mesh_open_all(2, false);
    SEND(mesh.ranks[0], 1, 1, "before");
    int fd = raw_connect(0);
    raw_frame(fd, 1, 1, 2004, "a scanner's question");
    close(fd);
    await_explanation(mesh.ranks[0], 1, "dropped 1 connection from a stranger");
    SEND(mesh.ranks[0], 1, 1, "after");
    EXPECT(mesh.ranks[1], 0, 1, "before");
    EXPECT(mesh.ranks[1], 0, 1, "after");
    mesh_release(1);
    await_explanation(mesh.ranks[0], 1, "rank 1 has closed");
    mesh_close();
}

static void a_plain_peer_that_dies_within_its_first_frame_is_lost(void)
{
    char bytes[CONTROL_FRAME_SIZE + FRAME_HEADER_SIZE];
    mesh_reserve(2);
    int listener = raw_listen(1);
    SEND(mesh_open(0), 1, 1, "");
    int from_us = accept(listener, NULL, NULL);
    raw_read(from_us, bytes, sizeof bytes);
    int to_us = raw_connect(0);
    raw_frame(to_us, 1, 1, 10, "half");
    close(to_us);
    await_explanation(mesh.ranks[0], 1, "stranger");
    close(listener);
    close(from_us);
    CHECK_FAILS(receive(mesh.ranks[0], 1, 1, PATIENCE), RANKLAB_PEER_LOST);
    mesh_close();
}

static void silent_connections_are_bounded(void)
{
    enum { CROWD = 300, LIMIT = 256 + 2 };
    int crowd[CROWD];
    mesh_open_all(2, false);
    for (int at = 0; at < CROWD; at++)
        crowd[at] = raw_connect(0);
    for (int at = 0; at < CROWD - LIMIT; at++)
        raw_await_close(crowd[at]);
    SEND(mesh.ranks[1], 0, 1, "through the crowd");
    EXPECT(mesh.ranks[0], 1, 1, "through the crowd");
    for (int at = CROWD - LIMIT; at < CROWD; at++)
        close(crowd[at]);
    mesh_close();
}

static void the_receiver_is_told_of_its_limits_after_what_was_queued(void)
{
    mesh_reserve(2);
    ranklab_tcp_options options = mesh_options(0);
    options.max_payload = 6;
    options.max_queued = 10;
    ranklab_transport *me = mesh_open_with(options);
    ranklab_transport *peer = mesh_open(1);
    SEND(peer, 0, 1, "123456");
    SEND(peer, 0, 1, "78901");
    CHECK_FAILS(receive(me, 1, 404, PATIENCE), RANKLAB_TOO_LARGE);
    CHECK(error.limit == 10 && error.actual == 11 && error.peer == 1);
    SEND(peer, 0, 1, "on");
    SEND(peer, 0, 1, "1234567");
    EXPECT(me, 1, 1, "123456");
    EXPECT(me, 1, 1, "on");
    CHECK_FAILS(receive(me, 1, 1, PATIENCE), RANKLAB_TOO_LARGE);
    CHECK(error.limit == 6 && error.actual == 7);
    mesh_close();
}

static void a_message_of_2_gib_arrives_when_max_payload_allows(void)
{
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    skip("a sanitizer multiplies the memory that this needs");
#endif
    const size_t length = ((size_t)2 << 30) + 1;
    unsigned char *bytes =
        mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(bytes != MAP_FAILED);
    (void)madvise(bytes, length, MADV_HUGEPAGE);
    bytes[12345] = 1;
    bytes[length - 1] = 2;
    mesh_reserve(2);
    CHECK_FAILS(ranklab_send(mesh_open(0), 1, 1, bytes, length, &error), RANKLAB_TOO_LARGE);
    mesh_release(0);
    for (int rank = 0; rank < 2; rank++) {
        ranklab_tcp_options options = mesh_options(rank);
        options.max_payload = RANKLAB_MAX_PAYLOAD;
        mesh_open_with(options);
    }
    CHECK_FAILS(ranklab_send(mesh.ranks[0], 1, 1, bytes, (size_t)4 << 30, &error),
                RANKLAB_TOO_LARGE);
    CHECK_OK(ranklab_send(mesh.ranks[0], 1, 1, bytes, length, &error));
    EXPECT_BYTES(mesh.ranks[1], 0, 1, bytes, length);
    munmap(bytes, length);
    mesh_close();
}

RUN_TESTS(TEST(what_a_rank_writes_is_pinned),
          TEST(a_later_versions_greeting_and_frames_are_accepted),
          TEST(a_plain_peer_closes_between_frames_and_dies_within_one),
          TEST(a_peers_connections_are_read_in_the_order_made),
          TEST(a_frame_from_another_source_is_malformed),
          TEST(another_service_at_a_peers_address_is_named),
          TEST(strangers_are_dropped_counted_and_cost_no_memory),
          TEST(junk_that_begins_like_a_frame_does_not_break_a_link),
          TEST(a_plain_peer_that_dies_within_its_first_frame_is_lost),
          TEST(silent_connections_are_bounded),
          TEST(the_receiver_is_told_of_its_limits_after_what_was_queued),
          TEST(a_message_of_2_gib_arrives_when_max_payload_allows))
