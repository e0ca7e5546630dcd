/* `engine->abandoned_receives` maps (rank, hash of the match) to a struct abandoned, and
 * `engine->last_sends` maps (rank, peer) to the rank's count at its latest send. */
#include "abandoned_receives.h"

#include "base/hash.h"
#include "engine/failure.h"
#include "engine/warnings.h"

#include <stdlib.h>

struct abandoned {
    uint64_t owed;        /* messages still to come */
    uint64_t first_sends; /* the rank's count of sends when the oldest was given up on */
    uint64_t last_sends;
    site where;
};

static uint64_t key_of(const struct match *match)
{
    uint64_t key = hash_combine(match->context, match->any_source ? NOBODY : match->source);
    return match->any_tag ? key : hash_combine(key, match->tag);
}

void abandoned_receives_add(struct rank *rank, struct match match, bool distinct)
{
    struct engine *engine = rank->engine;
    struct pair_entry *entry =
        pair_map_obtain(&engine->abandoned_receives, rank->id, key_of(&match));
    if (entry && !entry->pointer)
        entry->pointer = calloc(1, sizeof(struct abandoned));
    struct abandoned *abandoned = engine_checked(engine, entry ? entry->pointer : NULL);
    if (!abandoned)
        return;
    if (!abandoned->owed) {
        *abandoned = (struct abandoned){1, rank->sends, rank->sends, rank->where};
        rank->abandoned_receives++;
    } else if (distinct || abandoned->last_sends != rank->sends) {
        abandoned->owed++;
        abandoned->last_sends = rank->sends;
    }
}

void abandoned_receives_note_send(struct rank *rank, uint32_t peer)
{
    struct pair_entry *entry = pair_map_obtain(&rank->engine->last_sends, rank->id, peer);
    if (engine_checked(rank->engine, entry))
        entry->number = rank->sends;
}

static struct pair_entry *find(struct rank *rank, const ranklab_message *message)
{
    for (int shape = 0; rank->abandoned_receives && shape < MATCH_SHAPES; shape++) {
        struct match match = {message->context, message->tag, message->source, shape & 1,
                              shape & 2};
        struct pair_entry *entry =
            pair_map_find(&rank->engine->abandoned_receives, rank->id, key_of(&match));
        if (entry && entry->pointer)
            return entry;
    }
    return NULL;
}

static void use_one(struct rank *rank, struct pair_entry *entry)
{
    struct abandoned *abandoned = entry->pointer;
    abandoned->first_sends = abandoned->last_sends;
    if (--abandoned->owed)
        return;
    free(abandoned);
    pair_map_remove(&rank->engine->abandoned_receives, entry);
    rank->abandoned_receives--;
}

void abandoned_receives_note_receive(struct rank *rank, const ranklab_message *message)
{
    struct pair_entry *entry = find(rank, message);
    if (!entry)
        return;
    struct abandoned *abandoned = entry->pointer;
    const struct pair_entry *sent =
        pair_map_find(&rank->engine->last_sends, rank->id, message->source);
    if (!sent || sent->number <= abandoned->first_sends) {
        use_one(rank, entry);
        return;
    }
    warning_add(rank->engine, (struct warning){WARNING_STALE_MESSAGE, rank->id, message->source,
                                               message->tag, rank->where, abandoned->where, 0});
    /* The message that this receive was meant for is now owed in its place. */
    if (sent->number <= abandoned->last_sends)
        use_one(rank, entry);
    else
        abandoned->first_sends = abandoned->last_sends = rank->sends;
}

bool abandoned_receives_excuse(struct rank *rank, const ranklab_message *message)
{
    struct pair_entry *entry = find(rank, message);
    if (entry)
        use_one(rank, entry);
    return entry;
}

struct digest abandoned_receives_digest(const struct engine *engine)
{
    struct digest set = {0};
    const struct pair_map *map = &engine->abandoned_receives;
    for (struct pair_entry *entry = NULL; (entry = pair_map_next(map, entry));)
        digest_add_entry(&set, entry->first, entry->second, entry->pointer,
                         entry->pointer ? sizeof(struct abandoned) : 0);
    for (struct pair_entry *entry = NULL; (entry = pair_map_next(&engine->last_sends, entry));)
        digest_add_entry(&set, entry->first, entry->second, &entry->number, sizeof entry->number);
    return set;
}
