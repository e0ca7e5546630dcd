/* The Lua module `ranklab.core`: mechanism and argument checks, with no policy. It is
 * private; scripts use `ranklab`. */
#include "arguments.h"
#include "handle.h"
#include "host/fields.h"
#include "host/interrupt.h"
#include "host/lua_warnings.h"
#include "host/raise.h"
#include "host/small_blocks.h"
#include "modules.h"
#include "values/values.h"

#include <sched.h>
#include <unistd.h>

static int now(lua_State *L)
{
    lua_pushnumber(L, nanos_to_seconds(clock_now()));
    return 1;
}

static int cores(lua_State *L)
{
    cpu_set_t allowed;
    long count = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                     ? CPU_COUNT(&allowed)
                     : sysconf(_SC_NPROCESSORS_ONLN);
    lua_pushinteger(L, count > 0 ? count : 1);
    return 1;
}

static int random_bytes(lua_State *L)
{
    char bytes[16];
    if (getentropy(bytes, sizeof bytes) != 0)
        raise_kind(L, "io", "the system gives no random bytes");
    lua_pushlstring(L, bytes, sizeof bytes);
    return 1;
}

/* configure(library_folder, check_options) */
static int configure(lua_State *L)
{
    site_set_library_folder(luaL_checkstring(L, 1));
    lua_settop(L, 2);
    arguments_set_option_checker(L);
    return 0;
}

/* site([thread]) is where the user's code is, in that thread or this one. */
static int find_site(lua_State *L)
{
    lua_pushinteger(L, (lua_Integer)site_find(lua_isthread(L, 1) ? lua_tothread(L, 1) : L, 0));
    return 1;
}

static int site_text(lua_State *L)
{
    site_push(L, (site)luaL_optinteger(L, 1, 0));
    return 1;
}

static int site_call(lua_State *L)
{
    return site_push_call(L, (site)luaL_optinteger(L, 1, 0));
}

static int make_site(lua_State *L)
{
    size_t length = 0;
    const char *name = luaL_checklstring(L, 1, &length);
    lua_pushinteger(L, (lua_Integer)site_of_line(name, length, (uint64_t)luaL_checkinteger(L, 2)));
    return 1;
}

static int callers(lua_State *L)
{
    site_push_callers(L, lua_tothread(L, 1), lua_tothread(L, 2));
    return 1;
}

static int site_files(lua_State *L)
{
    site_push_files(L);
    return 1;
}

static int learn_site_file(lua_State *L)
{
    size_t length = 0;
    const char *name = luaL_checklstring(L, 1, &length);
    site_learn_file(name, length);
    return 0;
}

static int catch_signals(lua_State *L)
{
    interrupt_catch(L, lua_toboolean(L, 1));
    return 0;
}

static int interrupted(lua_State *L)
{
    int number = interrupt_pending();
    if (number)
        lua_pushinteger(L, number);
    else
        lua_pushnil(L);
    return 1;
}

static int clear_interrupt(lua_State *L)
{
    (void)L;
    interrupt_clear();
    return 0;
}

/* For a state that lasts as long as its process. */
static int recycle_small_blocks(lua_State *L)
{
    small_blocks_install(L);
    return 0;
}

static int keep_finalizer_errors(lua_State *L)
{
    lua_warnings_install(L);
    return 0;
}

int luaopen_ranklab_core(lua_State *L)
{
    static const luaL_Reg functions[] = {{"now", now},
                                         {"cores", cores},
                                         {"random_bytes", random_bytes},
                                         {"configure", configure},
                                         {"site", find_site},
                                         {"site_text", site_text},
                                         {"site_call", site_call},
                                         {"make_site", make_site},
                                         {"callers", callers},
                                         {"site_files", site_files},
                                         {"learn_site_file", learn_site_file},
                                         {"catch_signals", catch_signals},
                                         {"interrupted", interrupted},
                                         {"clear_interrupt", clear_interrupt},
                                         {"recycle_small_blocks", recycle_small_blocks},
                                         {"keep_finalizer_errors", keep_finalizer_errors},
                                         {"take_finalizer_errors", lua_warnings_take_errors},
                                         {NULL, NULL}};
    luaL_newlib(L, functions);
    set_text(L, "version", ranklab_version());
    set_integer(L, "max_world_size", RANKLAB_MAX_WORLD_SIZE);
    set_integer(L, "max_payload", (lua_Integer)RANKLAB_MAX_PAYLOAD);
    error_push_metatable(L);
    lua_setfield(L, -2, "error_metatable");
    handle_register(L);
    endpoints_register(L);
    transport_methods_register(L);
    rank_register(L);
    registry_register(L);
    engine_register(L);
    pool_register(L);
    search_register(L);
    editor_register(L);
    launch_register(L);
    pmix_register(L);
    streams_register(L);
    proxy_register(L);
    children_register(L);
    child_register(L);
    source_lines_register(L);
    line_counts_register(L);
    values_open(L);
    lua_setfield(L, -2, "values");
    process_register(L);
    return 1;
}
