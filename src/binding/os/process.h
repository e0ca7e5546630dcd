#ifndef RANKLAB_PROCESS_H
#define RANKLAB_PROCESS_H

#include <lua.h>

/* Pushes the table `ranklab.core.process`. */
int process_open(lua_State *L);

#endif
