/* Making a rank's copies from a snapshot.
 *
 * Whatever runs other code comes first: modules, handles and libraries, which
 * may raise or read globals. Tables and functions are then made empty and
 * filled, so cycles need no recursion and a failure leaves nothing half made.
 *
 * A record with an origin is not made: the rank's instance of its module has the
 * table or function already, and that is adopted and filled in its place. */
#include "instance.h"
#include "values/parts.h"

#include "host/raise.h"

#include <lauxlib.h>
#include <string.h>

/* A cell's slot holds the first function that was given the upvalue, and which. */
enum { UPVALUE_BITS = 8, FEW_RECORDS = 64 };

static void open_program(struct instance *instance)
{
    lua_State *L = instance->L;
    lua_rawgeti(L, instance->program, PROGRAM_BYTES);
    snapshot_open(&instance->snapshot, L, -1);
    lua_pop(L, 1);
    instance->copies =
        INSTANCE_TOUCHED + (instance->snapshot.header.names + WORD_BITS - 1) / WORD_BITS;
}

bool instance_open(struct instance *instance, lua_State *L, int self)
{
    if (!lua_istable(L, self) || lua_rawgeti(L, self, INSTANCE_ENVIRONMENT) != LUA_TTABLE ||
        lua_rawgeti(L, self, INSTANCE_PROGRAM) != LUA_TTABLE)
        return false;
    instance->L = L;
    instance->self = self;
    instance->program = lua_gettop(L);
    instance->environment = instance->program - 1;
    open_program(instance);
    return true;
}

static int push_copy(const struct instance *instance, uintptr_t number)
{
    return lua_rawgeti(instance->L, instance->self, instance->copies + (lua_Integer)number);
}

static void store_copy(const struct instance *instance, uint32_t number)
{
    lua_rawseti(instance->L, instance->self, instance->copies + number);
}

static bool has_copy(const struct instance *instance, uint32_t number)
{
    bool found = push_copy(instance, number) != LUA_TNIL;
    lua_pop(instance->L, 1);
    return found;
}

void instance_push(const struct instance *instance, const struct item *item)
{
    if (item->tag == WIRE_OBJECT)
        push_copy(instance, item->object);
    else if (item->tag == WIRE_GLOBALS)
        lua_pushvalue(instance->L, instance->environment);
    else
        item_push(instance->L, item);
}

/* Pushes what the policy's function makes of a record's text. */
static void ask_policy(const struct instance *instance, const char *function,
                       const struct item *text, int results)
{
    lua_State *L = instance->L;
    policy_push(L, function);
    item_push(L, text);
    lua_pushvalue(L, instance->program);
    lua_pushvalue(L, instance->self);
    lua_pushvalue(L, instance->environment);
    lua_call(L, 4, results);
}

static void push_constant(const struct instance *instance, uint32_t number,
                          const struct record *record)
{
    lua_State *L = instance->L;
    if (lua_rawgeti(L, instance->program, (lua_Integer)PROGRAM_RECORDS + number) != LUA_TNIL)
        return;
    lua_pop(L, 1);
    if (record->kind == RECORD_STRING)
        item_push(L, &record->subject);
    else if (record->kind == RECORD_ERROR_METATABLE)
        error_push_metatable(L);
    else
        ask_policy(instance, record->kind == RECORD_CODE ? "factory" : "shared", &record->subject,
                   1);
    lua_pushvalue(L, -1);
    lua_rawseti(L, instance->program, (lua_Integer)PROGRAM_RECORDS + number);
}

static bool make_leaf(const struct instance *instance, uint32_t number, const struct record *record)
{
    lua_State *L = instance->L;
    if (record->kind == RECORD_HANDLE) {
        lua_rawgeti(L, instance->program, PROGRAM_REVIVE);
        item_push(L, &record->subject);
        lua_call(L, 1, 1);
    } else if (record->kind == RECORD_OWN) {
        ask_policy(instance, "own", &record->subject, 1);
    } else {
        push_constant(instance, number, record);
    }
    bool made = !lua_isnil(L, -1);
    store_copy(instance, number);
    return made;
}

