/* What both kinds of transport promise. Each test runs in process and then over TCP. */
#include "base/hash.h"
#include "mesh.h"

#include <math.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#define ON_BOTH(name, size)                                                                        \
    static void name##_on(ranklab_transport **t);                                                  \
    static void name(void)                                                                         \
    {                                                                                              \
        for (int in_process = 1; in_process >= 0; in_process--) {                                  \
            mesh_open_all(size, in_process);                                                       \
            name##_on(mesh.ranks);                                                                 \
            mesh_close();                                                                          \
        }                                                                                          \
    }                                                                                              \
    static void name##_on(ranklab_transport **t)

static void *answer_ping(void *transport)
{
    EXPECT(transport, 0, 42, "ping");
    SEND(transport, 0, 43, "pong");
    return NULL;
}

ON_BOTH(bytes_travel_between_threads, 2)
{
    pthread_t peer = start_thread(answer_ping, t[1]);
    SEND(t[0], 1, 42, "ping");
    EXPECT(t[0], 1, 43, "pong");
    pthread_join(peer, NULL);
}

ON_BOTH(each_tag_keeps_its_order, 2)
{
    SEND(t[0], 1, 1, "first");
    SEND(t[0], 1, UINT64_MAX, "other");
    SEND(t[0], 1, 1, "");
    SEND(t[0], 1, 1, "third");
    EXPECT(t[1], 0, UINT64_MAX, "other");
    EXPECT(t[1], 0, 1, "first");
    EXPECT(t[1], 0, 1, "");
    EXPECT(t[1], 0, 1, "third");
}

ON_BOTH(every_length_arrives_whole, 2)
{
    unsigned char *bytes = pattern(400000, 1);
    for (int receiving = 0; receiving <= 1; receiving++) {
        for (size_t length = 0; length < 300000; length += length < 4200 ? 1 : length / 3) {
            if (receiving)
                EXPECT_BYTES(t[1], 0, 5, bytes + length % 97, length);
            else
                CHECK_OK(ranklab_send(t[0], 1, 5, bytes + length % 97, length, &error));
        }
    }
    free(bytes);
}

/* Some of these places take a path of their own to the socket. */
ON_BOTH(a_large_payload_may_start_anywhere_in_a_page, 2)
{
    enum { LENGTH = 300001 };
    unsigned char *bytes = pattern(LENGTH + 3 * ALIASING_PERIOD, 2);
    unsigned char *page = bytes + ALIASING_PERIOD + -(uintptr_t)bytes % ALIASING_PERIOD;
    for (int offset = -24; offset <= 24; offset += 4) {
        CHECK_OK(ranklab_send(t[0], 1, 5, page + offset, LENGTH, &error));
        EXPECT_BYTES(t[1], 0, 5, page + offset, LENGTH);
    }
    free(bytes);
}

ON_BOTH(the_end_of_a_burst_arrives_while_its_sender_does_nothing, 2)
{
    enum { COUNT = 1000 };
    for (int number = 0; number < COUNT; number++)
        CHECK_OK(ranklab_send(t[0], 1, 5, &number, sizeof number, &error));
    for (int number = 0; number < COUNT; number++)
        EXPECT_BYTES(t[1], 0, 5, &number, sizeof number);
}

ON_BOTH(a_timeout_has_its_fields_and_names_a_near_miss, 2)
{
    SEND(t[0], 1, 7, "near");
    await_explanation(t[1], 0, "a message from rank 0 with tag 7 is unread");
    nanos start = clock_now();
    CHECK_FAILS(receive(t[1], 0, 99, 0.02), RANKLAB_RECV_TIMEOUT);
    CHECK(clock_now() - start >= 20 * MILLISECOND);
    CHECK(error.rank == 1 && error.peer == 0 && error.has_tag && error.tag == 99);
    CHECK(error.timeout == 0.02);
    CHECK_FAILS(receive(t[1], 1, 7, 0), RANKLAB_RECV_TIMEOUT);
    CHECK_SAYS("itself");
    EXPECT(t[1], 0, 7, "near");
}

ON_BOTH(a_peer_that_closed_times_out_after_its_messages, 2)
{
    SEND(t[0], 1, 1, "last words");
    mesh_release(0);
    await_explanation(t[1], 0, "rank 0 has closed");
    EXPECT(t[1], 0, 1, "last words");
}

