/* Plain data to and from bytes, in the format of docs/isolation.md.
 *
 * Encoding raises `not_copyable` with the path to what is not plain data.
 * Decoding trusts nothing, and raises `invalid_argument`. */
#include "keys.h"
#include "values/parts.h"

#include "host/raise.h"

#include <lauxlib.h>
#include <limits.h>
#include <math.h>

enum { MAGIC = 0xB7, VERSION = 1, DEPTH_LIMIT = 200, STEPS_SHOWN = 12 };

/* A table that is being encoded, and the key that it has reached. */
struct level {
    const struct level *outer;
    const void *table;
    struct item key;
    int depth; /* 1 for the outermost table */
};

/* A few tables that share one another can stand for more bytes than the limit. Copying
 * the bytes of large ones that come again finds that out in a moment, not in minutes. */
enum { RECENT_TABLES = 16, LARGE_TABLE = 4096 };

struct written {
    const void *table;
    size_t start, length;
    int depth;
};

struct encoder {
    const char *root; /* what the paths in errors start with */
    size_t large_count;
    struct written recent[RECENT_TABLES];
    struct writer out;
};

const char *codec_push_description(lua_State *L, int index)
{
    index = lua_absindex(L, index);
    luaL_checkstack(L, 4, "describing a value");
    if (luaL_getmetafield(L, index, "__uncopyable") == LUA_TSTRING)
        return lua_tostring(L, -1);
    if (luaL_testudata(L, index, LUA_FILEHANDLE))
        return lua_pushliteral(L, "a file");
    if (lua_isthread(L, index))
        return lua_pushliteral(L, "a coroutine");
    if (lua_iscfunction(L, index))
        return lua_pushliteral(L, "a C function");
    if (lua_isuserdata(L, index) && luaL_getmetafield(L, index, "__name") == LUA_TSTRING)
        return lua_pushfstring(L, "a userdata (%s)", lua_tostring(L, -1));
    return lua_pushfstring(L, "a %s", luaL_typename(L, index));
}

static const char *push_path(const struct encoder *encoder, const struct level *level)
{
    lua_State *L = encoder->out.L;
    luaL_checkstack(L, 4, "naming a path");
    lua_pushstring(L, level && level->depth > STEPS_SHOWN ? "..." : "");
    for (; level; level = level->outer) {
        if (level->depth > STEPS_SHOWN)
            continue;
        item_push_step(L, &level->key);
        lua_insert(L, -2);
        lua_concat(L, 2);
    }
    return lua_pushfstring(L, "%s%s", encoder->root, lua_tostring(L, -1));
}

static _Noreturn void refuse(const struct encoder *encoder, const struct level *level,
                             const char *format, const char *detail)
{
    lua_State *L = encoder->out.L;
    const char *path = push_path(encoder, level);
    raise_kind(L, "not_copyable", "%s is not plain data: %s", path,
               lua_pushfstring(L, format, detail));
}

static void encode_table(struct encoder *encoder, int table, const struct level *outer);

/* Encodes the top of the stack, and pops it. */
// NOLINTNEXTLINE(misc-no-recursion): DEPTH_LIMIT bounds it
static void encode_top(struct encoder *encoder, const struct level *level)
{
    lua_State *L = encoder->out.L;
    struct item item;
    item_read_stack(L, -1, &item);
    if (item.tag != WIRE_OBJECT)
        writer_item(&encoder->out, &item);
    else if (lua_istable(L, -1))
        encode_table(encoder, lua_gettop(L), level);
    else
        refuse(encoder, level, "it is %s", codec_push_description(L, -1));
    lua_pop(L, 1);
}

