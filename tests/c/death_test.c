/* Peers that die, close, restart or are cut off. */
#include "mesh.h"

#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BURST = 300, LARGE = 1 << 20 };

static void send_and_die(void)
{
    ranklab_transport *me = mesh_open(1);
    unsigned char *bytes = pattern(LARGE, 1);
    CHECK_OK(ranklab_send(me, 0, 2, bytes, LARGE, &error));
    free(bytes);
    for (int number = 0; number < BURST; number++) /* the kernel still holds the last of these */
        CHECK_OK(ranklab_send(me, 0, 1, &number, sizeof number, &error));
    (void)raise(SIGKILL);
}

static void accepted_sends_outlive_the_sender(void)
{
    mesh_reserve(2);
    struct actor sender = actor_prepare(send_and_die);
    ranklab_transport *me = mesh_open(0);
    unsigned char *bytes = pattern(LARGE, 1);
    actor_start(&sender);
    CHECK_FAILS(receive(me, 1, 404, PATIENCE), RANKLAB_PEER_LOST);
    CHECK(error.rank == 0 && error.peer == 1);
    EXPECT_BYTES(me, 1, 2, bytes, LARGE);
    for (int number = 0; number < BURST; number++)
        EXPECT_BYTES(me, 1, 1, &number, sizeof number);
    CHECK(WIFSIGNALED(actor_wait(&sender)));
    free(bytes);
    mesh_close();
}

static void next_tells_of_a_death_once_after_the_messages(void)
{
    mesh_reserve(2);
    struct actor sender = actor_prepare(send_and_die);
    ranklab_transport *me = mesh_open(0);
    ranklab_message *message = NULL;
    actor_start(&sender);
    for (int count = 0; count < BURST + 1; count++) {
        CHECK_OK(transport_next(me, NEVER, &message, &error));
        ranklab_message_free(message);
    }
    CHECK_FAILS(transport_next(me, NEVER, &message, &error), RANKLAB_PEER_LOST);
    CHECK_OK(transport_next(me, 0, &message, &error));
    CHECK(!message && WIFSIGNALED(actor_wait(&sender)));
    mesh_close();
}

/* Never dials rank 0. It tells rank 2 when it is up. */
static void stay_silent(void)
{
    SEND(mesh_open(1), 2, 1, "up");
    wait_to_be_killed();
}

static void a_silent_peers_death_is_seen_and_harms_no_other(void)
{
    mesh_reserve(3);
    struct actor victim = actor_prepare(stay_silent);
    ranklab_transport *me = mesh_open(0);
    ranklab_message *message = NULL;
    actor_start(&victim);
    EXPECT(mesh_open(2), 1, 1, "up");
    CHECK_OK(transport_receive(me, &(struct match){.source = 1}, 0, true, &message, &error));
    actor_kill(&victim);
    CHECK_FAILS(receive(me, 1, 1, PATIENCE), RANKLAB_PEER_LOST);
    CHECK_FAILS(receive(me, 1, 1, 0), RANKLAB_PEER_LOST);
    CHECK_FAILS(ranklab_send(me, 1, 1, "", 0, &error), RANKLAB_PEER_LOST);
    CHECK_FAILS(ranklab_recv_any(me, NULL, NULL, 0.01, &message, &error), RANKLAB_RECV_TIMEOUT);
    CHECK_SAYS("rank 1 has died");
    SEND(me, 2, 1, "alive");
    EXPECT(mesh.ranks[2], 0, 1, "alive");
    mesh_close();
}

static void a_silent_peers_close_is_no_death(void)
{
    for (int turn = 0; turn < 50; turn++) {
        mesh_open_all(2, false);
        SEND(mesh.ranks[0], 1, 1, "perhaps unread, perhaps not yet accepted");
        mesh_release(1);
        await_explanation(mesh.ranks[0], 1, "rank 1 has closed");
        mesh_close();
    }
}

static void a_send_to_a_closed_peer_fails_until_it_is_back(void)
{
    mesh_reserve(2);
    ranklab_tcp_options options = mesh_options(0);
    options.connect_timeout = 0.3;
    ranklab_transport *me = mesh_open_with(options);
    SEND(mesh_open(1), 0, 1, "bye");
    mesh_release(1);
    await_explanation(me, 1, "has closed");
    CHECK_FAILS(ranklab_send(me, 1, 1, "", 0, &error), RANKLAB_IO);
    CHECK_SAYS("it has closed");
    mesh_open(1);
    SEND(me, 1, 1, "welcome back");
    EXPECT(mesh.ranks[1], 0, 1, "welcome back");
    mesh_close();
}

static void echo_until_killed(void)
{
    ranklab_transport *me = mesh_open(1);
    SEND(me, 2, 1, "up");
    ranklab_message *message = NULL;
    int64_t asker = 0;
    CHECK_OK(ranklab_recv_any(me, NULL, NULL, PATIENCE, &message, &error));
    CHECK_OK(ranklab_send(me, asker, 1, message->data, message->length, &error));
    wait_to_be_killed();
}

