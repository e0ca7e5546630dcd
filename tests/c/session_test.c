/* In-process sessions: claims, names and limits. */
#include "faults.h"
#include "mesh.h"

#include <stdlib.h>

static void a_rank_is_claimed_once_in_a_sessions_life(void)
{
    ranklab_session *session = NULL;
    ranklab_transport *transport = NULL;
    CHECK_OK(ranklab_session_create(2, &session, &error));
    CHECK_OK(ranklab_session_transport(session, 0, &transport, &error));
    CHECK_FAILS(receive(transport, 1, 0, 0), RANKLAB_RECV_TIMEOUT);
    CHECK_SAYS("rank 1 has never joined");
    ranklab_transport_release(transport);
    CHECK_FAILS(ranklab_session_transport(session, 0, &transport, &error), RANKLAB_DUPLICATE_RANK);
    CHECK(error.rank == 0 && strcmp(error.session, "<anonymous>") == 0);
    CHECK_FAILS(session_claim(session, 5, 9, &error), RANKLAB_WORLD_SIZE_MISMATCH);
    CHECK_FAILS(session_claim(session, 5, 2, &error), RANKLAB_RANK_OUT_OF_RANGE);
    CHECK_OK(session_claim(session, 1, 2, &error));
    CHECK_FAILS(ranklab_session_transport(session, 1, &transport, &error), RANKLAB_DUPLICATE_RANK);
    ranklab_session_release(session);
}

static void a_name_means_one_session_until_its_last_user_goes(void)
{
    ranklab_session *first = NULL;
    ranklab_session *again = NULL;
    ranklab_transport *transport = NULL;
    CHECK_OK(ranklab_session_join("job", 3, RANKLAB_NO_RANK, &first, &error));
    CHECK_OK(ranklab_session_join("job", 3, 1, &again, &error));
    CHECK(first == again && strcmp(ranklab_session_key(first), "job") == 0);
    CHECK_OK(ranklab_session_transport(first, 0, &transport, &error));
    ranklab_session_release(first);
    ranklab_session_release(again);

    CHECK_FAILS(ranklab_session_join("job", 4, RANKLAB_NO_RANK, &again, &error),
                RANKLAB_WORLD_SIZE_MISMATCH);
    CHECK(error.expected == 3 && error.actual == 4 && error.rank == RANKLAB_NO_RANK);
    CHECK(strcmp(error.session, "job") == 0 && !strstr(error.message, "9223372036854775808"));
    ranklab_transport_release(transport);
    CHECK_OK(ranklab_session_join("job", 4, 0, &again, &error));
    CHECK(ranklab_session_size(again) == 4);
    ranklab_session_release(again);
}

static void *join_and_leave(void *unused)
{
    for (int turn = 0; turn < 2000; turn++) {
        ranklab_session *session = NULL;
        CHECK_OK(ranklab_session_join("busy", 2, 0, &session, &error));
        CHECK(ranklab_session_size(session) == 2);
        ranklab_session_release(session);
    }
    return unused;
}

static void a_join_may_race_with_the_last_release(void)
{
    pthread_t other = start_thread(join_and_leave, NULL);
    join_and_leave(NULL);
    pthread_join(other, NULL);
}

static void sizes_are_bounded_and_large_ones_are_cheap(void)
{
    ranklab_session *session = NULL;
    CHECK_FAILS(ranklab_session_create(0, &session, &error), RANKLAB_INVALID_PEERS);
    CHECK_FAILS(ranklab_session_create(INT64_MIN, &session, &error), RANKLAB_INVALID_PEERS);
    CHECK_FAILS(ranklab_session_create(RANKLAB_MAX_WORLD_SIZE + 1, &session, &error),
                RANKLAB_TOO_LARGE);
    CHECK_OK(ranklab_session_create(RANKLAB_MAX_WORLD_SIZE, &session, &error));
    for (int64_t rank = 0; rank < RANKLAB_MAX_WORLD_SIZE; rank += 101)
        CHECK_OK(session_claim(session, rank, RANKLAB_MAX_WORLD_SIZE, &error));
    CHECK(live_allocations() < 10 && largest_allocation() < 4 << 20);
    ranklab_session_release(session);
}

