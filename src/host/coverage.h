/* Counts the lines of the user's Lua files as they run.
 *
 * The counts are in memory that all threads and child processes share, and take no lock. So
 * nothing has to be sent home, and a process that is killed loses none. */
#ifndef RANKLAB_COVERAGE_H
#define RANKLAB_COVERAGE_H

#include <lua.h>
#include <stdbool.h>

/* Starts counting, for the rest of the process's life: in new memory, or with the process
 * whose coverage_address is given. Returns 0 or an errno value. */
int coverage_start(const char *address);

/* NULL until counting has started. */
const char *coverage_address(void);

/* From a hook, at a line event. */
void coverage_count(lua_State *L, lua_Debug *frame);

/* Pushes the counts by file and line, and sets them to zero. False if some found no room. */
bool coverage_take(lua_State *L);

#endif
