/* Programs on libranklab, for library_scenarios.lua. The argument picks one. */
#include <ranklab.h>

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) check(condition, __LINE__)

static _Thread_local ranklab_error error;
static _Thread_local ranklab_message *message;
static ranklab_tcp_options options = RANKLAB_TCP_OPTIONS_INIT;
static ranklab_transport *me;

static void check(bool holds, int line)
{
    if (holds)
        return;
    (void)fprintf(stderr, "line %d: %s\n", line, error.message);
    _exit(1);
}

static void open_rank(void)
{
    CHECK(ranklab_tcp_open(&options, &me, &error) == RANKLAB_OK);
}

static void say(uint64_t tag, const char *text)
{
    CHECK(ranklab_send(me, 0, tag, text, strlen(text), &error) == RANKLAB_OK);
}

static bool got(ranklab_status status, uint64_t tag, const char *text)
{
    bool same = status == RANKLAB_OK && ranklab_message_source(message) == 0 &&
                ranklab_message_tag(message) == tag &&
                ranklab_message_length(message) == strlen(text) &&
                memcmp(ranklab_message_data(message), text, strlen(text)) == 0;
    ranklab_message_free(message);
    message = NULL;
    return same;
}

static ranklab_status hear(uint64_t tag, double timeout)
{
    return ranklab_recv(me, 0, tag, timeout, &message, &error);
}

/* Rank 2 waits for the wrong tag. */
static void ring(double timeout)
{
    open_rank();
    int64_t rank = ranklab_transport_rank(me), size = ranklab_transport_size(me);
    int64_t left = (rank + size - 1) % size, right = (rank + 1) % size;
    if (rank == 0)
        CHECK(ranklab_send(me, right, 7, "", 0, &error) == RANKLAB_OK);
    CHECK(!ranklab_recv(me, left, rank == 2 ? 8 : 7, timeout, &message, &error)); /* ring's recv */
    ranklab_message_free(message);
    if (rank > 0)
        CHECK(!ranklab_send(me, right, 7, "", 0, &error)); /* ring's send */
}

static void check_opening(void)
{
    ranklab_transport *other = NULL;
    options.size = 3;
    CHECK(ranklab_tcp_open(&options, &other, &error) == RANKLAB_INVALID_PEERS);
    options.size = 2;
    open_rank();
    CHECK(ranklab_transport_rank(me) == 1 && ranklab_transport_size(me) == 2);
    const char *peers = getenv("RANKLAB_PEERS"); // NOLINT(concurrency-mt-unsafe): one thread
    CHECK(peers && strcmp(strchr(peers, ',') + 1, ranklab_transport_address(me)) == 0);
    CHECK(ranklab_tcp_open(&options, &other, &error) == RANKLAB_IO);
    CHECK(!other && strcmp(error.address, ranklab_transport_address(me)) == 0);
}

static void calls(void)
{
    check_opening();
    CHECK(ranklab_send(me, 1, 0, "", 0, &error) == RANKLAB_SELF_SEND && error.rank == 1);
    CHECK(ranklab_send(me, 2, 0, "", 0, &error) == RANKLAB_RANK_OUT_OF_RANGE && error.size == 2);
    CHECK(hear(0, NAN) == RANKLAB_INVALID_ARGUMENT);
    CHECK(hear(UINT64_MAX, 0.001) == RANKLAB_RECV_TIMEOUT && !message);
    CHECK(error.rank == 1 && error.peer == 0 && error.has_tag && error.tag == UINT64_MAX);
    CHECK(error.timeout == 0.001);
    CHECK(ranklab_recv_any(me, NULL, NULL, 0, &message, &error) == RANKLAB_RECV_TIMEOUT);
    CHECK(error.peer == RANKLAB_NO_RANK && !error.has_tag && error.timeout == 0);
    CHECK(ranklab_recv(me, 1, 0, 0, &message, NULL) == RANKLAB_RECV_TIMEOUT);
    CHECK(ranklab_send(me, 0, UINT64_MAX, NULL, 0, &error) == RANKLAB_OK);

    CHECK(got(hear(UINT64_MAX, INFINITY), UINT64_MAX, "last"));
    CHECK(got(ranklab_recv_any(me, NULL, &(uint64_t){3}, 1e300, &message, &error), 3, "three"));
    CHECK(got(ranklab_recv_any(me, &(int64_t){0}, NULL, 0, &message, &error), 1, "one"));
    CHECK(got(ranklab_recv_any(me, NULL, NULL, 0, &message, &error), 2, ""));
    CHECK(hear(0, INFINITY) == RANKLAB_PEER_LOST && error.rank == 1 && error.peer == 0);
    CHECK(hear(0, 0) == RANKLAB_PEER_LOST);
    CHECK(ranklab_recv_any(me, NULL, NULL, 0, &message, &error) == RANKLAB_RECV_TIMEOUT);
}