static void make_empty(const struct instance *instance, uint32_t number)
{
    struct record record;
    record_open(&instance->snapshot, number, &record);
    if (record.kind == RECORD_TABLE) {
        lua_createtable(instance->L, (int)record.room, (int)record.count);
    } else {
        instance_push(instance, &record.subject);
        lua_call(instance->L, 0, 1);
    }
    store_copy(instance, number);
}

/* Whether the function is the first to have this cell, which it then owns. */
static bool claim_cell(const struct instance *instance, uint32_t function, int upvalue,
                       uint32_t cell)
{
    if (has_copy(instance, cell))
        return false;
    lua_pushinteger(instance->L, (lua_Integer)function << UPVALUE_BITS | upvalue);
    store_copy(instance, cell);
    return true;
}

bool instance_cell_is_modules(const struct instance *instance, uint32_t cell)
{
    push_copy(instance, cell);
    uint32_t owner = (uint32_t)(lua_tointeger(instance->L, -1) >> UPVALUE_BITS);
    lua_pop(instance->L, 1);
    struct record record;
    record_open(&instance->snapshot, owner, &record);
    return record.origin.tag != WIRE_NIL;
}

/* Joins an upvalue of the function on top to its cell. False if it is the first there. */
static bool join_cell(const struct instance *instance, uint32_t function, int upvalue,
                      uint32_t cell)
{
    lua_State *L = instance->L;
    if (claim_cell(instance, function, upvalue, cell))
        return false;
    push_copy(instance, cell);
    uint64_t owner = (uint64_t)lua_tointeger(L, -1);
    lua_pop(L, 1);
    push_copy(instance, (uintptr_t)(owner >> UPVALUE_BITS));
    lua_upvaluejoin(L, -2, upvalue, -1, (int)(owner % (1U << UPVALUE_BITS)));
    lua_pop(L, 1);
    return true;
}

/* Returns whether it is a table that needs a metatable. */
static bool fill(const struct instance *instance, uint32_t number)
{
    lua_State *L = instance->L;
    struct record record;
    struct entry entry;
    record_open(&instance->snapshot, number, &record);
    push_copy(instance, number);
    while (record_next(&record, &entry)) {
        if (record.kind == RECORD_TABLE) {
            instance_push(instance, &entry.key);
            instance_push(instance, &entry.value);
            lua_rawset(L, -3);
        } else if (!entry.cell || !join_cell(instance, number, (int)record.done, entry.cell)) {
            instance_push(instance, &entry.value);
            lua_setupvalue(L, -2, (int)record.done);
        }
    }
    lua_pop(L, 1);
    return record.kind == RECORD_TABLE && record.subject.tag != WIRE_NIL;
}

static void set_metatable(const struct instance *instance, uint32_t number)
{
    struct record record;
    record_open(&instance->snapshot, number, &record);
    push_copy(instance, number);
    instance_push(instance, &record.subject);
    if (lua_istable(instance->L, -1))
        finalizers_set_metatable(instance->L, -2);
    else
        raise_kind(instance->L, "not_copyable", "a metatable is no table in the rank");
    lua_pop(instance->L, 1);
}

/* Whether the value on top could be the record's. An edited module may have another there. */
static bool fits(lua_State *L, struct record *record)
{
    if (record->kind == RECORD_TABLE)
        return lua_istable(L, -1);
    if (!lua_isfunction(L, -1) || lua_iscfunction(L, -1) ||
        lua_upvalueid(L, -1, (int)record->count + 1))
        return false;
    struct entry entry;
    while (record_next(record, &entry)) {
        const char *name = lua_getupvalue(L, -1, (int)record->done);
        if (!name)
            return false;
        lua_pop(L, 1);
        if (strlen(name) != entry.key.length || memcmp(name, entry.key.text, entry.key.length) != 0)
            return false;
    }
    return true;
}