/* False if an entry vanished meanwhile, as those of a weak table may. */
// NOLINTNEXTLINE(misc-no-recursion): DEPTH_LIMIT bounds it
static bool encode_entries(struct encoder *encoder, int table, const struct keys *keys,
                           struct level *level)
{
    lua_State *L = encoder->out.L;
    writer_count(&encoder->out, (uint64_t)keys->run);
    writer_count(&encoder->out, (uint64_t)keys->count);
    level->key.tag = WIRE_INTEGER;
    for (level->key.integer = 1; level->key.integer <= keys->run; level->key.integer++) {
        if (lua_rawgeti(L, table, level->key.integer) == LUA_TNIL)
            return false;
        encode_top(encoder, level);
    }
    for (lua_Integer position = 0; position < keys->count; position++) {
        keys_push(L, keys, position);
        item_read_stack(L, -1, &level->key);
        if (level->key.tag == WIRE_OBJECT)
            refuse(encoder, level->outer, "it has %s as a key", codec_push_description(L, -1));
        writer_item(&encoder->out, &level->key);
        if (lua_rawget(L, table) == LUA_TNIL)
            return false;
        encode_top(encoder, level);
    }
    return true;
}

static bool repeat_table(struct encoder *encoder, const struct level *level)
{
    for (size_t at = 0; at < encoder->large_count && at < RECENT_TABLES; at++) {
        const struct written *written = &encoder->recent[at];
        if (written->table == level->table && written->depth >= level->depth) {
            writer_repeat(&encoder->out, written->start, written->length);
            return true;
        }
    }
    return false;
}

// NOLINTNEXTLINE(misc-no-recursion): DEPTH_LIMIT bounds it
static void encode_table(struct encoder *encoder, int table, const struct level *outer)
{
    lua_State *L = encoder->out.L;
    struct level level = {
        .outer = outer, .table = lua_topointer(L, table), .depth = outer ? outer->depth + 1 : 1};
    luaL_checkstack(L, 4, "encoding a table");
    for (const struct level *open = outer; open; open = open->outer) {
        if (open->table == level.table)
            refuse(encoder, outer, "it is a cycle back to %s", push_path(encoder, open->outer));
    }
    if (level.depth > DEPTH_LIMIT)
        refuse(encoder, outer, "it is nested more than %s tables deep",
               lua_pushfstring(L, "%d", DEPTH_LIMIT));
    if (luaL_getmetafield(L, table, "__uncopyable") != LUA_TNIL)
        refuse(encoder, outer, "it is %s", codec_push_description(L, table));
    if (repeat_table(encoder, &level))
        return;
    size_t start = encoder->out.length;
    for (bool whole = false; !whole;) {
        struct keys keys;
        encoder->out.length = start;
        writer_byte(&encoder->out, error_test(L, table) ? WIRE_ERROR : WIRE_TABLE);
        keys_open(L, table, &keys);
        whole = encode_entries(encoder, table, &keys, &level);
        keys_close(L, &keys);
        if (!whole)
            encoder->large_count = 0;
    }
    size_t length = encoder->out.length - start;
    if (length >= LARGE_TABLE)
        encoder->recent[encoder->large_count++ % RECENT_TABLES] =
            (struct written){level.table, start, length, level.depth};
}

static void push_encoded(lua_State *L, int index, const char *root)
{
    struct encoder encoder;
    encoder.root = root;
    encoder.large_count = 0;
    index = lua_absindex(L, index);
    luaL_checkstack(L, 4, "encoding a value");
    writer_open(&encoder.out, L);
    writer_byte(&encoder.out, MAGIC);
    writer_byte(&encoder.out, VERSION);
    lua_pushvalue(L, index);
    encode_top(&encoder, NULL);
    lua_pushlstring(L, encoder.out.bytes, encoder.out.length);
    lua_replace(L, encoder.out.slot);
}

void values_push_encoded(lua_State *L, int index)
{
    push_encoded(L, index, "value");
}

struct decoder {
    struct reader in;
    /* The items that tables may still announce. Each takes at least a byte, so
     * nested claims cannot reserve more than the input could fill. */
    uint64_t allowance;
};

static int read_size(struct decoder *decoder, uint64_t items_each)
{
    uint64_t size = reader_count(&decoder->in);
    if (size > INT_MAX || size * items_each > decoder->allowance)
        reader_refuse(&decoder->in, "a table claims more entries than there are bytes");
    decoder->allowance -= size * items_each;
    return (int)size;
}

