/* Taking a snapshot (snapshot.h).
 *
 * Objects are numbered as they are met and written in that order, so nothing
 * recurses. What cannot be copied becomes a RECORD_REFUSED: at once an error if
 * the function or an argument reaches it, and otherwise only when a rank reads
 * a global that does. */
#include "snapshot.h"
#include "values/codec/keys.h"
#include "values/parts.h"

#include "host/raise.h"

#include <lauxlib.h>
#include <string.h>

/* Lua interns strings up to this length. Longer ones are stored and made once. */
enum { LONGEST_INLINE = 40, OWN_MARK = 'o' };

/* The arguments of `capture`. */
enum { NAMES = 1, HIDDEN, FIRST_OF_CALL };

struct capture {
    lua_State *L;
    /* Stack indexes. */
    int globals;
    int references; /* the policy's: from a library's value to its reference */
    int origins;    /* the policy's: the same for what the user's modules made as they loaded */
    int codes;      /* from a function that a global has reached to its bytecode; keys are weak */
    int numbers;    /* from an object to its number, and from an upvalue's id to its cell field */
    int queue;      /* from a number to its object */
    int shared;     /* what handles keep alive */
    uint32_t records;
    uint32_t refused; /* the first RECORD_REFUSED, or 0 */
    bool on_demand;   /* the objects now being written are reached only by globals */
    struct writer out, offsets, kinds;
};

/* Gives the top of the stack the next number, and pops it. `kind` matters only
 * where the value itself does not tell: for strings and cells. */
static uint32_t enqueue(struct capture *capture, enum record_kind kind)
{
    lua_rawseti(capture->L, capture->queue, capture->records);
    writer_byte(&capture->kinds, kind);
    return capture->records++;
}

/* The record for the top of the stack, which it pops. */
static struct item number_top(struct capture *capture, enum record_kind kind)
{
    lua_State *L = capture->L;
    struct item item = {.tag = WIRE_OBJECT};
    lua_pushvalue(L, -1);
    lua_rawget(L, capture->numbers);
    item.object = (uintptr_t)lua_tointeger(L, -1);
    lua_pop(L, 1);
    /* A script's string may equal some function's bytecode. */
    bool known = item.object != 0 && !lua_islightuserdata(L, -1) &&
                 capture->kinds.bytes[item.object] == (char)kind;
    if (known) {
        lua_pop(L, 1);
        return item;
    }
    if (!lua_islightuserdata(L, -1)) {
        lua_pushvalue(L, -1);
        lua_pushinteger(L, capture->records);
        lua_rawset(L, capture->numbers);
    }
    item.object = enqueue(capture, kind);
    return item;
}

/* Writes the top of the stack, and pops it. */
static void write_top(struct capture *capture)
{
    struct item item;
    item_read_stack(capture->L, -1, &item);
    if (item.tag == WIRE_OBJECT || (item.tag == WIRE_STRING && item.length > LONGEST_INLINE)) {
        item = number_top(capture, item.tag == WIRE_STRING ? RECORD_STRING : RECORD_TABLE);
        writer_item(&capture->out, &item);
        return;
    }
    writer_item(&capture->out, &item);
    lua_pop(capture->L, 1);
}

static void write_stack_item(struct capture *capture, int index)
{
    struct item item;
    item_read_stack(capture->L, index, &item);
    writer_item(&capture->out, &item);
}

static void begin_record(struct capture *capture, enum record_kind kind)
{
    uint32_t offset = (uint32_t)capture->out.length;
    writer_bytes(&capture->offsets, &offset, sizeof offset);
    writer_byte(&capture->out, kind);
}

static void write_counts(struct capture *capture, lua_Integer run, lua_Integer count,
                         lua_Integer room)
{
    writer_count(&capture->out, (uint64_t)run);
    writer_count(&capture->out, (uint64_t)count);
    writer_count(&capture->out, (uint64_t)room);
}

static uint32_t records_written(const struct capture *capture)
{
    return (uint32_t)(capture->offsets.length / sizeof(uint32_t));
}

/* The record's text is on top of the stack. */
static void write_leaf(struct capture *capture, enum record_kind kind)
{
    if (kind == RECORD_REFUSED && !capture->refused)
        capture->refused = records_written(capture);
    begin_record(capture, kind);
    write_stack_item(capture, -1);
}

static bool push_origin(struct capture *capture, int object)
{
    lua_pushvalue(capture->L, object);
    return lua_rawget(capture->L, capture->origins) != LUA_TNIL;
}

