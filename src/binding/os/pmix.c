/* `core.pmix`: publishing and looking up a string through Open MPI's launcher.
 *
 * libpmix comes with that launcher, so it is loaded only when needed and ranklab builds without it.
 * The types below are those of the PMIx standard's ABI. Failures return nil and a reason. */
#include "binding/modules.h"

#include <dlfcn.h>
#include <lauxlib.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { PMIX_SUCCESS = 0, PMIX_ERR_NOT_FOUND = -46, PMIX_STRING = 3 };

struct pmix_proc {
    char nspace[256];
    uint32_t rank;
};

struct pmix_value {
    uint16_t type;
    union {
        char *string;
        uint64_t widest[3];
    } data;
};

struct pmix_info {
    char key[512];
    uint32_t flags;
    struct pmix_value value;
};

struct pmix_pdata {
    struct pmix_proc proc;
    char key[512];
    struct pmix_value value;
};

/* Set by `open`, on the main thread. */
static struct {
    int (*init)(struct pmix_proc *proc, struct pmix_info *info, size_t count);
    int (*publish)(const struct pmix_info *info, size_t count);
    int (*lookup)(struct pmix_pdata *data, size_t count, const struct pmix_info *info,
                  size_t info_count);
    int (*unpublish)(char **keys, const struct pmix_info *info, size_t count);
    int (*finalize)(const struct pmix_info *info, size_t count);
    const char *(*error_string)(int status);
} pmix;

static int outcome(lua_State *L, const char *call, int status)
{
    if (status == PMIX_SUCCESS) {
        lua_pushboolean(L, 1);
        return 1;
    }
    lua_pushnil(L);
    lua_pushfstring(L, "%s gave %s", call, pmix.error_string(status));
    return 2;
}

/* open(library) */
static int open_pmix(lua_State *L)
{
    /* Global, since its plug-ins look for its symbols. */
    void *library = dlopen(luaL_checkstring(L, 1), RTLD_NOW | RTLD_GLOBAL);
    if (!library || !(pmix.init = dlsym(library, "PMIx_Init")) ||
        !(pmix.publish = dlsym(library, "PMIx_Publish")) ||
        !(pmix.lookup = dlsym(library, "PMIx_Lookup")) ||
        !(pmix.unpublish = dlsym(library, "PMIx_Unpublish")) ||
        !(pmix.finalize = dlsym(library, "PMIx_Finalize")) ||
        !(pmix.error_string = dlsym(library, "PMIx_Error_string"))) {
        lua_pushnil(L);
        lua_pushstring(L, dlerror()); /* NOLINT(concurrency-mt-unsafe): per thread in glibc */
        return 2;
    }
    struct pmix_proc self;
    return outcome(L, "PMIx_Init", pmix.init(&self, NULL, 0));
}

static void check_open(lua_State *L)
{
    if (!pmix.error_string)
        luaL_error(L, "PMIx is not open");
}

/* publish(key, text) */
static int publish(lua_State *L)
{
    check_open(L);
    struct pmix_info info = {.value = {PMIX_STRING, {(char *)luaL_checkstring(L, 2)}}};
    (void)snprintf(info.key, sizeof info.key, "%s", luaL_checkstring(L, 1));
    return outcome(L, "PMIx_Publish", pmix.publish(&info, 1));
}

/* lookup(key) returns the text, or false while nobody has published it. */
static int lookup(lua_State *L)
{
    check_open(L);
    struct pmix_pdata data = {0};
    (void)snprintf(data.key, sizeof data.key, "%s", luaL_checkstring(L, 1));
    int status = pmix.lookup(&data, 1, NULL, 0);
    if (status != PMIX_SUCCESS && status != PMIX_ERR_NOT_FOUND)
        return outcome(L, "PMIx_Lookup", status);
    if (status != PMIX_SUCCESS || data.value.type != PMIX_STRING) {
        lua_pushboolean(L, 0);
        return 1;
    }
    char text[1024];
    (void)snprintf(text, sizeof text, "%s", data.value.data.string);
    free(data.value.data.string);
    lua_pushstring(L, text);
    return 1;
}

/* withdraw(key) */
static int withdraw(lua_State *L)
{
    check_open(L);
    char *keys[] = {(char *)luaL_checkstring(L, 1), NULL};
    return outcome(L, "PMIx_Unpublish", pmix.unpublish(keys, NULL, 0));
}

static int close_pmix(lua_State *L)
{
    check_open(L);
    return outcome(L, "PMIx_Finalize", pmix.finalize(NULL, 0));
}

void pmix_register(lua_State *L)
{
    static const luaL_Reg functions[] = {{"open", open_pmix},   {"publish", publish},
                                         {"lookup", lookup},    {"withdraw", withdraw},
                                         {"close", close_pmix}, {NULL, NULL}};
    luaL_newlib(L, functions);
    lua_setfield(L, -2, "pmix");
}
