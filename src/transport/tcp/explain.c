/* The words for what goes wrong over TCP. None of them includes the token. */
#include "tcp.h"

#include <inttypes.h>

static void entry_of(const struct tcp *tcp, const struct peer *peer, char text[ADDRESS_CAPACITY])
{
    struct address address;
    peer_table_get(&tcp->table, peer->rank, &address);
    address_format(&address, text);
}

static ranklab_status about(const struct tcp *tcp, const struct peer *peer, ranklab_status kind,
                            const char *reason, ranklab_error *error)
{
    if (!error)
        return kind;
    char entry[ADDRESS_CAPACITY];
    entry_of(tcp, peer, entry);
    error_set(error, kind, "rank %" PRIu32 " cannot %s rank %" PRIu32 " at %s: %s",
              tcp->transport.rank, kind == RANKLAB_IO ? "reach" : "understand", peer->rank, entry,
              reason);
    error->peer = peer->rank;
    APPEND(error->reason, "%s", reason);
    APPEND(error->address, "%s", entry);
    return kind;
}

ranklab_status peer_raise_io(struct tcp *tcp, const struct peer *peer, const char *reason,
                             ranklab_error *error)
{
    return about(tcp, peer, RANKLAB_IO, reason, error);
}

ranklab_status peer_raise_lost(struct tcp *tcp, struct peer *peer, ranklab_error *error)
{
    char entry[ADDRESS_CAPACITY];
    entry_of(tcp, peer, entry);
    peer->loss_untold = false;
    error_set(error, RANKLAB_PEER_LOST,
              "rank %" PRIu32 " lost rank %" PRIu32 " at %s: its connection ended without a "
              "goodbye, so it has died or been cut off",
              tcp->transport.rank, peer->rank, entry);
    if (error) {
        error->rank = tcp->transport.rank;
        error->peer = peer->rank;
    }
    return RANKLAB_PEER_LOST;
}

static const char *token_trouble(uint32_t refusal)
{
    switch (refusal) {
    case REFUSAL_TOKEN_NEEDED:
        return "it refused the connection because it requires a token, and this rank has none";
    case REFUSAL_TOKEN_WRONG:
        return "it refused the connection because the two ranks' tokens differ";
    case REFUSAL_TOKEN_UNEXPECTED:
        return "it refused the connection because this rank has a token, and it has none";
    case REFUSAL_IMPOSTOR:
        return "what listens there could not prove that it knows the token";
    default:
        return "it refused the connection, for a reason that this version does not know";
    }
}

ranklab_status peer_raise_refusal(struct tcp *tcp, struct peer *peer, ranklab_error *error)
{
    struct control refusal = peer->refusal;
    peer->refusal_untold = peer->loss_untold = false;
    if (peer->link && peer->link->phase == PHASE_READY)
        peer->refusal.detail = 0;
    char entry[ADDRESS_CAPACITY];
    entry_of(tcp, peer, entry);
    switch (refusal.detail) {
    case REFUSAL_SIZE:
        return error_size_mismatch(error, entry, refusal.size, tcp->transport.size,
                                   tcp->transport.rank);
    case REFUSAL_DUPLICATE:
        return error_duplicate_rank(error, entry, tcp->transport.rank);
    case REFUSAL_WRONG_RANK:
        return error_with_reason(error, RANKLAB_INVALID_PEERS,
                                 "rank %" PRIu32 "'s entry is %s, but rank %" PRIu32
                                 " listens there",
                                 peer->rank, entry, refusal.rank);
    case REFUSAL_GIBBERISH:
        return about(tcp, peer, RANKLAB_MALFORMED_FRAME,
                     "what listens there answers in some other protocol", error);
    default:
        return peer_raise_io(tcp, peer, token_trouble(refusal.detail), error);
    }
}

ranklab_status peer_raise_fault(struct tcp *tcp, struct peer *peer, ranklab_error *error)
{
    struct fault fault = peer->fault;
    char text[128] = "";
    peer->fault.kind = RANKLAB_OK;
    if (fault.kind == RANKLAB_MALFORMED_FRAME) {
        if (fault.actual == CONTROL_SOURCE)
            APPEND(text, "it sent a control frame of more than %d bytes", LONGEST_CONTROL);
        else
            APPEND(text, "it sent a frame that names rank %" PRIu64 " as its source", fault.actual);
        return about(tcp, peer, fault.kind, text, error);
    }
    APPEND(text, "the number of bytes to hold for a message from rank %" PRIu32, peer->rank);
    error_too_large(error, text, fault.limit_name, fault.limit, fault.actual);
    if (error) {
        error->peer = peer->rank;
        APPEND(error->message, ", so it was dropped with all that rank %" PRIu32 " has sent since",
               peer->rank);
    }
    return RANKLAB_TOO_LARGE;
}

