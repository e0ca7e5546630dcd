/* The state that the deterministic library reads, with math.random and the
 * clocks, and the patching of a state's standard library. */
#include "values/parts.h"

#include "base/hash.h"

#include <lauxlib.h>
#include <string.h>

/* Virtual time starts at 2000-01-01 00:00:00 UTC. */
#define EPOCH INT64_C(946684800)

/* One for each Lua state. */
struct library_state {
    struct determinism fallback; /* applies when none is selected */
    struct determinism aside;    /* for code that runs at no repeatable moment */
    int unobserved;              /* calls of `unobserved` in progress */
    bool patched;
};

static const char STATE_KEY;
static const nanos STANDSTILL = 0;

static struct library_state *push_library_state(lua_State *L)
{
    if (lua_rawgetp(L, LUA_REGISTRYINDEX, &STATE_KEY) == LUA_TNIL) {
        lua_pop(L, 1);
        memset(lua_newuserdatauv(L, sizeof(struct library_state), 0), 0,
               sizeof(struct library_state));
        lua_pushvalue(L, -1);
        lua_rawsetp(L, LUA_REGISTRYINDEX, &STATE_KEY);
    }
    return lua_touserdata(L, -1);
}

struct determinism *patch_determinism(lua_State *L)
{
    struct library_state *state = lua_touserdata(L, PATCH_STATE);
    /* lua_gc answers -1 in a finalizer, which interrupts whichever rank is running. */
    if (state->unobserved > 0 || lua_gc(L, LUA_GCISRUNNING) < 0)
        return &state->aside;
    return selected_determinism ? selected_determinism : &state->fallback;
}

int patch_delegate(lua_State *L)
{
    /* Running in this frame keeps the function's name and line in its errors. */
    lua_CFunction original = lua_tocfunction(L, PATCH_ORIGINAL);
    if (original && !lua_getupvalue(L, PATCH_ORIGINAL, 1))
        return original(L);
    if (original)
        lua_pop(L, 1);
    lua_pushvalue(L, PATCH_ORIGINAL);
    lua_insert(L, 1);
    lua_call(L, lua_gettop(L) - 1, LUA_MULTRET);
    return lua_gettop(L);
}

void patch_install(lua_State *L, const char *module, const char *field, lua_CFunction function)
{
    int memory = lua_gettop(L);
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    if (lua_getfield(L, -1, module) == LUA_TTABLE) {
        push_library_state(L);
        lua_getfield(L, -2, field);
        lua_pushvalue(L, memory);
        lua_pushcclosure(L, function, 3);
        lua_setfield(L, -2, field);
    }
    lua_settop(L, memory);
}

void push_weak_table(lua_State *L)
{
    lua_newtable(L);
    if (luaL_newmetatable(L, "ranklab.weak_keys")) {
        lua_pushliteral(L, "k");
        lua_setfield(L, -2, "__mode");
    }
    lua_setmetatable(L, -2);
}

/* SplitMix64. Seeded runs depend on the sequence. */
static uint64_t draw(struct determinism *determinism)
{
    determinism->random += HASH_STEP;
    return hash_scramble(determinism->random);
}

/* Uniform from 0 to `limit`, by rejection. */
static uint64_t draw_up_to(struct determinism *determinism, uint64_t limit)
{
    uint64_t mask = limit ? UINT64_MAX >> __builtin_clzll(limit) : 0;
    uint64_t value = draw(determinism) & mask;
    while (value > limit)
        value = draw(determinism) & mask;
    return value;
}

static int patched_random(lua_State *L)
{
    struct determinism *determinism = patch_determinism(L);
    int arguments = lua_gettop(L);
    if (arguments > 2)
        return luaL_error(L, "wrong number of arguments");
    if (!determinism->seeded)
        determinism->drew_random = true;
    if (arguments == 0) {
        lua_pushnumber(L, (double)(draw(determinism) >> 11) * 0x1p-53);
        return 1;
    }
    lua_Integer low = arguments == 2 ? luaL_checkinteger(L, 1) : 1;
    lua_Integer high = luaL_checkinteger(L, arguments);
    if (arguments == 1 && high == 0) {
        low = LUA_MININTEGER;
        high = LUA_MAXINTEGER;
    }
    luaL_argcheck(L, low <= high, arguments, "interval is empty");
    uint64_t bits = (uint64_t)low + draw_up_to(determinism, (uint64_t)high - (uint64_t)low);
    lua_pushinteger(L, (lua_Integer)bits);
    return 1;
}

