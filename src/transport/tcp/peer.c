/* What is known of each peer's life. */
#include "tcp.h"

#include <stdlib.h>

struct peer *peer_get(struct tcp *tcp, uint32_t rank)
{
    if (tcp->by_rank[rank])
        return tcp->by_rank[rank];
    struct peer *peer = calloc(1, sizeof *peer);
    if (!peer)
        return NULL;
    peer->rank = rank;
    peer->next = tcp->peers;
    tcp->peers = tcp->by_rank[rank] = peer;
    return peer;
}

ranklab_status tcp_set_address(ranklab_transport *transport, uint32_t peer, const char *address,
                               ranklab_error *error)
{
    struct tcp *tcp = tcp_of(transport);
    lock_acquire(&tcp->lock);
    ranklab_status status = peer_table_set(&tcp->table, peer, address, error);
    lock_release(&tcp->lock);
    return status;
}

void peer_set_state(struct tcp *tcp, struct peer *peer, enum peer_state state)
{
    if (state != PEER_ALIVE && state != peer->state)
        peer->death_untold = state == PEER_LOST;
    peer->state = state;
    tcp->has_news |= peer->death_untold;
    tcp_announce(tcp);
}

void peer_identify(struct tcp *tcp, struct peer *peer, uint64_t incarnation)
{
    bool restarted = peer->incarnation != 0 && peer->incarnation != incarnation;
    if (restarted) /* what was sent to its last life went with it */
        peer->loss_untold = false;
    else /* this may be the very life whose link broke, and then its end is still to be read */
        peer->death_untold = false;
    peer->incarnation = incarnation;
    peer->plain = incarnation == 0;
    peer->cut_short = false;
    peer_set_state(tcp, peer, PEER_ALIVE);
}

bool peer_is_out_of_reach(const struct peer *peer)
{
    /* A plain program may close its own connection before this rank has ever dialled it. */
    bool closed = peer->state == PEER_CLOSED && (!peer->plain || peer->had_link);
    return closed || peer->state == PEER_LOST || peer->refusal.detail != 0;
}