static void mail_waits_for_a_rank_that_joins_late(void)
{
    ranklab_session *session = NULL;
    ranklab_transport *early = NULL;
    ranklab_transport *late = NULL;
    static const char large[5000];
    CHECK_OK(ranklab_session_create(2000, &session, &error));
    CHECK_OK(ranklab_session_transport(session, 0, &early, &error));
    SEND(early, 1999, 1, "kept");
    CHECK_OK(ranklab_send(early, 700, 1, large, sizeof large, &error)); /* never claimed */
    CHECK_OK(ranklab_session_transport(session, 1999, &late, &error));
    EXPECT(late, 0, 1, "kept");
    ranklab_transport_release(late);
    CHECK_OK(ranklab_send(early, 1999, 1, large, sizeof large, &error));
    ranklab_transport_release(early);
    ranklab_session_release(session);
}

static void a_wildcard_follows_real_time_across_senders(void)
{
    static const char bytes[600];
    mesh_open_all(4, true);
    for (uint64_t at = 0; at < 500; at++)
        CHECK_OK(ranklab_send(mesh.ranks[1 + at * at % 7 % 3], 0, at, bytes, at, &error));
    for (uint64_t at = 0; at < 500; at++) {
        ranklab_message *message = NULL;
        CHECK_OK(ranklab_recv_any(mesh.ranks[0], NULL, NULL, 0, &message, &error));
        CHECK(ranklab_message_tag(message) == at);
        ranklab_message_free(message);
    }
    mesh_close();
}

static void a_full_inbox_refuses_until_it_is_read(void)
{
    mesh_open_all(2, true);
    ranklab_transport **t = mesh.ranks;
    session_set_limits(transport_session(t[0]), 6, 10);
    CHECK_FAILS(ranklab_send(t[0], 1, 1, "1234567", 7, &error), RANKLAB_TOO_LARGE);
    SEND(t[0], 1, 1, "123456");
    SEND(t[0], 1, 2, "7890");
    CHECK_FAILS(receive(t[1], 0, 3, 0), RANKLAB_RECV_TIMEOUT); /* passed over, but still held */
    CHECK_FAILS(ranklab_send(t[0], 1, 3, "x", 1, &error), RANKLAB_TOO_LARGE);
    CHECK(error.limit == 10 && error.actual == 11);
    EXPECT(t[1], 0, 2, "7890");
    SEND(t[0], 1, 3, "abcd");
    transport_lift_limits(t[0]);
    SEND(t[0], 1, 3, "more than either limit");
    EXPECT(t[1], 0, 3, "abcd");
    mesh_close();
}

static void *send_numbers(void *transport)
{
    for (int number = 0; number < 30000; number++)
        CHECK_OK(ranklab_send(transport, 0, 1, &number, sizeof number, &error));
    return NULL;
}

static void many_senders_keep_their_order_and_leave_no_memory(void)
{
    pthread_t senders[MESH_RANKS];
    mesh_open_all(MESH_RANKS, true);
    for (int rank = 1; rank < MESH_RANKS; rank++)
        senders[rank] = start_thread(send_numbers, mesh.ranks[rank]);
    for (int number = 0; number < 30000; number++) {
        for (int rank = 1; rank < MESH_RANKS; rank++)
            EXPECT_BYTES(mesh.ranks[0], rank, 1, &number, sizeof number);
    }
    for (int rank = 1; rank < MESH_RANKS; rank++)
        pthread_join(senders[rank], NULL);
    CHECK(live_allocations() < 20);
    mesh_close();
}

RUN_TESTS(TEST(a_rank_is_claimed_once_in_a_sessions_life),
          TEST(a_name_means_one_session_until_its_last_user_goes),
          TEST(a_join_may_race_with_the_last_release),
          TEST(sizes_are_bounded_and_large_ones_are_cheap),
          TEST(mail_waits_for_a_rank_that_joins_late),
          TEST(a_wildcard_follows_real_time_across_senders),
          TEST(a_full_inbox_refuses_until_it_is_read),
          TEST(many_senders_keep_their_order_and_leave_no_memory))
