/* A program is a loaded snapshot, and an instance is one rank's copy of it.
 *
 * Both are Lua tables with numbered slots. An instance is also the metatable of
 * its rank's globals, which is how a missing global finds it, until the rank
 * gets hold of _G (isolation/globals.lua). */
#ifndef RANKLAB_INSTANCE_H
#define RANKLAB_INSTANCE_H

#include "snapshot.h"

enum program_slot {
    PROGRAM_BYTES = 1,
    PROGRAM_REVIVE,
    PROGRAM_GLOBALS, /* from a global's name to its place; made when first needed */
    PROGRAM_RECORDS, /* plus a record's number: what all instances share of it */
    /* Minus a record's number is what that record reaches. */
};

enum instance_slot {
    INSTANCE_ENVIRONMENT = 1,
    INSTANCE_PROGRAM,
    /* A bit for each global that the rank has read or assigned, after which the
     * snapshot has no say in it. The copies of the records follow. */
    INSTANCE_TOUCHED,
};

/* The standard globals have the first word of those bits. */
enum { WORD_BITS = 64 };

/* An instance and its parts, as stack indexes. */
struct instance {
    lua_State *L;
    int self, environment, program;
    lua_Integer copies; /* plus a record's number: the slot of its copy */
    struct snapshot snapshot;
};

/* A global that the snapshot or the standard library has. */
struct global {
    lua_Integer bit;
    bool standard;
    struct entry entry; /* unless it is standard */
};

/* Pushes the parts of the instance at the absolute index `self`. False if it is none. */
bool instance_open(struct instance *instance, lua_State *L, int self);

/* Pushes a value of the snapshot. An object that has no copy yet is nil. */
void instance_push(const struct instance *instance, const struct item *item);

/* Copies the listed records, or with NULL records 1 to `count`, unless they have
 * copies. False, with no table or function copied, if one is a module that this
 * rank is still loading. */
bool instance_build(const struct instance *instance, const uint32_t *numbers, size_t count);

/* Whether a shared upvalue is a private variable of one of the rank's modules. */
bool instance_cell_is_modules(const struct instance *instance, uint32_t cell);

/* Finds the global whose name is at the absolute index `name`. */
bool globals_find(const struct instance *instance, int name, struct global *global);
bool globals_touched(const struct instance *instance, lua_Integer bit);

/* The highest bit that is touched, or -1. */
lua_Integer globals_last_touched(const struct instance *instance);

/* Whether the script's globals had a metatable. */
bool globals_have_metatable(const struct instance *instance);

/* Gives the new instance on top of the stack the events of a rank's globals. */
void globals_set_events(lua_State *L);
void globals_register(lua_State *L);

#endif
