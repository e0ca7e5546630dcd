/* Messages wait in one list, in order of arrival, and most receives find theirs
 * among the first few. One that has to look further builds a hash index for its
 * shape of match, which is kept until the mailbox empties. Without memory for
 * an index the list is searched: slower, but just as right. */
#include "mailbox.h"

#include "base/hash.h"

#include <stdlib.h>

enum { SHORT_SEARCH = 8, FIRST_CAPACITY = 32 };
enum { ANY_SOURCE = 1, ANY_TAG = 2 };

struct slot {
    ranklab_message *oldest; /* of a circular chain with one key; NULL if free */
    uint64_t hash;
};

/* Open addressing with linear probing, at most half full. */
struct mailbox_index {
    struct slot *slots; /* NULL until built */
    size_t mask;
    size_t used;
};

static int shape_of(const struct match *match)
{
    return (match->any_source ? ANY_SOURCE : 0) | (match->any_tag ? ANY_TAG : 0);
}

static struct match key_of(const ranklab_message *message, int shape)
{
    return (struct match){message->context, message->tag, message->source,
                          (shape & ANY_SOURCE) != 0, (shape & ANY_TAG) != 0};
}

static uint64_t hash_of(const struct match *key)
{
    uint64_t hash = hash_combine(key->context, key->any_source ? 0 : key->source);
    return hash_combine(hash, key->any_tag ? 0 : key->tag);
}

/* The key's slot, or the free one where it belongs. */
static struct slot *probe(const struct mailbox_index *index, const struct match *key, uint64_t hash)
{
    for (size_t at = hash & index->mask;; at = (at + 1) & index->mask) {
        struct slot *slot = &index->slots[at];
        if (!slot->oldest || (slot->hash == hash && match_accepts(key, slot->oldest)))
            return slot;
    }
}

static void index_drop(struct mailbox_index *index)
{
    free(index->slots);
    *index = (struct mailbox_index){0};
}

static bool index_grow(struct mailbox_index *index)
{
    size_t old_capacity = index->slots ? index->mask + 1 : 0;
    size_t mask = (old_capacity ? old_capacity * 4 : FIRST_CAPACITY) - 1;
    struct slot *slots = calloc(mask + 1, sizeof *slots);
    if (!slots)
        return false;
    for (size_t from = 0; from < old_capacity; from++) {
        if (!index->slots[from].oldest)
            continue;
        size_t to = index->slots[from].hash & mask;
        while (slots[to].oldest)
            to = (to + 1) & mask;
        slots[to] = index->slots[from];
    }
    free(index->slots);
    index->slots = slots;
    index->mask = mask;
    return true;
}

/* Drops the whole index, and says so, when it cannot grow. */
static bool index_add(struct mailbox_index *index, int shape, ranklab_message *message)
{
    if (index->used * 2 >= index->mask && !index_grow(index)) {
        index_drop(index);
        return false;
    }
    struct match key = key_of(message, shape);
    uint64_t hash = hash_of(&key);
    struct slot *slot = probe(index, &key, hash);
    if (!slot->oldest) {
        *slot = (struct slot){message, hash};
        message->indexed[shape] = (struct message_chain){message, message};
        index->used++;
        return true;
    }
    ranklab_message *newest = slot->oldest->indexed[shape].older;
    message->indexed[shape] = (struct message_chain){newest, slot->oldest};
    newest->indexed[shape].newer = message;
    slot->oldest->indexed[shape].older = message;
    return true;
}

/* Shifts later entries back over the hole, so that no probe stops short. */
static void index_vacate(struct mailbox_index *index, size_t hole)
{
    size_t mask = index->mask;
    for (size_t at = (hole + 1) & mask; index->slots[at].oldest; at = (at + 1) & mask) {
        size_t displacement = (at - index->slots[at].hash) & mask;
        if (displacement >= ((at - hole) & mask)) {
            index->slots[hole] = index->slots[at];
            hole = at;
        }
    }
    index->slots[hole].oldest = NULL;
    index->used--;
}

static void index_remove(struct mailbox_index *index, int shape, ranklab_message *message)
{
    struct match key = key_of(message, shape);
    struct slot *slot = probe(index, &key, hash_of(&key));
    struct message_chain chain = message->indexed[shape];
    if (chain.newer == message) {
        index_vacate(index, (size_t)(slot - index->slots));
        return;
    }
    chain.older->indexed[shape].newer = chain.newer;
    chain.newer->indexed[shape].older = chain.older;
    if (slot->oldest == message)
        slot->oldest = chain.newer;
}

/* NULL when there is no memory for it. The mailbox is not empty. */
static struct mailbox_index *index_for(struct mailbox *box, int shape)
{
    if (!box->indexes)
        box->indexes = calloc(MATCH_SHAPES, sizeof *box->indexes);
    if (!box->indexes)
        return NULL;
    struct mailbox_index *index = &box->indexes[shape];
    if (index->slots)
        return index;
    for (ranklab_message *message = box->oldest; message; message = message->arrival.newer) {
        if (!index_add(index, shape, message))
            return NULL;
    }
    return index->slots ? index : NULL;
}

static void drop_indexes(struct mailbox *box)
{
    for (int shape = 0; box->indexes && shape < MATCH_SHAPES; shape++)
        index_drop(&box->indexes[shape]);
    free(box->indexes);
    box->indexes = NULL;
}

void mailbox_put(struct mailbox *box, ranklab_message *message)
{
    message->arrival = (struct message_chain){box->newest, NULL};
    *(box->newest ? &box->newest->arrival.newer : &box->oldest) = message;
    box->newest = message;
    box->count++;
    box->bytes += message->length;
    for (int shape = 0; box->indexes && shape < MATCH_SHAPES; shape++) {
        if (box->indexes[shape].slots)
            index_add(&box->indexes[shape], shape, message);
    }
}

ranklab_message *mailbox_find(struct mailbox *box, const struct match *match)
{
    size_t searched = 0;
    for (ranklab_message *message = box->oldest; message; message = message->arrival.newer) {
        if (match_accepts(match, message))
            return message;
        if (++searched != SHORT_SEARCH)
            continue;
        const struct mailbox_index *index = index_for(box, shape_of(match));
        if (index)
            return probe(index, match, hash_of(match))->oldest;
    }
    return NULL;
}

void mailbox_remove(struct mailbox *box, ranklab_message *message)
{
    struct message_chain chain = message->arrival;
    *(chain.older ? &chain.older->arrival.newer : &box->oldest) = chain.newer;
    *(chain.newer ? &chain.newer->arrival.older : &box->newest) = chain.older;
    box->count--;
    box->bytes -= message->length;
    if (box->indexes && !box->oldest)
        drop_indexes(box);
    for (int shape = 0; box->indexes && shape < MATCH_SHAPES; shape++) {
        if (box->indexes[shape].slots)
            index_remove(&box->indexes[shape], shape, message);
    }
}

ranklab_message *mailbox_take(struct mailbox *box, const struct match *match)
{
    ranklab_message *message = mailbox_find(box, match);
    if (message)
        mailbox_remove(box, message);
    return message;
}

void mailbox_clear(struct mailbox *box)
{
    drop_indexes(box);
    for (ranklab_message *message = box->oldest, *next; message; message = next) {
        next = message->arrival.newer;
        ranklab_message_free(message);
    }
    *box = (struct mailbox){0};
}
