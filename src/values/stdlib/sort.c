/* A stable table.sort. Lua's own picks pivots by the clock, so ties in a long
 * list land differently from run to run. */
#include "values/parts.h"

#include <lauxlib.h>
#include <limits.h>
#include <string.h>

enum { LIST = 1, ORDER, VALUES };

/* Lua's sort can fail from this length, and can read the clock above that one. */
enum { SHORTEST_CHECKED = 4, LONGEST_REPEATABLE = 128 };

static bool precedes(lua_State *L, bool ordered, int left, int right)
{
    if (ordered)
        lua_pushvalue(L, ORDER);
    lua_rawgeti(L, VALUES, left);
    lua_rawgeti(L, VALUES, right);
    if (ordered)
        lua_call(L, 2, 1);
    bool result = ordered ? lua_toboolean(L, -1) : lua_compare(L, -2, -1, LUA_OPLT);
    lua_pop(L, ordered ? 1 : 2);
    return result;
}

/* Sorts `count` indexes into VALUES. `spare` has room for half of them. */
// NOLINTNEXTLINE(misc-no-recursion): each level halves the count
static void merge_sort(lua_State *L, bool ordered, int *indexes, int count, int *spare)
{
    if (count < 2)
        return;
    int half = count / 2;
    merge_sort(L, ordered, indexes, half, spare);
    merge_sort(L, ordered, indexes + half, count - half, spare);
    memcpy(spare, indexes, (size_t)half * sizeof *spare);
    int right = half;
    for (int left = 0, out = 0; left < half; out++) {
        bool overtakes = right < count && precedes(L, ordered, indexes[right], spare[left]);
        indexes[out] = overtakes ? indexes[right++] : spare[left++];
    }
}

/* Whether the sorted list shows that the order is none, as `<=` is none. */
static bool is_invalid(lua_State *L, bool ordered, const int *indexes, int count)
{
    for (int at = 1; at < count; at++) {
        if (precedes(L, ordered, indexes[at], indexes[at - 1]))
            return true;
    }
    if (!ordered)
        return precedes(L, ordered, 1, 1);
    lua_pushvalue(L, ORDER);
    lua_rawgeti(L, VALUES, 1);
    lua_pushvalue(L, -1);
    /* A function may refuse ties, and Lua's sort need not have given it this one. */
    bool precedes_itself = lua_pcall(L, 2, 1, 0) == LUA_OK && lua_toboolean(L, -1);
    lua_pop(L, 1);
    return precedes_itself;
}

static int patched_sort(lua_State *L)
{
    if (!lua_istable(L, LIST) && luaL_getmetafield(L, LIST, "__newindex") == LUA_TNIL)
        luaL_checktype(L, LIST, LUA_TTABLE);
    if (!lua_istable(L, LIST))
        lua_pop(L, 1);
    lua_Integer length = luaL_len(L, LIST);
    if (length < 2)
        return 0;
    luaL_argcheck(L, length < INT_MAX, LIST, "array too big");
    bool ordered = !lua_isnoneornil(L, ORDER);
    if (ordered)
        luaL_checktype(L, ORDER, LUA_TFUNCTION);
    int count = (int)length;
    lua_settop(L, ORDER);
    lua_createtable(L, count, 0);
    int *indexes = lua_newuserdatauv(L, ((size_t)count + (size_t)count / 2) * sizeof(int), 0);
    for (int at = 0; at < count; at++) {
        indexes[at] = at + 1;
        lua_geti(L, LIST, at + 1);
        lua_rawseti(L, VALUES, at + 1);
    }
    merge_sort(L, ordered, indexes, count, indexes + count);
    if (count >= SHORTEST_CHECKED && is_invalid(L, ordered, indexes, count)) {
        if (count > LONGEST_REPEATABLE)
            return luaL_error(L, "invalid order function for sorting");
        lua_settop(L, ORDER);
        return patch_delegate(L); /* which raises for some lists, and not for others */
    }
    for (int at = 0; at < count; at++) {
        lua_rawgeti(L, VALUES, indexes[at]);
        lua_seti(L, LIST, at + 1);
    }
    return 0;
}

void sort_patch(lua_State *L)
{
    lua_pushnil(L);
    patch_install(L, "table", "sort", patched_sort);
    lua_pop(L, 1);
}
