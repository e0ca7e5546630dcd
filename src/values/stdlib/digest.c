/* Tells whether any of some tables has changed, without copying them.
 *
 * Every run asks this of the whole standard library. Reading a table's hash part in place is
 * twenty times quicker than lua_next. The layout is that of lobject.h, which all of 5.4 shares. */
#include "values/parts.h"

#include "base/hash.h"

#include <lauxlib.h>

union value {
    void *pointer;
    lua_Integer integer;
    lua_Number number;
};

struct node {
    union value value;
    unsigned char tag, key_tag;
    int next;
    union value key;
};

struct array_item {
    union value value;
    unsigned char tag;
};

struct table {
    void *next;
    unsigned char tag, marked, flags, log_of_nodes;
    unsigned array_limit;
    struct array_item *array;
    struct node *nodes, *last_free;
    struct table *metatable;
};

enum { TYPE_BITS = 0x0F, ARRAY_IS_LARGER = 0x80 };

static uint64_t identity_of(union value value, unsigned tag)
{
    if ((tag & TYPE_BITS) == LUA_TNUMBER)
        return (uint64_t)value.integer * HASH_STEP + tag;
    return (tag & TYPE_BITS) == LUA_TBOOLEAN ? tag : (uintptr_t)value.pointer;
}

static uint64_t digest_of(const struct table *table)
{
    uint64_t sum = hash_scramble((uintptr_t)table->metatable);
    const struct node *end = table->nodes + ((size_t)1 << table->log_of_nodes);
    for (const struct node *node = table->nodes; node < end; node++) {
        if (node->tag & TYPE_BITS)
            sum += hash_combine(identity_of(node->key, node->key_tag),
                                identity_of(node->value, node->tag));
    }
    size_t size = table->array_limit;
    while ((table->flags & ARRAY_IS_LARGER) && (size & (size - 1)))
        size++;
    for (size_t at = 0; at < size; at++) {
        if (table->array[at].tag & TYPE_BITS)
            sum += hash_combine(at, identity_of(table->array[at].value, table->array[at].tag));
    }
    return sum;
}

/* digest(tables) is made of addresses, so the caller keeps the keys and values alive. */
static int digest(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    uint64_t sum = 0;
    for (lua_Integer at = 1; lua_rawgeti(L, 1, at) == LUA_TTABLE; at++) {
        sum = hash_combine(sum, digest_of(lua_topointer(L, -1)));
        lua_pop(L, 1);
    }
    lua_pushinteger(L, (lua_Integer)sum);
    return 1;
}

void digest_register(lua_State *L)
{
    lua_pushcfunction(L, digest);
    lua_setfield(L, -2, "digest");
}