static const char *dial_trouble(const struct dial *dial)
{
    if (dial->last_round[0])
        return dial->last_round;
    if (dial->this_round[0])
        return dial->this_round;
    return dial->lookup ? "its name is still being resolved" : "no answer";
}

static void explain_refusals(const struct tcp *tcp, ranklab_error *error)
{
    const struct control *greeting = &tcp->last_refused;
    APPEND(error->message,
           "; rank %" PRIu32 " refused %" PRIu64 " greeting%s, last from rank %" PRIu32 ", which ",
           tcp->transport.rank, tcp->refusals, tcp->refusals == 1 ? "" : "s", greeting->rank);
    if (greeting->detail == REFUSAL_SIZE)
        APPEND(error->message, "believes in a world of size %" PRIu32, greeting->size);
    else if (greeting->detail == REFUSAL_DUPLICATE)
        APPEND(error->message, "was already claimed");
    else if (greeting->detail == REFUSAL_WRONG_RANK)
        APPEND(error->message, "was looking for rank %" PRIu32, greeting->target);
    else
        APPEND(error->message, "does not share its token");
}

ranklab_status peer_raise_unreachable(struct tcp *tcp, struct peer *peer, ranklab_error *error)
{
    peer->give_up_at = 0;
    peer->loss_untold = false;
    if (peer->refusal.detail != 0)
        return peer_raise_refusal(tcp, peer, error);
    if (peer->state == PEER_LOST)
        return peer_raise_lost(tcp, peer, error);
    if (peer_is_out_of_reach(peer))
        return peer_raise_io(tcp, peer, "it has closed", error);
    char reason[FAILURES_CAPACITY + 64] = "";
    APPEND(reason, "no connection within %g s (%s)", nanos_to_seconds(tcp->connect_timeout),
           dial_trouble(&peer->dial));
    peer_raise_io(tcp, peer, reason, error);
    if (error && tcp->refusals > 0) /* a peer that was turned away has often gone since */
        explain_refusals(tcp, error);
    return RANKLAB_IO;
}

static void explain_peer(const struct tcp *tcp, const struct peer *peer, ranklab_error *error)
{
    char entry[ADDRESS_CAPACITY];
    entry_of(tcp, peer, entry);
    if (peer->state == PEER_CLOSED)
        APPEND(error->message, "; rank %" PRIu32 " has closed", peer->rank);
    else if (peer->state == PEER_LOST)
        APPEND(error->message, "; rank %" PRIu32 " has died", peer->rank);
    else if (peer->inbound == 0 && !peer->had_link && peer->dial.started != 0)
        APPEND(error->message, "; rank %" PRIu32 " has never been reached (%s)", peer->rank,
               dial_trouble(&peer->dial));
    else if (peer->had_link && peer->incarnation == 0 && !peer->plain)
        APPEND(error->message,
               "; what listens at %s has never shown itself to be a rank, so either rank %" PRIu32
               " has sent nothing here, or another program holds its port",
               entry, peer->rank);
}

void tcp_explain(ranklab_transport *transport, const struct match *match, ranklab_error *error)
{
    enum { MOST_NAMED = 4 };
    struct tcp *tcp = tcp_of(transport);
    lock_acquire(&tcp->lock);
    int named = 0;
    for (const struct peer *peer = tcp->peers; peer && named < MOST_NAMED; peer = peer->next) {
        if (match->any_source ? peer->state != PEER_ALIVE : peer->rank == match->source) {
            explain_peer(tcp, peer, error);
            named++;
        }
    }
    if (tcp->refusals > 0)
        explain_refusals(tcp, error);
    if (tcp->strangers > 0)
        APPEND(error->message, "; it dropped %" PRIu64 " connection%s from %s", tcp->strangers,
               tcp->strangers == 1 ? "" : "s", tcp->strangers == 1 ? "a stranger" : "strangers");
    if (tcp->shortage != 0)
        APPEND(error->message, "; it cannot take in what peers send (%s)",
               ERRNO_TEXT(tcp->shortage));
    lock_release(&tcp->lock);
}
