/* The parts of `ranklab.core`. Each adds its fields to the table on top of the stack. */
#ifndef RANKLAB_MODULES_H
#define RANKLAB_MODULES_H

#include <lua.h>

__attribute__((visibility("default"))) int luaopen_ranklab_core(lua_State *L);

void endpoints_register(lua_State *L);
void transport_methods_register(lua_State *L);
void registry_register(lua_State *L);
void rank_register(lua_State *L);
void engine_register(lua_State *L);
void pool_register(lua_State *L);
void search_register(lua_State *L);
void editor_register(lua_State *L);
void launch_register(lua_State *L);
void pmix_register(lua_State *L);
void process_register(lua_State *L);
void streams_register(lua_State *L);
void proxy_register(lua_State *L);
void children_register(lua_State *L);
void child_register(lua_State *L);
void source_lines_register(lua_State *L);
void line_counts_register(lua_State *L);

#endif
