/* A rank's globals: a table that starts empty, and gets each global from the
 * snapshot or the standard library when the rank first reads it. */
#include "instance.h"

#include <lauxlib.h>

enum { OFFSET_BITS = 32 };

static void open_globals(const struct instance *instance, struct record *record)
{
    record_open(&instance->snapshot, instance->snapshot.header.globals, record);
}

/* Pushes the table from each name to its position in the record and its offset. */
static void push_places(const struct instance *instance)
{
    lua_State *L = instance->L;
    if (lua_rawgeti(L, instance->program, PROGRAM_GLOBALS) != LUA_TNIL)
        return;
    lua_pop(L, 1);
    struct record record;
    struct entry entry;
    open_globals(instance, &record);
    lua_createtable(L, 0, (int)record.count);
    for (const char *start = record.in.at; record_next(&record, &entry); start = record.in.at) {
        item_push(L, &entry.key);
        lua_pushinteger(L,
                        (lua_Integer)(record.done - 1) << OFFSET_BITS | (start - record.in.start));
        lua_rawset(L, -3);
    }
    lua_pushvalue(L, -1);
    lua_rawseti(L, instance->program, PROGRAM_GLOBALS);
}

static bool find_captured(const struct instance *instance, int key, struct global *global)
{
    lua_State *L = instance->L;
    push_places(instance);
    lua_pushvalue(L, key);
    bool found = lua_rawget(L, -2) != LUA_TNIL;
    lua_Integer place = lua_tointeger(L, -1);
    lua_pop(L, 2);
    if (!found)
        return false;
    struct record record;
    open_globals(instance, &record);
    record.in.at = record.in.start + (uint32_t)place;
    global->bit = WORD_BITS + (place >> OFFSET_BITS);
    global->standard = false;
    return record_next(&record, &global->entry);
}

bool globals_find(const struct instance *instance, int name, struct global *global)
{
    lua_State *L = instance->L;
    if (lua_type(L, name) != LUA_TSTRING)
        return false;
    if (find_captured(instance, name, global))
        return true;
    policy_push(L, "standard");
    lua_pushvalue(L, name);
    global->standard = lua_rawget(L, -2) != LUA_TNIL;
    global->bit = lua_tointeger(L, -1);
    lua_pop(L, 2);
    return global->standard;
}

static uint64_t touched_word(const struct instance *instance, lua_Integer bit)
{
    lua_rawgeti(instance->L, instance->self, INSTANCE_TOUCHED + bit / WORD_BITS);
    uint64_t word = (uint64_t)lua_tointeger(instance->L, -1);
    lua_pop(instance->L, 1);
    return word;
}

bool globals_touched(const struct instance *instance, lua_Integer bit)
{
    return touched_word(instance, bit) >> bit % WORD_BITS & 1;
}

lua_Integer globals_last_touched(const struct instance *instance)
{
    lua_Integer bit = (lua_Integer)WORD_BITS + instance->snapshot.header.names - 1;
    while (bit >= 0 && !globals_touched(instance, bit))
        bit -= touched_word(instance, bit) ? 1 : bit % WORD_BITS + 1;
    return bit;
}

static void mark_touched(const struct instance *instance, lua_Integer bit)
{
    uint64_t word = touched_word(instance, bit) | UINT64_C(1) << bit % WORD_BITS;
    lua_pushinteger(instance->L, (lua_Integer)word);
    lua_rawseti(instance->L, instance->self, INSTANCE_TOUCHED + bit / WORD_BITS);
}

static void push_standard(const struct instance *instance, int name)
{
    lua_State *L = instance->L;
    policy_push(L, "own_globals");
    lua_pushvalue(L, name);
    if (lua_rawget(L, -2) == LUA_TNIL) {
        lua_pushglobaltable(L);
        lua_pushvalue(L, name);
        lua_rawget(L, -2);
        lua_replace(L, -4);
        lua_pop(L, 2);
        return;
    }
    policy_push(L, "own");
    lua_replace(L, -3);
    lua_pushvalue(L, instance->program);
    lua_pushvalue(L, instance->self);
    lua_pushvalue(L, instance->environment);
    lua_call(L, 4, 1);
}

/* Copies what a global reaches. Unless the rank `asked` for this very global, one
 * that would raise or revive a handle is left for later, and the result is false. */
static bool build_global(const struct instance *instance, const struct entry *global, bool asked)
{
    lua_State *L = instance->L;
    uint32_t start = (uint32_t)global->value.object;
    if (lua_rawgeti(L, instance->program, -(lua_Integer)start) == LUA_TNIL) {
        lua_pop(L, 1);
        snapshot_push_reach(&instance->snapshot, start);
        lua_pushvalue(L, -1);
        lua_rawseti(L, instance->program, -(lua_Integer)start);
    }
    const uint32_t *numbers = lua_touserdata(L, -1);
    size_t count = lua_rawlen(L, -1) / sizeof *numbers;
    lua_pop(L, 1);
    for (size_t at = 0; at < count; at++) {
        struct record record;
        record_open(&instance->snapshot, numbers[at], &record);
        if (!asked && (record.kind == RECORD_REFUSED || record.kind == RECORD_HANDLE))
            return false;
        if (record.kind == RECORD_REFUSED)
            snapshot_refuse(&instance->snapshot, global, numbers[at]);
    }
    return instance_build(instance, numbers, count);
}

static bool push_captured(const struct instance *instance, const struct entry *global, bool asked)
{
    if (global->value.tag == WIRE_OBJECT && !build_global(instance, global, asked))
        return false;
    instance_push(instance, &global->value);
    return true;
}

