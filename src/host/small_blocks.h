/* Recycles a Lua state's small allocations.
 *
 * A short world makes hundreds of tables and strings, which the collector frees in
 * bursts too large for malloc's quick path. A state has one thread, so plain free
 * lists do. They share one fixed arena; what does not fit there goes to the
 * allocator that the state had before. */
#ifndef RANKLAB_SMALL_BLOCKS_H
#define RANKLAB_SMALL_BLOCKS_H

#include <lua.h>

struct small_blocks;

/* Free the result after lua_close, or never. NULL, with the state as it was, if the
 * state has them already, without memory, or under AddressSanitizer. */
struct small_blocks *small_blocks_install(lua_State *L);

#endif
