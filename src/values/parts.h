/* What the files of this folder offer each other. */
#ifndef RANKLAB_VALUES_PARTS_H
#define RANKLAB_VALUES_PARTS_H

#include "values.h"

/* Each adds its functions to the table on top of the stack. */
void codec_register(lua_State *L);
void capture_register(lua_State *L);
void instance_register(lua_State *L);
void changes_register(lua_State *L);
void loaders_register(lua_State *L);
void determinism_register(lua_State *L);
void digest_register(lua_State *L);
void finalizers_register(lua_State *L);

/* Pushes what to call a value that cannot be copied, such as "a coroutine". */
const char *codec_push_description(lua_State *L, int index);

/* lua_setmetatable, for a metatable of the user's, which may have a __gc. */
void finalizers_set_metatable(lua_State *L, int index);

/* Each replaces its part of the standard library, through patch_install. */
void finalizers_patch(lua_State *L);
void order_patch(lua_State *L);
void sort_patch(lua_State *L);
void identity_patch(lua_State *L);

/* The upvalues of every replacement. */
#define PATCH_STATE lua_upvalueindex(1)
#define PATCH_ORIGINAL lua_upvalueindex(2)
#define PATCH_MEMORY lua_upvalueindex(3)

/* Replaces `module.field`. The value on top stays there, and is its PATCH_MEMORY. */
void patch_install(lua_State *L, const char *module, const char *field, lua_CFunction function);

/* In a replacement: the determinism that applies. */
struct determinism *patch_determinism(lua_State *L);

/* In a replacement: hands the whole stack to the original, and returns its results. */
int patch_delegate(lua_State *L);

/* Pushes an empty table with weak keys. */
void push_weak_table(lua_State *L);

#endif