enum fetched { NOTHING_TO_FETCH, FETCHED, LEFT_FOR_LATER };

/* Gives the rank the global named at `name`, if that is still to do, and pushes it. */
static enum fetched fetch(const struct instance *instance, int name, bool asked)
{
    lua_State *L = instance->L;
    struct global global;
    if (!globals_find(instance, name, &global) || globals_touched(instance, global.bit))
        return NOTHING_TO_FETCH;
    lua_pushvalue(L, name);
    if (lua_rawget(L, instance->environment) != LUA_TNIL) { /* assigned without an event */
        mark_touched(instance, global.bit);
        return FETCHED;
    }
    lua_pop(L, 1);
    if (global.standard)
        push_standard(instance, name);
    else if (!push_captured(instance, &global.entry, asked))
        return LEFT_FOR_LATER;
    mark_touched(instance, global.bit);
    lua_pushvalue(L, name);
    lua_pushvalue(L, -2);
    lua_rawset(L, instance->environment);
    return lua_isnil(L, -1) ? NOTHING_TO_FETCH : FETCHED;
}

static bool push_hidden(const struct instance *instance, enum hidden_global key)
{
    struct global global;
    lua_pushinteger(instance->L, key);
    return find_captured(instance, lua_gettop(instance->L), &global) &&
           push_captured(instance, &global.entry, true);
}

bool globals_have_metatable(const struct instance *instance)
{
    struct record record;
    struct entry first;
    open_globals(instance, &record);
    return record_next(&record, &first) && first.key.tag == WIRE_INTEGER &&
           first.key.integer == HIDDEN_METATABLE;
}

/* Opens the instance behind the first of an event's `arguments`. */
static bool open_event(struct instance *instance, lua_State *L, int arguments)
{
    lua_settop(L, arguments);
    return lua_getmetatable(L, 1) && instance_open(instance, L, arguments + 1);
}

static int read_global(lua_State *L)
{
    struct instance instance;
    if (!open_event(&instance, L, 2))
        return 0;
    if (fetch(&instance, 2, true) == FETCHED)
        return 1;
    /* The modules that load before the rank's function starts come this way. */
    if (!push_hidden(&instance, HIDDEN_METATABLE) || lua_getfield(L, -1, "__index") == LUA_TNIL)
        return 0;
    if (lua_isfunction(L, -1)) {
        lua_pushvalue(L, 1);
        lua_pushvalue(L, 2);
        lua_call(L, 2, 1);
    } else {
        lua_pushvalue(L, 2);
        lua_gettable(L, -2);
    }
    return 1;
}

static int assign_global(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    struct instance instance;
    struct global global;
    if (open_event(&instance, L, 3) && globals_find(&instance, 2, &global))
        mark_touched(&instance, global.bit);
    lua_settop(L, 3);
    lua_rawset(L, 1);
    return 0;
}

/* Fetches the global whose name is on top, and pops the name. False if it is left. */
static bool fetch_top(const struct instance *instance)
{
    int name = lua_gettop(instance->L);
    bool left = fetch(instance, name, false) == LEFT_FOR_LATER;
    lua_settop(instance->L, name - 1);
    return !left;
}

static bool fetch_all(const struct instance *instance)
{
    lua_State *L = instance->L;
    policy_push(L, "standard_names");
    for (lua_Integer at = 1; lua_rawgeti(L, -1, at) != LUA_TNIL; at++)
        fetch_top(instance);
    struct record record;
    struct entry entry;
    open_globals(instance, &record);
    bool complete = true;
    while (record_next(&record, &entry)) {
        item_push(L, &entry.key);
        complete &= fetch_top(instance);
    }
    return complete;
}

static int iterate_globals(lua_State *L)
{
    struct instance instance;
    if (open_event(&instance, L, 1))
        fetch_all(&instance);
    lua_getglobal(L, "next");
    lua_pushvalue(L, 1);
    lua_pushnil(L);
    return 3;
}

void globals_set_events(lua_State *L)
{
    lua_pushcfunction(L, read_global);
    lua_setfield(L, -2, "__index");
    lua_pushcfunction(L, assign_global);
    lua_setfield(L, -2, "__newindex");
    lua_pushcfunction(L, iterate_globals);
    lua_setfield(L, -2, "__pairs");
}

/* fetch_globals(instance) -> whether none is left for later */
static int fetch_globals(lua_State *L)
{
    struct instance instance;
    lua_pushboolean(L, instance_open(&instance, L, 1) && fetch_all(&instance));
    return 1;
}

/* fetch_global(instance, name) -> its value, if it was still to fetch */
static int fetch_global(lua_State *L)
{
    struct instance instance;
    lua_settop(L, 2);
    return instance_open(&instance, L, 1) && fetch(&instance, 2, true) == FETCHED;
}

/* metatable(instance) -> the rank's copy of the metatable of the script's globals, if any */
static int fetch_metatable(lua_State *L)
{
    struct instance instance;
    return instance_open(&instance, L, 1) && push_hidden(&instance, HIDDEN_METATABLE);
}

/* preload(instance) -> the rank's copy of package.preload, unless it was empty */
static int fetch_preload(lua_State *L)
{
    struct instance instance;
    return instance_open(&instance, L, 1) && push_hidden(&instance, HIDDEN_PRELOAD);
}

void globals_register(lua_State *L)
{
    static const luaL_Reg functions[] = {{"fetch_globals", fetch_globals},
                                         {"fetch_global", fetch_global},
                                         {"metatable", fetch_metatable},
                                         {"preload", fetch_preload},
                                         {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}
