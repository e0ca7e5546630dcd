/* Reading a world's faults, which the Lua side has already checked. */
#include "binding/arguments.h"
#include "engine/net/faults.h"
#include "engine_handle.h"
#include "host/raise.h"

#include <math.h>
#include <stdlib.h>

static void read_set(lua_State *L, const struct engine *engine, const char *name,
                     struct rank_set *set)
{
    if (lua_getfield(L, -1, name) == LUA_TTABLE) {
        size_t count = lua_rawlen(L, -1);
        if (!(set->sorted = calloc(count + 1, sizeof *set->sorted)))
            raise_kind(L, "no_memory", "no memory for the world's faults");
        for (; set->count < count; set->count++) {
            lua_rawgeti(L, -1, (lua_Integer)set->count + 1);
            set->sorted[set->count] = check_rank(L, -1, name, engine->size);
            lua_pop(L, 1);
        }
    }
    lua_pop(L, 1);
}

static nanos time_field(lua_State *L, const char *name, double otherwise)
{
    return nanos_from_seconds(field_number(L, -1, name, otherwise));
}

static void read_fault(lua_State *L, const struct engine *engine, struct fault *fault)
{
    lua_getfield(L, -1, "kind");
    fault->kind = luaL_checkoption(L, -1, NULL, FAULT_NAMES);
    fault->has_tag = lua_getfield(L, -2, "tag") != LUA_TNIL;
    lua_pop(L, 2);
    fault->where = (site)field_integer(L, -1, "site", 0);
    read_set(L, engine, "from", &fault->from);
    read_set(L, engine, "to", &fault->to);
    fault->tag = (uint64_t)field_integer(L, -1, "tag", 0);
    fault->nth = (uint64_t)field_integer(L, -1, "nth", 0);
    fault->stream = (uint64_t)field_integer(L, -1, "stream", (lua_Integer)fault->number);
    fault->probability = field_number(L, -1, "probability", 1);
    fault->from_now = lua_getfield(L, -1, "at") == LUA_TNIL;
    lua_pop(L, 1);
    fault->stopped = fault->overdue = field_flag(L, -1, "stopped");
    fault->start = fault->from_now ? engine->now : time_field(L, "at", 0);
    fault->end = nanos_add(fault->start, fault->stopped ? 0 : time_field(L, "duration", INFINITY));
    fault->delay_min = time_field(L, "delay_min", 0);
    fault->delay_max = time_field(L, "delay_max", 0);
    fault->rank = (uint32_t)field_integer(L, -1, "rank", NOBODY);
    fault->after_sends = (uint64_t)field_integer(L, -1, "after_sends", -1);
    fault->restart_after = time_field(L, "restart_after", INFINITY);
}

struct fault *engine_read_fault(lua_State *L, struct engine *engine)
{
    struct fault *fault = faults_add(engine);
    if (!fault)
        raise_kind(L, "no_memory", "no memory for the world's faults");
    read_fault(L, engine, fault);
    return fault;
}

void engine_read_faults(lua_State *L, struct engine *engine, int index)
{
    size_t count = lua_rawlen(L, index);
    for (size_t at = 0; at < count; at++) {
        lua_rawgeti(L, index, (lua_Integer)at + 1);
        engine_read_fault(L, engine);
        lua_pop(L, 1);
    }
    if (count && !faults_index(engine->faults))
        raise_kind(L, "no_memory", "no memory for the world's faults");
}
