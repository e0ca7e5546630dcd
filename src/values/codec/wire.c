#include "wire.h"

#include "host/fields.h"
#include "host/raise.h"

#include <lauxlib.h>
#include <string.h>

enum { LONGEST_COUNT = 10, LONGEST_STEP = 40 };

void item_read_stack(lua_State *L, int index, struct item *item)
{
    switch (lua_type(L, index)) {
    case LUA_TSTRING:
        item->tag = WIRE_STRING;
        item->text = lua_tolstring(L, index, &item->length);
        break;
    case LUA_TNUMBER:
        item->tag = lua_isinteger(L, index) ? WIRE_INTEGER : WIRE_FLOAT;
        if (item->tag == WIRE_INTEGER)
            item->integer = lua_tointeger(L, index);
        else
            item->number = lua_tonumber(L, index);
        break;
    case LUA_TBOOLEAN:
        item->tag = lua_toboolean(L, index) ? WIRE_TRUE : WIRE_FALSE;
        break;
    case LUA_TNIL:
    case LUA_TNONE:
        item->tag = WIRE_NIL;
        break;
    default:
        item->tag = WIRE_OBJECT;
        item->object = (uintptr_t)lua_topointer(L, index);
    }
}

void item_push(lua_State *L, const struct item *item)
{
    switch (item->tag) {
    case WIRE_STRING:
        lua_pushlstring(L, item->text, item->length);
        break;
    case WIRE_INTEGER:
        lua_pushinteger(L, item->integer);
        break;
    case WIRE_FLOAT:
        lua_pushnumber(L, item->number);
        break;
    case WIRE_FALSE:
    case WIRE_TRUE:
        lua_pushboolean(L, item->tag == WIRE_TRUE);
        break;
    default:
        lua_pushnil(L);
    }
}

static bool is_name(const struct item *key)
{
    for (size_t at = 0; at < key->length; at++) {
        char letter = (char)(key->text[at] | 0x20);
        bool digit = key->text[at] >= '0' && key->text[at] <= '9';
        if (!(letter >= 'a' && letter <= 'z') && key->text[at] != '_' && !(digit && at > 0))
            return false;
    }
    return key->length > 0 && key->length <= LONGEST_STEP;
}

static void push_quoted_step(lua_State *L, const struct item *key)
{
    luaL_Buffer step;
    luaL_buffinit(L, &step);
    luaL_addstring(&step, "[\"");
    for (size_t at = 0; at < key->length && at < LONGEST_STEP; at++) {
        unsigned char byte = (unsigned char)key->text[at];
        char escape[8];
        bool plain = byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';
        (void)snprintf(escape, sizeof escape, plain ? "%c" : "\\x%02X", byte);
        luaL_addstring(&step, escape);
    }
    luaL_addstring(&step, key->length > LONGEST_STEP ? "...\"]" : "\"]");
    luaL_pushresult(&step);
}

void item_push_step(lua_State *L, const struct item *key)
{
    luaL_checkstack(L, 4, "naming a path");
    if (key->tag == WIRE_STRING && is_name(key)) {
        lua_pushliteral(L, ".");
        item_push(L, key);
        lua_concat(L, 2);
    } else if (key->tag == WIRE_STRING) {
        push_quoted_step(L, key);
    } else if (key->tag == WIRE_INTEGER) {
        lua_pushfstring(L, "[%I]", key->integer);
    } else if (key->tag == WIRE_FLOAT) {
        lua_pushfstring(L, "[%f]", key->number);
    } else if (key->tag == WIRE_TRUE || key->tag == WIRE_FALSE) {
        lua_pushstring(L, key->tag == WIRE_TRUE ? "[true]" : "[false]");
    } else {
        lua_pushliteral(L, "[?]");
    }
}

void writer_open(struct writer *writer, lua_State *L)
{
    lua_pushnil(L);
    writer->L = L;
    writer->slot = lua_gettop(L);
    writer->bytes = writer->local;
    writer->length = 0;
    writer->capacity = sizeof writer->local;
}

static void grow(struct writer *writer, size_t more)
{
    lua_State *L = writer->L;
    size_t needed = writer->length + more;
    if (needed > WIRE_LIMIT) {
        error_push(L, "too_large", "a value takes more than %d bytes to copy", WIRE_LIMIT);
        set_integer(L, "limit", WIRE_LIMIT);
        set_integer(L, "actual", (lua_Integer)needed);
        raise_top(L);
    }
    size_t capacity = writer->capacity * 2 > needed ? writer->capacity * 2 : needed + WRITER_LOCAL;
    writer->capacity = capacity < WIRE_LIMIT ? capacity : WIRE_LIMIT;
    luaL_checkstack(L, 1, "growing a buffer");
    char *bytes = lua_newuserdatauv(L, writer->capacity, 0);
    memcpy(bytes, writer->bytes, writer->length);
    writer->bytes = bytes;
    lua_replace(L, writer->slot);
}