/* Each life waits for rank 0 to speak first, so only rank 0's own dial can find it. */
static void sends_recover_after_each_restart(void)
{
    enum { LIVES = 4 };
    struct actor lives[LIVES];
    mesh_reserve(3);
    for (int life = 0; life < LIVES; life++)
        lives[life] = actor_prepare(echo_until_killed);
    ranklab_transport *me = mesh_open(0);
    ranklab_transport *witness = mesh_open(2);
    for (int life = 0; life < LIVES; life++) {
        ranklab_message *message = NULL;
        actor_start(&lives[life]);
        CHECK_OK(ranklab_recv_any(witness, NULL, NULL, PATIENCE, &message, &error));
        ranklab_message_free(message);
        if (life % 2 == 1)
            CHECK_FAILS(receive(me, 1, 1, 0.3), RANKLAB_RECV_TIMEOUT);
        CHECK_OK(ranklab_send(me, 1, 1, &life, sizeof life, &error));
        EXPECT_BYTES(me, 1, 1, &life, sizeof life);
        actor_kill(&lives[life]);
        CHECK_FAILS(receive(me, 1, 1, PATIENCE), RANKLAB_PEER_LOST);
    }
    mesh_close();
}

static void *kill_soon(void *actor)
{
    for (int turn = 0; turn < 30; turn++)
        nap();
    actor_kill(actor);
    return NULL;
}

static void a_death_ends_a_send_that_waits_for_room(void)
{
    mesh_reserve(3);
    struct actor victim = actor_prepare(stay_silent);
    actor_start(&victim);
    EXPECT(mesh_open(2), 1, 1, "up");
    CHECK(kill(victim.pid, SIGSTOP) == 0 && waitpid(victim.pid, NULL, WUNTRACED) == victim.pid);
    pthread_t killer = start_thread(kill_soon, &victim);
    void *bytes = calloc(64, LARGE);
    CHECK_FAILS(ranklab_send(mesh.ranks[2], 1, 1, bytes, 64 * (size_t)LARGE, &error),
                RANKLAB_PEER_LOST);
    pthread_join(killer, NULL);
    free(bytes);
    mesh_close();
}

/* Ranks 1 and 2 are sockets that nobody reads, as a stopped process's are. */
static void a_peer_that_does_not_read_is_lost_only_to_a_send_that_it_blocks(void)
{
    enum { PIECE = 1024, GREETING = 76, FRAME = 16 + PIECE };
    static char bytes[64 * LARGE];
    mesh_reserve(3);
    int listeners[] = {raw_listen(1), raw_listen(2)};
    CHECK(setsockopt(listeners[0], SOL_SOCKET, SO_RCVBUF, &(int){1}, sizeof(int)) == 0);
    ranklab_tcp_options options = mesh_options(0);
    options.connect_timeout = 4;
    ranklab_transport *me = mesh_open_with(options);
    for (int count = 0; count < 8; count++) /* more than its window takes */
        CHECK_OK(ranklab_send(me, 1, 1, bytes, PIECE, &error));
    CHECK_FAILS(ranklab_send(me, 2, 1, bytes, sizeof bytes, &error), RANKLAB_PEER_LOST);
    CHECK_SAYS("took no bytes for 4 s");
    CHECK_FAILS(receive(me, 1, 1, 1), RANKLAB_RECV_TIMEOUT);
    int fd = accept(listeners[0], NULL, NULL);
    raw_read(fd, bytes, GREETING + 8 * FRAME);
    close(fd);
    close(listeners[0]);
    close(listeners[1]);
    mesh_close();
}

static void set_loopback(bool up)
{
    struct ifreq request = {.ifr_name = "lo"};
    request.ifr_flags = up ? IFF_UP : 0;
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    CHECK(ioctl(fd, SIOCSIFFLAGS, &request) == 0);
    close(fd);
}

static void a_cut_link_is_noticed(void)
{
    if (unshare(CLONE_NEWNET) != 0 && unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0)
        skip("a network namespace cannot be made here");
    set_loopback(true);
    mesh_reserve(2);
    for (int rank = 0; rank < 2; rank++) {
        ranklab_tcp_options options = mesh_options(rank);
        options.connect_timeout = 4;
        mesh_open_with(options);
    }
    SEND(mesh.ranks[0], 1, 1, "before");
    EXPECT(mesh.ranks[1], 0, 1, "before");
    set_loopback(false);
    SEND(mesh.ranks[0], 1, 1, "never acknowledged");
    CHECK_FAILS(receive(mesh.ranks[1], 0, 1, PATIENCE), RANKLAB_PEER_LOST);
    CHECK_FAILS(receive(mesh.ranks[0], 1, 1, PATIENCE), RANKLAB_PEER_LOST);
    mesh_close();
}

RUN_TESTS(TEST(accepted_sends_outlive_the_sender),
          TEST(next_tells_of_a_death_once_after_the_messages),
          TEST(a_silent_peers_death_is_seen_and_harms_no_other),
          TEST(a_silent_peers_close_is_no_death),
          TEST(a_send_to_a_closed_peer_fails_until_it_is_back),
          TEST(sends_recover_after_each_restart), TEST(a_death_ends_a_send_that_waits_for_room),
          TEST(a_peer_that_does_not_read_is_lost_only_to_a_send_that_it_blocks),
          TEST(a_cut_link_is_noticed))
