#include "keys.h"

#include "base/hash.h"

#include <lauxlib.h>
#include <stdlib.h>
#include <string.h>

/* Room for the walk itself, and for the caller to read an entry afterwards. */
enum { SPARE_SLOTS = 6 };

struct sorted_key {
    struct item key;
    size_t place; /* where the key is kept, from 0 */
};

#define COMPARE(left, right) (((left) > (right)) - ((left) < (right)))

int keys_compare(const struct item *left, const struct item *right)
{
    static const char order[] = {[WIRE_INTEGER] = 1, [WIRE_FLOAT] = 2, [WIRE_STRING] = 3,
                                 [WIRE_FALSE] = 4,   [WIRE_TRUE] = 5,  [WIRE_OBJECT] = 6};
    if (left->tag != right->tag)
        return order[left->tag] - order[right->tag];
    switch (left->tag) {
    case WIRE_STRING: {
        size_t common = left->length < right->length ? left->length : right->length;
        if (common > 0 && left->text[0] != right->text[0])
            return (unsigned char)left->text[0] - (unsigned char)right->text[0];
        int difference = memcmp(left->text, right->text, common);
        return difference ? difference : COMPARE(left->length, right->length);
    }
    case WIRE_INTEGER:
        /* 1 comes first, so that `next` can start on a list without a search. */
        return COMPARE((uint64_t)left->integer - 1, (uint64_t)right->integer - 1);
    case WIRE_FLOAT:
        return COMPARE(left->number, right->number);
    case WIRE_OBJECT:
        return COMPARE(left->object, right->object);
    default:
        return 0;
    }
}

static uint64_t hash_text(const struct item *key, uint64_t hash)
{
    for (size_t at = 0; at < key->length; at++)
        hash = hash_combine(hash, (unsigned char)key->text[at]);
    return hash;
}

int keys_compare_shuffled(const struct item *left, const struct item *right, uint64_t shuffle)
{
    if (shuffle && left->tag == WIRE_STRING && right->tag == WIRE_STRING) {
        uint64_t left_hash = hash_text(left, shuffle), right_hash = hash_text(right, shuffle);
        if (left_hash != right_hash)
            return COMPARE(left_hash, right_hash);
    }
    return keys_compare(left, right);
}

static int compare_sorted(const void *left, const void *right, void *shuffle)
{
    return keys_compare_shuffled(&((const struct sorted_key *)left)->key,
                                 &((const struct sorted_key *)right)->key, *(uint64_t *)shuffle);
}

/* Moves the kept keys into a list. The walk's own key stays on top. */
static void start_list(lua_State *L, struct keys *keys)
{
    lua_createtable(L, 4 * FEW_KEYS, 0);
    for (int at = 0; at < FEW_KEYS; at++) {
        lua_pushvalue(L, keys->base + at);
        lua_rawseti(L, -2, at + 1);
    }
    lua_replace(L, keys->base);
    lua_copy(L, -1, keys->base + 1);
    lua_settop(L, keys->base + 1);
    keys->listed = true;
}

static void collect(lua_State *L, int table, struct keys *keys)
{
    lua_pushnil(L);
    while (lua_next(L, table)) {
        lua_pop(L, 1);
        if (lua_isinteger(L, -1) && lua_tointeger(L, -1) == keys->run + 1) {
            keys->run++;
            continue;
        }
        if (keys->count == FEW_KEYS)
            start_list(L, keys);
        lua_pushvalue(L, -1);
        keys->count++;
        if (keys->listed)
            lua_rawseti(L, keys->base, keys->count);
        else
            luaL_checkstack(L, SPARE_SLOTS, "ordering keys");
    }
}

static void sort_many(lua_State *L, struct sorted_key *sorted, const struct keys *keys)
{
    for (size_t at = 0; at < (size_t)keys->count; at++) {
        lua_rawgeti(L, keys->base, (lua_Integer)at + 1);
        item_read_stack(L, -1, &sorted[at].key);
        sorted[at].place = at;
        lua_pop(L, 1);
    }
    uint64_t shuffle = keys->shuffle;
    qsort_r(sorted, (size_t)keys->count, sizeof *sorted, compare_sorted, &shuffle);
}

static void sort_few(lua_State *L, struct keys *keys)
{
    struct item items[FEW_KEYS];
    for (int next = 0; next < keys->count; next++) {
        item_read_stack(L, keys->base + next, &items[next]);
        int at = next;
        for (; at > 0 &&
               keys_compare_shuffled(&items[keys->few[at - 1]], &items[next], keys->shuffle) > 0;
             at--)
            keys->few[at] = keys->few[at - 1];
        keys->few[at] = (unsigned char)next;
    }
}

/* Lua may hold part of a list out of order, and the run must not depend on that. */
static void extend_run(lua_State *L, struct keys *keys)
{
    while (keys->count > 0) {
        keys_push(L, keys, 0);
        bool follows = lua_isinteger(L, -1) && lua_tointeger(L, -1) == keys->run + 1;
        lua_pop(L, 1);
        if (!follows)
            return;
        keys->run++;
        keys->first++;
        keys->count--;
    }
}

void keys_open_shuffled(lua_State *L, int table, uint64_t shuffle, struct keys *keys)
{
    luaL_checkstack(L, SPARE_SLOTS, "ordering keys");
    *keys = (struct keys){.shuffle = shuffle, .base = lua_gettop(L) + 1};
    collect(L, table, keys);
    if (keys->listed) {
        struct sorted_key *sorted = lua_newuserdatauv(L, (size_t)keys->count * sizeof *sorted, 0);
        sort_many(L, sorted, keys);
        keys->many = sorted;
    } else {
        sort_few(L, keys);
    }
    extend_run(L, keys);
}

bool keys_open_record(lua_State *L, int table, struct keys *keys)
{
    luaL_checkstack(L, SPARE_SLOTS, "ordering keys");
    *keys = (struct keys){.base = lua_gettop(L) + 1};
    for (lua_pushnil(L); lua_next(L, table); keys->count++) {
        if (lua_type(L, -2) != LUA_TSTRING || keys->count == FEW_KEYS) {
            keys_close(L, keys);
            return false;
        }
        lua_copy(L, -2, -1);
        luaL_checkstack(L, SPARE_SLOTS, "ordering keys");
    }
    sort_few(L, keys);
    return keys->count > 0;
}

void keys_push(lua_State *L, const struct keys *keys, lua_Integer position)
{
    size_t at = keys->first + (size_t)position;
    if (keys->listed)
        lua_rawgeti(L, keys->base, (lua_Integer)keys->many[at].place + 1);
    else
        lua_pushvalue(L, keys->base + keys->few[at]);
}