static inline char *extend(struct writer *writer, size_t more)
{
    if (more > writer->capacity - writer->length)
        grow(writer, more);
    writer->length += more;
    return writer->bytes + writer->length - more;
}

void writer_bytes(struct writer *writer, const void *bytes, size_t length)
{
    memcpy(extend(writer, length), bytes, length);
}

void writer_repeat(struct writer *writer, size_t start, size_t length)
{
    char *copy = extend(writer, length);
    memcpy(copy, writer->bytes + start, length);
}

void writer_byte(struct writer *writer, unsigned byte)
{
    *extend(writer, 1) = (char)byte;
}

void writer_count(struct writer *writer, uint64_t count)
{
    for (; count >= 0x80; count >>= 7)
        *extend(writer, 1) = (char)(count | 0x80);
    *extend(writer, 1) = (char)count;
}

static void write_integer(struct writer *writer, uint64_t bits)
{
    if (bits < 0x80) {
        writer_byte(writer, WIRE_SMALL_INTEGER + (unsigned)bits);
        return;
    }
    writer_byte(writer, WIRE_INTEGER);
    writer_count(writer, bits << 1 ^ (0 - (bits >> 63)));
}

static void write_float(struct writer *writer, double number)
{
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    char *bytes = extend(writer, 1 + sizeof bits);
    bytes[0] = WIRE_FLOAT;
    for (size_t at = 0; at < sizeof bits; at++)
        bytes[1 + at] = (char)(bits >> 8 * at);
}

void writer_item(struct writer *writer, const struct item *item)
{
    if (item->tag == WIRE_INTEGER) {
        write_integer(writer, (uint64_t)item->integer);
    } else if (item->tag == WIRE_FLOAT) {
        write_float(writer, item->number);
    } else if (item->tag == WIRE_STRING) {
        bool brief = item->length < WIRE_SMALL_INTEGER - WIRE_SHORT_STRING;
        writer_byte(writer, brief ? WIRE_SHORT_STRING + (unsigned)item->length : WIRE_STRING);
        if (!brief)
            writer_count(writer, item->length);
        writer_bytes(writer, item->text, item->length);
    } else {
        writer_byte(writer, item->tag);
        if (item->tag == WIRE_OBJECT)
            writer_count(writer, item->object);
    }
}

void reader_refuse(const struct reader *reader, const char *reason)
{
    raise_kind(reader->L, "invalid_argument", "cannot decode: %s (at byte %I of %I)", reason,
               (lua_Integer)(reader->at - reader->start),
               (lua_Integer)(reader->end - reader->start));
}

const char *reader_bytes(struct reader *reader, uint64_t length)
{
    if (length > (uint64_t)(reader->end - reader->at))
        reader_refuse(reader, "the value is cut short");
    reader->at += length;
    return reader->at - length;
}

uint64_t reader_count(struct reader *reader)
{
    uint64_t count = 0;
    for (int at = 0;; at++) {
        unsigned char byte = (unsigned char)*reader_bytes(reader, 1);
        if (at == LONGEST_COUNT - 1 && byte > 1)
            reader_refuse(reader, "a number has more than 64 bits");
        count |= (uint64_t)(byte & 0x7F) << 7 * at;
        if (byte < 0x80)
            return count;
    }
}

static double read_float(struct reader *reader)
{
    uint64_t bits = 0;
    const char *bytes = reader_bytes(reader, sizeof bits);
    for (size_t at = 0; at < sizeof bits; at++)
        bits |= (uint64_t)(unsigned char)bytes[at] << 8 * at;
    double number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

void reader_item(struct reader *reader, struct item *item)
{
    unsigned tag = (unsigned char)*reader_bytes(reader, 1);
    item->tag = (enum wire_tag)tag;
    if (tag >= WIRE_SMALL_INTEGER) {
        item->tag = WIRE_INTEGER;
        item->integer = tag - WIRE_SMALL_INTEGER;
    } else if (tag >= WIRE_SHORT_STRING || tag == WIRE_STRING) {
        uint64_t length = tag == WIRE_STRING ? reader_count(reader) : tag - WIRE_SHORT_STRING;
        item->tag = WIRE_STRING;
        item->text = reader_bytes(reader, length);
        item->length = (size_t)length;
    } else if (tag == WIRE_INTEGER) {
        uint64_t folded = reader_count(reader);
        item->integer = (lua_Integer)(folded >> 1 ^ (0 - (folded & 1)));
    } else if (tag == WIRE_FLOAT) {
        item->number = read_float(reader);
    } else if (tag == WIRE_OBJECT) {
        item->object = (uintptr_t)reader_count(reader);
    }
}