/* `members` is the stack index of nil, or of a table that has the module's value at a record's
 * number, and at minus that number whether the rank has changed the value. */
static void find_member(const struct instance *instance, int members, uint32_t number,
                        struct record *record)
{
    lua_State *L = instance->L;
    if (lua_isnil(L, members)) {
        lua_newtable(L);
        lua_replace(L, members);
    }
    ask_policy(instance, "member", &record->origin, 2);
    lua_rawseti(L, members, -(lua_Integer)number);
    if (fits(L, record))
        lua_rawseti(L, members, number);
    else
        lua_pop(L, 1);
}

static bool is_set(lua_State *L, int members, lua_Integer key)
{
    if (lua_isnil(L, members))
        return false;
    lua_rawgeti(L, members, key);
    bool set = lua_toboolean(L, -1);
    lua_pop(L, 1);
    return set;
}

static void clear_table(lua_State *L, int table)
{
    for (lua_pushnil(L); lua_next(L, table);) {
        lua_copy(L, -2, -1);
        lua_pushnil(L);
        lua_rawset(L, table);
    }
    lua_pushnil(L);
    lua_setmetatable(L, table);
}

/* Readies a module's value, and returns whether it is a table that is still to be filled. A
 * function keeps its upvalues, which the rest of the module shares, and copies join those. */
static bool adopt(const struct instance *instance, uint32_t number, bool changed)
{
    lua_State *L = instance->L;
    struct record record;
    struct entry entry;
    record_open(&instance->snapshot, number, &record);
    bool to_fill = push_copy(instance, number) == LUA_TTABLE && !changed;
    if (to_fill)
        clear_table(L, lua_gettop(L));
    while (record.kind == RECORD_FUNCTION && record_next(&record, &entry)) {
        bool first = !entry.cell || claim_cell(instance, number, (int)record.done, entry.cell);
        if (first && !changed) {
            instance_push(instance, &entry.value);
            lua_setupvalue(L, -2, (int)record.done);
        }
    }
    lua_pop(L, 1);
    return to_fill;
}

/* Copies tables and functions. It reorders `numbers`. */
static void copy_all(const struct instance *instance, int members, uint32_t *numbers, size_t count)
{
    lua_State *L = instance->L;
    size_t made = 0;
    for (size_t at = 0; at < count; at++) {
        if (has_copy(instance, numbers[at]))
            continue;
        if (is_set(L, members, numbers[at])) {
            lua_rawgeti(L, members, numbers[at]);
            store_copy(instance, numbers[at]);
        } else {
            make_empty(instance, numbers[at]);
        }
        numbers[made++] = numbers[at];
    }
    size_t fresh = 0;
    for (size_t at = 0; at < made; at++) {
        lua_Integer number = numbers[at];
        if (!is_set(L, members, number) ||
            adopt(instance, numbers[at], is_set(L, members, -number)))
            numbers[fresh++] = numbers[at];
    }
    size_t classed = 0;
    for (size_t at = 0; at < fresh; at++) {
        if (fill(instance, numbers[at]))
            numbers[classed++] = numbers[at];
    }
    /* Lua looks for __gc when a metatable is set, so it must be full by then. */
    for (size_t at = 0; at < classed; at++)
        set_metatable(instance, numbers[at]);
}

bool instance_build(const struct instance *instance, const uint32_t *numbers, size_t count)
{
    lua_State *L = instance->L;
    int top = lua_gettop(L);
    luaL_checkstack(L, LUA_MINSTACK, "copying a value");
    lua_pushnil(L);
    int members = top + 1;
    uint32_t few[FEW_RECORDS];
    uint32_t *pending = count <= FEW_RECORDS ? few : lua_newuserdatauv(L, count * sizeof *few, 0);
    size_t waiting = 0;
    bool ready = true;
    for (size_t at = 0; at < count && ready; at++) {
        uint32_t number = numbers ? numbers[at] : (uint32_t)at + 1;
        struct record record;
        record_open(&instance->snapshot, number, &record);
        if (record.origin.tag != WIRE_NIL && !has_copy(instance, number))
            find_member(instance, members, number, &record);
        if (record.kind <= RECORD_FUNCTION)
            pending[waiting++] = number;
        else if (record.kind != RECORD_CELL && !has_copy(instance, number))
            ready = make_leaf(instance, number, &record);
    }
    if (ready)
        copy_all(instance, members, pending, waiting);
    lua_settop(L, top);
    return ready;
}

