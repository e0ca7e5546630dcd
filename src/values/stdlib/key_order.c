/* `next` and `pairs` in the order of keys.h.
 *
 * next(t, k) is the least key above k, so k may have been removed meanwhile.
 * Lists step by index, and small tables are searched. A larger table gets a tour,
 * its keys sorted once, which lasts until a traversal of it starts or ends. Lua
 * forbids new keys during a traversal, so a tour that is in use misses none. */
#include "values/codec/keys.h"
#include "values/parts.h"

#include <lauxlib.h>
#include <math.h>

#define TOURS PATCH_MEMORY

enum { TABLE = 1, KEY, TOUR };
enum { TOUR_RUN = 1, TOUR_SHUFFLE, TOUR_CURSOR, TOUR_KEYS };
enum { SEARCH_LIMIT = 8 };

static uint64_t key_shuffle(void)
{
    return selected_determinism ? selected_determinism->key_shuffle : 0;
}

static int compare(const struct item *left, const struct item *right)
{
    return keys_compare_shuffled(left, right, key_shuffle());
}

/* Only the user's own loops count: LuaUnit and ranklab iterate on their behalf
 * without letting the order show. */
static void note_unordered(lua_State *L)
{
    struct determinism *determinism = patch_determinism(L);
    lua_Debug frame;
    for (int level = 1; !determinism->unordered_keys && lua_getstack(L, level, &frame); level++) {
        lua_getinfo(L, "Sl", &frame);
        if (frame.what[0] != 'C') {
            determinism->unordered_keys = site_of_frame(&frame);
            return;
        }
    }
}

static void end_tour(lua_State *L)
{
    lua_pushvalue(L, TABLE);
    if (lua_rawget(L, TOURS) != LUA_TNIL) {
        lua_pushvalue(L, TABLE);
        lua_pushnil(L);
        lua_rawset(L, TOURS);
    }
    lua_pop(L, 1);
}

static void start_tour(lua_State *L)
{
    struct keys keys;
    keys_open_shuffled(L, TABLE, key_shuffle(), &keys);
    lua_createtable(L, (int)keys.count + TOUR_KEYS - 1, 0);
    lua_pushinteger(L, keys.run);
    lua_rawseti(L, -2, TOUR_RUN);
    lua_pushinteger(L, (lua_Integer)keys.shuffle);
    lua_rawseti(L, -2, TOUR_SHUFFLE);
    lua_pushinteger(L, TOUR_KEYS);
    lua_rawseti(L, -2, TOUR_CURSOR);
    for (lua_Integer position = 0; position < keys.count; position++) {
        keys_push(L, &keys, position);
        lua_rawseti(L, -2, TOUR_KEYS + position);
    }
    lua_pushvalue(L, TABLE);
    lua_insert(L, -2);
    lua_rawset(L, TOURS);
    keys_close(L, &keys);
}

static lua_Integer tour_number(lua_State *L, int field)
{
    lua_rawgeti(L, TOUR, field);
    lua_Integer number = lua_tointeger(L, -1);
    lua_pop(L, 1);
    return number;
}

/* Pushes the entry at `index` if there is one. */
static bool push_indexed(lua_State *L, lua_Integer index)
{
    lua_pushinteger(L, index);
    if (lua_rawgeti(L, TABLE, index) != LUA_TNIL)
        return true;
    lua_pop(L, 2);
    return false;
}

/* The place in the tour of the first key above `after`. */
static lua_Integer find_place(lua_State *L, const struct item *after)
{
    lua_Integer cursor = tour_number(L, TOUR_CURSOR);
    lua_rawgeti(L, TOUR, cursor);
    bool in_step = lua_rawequal(L, -1, KEY);
    lua_pop(L, 1);
    if (in_step)
        return cursor + 1;
    lua_Integer low = TOUR_KEYS;
    lua_Integer high = (lua_Integer)lua_rawlen(L, TOUR) + 1;
    while (low < high) {
        lua_Integer middle = low + (high - low) / 2;
        struct item key;
        lua_rawgeti(L, TOUR, middle);
        item_read_stack(L, -1, &key);
        if (compare(&key, after) <= 0)
            low = middle + 1;
        else
            high = middle;
        lua_pop(L, 1);
    }
    return low;
}

static int follow_tour(lua_State *L, const struct item *after)
{
    if (after->tag == WIRE_INTEGER && after->integer > 0) {
        lua_Integer run = tour_number(L, TOUR_RUN);
        for (lua_Integer index = after->integer; index < run; index++) {
            if (push_indexed(L, index + 1))
                return 2;
        }
    }
    for (lua_Integer place = find_place(L, after); lua_rawgeti(L, TOUR, place) != LUA_TNIL;
         place++) {
        lua_pushvalue(L, -1);
        if (lua_rawget(L, TABLE) != LUA_TNIL) {
            lua_pushinteger(L, place);
            lua_rawseti(L, TOUR, TOUR_CURSOR);
            return 2;
        }
        lua_pop(L, 2);
    }
    end_tour(L);
    return 1;
}