static void write_origin(struct capture *capture, int object)
{
    push_origin(capture, object);
    write_stack_item(capture, -1);
    lua_pop(capture->L, 1);
}

static void write_table(struct capture *capture, int table)
{
    lua_State *L = capture->L;
    begin_record(capture, RECORD_TABLE);
    if (!lua_getmetatable(L, table))
        lua_pushnil(L);
    write_top(capture);
    struct keys keys;
    keys_open(L, table, &keys);
    /* With room for its holes, the copy of a list has the original's length. */
    lua_Integer length = (lua_Integer)lua_rawlen(L, table);
    bool dense = length > keys.run && length <= 4 * (keys.run + keys.count) + FEW_KEYS;
    write_counts(capture, keys.run, keys.count, dense ? length : keys.run);
    write_origin(capture, table);
    for (lua_Integer index = 1; index <= keys.run; index++) {
        lua_rawgeti(L, table, index);
        write_top(capture);
    }
    for (lua_Integer position = 0; position < keys.count; position++) {
        keys_push(L, &keys, position);
        lua_pushvalue(L, -1);
        write_top(capture);
        lua_rawget(L, table);
        write_top(capture);
    }
}

/* Writes an upvalue's cell field. It is 0 until a second function has the same
 * upvalue; then both fields get the number of a new RECORD_CELL. */
static void write_cell(struct capture *capture, void *upvalue)
{
    lua_State *L = capture->L;
    uint32_t cell = 0;
    if (lua_rawgetp(L, capture->numbers, upvalue) == LUA_TNIL) {
        lua_pushinteger(L, (lua_Integer)capture->out.length);
        lua_rawsetp(L, capture->numbers, upvalue);
    } else {
        size_t first = (size_t)lua_tointeger(L, -1);
        memcpy(&cell, capture->out.bytes + first, sizeof cell);
        if (cell == 0) {
            lua_pushboolean(L, true);
            cell = enqueue(capture, RECORD_CELL);
            memcpy(capture->out.bytes + first, &cell, sizeof cell);
        }
    }
    lua_pop(L, 1);
    writer_bytes(&capture->out, &cell, sizeof cell);
}

static int append_code(lua_State *L, const void *bytes, size_t length, void *writer)
{
    (void)L;
    writer_bytes(writer, bytes, length);
    return 0;
}

/* A function's bytecode never changes, and every spawn meets the functions of the globals again.
 * Only upvalues have to be read each time. */
static struct item number_code(struct capture *capture, int function)
{
    lua_State *L = capture->L;
    size_t start = capture->out.length;
    lua_pushvalue(L, function);
    lua_dump(L, append_code, &capture->out, false);
    lua_pushlstring(L, capture->out.bytes + start, capture->out.length - start);
    capture->out.length = start;
    struct item code = number_top(capture, RECORD_CODE);
    if (capture->on_demand) {
        /* The queue's string is the one that all closures of this code share. */
        lua_rawgeti(L, capture->queue, (lua_Integer)code.object);
        lua_rawset(L, capture->codes);
    }
    return code;
}

static void write_function(struct capture *capture, int function, struct item code)
{
    lua_State *L = capture->L;
    int upvalues = 0;
    while (lua_upvalueid(L, function, upvalues + 1))
        upvalues++;
    begin_record(capture, RECORD_FUNCTION);
    writer_item(&capture->out, &code);
    write_counts(capture, 0, upvalues, 0);
    write_origin(capture, function);
    for (int index = 1; index <= upvalues; index++) {
        const char *name = lua_getupvalue(L, function, index);
        writer_item(&capture->out,
                    &(struct item){.tag = WIRE_STRING, .text = name, .length = strlen(name)});
        bool environment = strcmp(name, "_ENV") == 0 || name[0] == '(' /* stripped */;
        if (environment && lua_rawequal(L, -1, capture->globals)) {
            writer_byte(&capture->out, WIRE_GLOBALS);
            lua_pop(L, 1);
        } else {
            write_top(capture);
        }
        write_cell(capture, lua_upvalueid(L, function, index));
    }
}

