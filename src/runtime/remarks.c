#include "remarks.h"

#include "fields.h"
#include "transport/hash.h"

#include <stdlib.h>

/* Drops are kept for each link, as evidence for whoever waits on it, up to here. */
enum { MOST_DROPS = 4096 };

static const char *const KIND_NAMES[] = {"stale_message",  "unwaited_request",   "dropped",
                                         "unordered_keys", "unexplored_pending", "unexplored_send"};

void remark_add(struct engine *engine, struct remark remark)
{
    uint64_t key = hash_combine(remark.other, remark.kind);
    if (remark.kind == REMARK_DROPPED) {
        key = hash_combine(hash_combine(key, remark.rank), remark.peer);
        if (engine->remarks.count >= MOST_DROPS &&
            !pair_map_find(&engine->remarks, remark.where, key))
            return;
    }
    struct pair_entry *entry = pair_map_obtain(&engine->remarks, remark.where, key);
    if (!engine_checked(engine, entry))
        return;
    if (!entry->pointer)
        entry->pointer = calloc(1, sizeof remark);
    struct remark *kept = engine_checked(engine, entry->pointer);
    if (!kept)
        return;
    remark.count = kept->count + 1;
    if (!kept->count || remark.kind == REMARK_DROPPED || remark.rank < kept->rank)
        *kept = remark;
    kept->count = remark.count;
}

void remarks_push(lua_State *L, struct engine *engine)
{
    lua_newtable(L);
    lua_Integer count = 0;
    for (struct pair_entry *entry = NULL; (entry = pair_map_next(&engine->remarks, entry));) {
        const struct remark *remark = entry->pointer;
        if (!remark)
            continue;
        lua_createtable(L, 0, 7);
        set_text(L, "kind", KIND_NAMES[remark->kind]);
        set_integer(L, "rank", remark->rank);
        set_integer(L, "peer", remark->peer);
        set_integer(L, "tag", (lua_Integer)remark->tag);
        set_integer(L, "site", (lua_Integer)remark->where);
        set_integer(L, "other_site", (lua_Integer)remark->other);
        set_integer(L, "count", (lua_Integer)remark->count);
        lua_rawseti(L, -2, ++count);
    }
}
