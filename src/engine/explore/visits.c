#include "visits.h"

/* Margins only grow along the path. */
void visits_note_gap(struct visits *visits, size_t epoch, nanos gap)
{
    while (epoch > visits->first && visits->path.items[epoch - 1].margin > gap)
        visits->path.items[--epoch].margin = gap;
}

void visits_note_proof(struct visits *visits, size_t epoch, size_t oldest)
{
    if (oldest <= visits->first)
        visits_note_gap(visits, epoch, 0);
    for (size_t at = oldest; oldest > visits->first && at < epoch; at++)
        visits->path.items[at].reusable = false;
}

/* Sets of receivers only shrink along the path. */
void visits_note_receivers(struct visits *visits, uint64_t receivers)
{
    for (size_t at = visits->made;
         at > visits->first && (receivers & ~visits->path.items[at - 1].receivers); at--)
        visits->path.items[at - 1].receivers |= receivers;
}

/* The table holds a margin as its logarithm, rounded down, above the receivers. */
static uint64_t pack(const struct visit *visit)
{
    uint64_t logarithm = 63 - (uint64_t)__builtin_clzll((uint64_t)visit->margin);
    return logarithm << RECEIVER_BITS | visit->receivers;
}

bool visits_cover(struct visits *visits, struct digest key, nanos width, uint64_t *receivers)
{
    const struct pair_entry *entry = pair_map_find(&visits->explored, key.first, key.second);
    if (!entry)
        return false;
    nanos margin = (nanos)1 << (entry->number >> RECEIVER_BITS);
    if (margin <= width)
        return false;
    *receivers = entry->number & ALL_RECEIVERS;
    visits_note_gap(visits, visits->made, margin - width);
    visits_note_receivers(visits, *receivers);
    visits->repeats++;
    return true;
}

/* Without room or memory the state is explored again, each time that it is reached. */
static void store(struct visits *visits, const struct visit *visit)
{
    struct pair_entry *entry =
        pair_map_find(&visits->explored, visit->key.first, visit->key.second);
    if (!entry && visits->explored.count < visits->most_states)
        entry = pair_map_obtain(&visits->explored, visit->key.first, visit->key.second);
    visits->full |= !entry;
    if (entry && entry->number < pack(visit))
        entry->number = pack(visit);
}

void visits_leave(struct visits *visits, size_t length, bool explored)
{
    for (; visits->path.count; visits->path.count--) {
        const struct visit *visit = &visits->path.items[visits->path.count - 1];
        if (visit->position < length)
            break;
        if (explored && visit->reusable && visit->margin > 0)
            store(visits, visit);
    }
}

bool visits_agree(struct visits *visits, struct digest past, struct digest call)
{
    struct pair_entry *entry = pair_map_find(&visits->calls, past.first, past.second);
    if (entry)
        return entry->number == call.first;
    if (visits->calls.count < MOST_PASTS &&
        (entry = pair_map_obtain(&visits->calls, past.first, past.second)))
        entry->number = call.first;
    return true;
}

void visits_forget(struct visits *visits)
{
    pair_map_clear(&visits->explored);
    pair_map_clear(&visits->calls);
    for (size_t at = 0; at < visits->path.count; at++)
        visits->path.items[at].reusable = false;
}