/* `__share` is on top of the stack. */
static void write_handle(struct capture *capture, int handle)
{
    lua_State *L = capture->L;
    lua_pushvalue(L, handle);
    if (!capture->on_demand) {
        lua_call(L, 1, 2);
        lua_pushvalue(L, capture->shared);
    } else if (lua_pcall(L, 1, 2, 0) == LUA_OK) {
        luaL_getsubtable(L, capture->shared, "on_demand");
    } else {
        lua_pushfstring(L, "a handle that cannot be shared (%s)", luaL_tolstring(L, -1, NULL));
        write_leaf(capture, RECORD_REFUSED);
        return;
    }
    lua_insert(L, -2);
    lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
    lua_pop(L, 1);
    if (lua_type(L, -1) != LUA_TSTRING)
        raise_kind(L, "invalid_argument", "__share must return a string");
    write_leaf(capture, RECORD_HANDLE);
}

static bool is_users(lua_State *L, int index)
{
    lua_Debug function;
    lua_pushvalue(L, index);
    lua_getinfo(L, ">S", &function);
    function.currentline = 1;
    return function.what[0] != 'C' && site_of_frame(&function) != NO_SITE;
}

/* Writes the object if it belongs to a library. `patch` is for a function that
 * may have been put in one since the policy last looked. */
static bool write_reference(struct capture *capture, int object, bool patch)
{
    lua_State *L = capture->L;
    lua_pushvalue(L, object);
    int type = lua_rawget(L, capture->references);
    if (type == LUA_TNIL && patch) {
        policy_push(L, "find_patch");
        lua_pushvalue(L, object);
        lua_call(L, 1, 1);
        type = lua_type(L, -1);
    }
    if (type == LUA_TSTRING)
        write_leaf(capture, lua_tostring(L, -1)[0] == OWN_MARK ? RECORD_OWN : RECORD_LIBRARY);
    return type == LUA_TSTRING;
}

static bool is_error_metatable(lua_State *L, int index)
{
    error_push_metatable(L);
    return lua_rawequal(L, -1, index);
}

/* Writes the object if it is a function whose bytecode an earlier snapshot kept. */
static bool write_known_function(struct capture *capture, int function)
{
    lua_State *L = capture->L;
    lua_pushvalue(L, function);
    if (lua_rawget(L, capture->codes) == LUA_TNIL)
        return false;
    if (!write_reference(capture, function, false)) {
        lua_pop(L, 1);
        write_function(capture, function, number_top(capture, RECORD_CODE));
    }
    return true;
}

/* Leaves values on the stack. */
static void write_object(struct capture *capture, int object)
{
    lua_State *L = capture->L;
    bool callable = lua_isfunction(L, object);
    if (callable && write_known_function(capture, object))
        return;
    if (write_reference(capture, object, callable && !is_users(L, object)))
        return;
    if (callable && !lua_iscfunction(L, object)) {
        write_function(capture, object, number_code(capture, object));
    } else if (luaL_getmetafield(L, object, "__share") != LUA_TNIL) {
        write_handle(capture, object);
    } else if (!lua_istable(L, object) && push_origin(capture, object)) {
        write_leaf(capture, RECORD_OWN);
    } else if (!lua_istable(L, object) || luaL_getmetafield(L, object, "__uncopyable")) {
        codec_push_description(L, object);
        write_leaf(capture, RECORD_REFUSED);
    } else if (is_error_metatable(L, object)) {
        lua_pushnil(L);
        write_leaf(capture, RECORD_ERROR_METATABLE);
    } else {
        write_table(capture, object);
    }
}

static void write_queue(struct capture *capture)
{
    lua_State *L = capture->L;
    int top = lua_gettop(L);
    for (uint32_t number = records_written(capture); number < capture->records; number++) {
        enum record_kind kind = (enum record_kind)capture->kinds.bytes[number];
        lua_rawgeti(L, capture->queue, number);
        if (kind == RECORD_TABLE)
            write_object(capture, top + 1);
        else
            write_leaf(capture, kind);
        lua_settop(L, top);
    }
}

static void write_call(struct capture *capture, int count)
{
    lua_pushnil(capture->L);
    begin_record(capture, RECORD_CALL);
    enqueue(capture, RECORD_CALL);
    writer_byte(&capture->out, WIRE_NIL);
    write_counts(capture, count, 0, 0);
    for (int index = 0; index < count; index++) {
        lua_pushvalue(capture->L, FIRST_OF_CALL + index);
        write_top(capture);
    }
}

/* Writes the key on top, which it pops, and what `table` has there. */
static void write_global(struct capture *capture, int table)
{
    write_stack_item(capture, -1);
    lua_rawget(capture->L, table);
    write_top(capture);
}