ON_BOTH(bad_arguments_are_named, 2)
{
    CHECK_FAILS(ranklab_send(t[0], 0, 0, "x", 1, &error), RANKLAB_SELF_SEND);
    CHECK(error.rank == 0);
    const int64_t outside[] = {2, -1, INT64_MAX, INT64_MIN, (INT64_C(1) << 32) + 1};
    for (size_t at = 0; at < sizeof outside / sizeof *outside; at++) {
        CHECK_FAILS(ranklab_send(t[0], outside[at], 0, "x", 1, &error), RANKLAB_RANK_OUT_OF_RANGE);
        CHECK_FAILS(receive(t[0], outside[at], 0, 0), RANKLAB_RANK_OUT_OF_RANGE);
        CHECK(error.rank == outside[at] && error.size == 2);
    }
    CHECK_FAILS(receive(t[0], 1, 0, NAN), RANKLAB_INVALID_ARGUMENT);
    CHECK_FAILS(receive(t[0], 1, 0, -1), RANKLAB_INVALID_ARGUMENT);
    CHECK_FAILS(ranklab_send(t[0], 1, 0, NULL, 1, &error), RANKLAB_INVALID_ARGUMENT);
    CHECK_FAILS(ranklab_send(NULL, 1, 0, "x", 1, &error), RANKLAB_INVALID_ARGUMENT);
    CHECK_FAILS(ranklab_recv(t[0], 1, 0, 0, NULL, &error), RANKLAB_INVALID_ARGUMENT);
    CHECK_FAILS(ranklab_send(t[0], 1, 0, "x", SIZE_MAX, &error), RANKLAB_TOO_LARGE);
    CHECK(error.limit == RANKLAB_DEFAULT_MAX_PAYLOAD && error.actual == SIZE_MAX);
    CHECK(ranklab_send(t[0], 0, 0, "x", 1, NULL) == RANKLAB_SELF_SEND);
    CHECK_OK(ranklab_send(t[0], 1, 0, NULL, 0, NULL));
    CHECK_OK(receive(t[1], 0, 0, INFINITY));
}

/* Against a plain list, with enough queued for the mailbox to build its indexes. */
ON_BOTH(any_match_takes_the_oldest, 3)
{
    enum { COUNT = 600, TAGS = 40 };
    bool taken[COUNT] = {false};
    for (uint32_t at = 0; at < COUNT; at++) {
        ranklab_transport *sender = t[1 + at % 2];
        CHECK_OK(ranklab_send(sender, 0, hash_scramble(at) % TAGS, &at, sizeof at, &error));
        SEND(sender, 0, TAGS, "arrived");
        EXPECT(t[0], 1 + at % 2, TAGS, "arrived");
    }
    for (uint64_t turn = 0, left = COUNT; left > 0; turn++) {
        uint64_t dice = hash_combine(7, turn);
        int64_t source = 1 + (int64_t)(dice >> 8 & 1);
        uint64_t tag = (dice >> 16) % TAGS;
        uint32_t oldest = 0;
        while (oldest < COUNT && (taken[oldest] || (dice & 1 && 1 + oldest % 2 != source) ||
                                  (dice & 2 && hash_scramble(oldest) % TAGS != tag)))
            oldest++;
        ranklab_message *message = NULL;
        CHECK_FAILS(ranklab_recv_any(t[0], dice & 1 ? &source : NULL, dice & 2 ? &tag : NULL, 0,
                                     &message, &error),
                    oldest < COUNT ? RANKLAB_OK : RANKLAB_RECV_TIMEOUT);
        if (oldest < COUNT) {
            CHECK(memcmp(ranklab_message_data(message), &oldest, sizeof oldest) == 0);
            taken[oldest] = true;
            left--;
        }
        ranklab_message_free(message);
    }
}

static void *converse_on_own_tag(void *slot)
{
    uint64_t tag = *(int *)slot / 2;
    int me = *(int *)slot % 2;
    for (int turn = 0; turn < 1000; turn++) {
        if (turn % 2 == me)
            CHECK_OK(ranklab_send(mesh.ranks[me], !me, tag, &turn, sizeof turn, &error));
        else
            EXPECT_BYTES(mesh.ranks[me], !me, tag, &turn, sizeof turn);
    }
    return NULL;
}

static void ignore_signal(int number)
{
    (void)number;
}

ON_BOTH(threads_share_a_transport_under_signals, 2)
{
    (void)t;
    enum { THREADS = 8 };
    int slots[THREADS];
    pthread_t threads[THREADS];
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore_signal}, NULL);
    for (int at = 0; at < THREADS; at++) {
        slots[at] = at;
        threads[at] = start_thread(converse_on_own_tag, &slots[at]);
    }
    for (int shot = 0; shot < 30 * THREADS; shot++) {
        pthread_kill(threads[shot % THREADS], SIGUSR1);
        if (shot % THREADS == 0)
            nap();
    }
    for (int at = 0; at < THREADS; at++)
        pthread_join(threads[at], NULL);
}

static void *flood_then_read(void *transport)
{
    enum { LENGTH = 64 << 20 };
    int64_t peer = 1 - ranklab_transport_rank(transport);
    unsigned char *bytes = pattern(LENGTH + 1, 3);
    CHECK_OK(ranklab_send(transport, peer, 1, bytes + peer, LENGTH, &error));
    EXPECT_BYTES(transport, peer, 1, bytes + 1 - peer, LENGTH);
    free(bytes);
    return NULL;
}

