/* Each allocation and system call fails in turn. A call may then fail, but a message arrives if
 * and only if its send succeeded, in order, and nothing leaks. */
#include "faults.h"
#include "mesh.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

enum { LONGEST = 150000 };

static const size_t lengths[] = {0, 8, 8, 8, 8, 8, 8, 8, 8, 8, 3000, LONGEST};
enum { MESSAGES = sizeof lengths / sizeof *lengths };

static unsigned char *bytes;

/* The longest starts on a page, since that can take a path of its own to the socket. */
static const unsigned char *payload(size_t number)
{
    return bytes + (lengths[number] == LONGEST ? -(uintptr_t)bytes % ALIASING_PERIOD : number);
}

/* Whether the call must be made again. */
static bool ran_short(ranklab_status status)
{
    if (status != RANKLAB_OK && status != RANKLAB_NO_MEMORY)
        CHECK_FAILS(status, RANKLAB_IO);
    CHECK(status == RANKLAB_OK || (error.kind == status && error.message[0]));
    return status != RANKLAB_OK;
}

#define INSIST(call)                                                                               \
    do {                                                                                           \
    } while (ran_short(call))

static void exchange(ranklab_transport **t)
{
    for (int from = 0; from < 2; from++) {
        for (size_t at = 0; at < MESSAGES; at++)
            INSIST(ranklab_send(t[from], !from, at, payload(at), lengths[at], &error));
        /* The last first, so that the mailbox is searched; then the rest in order of arrival. */
        for (uint64_t turn = 0; turn < MESSAGES; turn++) {
            uint64_t tag = (turn + MESSAGES - 1) % MESSAGES;
            ranklab_message *message = NULL;
            INSIST(
                ranklab_recv_any(t[!from], NULL, turn ? NULL : &tag, PATIENCE, &message, &error));
            CHECK(message && message->tag == tag && message->length == lengths[tag]);
            CHECK(memcmp(message->data, payload(tag), message->length) == 0);
            ranklab_message_free(message);
        }
        struct pending *list = NULL;
        size_t count = 1;
        INSIST(transport_pending(t[!from], &list, &count, &error));
        CHECK(count == 0);
        free(list);
    }
}

static void work_in_process(void)
{
    ranklab_session *session = NULL;
    INSIST(ranklab_session_join("short", 2, 0, &session, &error));
    for (int rank = 0; rank < 2; rank++)
        INSIST(ranklab_session_transport(session, rank, &mesh.ranks[rank], &error));
    ranklab_session_release(session);
    exchange(mesh.ranks);
}

static const char *token;

static void work_over_tcp(void)
{
    for (int rank = 0; rank < 2; rank++) {
        ranklab_tcp_options options = mesh_options(rank);
        options.token = token;
        INSIST(ranklab_tcp_open(&options, &mesh.ranks[rank], &error));
    }
    exchange(mesh.ranks);
}

static void fail_each_call_of(void (*work)(void), long run)
{
    bytes = pattern(LONGEST + ALIASING_PERIOD, 1);
    long nth = 0;
    for (bool failed = true; failed; nth++) {
        mesh_reserve(2);
        mesh_rename(1, "v4.test");
        fail_calls(nth, run);
        work();
        mesh_close();
        failed = stop_failing();
        CHECK(live_allocations() == 1 && live_threads() == 0);
    }
    CHECK(nth > 20);
    free(bytes);
}

static void each_allocation_fails_in_process(void)
{
    fail_each_call_of(work_in_process, 1);
    fail_each_call_of(work_in_process, 3);
}

static void each_call_fails_over_tcp(void)
{
    fail_each_call_of(work_over_tcp, 1);
}

static void calls_fail_three_at_a_time_with_a_token(void)
{
    token = "token";
    fail_each_call_of(work_over_tcp, 3);
}