/* Returns how many entries the record has. */
static uint32_t write_globals(struct capture *capture, int names)
{
    lua_State *L = capture->L;
    lua_pushnil(L);
    begin_record(capture, RECORD_GLOBALS);
    enqueue(capture, RECORD_GLOBALS);
    writer_byte(&capture->out, WIRE_NIL);
    int keys[HIDDEN_PRELOAD];
    int hidden = 0;
    for (int key = HIDDEN_METATABLE; key <= HIDDEN_PRELOAD; key++) {
        if (lua_rawgeti(L, HIDDEN, key) != LUA_TNIL)
            keys[hidden++] = key;
        lua_pop(L, 1);
    }
    write_counts(capture, 0, hidden + names, 0);
    for (int at = 0; at < hidden; at++) {
        lua_pushinteger(L, keys[at]);
        write_global(capture, HIDDEN);
    }
    for (int at = 1; at <= names; at++) {
        lua_rawgeti(L, NAMES, at);
        write_global(capture, capture->globals);
    }
    return (uint32_t)(hidden + names);
}

static void push_snapshot(struct capture *capture, struct snapshot_header *header)
{
    lua_State *L = capture->L;
    header->paths = (uint32_t)capture->out.length;
    policy_push(L, "path");
    write_stack_item(capture, -1);
    policy_push(L, "cpath");
    write_stack_item(capture, -1);
    writer_bytes(&capture->out, capture->offsets.bytes, capture->offsets.length);
    header->records = capture->records;
    header->length = (uint32_t)capture->out.length;
    memcpy(capture->out.bytes, header, sizeof *header);
    lua_pushlstring(L, capture->out.bytes, capture->out.length);
}

static int push_table(lua_State *L, int list, int others)
{
    lua_createtable(L, list, others);
    return lua_gettop(L);
}

/* capture(names, hidden, fn, ...) -> bytes, shared */
static int capture_call(lua_State *L)
{
    int count = lua_gettop(L) - HIDDEN;
    luaL_checktype(L, NAMES, LUA_TTABLE);
    luaL_checktype(L, HIDDEN, LUA_TTABLE);
    int names = (int)lua_rawlen(L, NAMES);
    luaL_checkstack(L, 2 * LUA_MINSTACK, "taking a snapshot");
    struct capture capture;
    capture.L = L;
    capture.records = capture.refused = 0;
    capture.on_demand = false;
    lua_pushglobaltable(L);
    capture.globals = lua_gettop(L);
    policy_push(L, "references");
    capture.references = lua_gettop(L);
    policy_push(L, "origins");
    capture.origins = lua_gettop(L);
    policy_push(L, "codes");
    capture.codes = lua_gettop(L);
    capture.numbers = push_table(L, 0, names < 8 ? 16 : 8 + names);
    capture.queue = push_table(L, 16 + names, 0);
    capture.shared = push_table(L, 0, 0);
    writer_open(&capture.out, L);
    writer_open(&capture.offsets, L);
    writer_open(&capture.kinds, L);

    struct snapshot_header header = {.magic = SNAPSHOT_MAGIC};
    writer_bytes(&capture.out, &header, sizeof header);
    write_call(&capture, count);
    write_queue(&capture);
    uint32_t refused = capture.refused;
    header.globals = capture.records;
    if (!refused) {
        capture.on_demand = true;
        header.names = write_globals(&capture, names);
        write_queue(&capture);
    }
    push_snapshot(&capture, &header);
    if (refused) {
        struct snapshot snapshot;
        snapshot_open(&snapshot, L, -1);
        snapshot_refuse(&snapshot, NULL, refused);
    }
    lua_pushvalue(L, capture.shared);
    return 2;
}

/* Whether the function is C, ranklab's or LuaUnit's. */
static int is_library_code(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TFUNCTION);
    lua_pushboolean(L, !is_users(L, 1));
    return 1;
}

/* sort_names(set) -> its keys, which are strings, in the order of keys.h */
static int sort_names(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    struct keys keys;
    keys_open(L, 1, &keys);
    luaL_checkstack(L, 2, "sorting names");
    lua_createtable(L, (int)keys.count, 0);
    for (lua_Integer position = 0; position < keys.count; position++) {
        keys_push(L, &keys, position);
        lua_rawseti(L, -2, position + 1);
    }
    return 1;
}

static int set_policy(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    lua_settop(L, 1);
    policy_set(L);
    return 0;
}

void capture_register(lua_State *L)
{
    static const luaL_Reg functions[] = {{"capture", capture_call},
                                         {"is_library_code", is_library_code},
                                         {"set_policy", set_policy},
                                         {"sort_names", sort_names},
                                         {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}
