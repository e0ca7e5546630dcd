/* Tells whether any of some tables has changed. This is asked of some 500 fields after every
 * schedule, where lua_next would add a tenth to its cost, so it reads the tables' nodes directly.
 * The layout is that of lobject.h, which all of Lua 5.4 shares. */
#include "values/parts.h"

#include "base/hash.h"

#include <lauxlib.h>
#include <string.h>

_Static_assert(LUA_VERSION_NUM == 504 && sizeof(lua_Integer) == sizeof(uint64_t),
               "the layout of a table is that of Lua 5.4, with 64-bit values");

enum { BASIC_TYPE = 0x0F };

struct node {
    uint64_t value;
    unsigned char type, key_type;
    int next;
    uint64_t key;
};

struct table {
    const void *next;
    unsigned char type, marked, flags, log2_of_nodes;
    unsigned limit;
    const void *array;
    const struct node *nodes;
    const struct node *last_free;
    const void *metatable;
};

static uint64_t add_table(uint64_t sum, const void *address)
{
    struct table table;
    memcpy(&table, address, sizeof table);
    for (size_t at = 0; at < (size_t)1 << table.log2_of_nodes; at++) {
        const struct node *node = &table.nodes[at];
        int type = node->type & BASIC_TYPE;
        if (type == LUA_TNIL)
            continue;
        /* A boolean is all in its type. */
        uint64_t value = type == LUA_TBOOLEAN ? 0 : node->value;
        uint64_t key = (node->key_type & BASIC_TYPE) == LUA_TBOOLEAN ? 0 : node->key;
        sum += hash_scramble(value + (key + node->type) * HASH_STEP);
    }
    return hash_combine(hash_combine(sum, (uintptr_t)table.array), (uintptr_t)table.metatable);
}

/* digest(tables) is made of addresses, so the caller keeps the keys and values alive. */
static int digest(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    lua_settop(L, 1);
    uint64_t sum = 0;
    for (lua_Integer at = 1; lua_rawgeti(L, 1, at) == LUA_TTABLE; at++) {
        sum = add_table(sum, lua_topointer(L, 2));
        for (lua_Integer item = 1; lua_rawgeti(L, 2, item) != LUA_TNIL; item++) {
            sum = hash_combine(sum, (uintptr_t)lua_topointer(L, 3));
            lua_pop(L, 1);
        }
        lua_settop(L, 1);
    }
    lua_pushinteger(L, (lua_Integer)sum);
    return 1;
}

void digest_register(lua_State *L)
{
    lua_pushcfunction(L, digest);
    lua_setfield(L, -2, "digest");
}
