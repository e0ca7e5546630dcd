/* Finding what a rank did to its copies, by comparing them with the snapshot.
 * It costs a rank nothing while it runs. */
#include "instance.h"
#include "values/codec/keys.h"
#include "values/parts.h"

#include <lauxlib.h>
#include <math.h>

static bool is_nan(lua_State *L, int index)
{
    return lua_type(L, index) == LUA_TNUMBER && isnan(lua_tonumber(L, index));
}

/* Compares the two values on top, and pops them. */
static bool pop_same(lua_State *L)
{
    bool same = lua_rawequal(L, -1, -2) || (is_nan(L, -1) && is_nan(L, -2));
    lua_pop(L, 2);
    return same;
}

/* Compares the top of the stack with a value of the snapshot, and pops it. */
static bool pop_unchanged(const struct instance *instance, const struct item *original)
{
    instance_push(instance, original);
    if (original->tag == WIRE_OBJECT && lua_isnil(instance->L, -1)) {
        lua_pop(instance->L, 2);
        return false;
    }
    return pop_same(instance->L);
}

static bool table_unchanged(const struct instance *instance, int table, struct record *record)
{
    lua_State *L = instance->L;
    struct entry entry;
    uint32_t entries = 0;
    while (record_next(record, &entry)) {
        instance_push(instance, &entry.key);
        lua_rawget(L, table);
        if (!pop_unchanged(instance, &entry.value))
            return false;
        entries += entry.value.tag != WIRE_NIL;
    }
    for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1)) {
        if (entries-- == 0)
            return false;
    }
    if (!lua_getmetatable(L, table))
        lua_pushnil(L);
    return pop_unchanged(instance, &record->subject);
}

/* Pushes a name if the copy on top of the stack differs from its record. */
static bool find_in_copy(const struct instance *instance, uint32_t number)
{
    lua_State *L = instance->L;
    int copy = lua_gettop(L);
    struct record record;
    struct entry entry;
    record_open(&instance->snapshot, number, &record);
    if (record.origin.tag != WIRE_NIL) /* a module's state is meant to be the rank's own */
        return false;
    if (record.kind == RECORD_TABLE && !table_unchanged(instance, copy, &record)) {
        snapshot_push_holder(&instance->snapshot, number);
        return true;
    }
    while (record.kind == RECORD_FUNCTION && record_next(&record, &entry)) {
        if (entry.cell && instance_cell_is_modules(instance, entry.cell))
            continue;
        lua_getupvalue(L, copy, (int)record.done);
        if (!pop_unchanged(instance, &entry.value)) {
            item_push(L, &entry.key);
            return true;
        }
    }
    return false;
}

static bool find_in_copies(const struct instance *instance)
{
    lua_State *L = instance->L;
    int top = lua_gettop(L);
    struct keys keys;
    keys_open(L, instance->self, &keys);
    luaL_checkstack(L, 8, "comparing copies");
    for (lua_Integer position = -keys.run; position < keys.count; position++) {
        lua_Integer slot = position + keys.run + 1;
        if (position >= 0) {
            keys_push(L, &keys, position);
            slot = lua_isinteger(L, -1) ? lua_tointeger(L, -1) : 0;
            lua_pop(L, 1);
        }
        lua_Integer number = slot - instance->copies;
        if (number < 1 || number >= instance->snapshot.header.records)
            continue;
        lua_rawgeti(L, instance->self, slot);
        if (find_in_copy(instance, (uint32_t)number))
            return true;
        lua_pop(L, 1);
    }
    lua_settop(L, top);
    return false;
}

/* Whether the global named at `name` holds what the policy gave the rank: its own
 * `require`, say, or something that one of its modules defined. */
static bool is_provided(const struct instance *instance, int name)
{
    lua_State *L = instance->L;
    bool provided = false;
    if (lua_getfield(L, instance->self, "provided") == LUA_TTABLE) {
        lua_pushvalue(L, name);
        provided = lua_rawget(L, -2) != LUA_TNIL;
        lua_pushvalue(L, name);
        lua_rawget(L, instance->environment);
        provided &= pop_same(L);
    }
    lua_pop(L, 1);
    return provided;
}

static bool global_unchanged(const struct instance *instance, int name)
{
    lua_State *L = instance->L;
    struct global global;
    if (is_provided(instance, name))
        return true;
    if (!globals_find(instance, name, &global))
        return false;
    lua_pushvalue(L, name);
    lua_rawget(L, instance->environment);
    if (!global.standard)
        return pop_unchanged(instance, &global.entry.value);
    lua_pushglobaltable(L);
    lua_pushvalue(L, name);
    lua_rawget(L, -2);
    lua_replace(L, -2);
    return pop_same(L);
}

static bool find_in_globals(const struct instance *instance)
{
    lua_State *L = instance->L;
    struct keys keys;
    keys_open(L, instance->environment, &keys);
    luaL_checkstack(L, 8, "comparing globals");
    for (lua_Integer position = 0; position < keys.count; position++) {
        keys_push(L, &keys, position);
        if (lua_type(L, -1) == LUA_TSTRING && !global_unchanged(instance, lua_gettop(L)))
            return true;
        lua_pop(L, 1);
    }
    keys_close(L, &keys);
    /* Those set to nil are not among the keys. */
    lua_Integer last = globals_last_touched(instance);
    struct record record;
    struct entry entry;
    record_open(&instance->snapshot, instance->snapshot.header.globals, &record);
    while ((lua_Integer)WORD_BITS + record.done <= last && record_next(&record, &entry)) {
        if (!globals_touched(instance, (lua_Integer)WORD_BITS + record.done - 1))
            continue;
        item_push(L, &entry.key);
        if (!global_unchanged(instance, lua_gettop(L)))
            return true;
        lua_pop(L, 1);
    }
    return false;
}

/* changed(instance) -> a name, or nil */
static int changed(lua_State *L)
{
    struct instance instance;
    luaL_argexpected(L, instance_open(&instance, L, 1), 1, "instance");
    if (!find_in_copies(&instance) && !find_in_globals(&instance))
        lua_pushnil(L);
    return 1;
}

void changes_register(lua_State *L)
{
    lua_pushcfunction(L, changed);
    lua_setfield(L, -2, "changed");
}
