#include "warnings.h"

#include "base/hash.h"
#include "host/fields.h"

#include <stdlib.h>

/* Drops are kept for each link, as evidence for whoever waits on it, up to here. */
enum { MOST_DROPS = 4096 };

static const char *const KIND_NAMES[] = {"stale_message",  "unwaited_request",   "dropped",
                                         "unordered_keys", "unexplored_pending", "unexplored_send"};

void warning_add(struct engine *engine, struct warning warning)
{
    uint64_t key = hash_combine(warning.other, warning.kind);
    if (warning.kind == WARNING_DROPPED) {
        key = hash_combine(hash_combine(key, warning.rank), warning.peer);
        if (engine->warnings.count >= MOST_DROPS &&
            !pair_map_find(&engine->warnings, warning.where, key))
            return;
    }
    struct pair_entry *entry = pair_map_obtain(&engine->warnings, warning.where, key);
    if (!engine_checked(engine, entry))
        return;
    if (!entry->pointer)
        entry->pointer = calloc(1, sizeof warning);
    struct warning *kept = engine_checked(engine, entry->pointer);
    if (!kept)
        return;
    warning.count = kept->count + 1;
    if (!kept->count || warning.kind == WARNING_DROPPED || warning.rank < kept->rank)
        *kept = warning;
    kept->count = warning.count;
}

void warnings_push(lua_State *L, struct engine *engine)
{
    lua_newtable(L);
    lua_Integer count = 0;
    for (struct pair_entry *entry = NULL; (entry = pair_map_next(&engine->warnings, entry));) {
        const struct warning *warning = entry->pointer;
        if (!warning)
            continue;
        lua_createtable(L, 0, 7);
        set_text(L, "kind", KIND_NAMES[warning->kind]);
        set_integer(L, "rank", warning->rank);
        set_integer(L, "peer", warning->peer);
        set_integer(L, "tag", (lua_Integer)warning->tag);
        set_integer(L, "site", (lua_Integer)warning->where);
        set_integer(L, "other_site", (lua_Integer)warning->other);
        set_integer(L, "count", (lua_Integer)warning->count);
        lua_rawseti(L, -2, ++count);
    }
}