static bool is_key(const struct item *key)
{
    lua_Integer whole;
    if (key->tag != WIRE_FLOAT)
        return key->tag >= WIRE_FALSE && key->tag <= WIRE_STRING;
    /* Lua would turn a whole float into the integer key. */
    return !isnan(key->number) &&
           !(lua_numbertointeger(key->number, &whole) && (double)whole == key->number);
}

static enum wire_tag decode_value(struct decoder *decoder, int depth);

// NOLINTNEXTLINE(misc-no-recursion): DEPTH_LIMIT bounds it
static void decode_entry(struct decoder *decoder, int depth)
{
    if (decode_value(decoder, depth) == WIRE_NIL)
        reader_refuse(&decoder->in, "a table holds nil");
}

// NOLINTNEXTLINE(misc-no-recursion): DEPTH_LIMIT bounds it
static void decode_table(struct decoder *decoder, int depth)
{
    lua_State *L = decoder->in.L;
    if (depth > DEPTH_LIMIT)
        reader_refuse(&decoder->in, "tables are nested too deeply");
    int run = read_size(decoder, 1);
    int count = read_size(decoder, 2);
    luaL_checkstack(L, 4, "decoding a table");
    lua_createtable(L, run, count);
    for (lua_Integer index = 1; index <= run; index++) {
        decode_entry(decoder, depth);
        lua_rawseti(L, -2, index);
    }
    struct item previous = {.tag = WIRE_INTEGER, .integer = (lua_Integer)run + 1};
    for (; count > 0; count--) {
        struct item key;
        reader_item(&decoder->in, &key);
        if (!is_key(&key))
            reader_refuse(&decoder->in, "a table has an impossible key");
        if (keys_compare(&previous, &key) >= 0)
            reader_refuse(&decoder->in, "a table's keys are repeated or out of order");
        previous = key;
        item_push(L, &key);
        decode_entry(decoder, depth);
        lua_rawset(L, -3);
    }
}

// NOLINTNEXTLINE(misc-no-recursion): DEPTH_LIMIT bounds it
static enum wire_tag decode_value(struct decoder *decoder, int depth)
{
    lua_State *L = decoder->in.L;
    struct item item;
    reader_item(&decoder->in, &item);
    if (item.tag > WIRE_ERROR)
        reader_refuse(&decoder->in, "a value has an unknown type");
    if (item.tag < WIRE_TABLE)
        item_push(L, &item);
    else
        decode_table(decoder, depth + 1);
    if (item.tag == WIRE_ERROR) {
        error_push_metatable(L);
        lua_setmetatable(L, -2);
    }
    return item.tag;
}

void values_push_decoded(lua_State *L, const void *bytes, size_t length)
{
    const unsigned char *header = bytes;
    if (length < 2 || header[0] != MAGIC)
        raise_kind(L, "invalid_argument", "cannot decode: these %I bytes are not from encode",
                   (lua_Integer)length);
    if (header[1] != VERSION)
        raise_kind(L, "invalid_argument",
                   "cannot decode: the value has format version %d, and this ranklab reads %d",
                   header[1], VERSION);
    const char *start = bytes;
    struct decoder decoder = {.in = {L, start, start + 2, start + length}, .allowance = length};
    luaL_checkstack(L, 2, "decoding a value");
    decode_value(&decoder, 0);
    if (decoder.in.at != decoder.in.end)
        reader_refuse(&decoder.in, "more bytes follow the value");
}

static int encode(lua_State *L)
{
    lua_settop(L, 2);
    push_encoded(L, 1, lua_type(L, 2) == LUA_TSTRING ? lua_tostring(L, 2) : "value");
    return 1;
}

static int decode(lua_State *L)
{
    if (lua_type(L, 1) != LUA_TSTRING)
        raise_kind(L, "invalid_argument", "decode takes a string, not %s", luaL_typename(L, 1));
    size_t length;
    const char *bytes = lua_tolstring(L, 1, &length);
    values_push_decoded(L, bytes, length);
    return 1;
}

void codec_register(lua_State *L)
{
    static const luaL_Reg functions[] = {{"encode", encode}, {"decode", decode}, {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}