static lua_Integer check_seed(lua_State *L)
{
    double number = luaL_checknumber(L, 1);
    int whole;
    lua_Integer seed = lua_tointegerx(L, 1, &whole);
    if (!whole)
        memcpy(&seed, &number, sizeof seed);
    return seed;
}

static int patched_randomseed(lua_State *L)
{
    struct determinism *determinism = patch_determinism(L);
    /* With no argument the new seed follows from the run's, so it still counts as drawn. */
    bool given = !lua_isnone(L, 1);
    lua_Integer first = given ? check_seed(L) : (lua_Integer)draw(determinism);
    lua_Integer second = luaL_optinteger(L, 2, 0);
    determinism->random = hash_combine((uint64_t)first, (uint64_t)second);
    determinism->seeded |= given;
    lua_pushinteger(L, first);
    lua_pushinteger(L, second);
    return 2;
}

static const nanos *read_clock(lua_State *L)
{
    const struct determinism *determinism = patch_determinism(L);
    if (determinism->clock_was_read)
        *determinism->clock_was_read = true;
    return determinism->clock;
}

static int patched_clock(lua_State *L)
{
    const nanos *clock = read_clock(L);
    if (!clock)
        return patch_delegate(L);
    lua_pushnumber(L, nanos_to_seconds(*clock));
    return 1;
}

static int patched_time(lua_State *L)
{
    const nanos *clock = read_clock(L);
    if (!clock || !lua_isnoneornil(L, 1))
        return patch_delegate(L);
    lua_pushinteger(L, EPOCH + *clock / SECOND);
    return 1;
}

static int patched_date(lua_State *L)
{
    const nanos *clock = read_clock(L);
    if (clock && lua_isnoneornil(L, 2)) {
        lua_settop(L, 1);
        lua_pushinteger(L, EPOCH + *clock / SECOND);
    }
    return patch_delegate(L);
}

static int make_deterministic(lua_State *L)
{
    struct library_state *state = push_library_state(L);
    if (state->patched)
        return 0;
    state->patched = true;
    lua_pushnil(L);
    patch_install(L, "math", "random", patched_random);
    patch_install(L, "math", "randomseed", patched_randomseed);
    patch_install(L, "os", "clock", patched_clock);
    patch_install(L, "os", "time", patched_time);
    patch_install(L, "os", "date", patched_date);
    finalizers_patch(L);
    order_patch(L);
    sort_patch(L);
    identity_patch(L);
    return 0;
}

static int reset_determinism(lua_State *L)
{
    uint64_t seed = (uint64_t)luaL_checkinteger(L, 1);
    const nanos *clock = lua_toboolean(L, 2) ? &STANDSTILL : NULL;
    push_library_state(L)->fallback =
        (struct determinism){.random = hash_scramble(seed), .clock = clock};
    return 0;
}

static int reseed(lua_State *L)
{
    uint64_t seed = (uint64_t)luaL_checkinteger(L, 1);
    struct determinism *determinism = &push_library_state(L)->fallback;
    if (!determinism->seeded)
        determinism->random = hash_scramble(seed);
    return 0;
}

static int read_determinism(lua_State *L)
{
    const struct determinism *determinism = &push_library_state(L)->fallback;
    lua_pushboolean(L, determinism->drew_random);
    site_push(L, determinism->unordered_keys);
    return 2;
}

static int release_determinism(lua_State *L)
{
    push_library_state(L)->fallback.clock = NULL;
    return 0;
}

/* As pcall, but the call changes no one's random numbers or object numbers. */
static int unobserved(lua_State *L)
{
    luaL_checkany(L, 1);
    struct library_state *state = push_library_state(L);
    lua_insert(L, 1);
    state->unobserved++;
    int status = lua_pcall(L, lua_gettop(L) - 2, LUA_MULTRET, 0);
    state->unobserved--;
    luaL_checkstack(L, 1, "too many results");
    lua_pushboolean(L, status == LUA_OK);
    lua_replace(L, 1);
    return lua_gettop(L);
}

void determinism_register(lua_State *L)
{
    static const luaL_Reg functions[] = {{"make_deterministic", make_deterministic},
                                         {"reset_determinism", reset_determinism},
                                         {"reseed", reseed},
                                         {"read_determinism", read_determinism},
                                         {"release_determinism", release_determinism},
                                         {"unobserved", unobserved},
                                         {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}
