/* Receiving. A lone thread waits in the runner, which can then prove a deadlock. One of several
 * only polls, since another may yet send. */
#include "served.h"

#include <inttypes.h>
#include <math.h>
#include <time.h>

/* Seconds between two polls. */
#define SHORTEST_PAUSE 50e-6
#define LONGEST_PAUSE 5e-3

static ranklab_message *read_message(struct value results, const struct match *match)
{
    struct value payload = value_item(results, 0);
    bool told = results.length > 1;
    ranklab_message *message = message_create(
        told ? (uint32_t)value_item(results, 1).integer : match->source,
        told ? (uint64_t)value_item(results, 2).integer : match->tag, payload.length);
    if (!message) /* the world has handed it over, so an error would lose it */
        client_give_up("no memory for a message");
    memcpy(message->data, payload.bytes, payload.length);
    return message;
}

static struct excess find_excess(const struct served *served, uint64_t length, uint64_t queued)
{
    if (length > served->max_payload)
        return (struct excess){served->max_payload, length, "its max_payload"};
    if (queued > served->max_queued)
        return (struct excess){served->max_queued, queued, "its max_queued"};
    return (struct excess){0};
}

/* As over TCP, a peer's later messages go too, until a receive has been told. */
static void keep_or_skip(struct served *served, ranklab_message *message)
{
    struct excess *excess = &served->excesses[message->source];
    uint64_t queued = queued_size(served->kept.bytes + message->length, served->kept.count + 1);
    if (!excess->actual)
        *excess = find_excess(served, message->length, queued);
    if (excess->actual)
        ranklab_message_free(message);
    else
        mailbox_put(&served->kept, message);
}

/* Mail stays in the world, where a diagnosis sees it, unless some of it must be skipped. */
static void apply_limits(struct served *served, int64_t site)
{
    struct value mail = value_item(client_call(site, CLIENT_WORLD, "pending", NIL).results, 0);
    uint64_t bytes = served->kept.bytes;
    size_t count = mail.length;
    bool skips = false;
    for (size_t at = 0; at < count; at++) {
        uint64_t length = (uint64_t)value_field(mail.items[at], "bytes").integer;
        bytes += length;
        skips |=
            served->excesses[value_field(mail.items[at], "from").integer].actual ||
            find_excess(served, length, queued_size(bytes, served->kept.count + at + 1)).actual;
    }
    for (; skips && count > 0; count--) {
        struct answer answer = client_call(site, CLIENT_WORLD, "recv_any", NIL);
        if (answer.error.kind != VALUE_NIL)
            client_fail(site, NULL, NULL);
        keep_or_skip(served, read_message(answer.results, &(struct match){0}));
    }
}

/* Gives a kept message, else tells of a skipped one, else RANKLAB_RECV_TIMEOUT. */
static ranklab_status take_kept(struct served *served, const struct match *match,
                                ranklab_message **message, ranklab_error *error)
{
    ranklab_message *kept = mailbox_take(&served->kept, match);
    if (kept) {
        *message = kept;
        return RANKLAB_OK;
    }
    for (uint32_t peer = 0; peer < served->transport.size; peer++) {
        struct excess excess = served->excesses[peer];
        if (!excess.actual || !(match->any_source || match->source == peer))
            continue;
        served->excesses[peer].actual = 0;
        char what[96] = "";
        APPEND(what, "a message from rank %" PRIu32 " was skipped: the size in bytes", peer);
        error_too_large(error, what, excess.name, excess.limit, excess.actual);
        if (error)
            error->peer = peer;
        return RANKLAB_TOO_LARGE;
    }
    return RANKLAB_RECV_TIMEOUT;
}

static ranklab_status raise_lost(uint32_t rank, uint32_t peer, ranklab_error *error)
{
    error_set(error, RANKLAB_PEER_LOST, "rank %" PRIu32 " lost rank %" PRIu32 ", which has died",
              rank, peer);
    if (error) {
        error->rank = rank;
        error->peer = peer;
    }
    return RANKLAB_PEER_LOST;
}

/* The runner takes a receive that times out for one that was given up, which a poll is not. */
static struct answer ask(int64_t site, const struct match *match, double timeout, bool polls)
{
    struct value from = match->any_source ? NIL : INTEGER(match->source);
    struct value tag = match->any_tag ? NIL : INTEGER((int64_t)match->tag);
    if (!polls && !match->any_source && !match->any_tag)
        return client_call(site, CLIENT_WORLD, "recv", LIST(from, tag, FLOAT(timeout)));
    return client_call(site, CLIENT_WORLD, polls ? "poll" : "recv_any",
                       LIST(TABLE({"from", from}, {"tag", tag}, {"timeout", FLOAT(timeout)})));
}

/* One wait in the runner. A timeout leaves `*error` alone. */
static ranklab_status await_match(struct served *served, int64_t site, const struct match *match,
                                  double timeout, bool polls, ranklab_message **message,
                                  ranklab_error *error)
{
    if (served->excesses) {
        apply_limits(served, site);
        ranklab_status status = take_kept(served, match, message, error);
        if (status != RANKLAB_RECV_TIMEOUT)
            return status;
    }
    struct answer answer = ask(site, match, timeout, polls);
    struct value kind = value_field(answer.error, "kind");
    if (value_is(kind, "recv_timeout"))
        return RANKLAB_RECV_TIMEOUT;
    if (value_is(kind, "peer_lost"))
        return raise_lost(served->transport.rank, match->source, error);
    if (answer.error.kind != VALUE_NIL)
        client_fail(site, NULL, NULL);
    if (value_item(answer.results, 0).kind == VALUE_NIL)
        return RANKLAB_RECV_TIMEOUT;
    ranklab_message *found = read_message(answer.results, match);
    if (!served->excesses) {
        *message = found;
        return RANKLAB_OK;
    }
    keep_or_skip(served, found);
    return take_kept(served, match, message, error);
}

static void sleep_until(nanos time)
{
    struct timespec until = timespec_from_nanos(time);
    while (clock_now() < time)
        (void)clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

/* On the simulator a pause passes on both clocks, so that virtual time does not run away from the
 * threads that compute. */
ranklab_status served_receive(ranklab_transport *transport, const struct call *call,
                              const struct match *match, double timeout, ranklab_message **message,
                              ranklab_error *error)
{
    struct served *served = served_of(transport);
    double left = timeout, pause = SHORTEST_PAUSE;
    for (;;) {
        nanos began = clock_now();
        int64_t site = 0;
        ranklab_status status = served_enter(served, call->caller, call->name, &site, error);
        if (status != RANKLAB_OK)
            return status;
        bool is_last = left == 0 || served_is_alone();
        pause = fmin(pause, left);
        double wait = is_last ? left : served->simulated ? pause : 0;
        status = await_match(served, site, match, wait, !is_last || left == 0, message, error);
        lock_release(&served->lock);
        if (status != RANKLAB_RECV_TIMEOUT)
            return status;
        if (is_last)
            return transport_raise_timeout(transport, match, timeout, error);
        sleep_until(began + nanos_from_seconds(pause));
        left = fmax(left - (served->simulated ? pause : nanos_to_seconds(clock_now() - began)), 0);
        pause = fmin(2 * pause, LONGEST_PAUSE);
    }
}