static void interruptions_and_short_transfers_are_invisible(void)
{
    bytes = pattern(LONGEST + ALIASING_PERIOD, 1);
    for (int turn = 0; turn < 20; turn++) {
        token = turn % 2 ? "token" : NULL;
        mesh_reserve(2);
        interrupt_calls(true);
        error.kind = RANKLAB_OK;
        work_over_tcp();
        CHECK(error.kind == RANKLAB_OK);
        mesh_release(0);
        await_explanation(mesh.ranks[1], 0, "has closed");
        mesh_close();
        interrupt_calls(false);
    }
    free(bytes);
}

static void a_lasting_shortage_is_raised_and_loses_nothing(void)
{
    bytes = pattern(LONGEST, 1);
    mesh_open_all(2, false);
    cap_allocations(LONGEST - 1);
    CHECK_OK(ranklab_send(mesh.ranks[0], 1, 1, bytes, LONGEST, &error));
    mesh_release(0);
    CHECK_FAILS(receive(mesh.ranks[1], 0, 1, PATIENCE), RANKLAB_NO_MEMORY);
    cap_allocations(0);
    EXPECT_BYTES(mesh.ranks[1], 0, 1, bytes, LONGEST);
    free(bytes);
    mesh_close();
}

static void silent_strangers_give_way_when_descriptors_run_out(void)
{
    mesh_reserve(2);
    ranklab_transport *me = mesh_open(0);
    int stranger = raw_connect(0);
    CHECK_FAILS(receive(me, 1, 1, 0), RANKLAB_RECV_TIMEOUT); /* which accepts it */
    int peer = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_storage name;
    socklen_t length = sizeof name;
    CHECK(getpeername(stranger, (struct sockaddr *)&name, &length) == 0);
    struct rlimit before;
    CHECK(getrlimit(RLIMIT_NOFILE, &before) == 0);
    int lowest_free = dup(peer);
    close(lowest_free);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)lowest_free, before.rlim_max}) == 0);
    CHECK(connect(peer, (struct sockaddr *)&name, length) == 0);
    raw_frame(peer, 1, 1, 2, "in");
    ranklab_message *message = NULL;
    CHECK_OK(ranklab_recv_any(me, NULL, NULL, PATIENCE, &message, &error));
    CHECK(setrlimit(RLIMIT_NOFILE, &before) == 0);
    ranklab_message_free(message);
    raw_await_close(stranger);
    close(peer);
    mesh_close();
}

static void limits_hold_in_a_gibibyte_of_address_space(void)
{
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    skip("a sanitizer reserves more address space than that");
#endif
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){1 << 30, 1 << 30}) == 0);
    ranklab_session *session = NULL;
    CHECK_FAILS(ranklab_session_create(INT64_MAX, &session, &error), RANKLAB_TOO_LARGE);
    CHECK_OK(ranklab_session_create(RANKLAB_MAX_WORLD_SIZE, &session, &error));
    ranklab_session_release(session);
    mesh_open_all(2, true);
    CHECK_FAILS(ranklab_send(mesh.ranks[0], 1, 1, "", 1 << 30, &error), RANKLAB_NO_MEMORY);
    mesh_close();

    mesh_reserve(3);
    ranklab_transport *me = mesh_open(0);
    int fds[] = {raw_connect(0), raw_connect(0)};
    raw_frame(fds[0], 1, 1, 1 << 30, "the most that is allowed");
    raw_frame(fds[1], 2, 1, UINT32_MAX, "the most that can be said");
    close(fds[0]);
    CHECK_FAILS(receive(me, 2, 1, PATIENCE), RANKLAB_TOO_LARGE);
    CHECK_FAILS(receive(me, 1, 1, PATIENCE), RANKLAB_PEER_LOST);
    close(fds[1]);
    mesh_close();
}

RUN_TESTS(TEST(limits_hold_in_a_gibibyte_of_address_space), TEST(each_allocation_fails_in_process),
          TEST(each_call_fails_over_tcp), TEST(calls_fail_three_at_a_time_with_a_token),
          TEST(interruptions_and_short_transfers_are_invisible),
          TEST(a_lasting_shortage_is_raised_and_loses_nothing),
          TEST(silent_strangers_give_way_when_descriptors_run_out))
