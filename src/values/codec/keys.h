/* The one order of table keys: integers from 1 upwards, the other integers,
 * floats, strings by their bytes, false, true, and last the keys that have only
 * an address. Encoded values store it, so it never changes. */
#ifndef RANKLAB_KEYS_H
#define RANKLAB_KEYS_H

#include "wire.h"

enum { FEW_KEYS = 16 };

/* Negative, zero or positive, as strcmp. Neither is nil or NaN. */
int keys_compare(const struct item *left, const struct item *right);

/* The same, but a `shuffle` other than 0 picks another order for the strings. */
int keys_compare_shuffled(const struct item *left, const struct item *right, uint64_t shuffle);

/* A table's keys at one moment: 1 to `run`, then `count` others. */
struct keys {
    lua_Integer run;
    lua_Integer count;
    uint64_t shuffle;
    int base;     /* the stack index of the first key, or of the list of them */
    bool listed;  /* more than FEW_KEYS are kept in a list */
    size_t first; /* sorted keys before this one belong to the run */
    const struct sorted_key *many;
    unsigned char few[FEW_KEYS];
};

/* Leaves values on the stack that `keys` needs, until keys_close. `table` is an
 * absolute index. */
void keys_open_shuffled(lua_State *L, int table, uint64_t shuffle, struct keys *keys);

static inline void keys_open(lua_State *L, int table, struct keys *keys)
{
    keys_open_shuffled(L, table, 0, keys);
}

/* As keys_open if the keys are all strings, and few. Otherwise it leaves nothing. */
bool keys_open_record(lua_State *L, int table, struct keys *keys);

/* Pushes one of the `count` keys, counting from 0. */
void keys_push(lua_State *L, const struct keys *keys, lua_Integer position);

static inline void keys_close(lua_State *L, const struct keys *keys)
{
    lua_settop(L, keys->base - 1);
}

#endif