/* Looks at every key for the least above `after`, or the least of all. */
static int search(lua_State *L, const struct item *after)
{
    enum { LEAST = KEY + 1 };
    struct item least = {.tag = WIRE_NIL};
    size_t total = 0;
    size_t above = 0;
    size_t addresses = 0;
    size_t strings = 0;
    lua_settop(L, KEY);
    lua_settop(L, LEAST + 1);
    while (lua_next(L, TABLE)) {
        struct item key;
        lua_pop(L, 1);
        item_read_stack(L, -1, &key);
        total++;
        strings += key.tag == WIRE_STRING;
        addresses += key.tag == WIRE_OBJECT;
        if (after && compare(&key, after) <= 0)
            continue;
        if (above++ == 0 || compare(&key, &least) < 0) {
            least = key;
            lua_copy(L, -1, LEAST);
        }
    }
    if (above == 0)
        return 1;
    if (strings > 1 && key_shuffle())
        patch_determinism(L)->drew_random = true;
    if (addresses > 1 && (after || least.tag == WIRE_OBJECT))
        note_unordered(L);
    lua_pushvalue(L, LEAST);
    lua_rawget(L, TABLE);
    if (after && above > 1 && total > SEARCH_LIMIT)
        start_tour(L);
    return 2;
}

static int patched_next(lua_State *L)
{
    luaL_checktype(L, TABLE, LUA_TTABLE);
    if (lua_isinteger(L, KEY)) {
        lua_Integer index = lua_tointeger(L, KEY);
        if (index > 0 && index < LUA_MAXINTEGER && push_indexed(L, index + 1))
            return 2;
    }
    lua_settop(L, KEY);
    struct item after;
    item_read_stack(L, KEY, &after);
    if (after.tag == WIRE_NIL) {
        end_tour(L);
        return push_indexed(L, 1) ? 2 : search(L, NULL);
    }
    if (after.tag == WIRE_FLOAT && (isnan(after.number) || lua_tointeger(L, KEY) != 0))
        return luaL_error(L, "invalid key to 'next'");
    lua_pushvalue(L, TABLE);
    /* Ranks that share a table, such as a library's, may each have their own order. */
    bool toured =
        lua_rawget(L, TOURS) != LUA_TNIL && (uint64_t)tour_number(L, TOUR_SHUFFLE) == key_shuffle();
    return toured ? follow_tour(L, &after) : search(L, &after);
}

/* The upvalues of step_record. The keys follow them, in order. */
enum { RECORD_NEXT = 1, RECORD_TABLE, RECORD_DONE };

/* The iterator of a table with a few keys. Called out of step, it is `next`. */
static int step_record(lua_State *L)
{
    lua_settop(L, KEY);
    int done = (int)lua_tointeger(L, lua_upvalueindex(RECORD_DONE));
    bool in_step =
        done ? lua_rawequal(L, KEY, lua_upvalueindex(RECORD_DONE + done)) : lua_isnil(L, KEY);
    if (!in_step || !lua_rawequal(L, TABLE, lua_upvalueindex(RECORD_TABLE))) {
        lua_pushvalue(L, lua_upvalueindex(RECORD_NEXT));
        lua_insert(L, 1);
        lua_call(L, 2, LUA_MULTRET);
        return lua_gettop(L);
    }
    while (!lua_isnone(L, lua_upvalueindex(RECORD_DONE + ++done))) {
        lua_pushvalue(L, lua_upvalueindex(RECORD_DONE + done));
        lua_pushvalue(L, -1);
        if (lua_rawget(L, TABLE) != LUA_TNIL) {
            lua_pushinteger(L, done);
            lua_replace(L, lua_upvalueindex(RECORD_DONE));
            return 2;
        }
        lua_pop(L, 2);
    }
    lua_pushnil(L);
    return 1;
}

/* Most tables are records, which are quicker to sort once than to search at each
 * step. False, with nothing pushed, for any other table. */
static bool push_record_iterator(lua_State *L)
{
    struct keys keys;
    if (key_shuffle() || !lua_istable(L, TABLE) || !keys_open_record(L, TABLE, &keys))
        return false;
    luaL_checkstack(L, RECORD_DONE + (int)keys.count, "ordering keys");
    lua_pushvalue(L, PATCH_MEMORY);
    lua_pushvalue(L, TABLE);
    lua_pushinteger(L, 0);
    for (lua_Integer position = 0; position < keys.count; position++)
        keys_push(L, &keys, position);
    lua_pushcclosure(L, step_record, RECORD_DONE + (int)keys.count);
    return true;
}

static int finish_pairs(lua_State *L, int status, lua_KContext context)
{
    (void)L, (void)status, (void)context;
    return 3;
}

static int patched_pairs(lua_State *L)
{
    luaL_checkany(L, 1);
    if (luaL_getmetafield(L, 1, "__pairs") != LUA_TNIL) {
        lua_pushvalue(L, 1);
        lua_callk(L, 1, 3, 0, finish_pairs);
        return 3;
    }
    if (!push_record_iterator(L))
        lua_pushvalue(L, PATCH_MEMORY);
    lua_pushvalue(L, 1);
    lua_pushnil(L);
    return 3;
}

void order_patch(lua_State *L)
{
    push_weak_table(L);
    patch_install(L, LUA_GNAME, "next", patched_next);
    lua_getglobal(L, "next");
    patch_install(L, LUA_GNAME, "pairs", patched_pairs);
    lua_pop(L, 2);
}