/* Each round's messages have arrived once rank 2's word has. */
static void limits(void)
{
    options.max_payload = 4;
    options.max_queued = 6;
    open_rank();
    CHECK(ranklab_send(me, 0, 0, "large", 5, &error) == RANKLAB_TOO_LARGE);
    CHECK(error.limit == 4 && error.actual == 5);
    for (int round = 0; round < 2; round++) {
        say(0, "");
        CHECK(ranklab_recv(me, 2, 0, INFINITY, &message, &error) == RANKLAB_OK);
        ranklab_message_free(message);
        message = NULL;
        CHECK(hear(3, INFINITY) == RANKLAB_TOO_LARGE);
        CHECK(error.limit == (round ? 6 : 4) && error.actual == (round ? 7 : 5));
        CHECK(got(hear(1, 0), 1, "kept"));
        CHECK(ranklab_recv_any(me, NULL, NULL, 0, &message, &error) == RANKLAB_RECV_TIMEOUT);
    }
}

static void *ask_late(void *unused)
{
    usleep(20000);
    say(1, "ping");
    return unused;
}

static void threads(void)
{
    pthread_t thread;
    open_rank();
    CHECK(pthread_create(&thread, NULL, ask_late, NULL) == 0);
    CHECK(hear(9, 0.001) == RANKLAB_RECV_TIMEOUT && error.timeout == 0.001);
    CHECK(got(hear(1, INFINITY), 1, "ping"));
    pthread_join(thread, NULL);
}

static void echo(void)
{
    open_rank();
    say(1, "ping");
    CHECK(got(hear(1, INFINITY), 1, "ping"));
}

static void *poll_for_ever(void *unused)
{
    while (hear(9, 0) == RANKLAB_RECV_TIMEOUT)
        continue;
    return unused;
}

static void abandon_a_thread(void)
{
    pthread_t thread;
    echo();
    CHECK(pthread_create(&thread, NULL, poll_for_ever, NULL) == 0);
    pthread_detach(thread);
    usleep(2000);
    _exit(0);
}

static void in_child(void (*run)(void))
{
    pid_t child = fork();
    if (child == 0) {
        run();
        _exit(0);
    }
    int status = 1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void meddle(void)
{
    ranklab_transport *other = NULL;
    CHECK(ranklab_send(me, 0, 0, "", 0, &error) == RANKLAB_INVALID_ARGUMENT);
    CHECK(ranklab_tcp_open(&options, &other, &error) == RANKLAB_IO);
    ranklab_transport_release(me);
}

static void forks(void)
{
    echo();
    in_child(meddle);
    ranklab_transport_release(me);
    in_child(echo);
    echo();
}

int main(int count, char **words)
{
    const char *name = count > 1 ? words[1] : "";
    if (strcmp(name, "own_peers") == 0)
        options.peers = getenv("RANKLAB_PEERS"); // NOLINT(concurrency-mt-unsafe): one thread
    if (strcmp(name, "ring") == 0)
        ring(count > 2 ? INFINITY : RANKLAB_DEFAULT_TIMEOUT);
    else if (strcmp(name, "calls") == 0)
        calls();
    else if (strcmp(name, "limits") == 0)
        limits();
    else if (strcmp(name, "threads") == 0)
        threads();
    else if (strcmp(name, "abandon") == 0)
        abandon_a_thread();
    else if (strcmp(name, "forks") == 0)
        forks();
    else
        echo();
    if (strcmp(name, "no_release") != 0)
        ranklab_transport_release(me);
    return 0;
}