ON_BOTH(both_sides_send_64_mib_first, 2)
{
    pthread_t peer = start_thread(flood_then_read, t[1]);
    flood_then_read(t[0]);
    pthread_join(peer, NULL);
}

ON_BOTH(a_send_does_not_wait_for_a_peer_that_stopped_receiving, 2)
{
    enum { LENGTH = 16 << 20 };
    unsigned char *bytes = pattern(LENGTH, 4);
    CHECK_FAILS(receive(t[1], 0, 1, 0.02), RANKLAB_RECV_TIMEOUT);
    CHECK_OK(ranklab_send(t[0], 1, 1, bytes, LENGTH, &error));
    EXPECT_BYTES(t[1], 0, 1, bytes, LENGTH);
    free(bytes);
}

ON_BOTH(a_waiter_sleeps, 2)
{
    SEND(t[0], 1, 1, "warm");
    EXPECT(t[1], 0, 1, "warm");
    clock_t before = clock();
    CHECK_FAILS(receive(t[1], 0, 1, 0.2), RANKLAB_RECV_TIMEOUT);
    CHECK(clock() - before < CLOCKS_PER_SEC / 10);
}

ON_BOTH(parts_arrive_as_one_even_at_the_sender, 2)
{
    unsigned char *bytes = pattern(9000, 5);
    for (uint32_t from = 0; from < 2; from++) {
        for (size_t body = 0; body < 8000; body = body * 3 + 1) {
            ranklab_message *message = NULL;
            CHECK_OK(transport_send_parts(t[from], 0, 9, bytes, 48, bytes + 48, body, &error));
            CHECK_OK(transport_next(t[0], NEVER, &message, &error));
            CHECK(message && message->source == from && message->length == 48 + body);
            CHECK(memcmp(message->data, bytes, 48 + body) == 0);
            message->data += 48;
            message->length = 0;
            ranklab_message_free(message);
        }
    }
    free(bytes);
}

static void *wake_soon(void *transport)
{
    nap();
    transport_wake(transport);
    return NULL;
}

ON_BOTH(a_wake_ends_one_wait, 1)
{
    ranklab_message *message = NULL;
    transport_wake(t[0]);
    CHECK_OK(transport_next(t[0], 0, &message, &error)); /* a poll leaves it for a wait */
    CHECK_OK(transport_next(t[0], NEVER, &message, &error));
    pthread_t waker = start_thread(wake_soon, t[0]);
    CHECK_OK(transport_next(t[0], NEVER, &message, &error));
    pthread_join(waker, NULL);
    nanos deadline = clock_now() + 5 * MILLISECOND;
    CHECK_OK(transport_next(t[0], deadline, &message, &error));
    CHECK(!message && clock_now() >= deadline);
}

static atomic_int notices;

static void take_notice(struct watcher *watcher)
{
    (void)watcher;
    notices++;
}

ON_BOTH(a_watcher_is_told_once_and_pending_lists_the_mail, 2)
{
    struct watcher kept = {.notify = take_notice};
    struct watcher withdrawn = kept;
    notices = 0;
    CHECK_FAILS(receive(t[1], 0, 1, 0.005), RANKLAB_RECV_TIMEOUT);
    transport_watch(t[1], &withdrawn);
    transport_watch(t[1], &kept);
    transport_unwatch(t[1], &withdrawn);
    SEND(t[0], 1, 3, "abc");
    SEND(t[0], 1, 2, "de");
    SEND(t[0], 1, 1, "");
    while (notices == 0)
        nap();
    EXPECT(t[1], 0, 1, "");
    transport_unwatch(t[1], &kept);
    CHECK(notices == 1);
    struct pending *list = NULL;
    size_t count = 0;
    CHECK_OK(transport_pending(t[1], &list, &count, &error));
    CHECK(count == 2 && list[0].tag == 3 && list[0].length == 3 && list[1].tag == 2);
    free(list);
}

RUN_TESTS(TEST(bytes_travel_between_threads), TEST(each_tag_keeps_its_order),
          TEST(every_length_arrives_whole),
          TEST(the_end_of_a_burst_arrives_while_its_sender_does_nothing),
          TEST(a_large_payload_may_start_anywhere_in_a_page),
          TEST(a_timeout_has_its_fields_and_names_a_near_miss),
          TEST(a_peer_that_closed_times_out_after_its_messages), TEST(bad_arguments_are_named),
          TEST(any_match_takes_the_oldest), TEST(threads_share_a_transport_under_signals),
          TEST(both_sides_send_64_mib_first),
          TEST(a_send_does_not_wait_for_a_peer_that_stopped_receiving), TEST(a_waiter_sleeps),
          TEST(parts_arrive_as_one_even_at_the_sender), TEST(a_wake_ends_one_wait),
          TEST(a_watcher_is_told_once_and_pending_lists_the_mail))
