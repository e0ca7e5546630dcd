/* Serial numbers in place of addresses, in tostring, print and string.format.
 *
 * Each rank numbers the objects that it shows from 1, so a shared object's
 * number owes nothing to other ranks or earlier runs. */
#include "values/parts.h"

#include <lauxlib.h>

/* From the address of a determinism to its numbers. One that has handed out none
 * is new, and takes over the entry of whichever had that address before. */
#define NUMBERINGS PATCH_MEMORY

static const char *push_identity(lua_State *L, int index)
{
    struct determinism *determinism = patch_determinism(L);
    int top = lua_gettop(L);
    if (determinism->identities == 0 || lua_rawgetp(L, NUMBERINGS, determinism) == LUA_TNIL) {
        push_weak_table(L);
        lua_pushvalue(L, -1);
        lua_rawsetp(L, NUMBERINGS, determinism);
    }
    int numbers = lua_gettop(L);
    /* Equal long strings may be two objects, so a string goes by its address, and is kept. */
    bool is_string = lua_type(L, index) == LUA_TSTRING;
    if (is_string)
        lua_pushlightuserdata(L, (void *)lua_topointer(L, index));
    else
        lua_pushvalue(L, index);
    lua_pushvalue(L, -1);
    if (lua_rawget(L, numbers) == LUA_TNIL) {
        lua_pop(L, 1);
        lua_pushinteger(L, ++determinism->identities);
        lua_rawset(L, numbers);
        if (is_string) {
            lua_pushvalue(L, index);
            lua_rawseti(L, numbers, determinism->identities);
        }
        lua_pushinteger(L, determinism->identities);
    }
    char text[sizeof "0x00000000"];
    (void)snprintf(text, sizeof text, "0x%08x", (unsigned)lua_tointeger(L, -1));
    lua_settop(L, top);
    return lua_pushstring(L, text);
}

static bool is_object(lua_State *L, int index)
{
    int type = lua_type(L, index);
    return type >= LUA_TTABLE || type == LUA_TLIGHTUSERDATA;
}

/* Replaces a value whose text would hold an address by the text to show. */
static void hide_address(lua_State *L, int index)
{
    if (!is_object(L, index))
        return;
    int top = lua_gettop(L);
    const luaL_Stream *file = luaL_testudata(L, index, LUA_FILEHANDLE);
    if (file && file->closef) {
        lua_pushfstring(L, "file (%s)", push_identity(L, index));
        lua_replace(L, index);
    } else if (luaL_getmetafield(L, index, "__tostring") == LUA_TNIL) {
        bool named = luaL_getmetafield(L, index, "__name") == LUA_TSTRING;
        const char *name = named ? lua_tostring(L, -1) : luaL_typename(L, index);
        lua_pushfstring(L, "%s: %s", name, push_identity(L, index));
        lua_replace(L, index);
    }
    lua_settop(L, top);
}

/* Serves as both tostring and print. */
static int patched_show(lua_State *L)
{
    for (int index = 1, top = lua_gettop(L); index <= top; index++)
        hide_address(L, index);
    return patch_delegate(L);
}

/* Turns the %p whose letter is at `offset` into a %s of the argument's number. */
static void rewrite_pointer(lua_State *L, size_t offset, int argument)
{
    push_identity(L, argument);
    lua_replace(L, argument);
    size_t length;
    const char *format = lua_tolstring(L, 1, &length);
    lua_pushlstring(L, format, offset);
    lua_pushliteral(L, "s");
    lua_pushlstring(L, format + offset + 1, length - offset - 1);
    lua_concat(L, 3);
    lua_replace(L, 1);
}

static int patched_format(lua_State *L)
{
    if (lua_type(L, 1) != LUA_TSTRING)
        return patch_delegate(L);
    size_t length;
    const char *format = lua_tolstring(L, 1, &length);
    int top = lua_gettop(L);
    int argument = 1;
    for (size_t at = 0; at < length && argument < top; at++) {
        if (format[at] != '%' || format[++at] == '%')
            continue;
        while (format[at] >= ' ' && format[at] <= '9') /* flags, width and precision */
            at++;
        argument++;
        if (format[at] == 's') {
            hide_address(L, argument);
        } else if (format[at] == 'p' && lua_topointer(L, argument)) {
            rewrite_pointer(L, at, argument);
            format = lua_tostring(L, 1);
        }
    }
    return patch_delegate(L);
}

void identity_patch(lua_State *L)
{
    lua_newtable(L);
    patch_install(L, LUA_GNAME, "tostring", patched_show);
    patch_install(L, LUA_GNAME, "print", patched_show);
    patch_install(L, "string", "format", patched_format);
    lua_pop(L, 1);
}
