#include "warnings.h"

#include "base/hash.h"
#include "failure.h"

#include <stdlib.h>

/* Drops are kept for each link, as evidence for whoever waits on it, up to here. */
enum { MOST_DROPS = 4096 };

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