/* load(bytes, revive) -> program */
static int load_program(lua_State *L)
{
    struct snapshot snapshot;
    snapshot_open(&snapshot, L, 1);
    lua_settop(L, 2);
    lua_createtable(L, (int)(PROGRAM_RECORDS - 1 + snapshot.header.globals), 0);
    lua_insert(L, 1);
    lua_rawseti(L, 1, PROGRAM_REVIVE);
    lua_rawseti(L, 1, PROGRAM_BYTES);
    return 1;
}

/* paths(program) -> package.path, package.cpath */
static int program_paths(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    struct instance instance = {.L = L, .program = 1};
    open_program(&instance);
    const char *bytes = instance.snapshot.bytes;
    const struct snapshot_header *header = &instance.snapshot.header;
    struct reader in = {L, bytes, bytes + header->paths, bytes + header->length};
    for (int count = 0; count < 2; count++) {
        struct item path;
        reader_item(&in, &path);
        item_push(L, &path);
    }
    return 2;
}

/* origins(program) -> a list of the references that may lead into the user's modules */
static int program_origins(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    struct instance instance = {.L = L, .program = 1};
    open_program(&instance);
    lua_newtable(L);
    lua_Integer count = 0;
    for (uint32_t number = 0; number < instance.snapshot.header.records; number++) {
        struct record record;
        record_open(&instance.snapshot, number, &record);
        if (record.kind == RECORD_OWN || record.origin.tag != WIRE_NIL) {
            item_push(L, record.kind == RECORD_OWN ? &record.subject : &record.origin);
            lua_rawseti(L, -2, ++count);
        }
    }
    return 1;
}

/* instantiate(program) -> instance, fn, ... */
static int instantiate(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    lua_settop(L, 1);
    struct instance instance = {.L = L, .program = 1, .environment = 2, .self = 3};
    open_program(&instance);
    uint32_t records = instance.snapshot.header.globals - 1;
    lua_newtable(L);
    lua_createtable(L, (int)(instance.copies + records), 3);
    globals_set_events(L);
    lua_pushvalue(L, instance.environment);
    lua_rawseti(L, instance.self, INSTANCE_ENVIRONMENT);
    lua_pushvalue(L, instance.program);
    lua_rawseti(L, instance.self, INSTANCE_PROGRAM);
    lua_pushvalue(L, instance.self);
    lua_setmetatable(L, instance.environment);
    if (!instance_build(&instance, NULL, records))
        raise_kind(L, "not_copyable", "a captured handle or module is nil in the rank");
    if (globals_have_metatable(&instance)) {
        /* Its events must be the table's own, since they may look at who called them. */
        ask_policy(&instance, "own", &(struct item){.tag = WIRE_STRING, .text = "o_G", .length = 3},
                   0);
    }

    struct record call;
    struct entry entry;
    record_open(&instance.snapshot, 0, &call);
    luaL_checkstack(L, (int)call.run, "too many arguments");
    while (record_next(&call, &entry))
        instance_push(&instance, &entry.value);
    return 1 + (int)call.run;
}

/* refuse(message) */
static int refuse(lua_State *L)
{
    raise_kind(L, "not_copyable", "%s", luaL_checkstring(L, 1));
}

void instance_register(lua_State *L)
{
    static const luaL_Reg functions[] = {{"load", load_program},       {"paths", program_paths},
                                         {"origins", program_origins}, {"refuse", refuse},
                                         {"instantiate", instantiate}, {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
    globals_register(L);
}
