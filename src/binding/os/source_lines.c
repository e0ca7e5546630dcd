/* `core.object_file`: from an address in an executable or a shared library to its source line. */
#include "binding/modules.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <lauxlib.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char METATABLE[] = "ranklab.object_file";

/* Unlike libdw's standard search, this one asks no server. */
static const Dwfl_Callbacks LOCAL_FILES = {.find_debuginfo = dwfl_build_id_find_debuginfo};

struct object_file {
    Dwfl *session;
    Dwfl_Module *module; /* NULL if the file cannot be read */
    struct stat opened;
};

static int open_object_file(lua_State *L)
{
    const char *path = luaL_checkstring(L, 1);
    struct object_file *file = lua_newuserdatauv(L, sizeof *file, 0);
    *file = (struct object_file){.session = dwfl_begin(&LOCAL_FILES)};
    luaL_setmetatable(L, METATABLE);
    if (file->session && stat(path, &file->opened) == 0 && S_ISREG(file->opened.st_mode)) {
        file->module = dwfl_report_elf(file->session, path, path, -1, 0, true);
        dwfl_report_end(file->session, NULL, NULL);
    }
    return 1;
}

static int close_object_file(lua_State *L)
{
    struct object_file *file = luaL_checkudata(L, 1, METATABLE);
    dwfl_end(file->session);
    *file = (struct object_file){0};
    return 0;
}

static int is_current(lua_State *L)
{
    const struct stat *then = &((struct object_file *)luaL_checkudata(L, 1, METATABLE))->opened;
    struct stat now;
    lua_pushboolean(L, stat(luaL_checkstring(L, 2), &now) == 0 && now.st_ino == then->st_ino &&
                           now.st_ctim.tv_sec == then->st_ctim.tv_sec &&
                           now.st_ctim.tv_nsec == then->st_ctim.tv_nsec);
    return 1;
}

/* Of the C++ ABI, which has no header for C. */
char *demangle(const char *name, char *buffer, size_t *length,
               int *status) __asm__("__cxa_demangle");

static void push_function_name(lua_State *L, const char *name)
{
    char plain[256];
    char *made = name && strncmp(name, "_Z", 2) == 0 ? demangle(name, NULL, NULL, NULL) : NULL;
    if (made) {
        (void)snprintf(plain, sizeof plain, "%s", made);
        name = plain;
    }
    free(made);
    lua_pushstring(L, name);
}

enum { MOST_INLINED = 8 };

struct source_line {
    const char *file;
    Dwarf_Word line;
};

/* The lines at which the code at an address was inlined, innermost first. */
static int find_inlined(Dwarf_Die *unit, Dwarf_Addr address, struct source_line *lines)
{
    Dwarf_Die *innermost = NULL, *scopes = NULL;
    Dwarf_Files *files = NULL;
    bool known = dwarf_getsrcfiles(unit, &files, NULL) == 0 &&
                 dwarf_getscopes(unit, address, &innermost) > 0;
    int depth = known ? dwarf_getscopes_die(innermost, &scopes) : 0, count = 0;
    for (int at = 0; at < depth && count < MOST_INLINED; at++) {
        Dwarf_Attribute found;
        Dwarf_Word file = 0, line = 0;
        if (dwarf_formudata(dwarf_attr(&scopes[at], DW_AT_call_file, &found), &file) == 0 &&
            dwarf_formudata(dwarf_attr(&scopes[at], DW_AT_call_line, &found), &line) == 0)
            lines[count++] = (struct source_line){dwarf_filesrc(files, file, NULL, NULL), line};
    }
    free(innermost);
    free(scopes);
    return count;
}

static int push_inlined(lua_State *L, Dwarf_Die *unit, Dwarf_Addr address)
{
    struct source_line lines[MOST_INLINED];
    int count = find_inlined(unit, address, lines);
    luaL_checkstack(L, 2 * count, NULL);
    for (int at = 0; at < count; at++) {
        lua_pushstring(L, lines[at].file ? lines[at].file : "?");
        lua_pushinteger(L, (lua_Integer)lines[at].line);
    }
    return 2 * count;
}

/* clang writes no index of addresses, so each unit is asked in turn. */
static int find_line(lua_State *L)
{
    Dwfl_Module *module = ((struct object_file *)luaL_checkudata(L, 1, METATABLE))->module;
    Dwarf_Addr address = (Dwarf_Addr)luaL_checkinteger(L, 2), bias = 0;
    bool with_inlined = lua_toboolean(L, 3);
    if (!module)
        return 0;
    push_function_name(L, dwfl_module_addrname(module, address));
    for (Dwarf_Die *unit = NULL; (unit = dwfl_module_nextcu(module, unit, &bias));) {
        Dwarf_Line *line =
            dwarf_haspc(unit, address - bias) > 0 ? dwarf_getsrc_die(unit, address - bias) : NULL;
        int number = 0;
        const char *name = line ? dwarf_linesrc(line, NULL, NULL) : NULL;
        if (!name || dwarf_lineno(line, &number) != 0)
            continue;
        lua_pushstring(L, name);
        lua_pushinteger(L, number);
        lua_pushstring(L,
                       dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &(Dwarf_Attribute){0})));
        return 4 + (with_inlined ? push_inlined(L, unit, address - bias) : 0);
    }
    return 1;
}

void source_lines_register(lua_State *L)
{
    static const luaL_Reg methods[] = {
        {"line", find_line}, {"is_current", is_current}, {NULL, NULL}};
    luaL_newmetatable(L, METATABLE);
    lua_pushcfunction(L, close_object_file);
    lua_setfield(L, -2, "__gc");
    luaL_newlib(L, methods);
    lua_setfield(L, -2, "__index");
    lua_pop(L, 1);
    lua_pushcfunction(L, open_object_file);
    lua_setfield(L, -2, "object_file");
}
