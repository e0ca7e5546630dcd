/* Scalars as bytes, for encoded values and snapshots alike.
 *
 * The tags are part of a stored format (docs/isolation.md): never renumber. */
#ifndef RANKLAB_WIRE_H
#define RANKLAB_WIRE_H

#include <lua.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum wire_tag {
    WIRE_NIL,
    WIRE_FALSE,
    WIRE_TRUE,
    WIRE_INTEGER,
    WIRE_FLOAT,
    WIRE_STRING,
    WIRE_TABLE,
    WIRE_ERROR,
    WIRE_OBJECT,               /* in snapshots only: the number of a record follows */
    WIRE_GLOBALS,              /* in snapshots only: the rank's _ENV */
    WIRE_SHORT_STRING = 0x40,  /* plus a length below 64 */
    WIRE_SMALL_INTEGER = 0x80, /* plus a value below 128 */
};

enum { WIRE_LIMIT = 1 << 30, WRITER_LOCAL = 4096 };

/* One value, outside any Lua stack. It does not own its text. */
struct item {
    enum wire_tag tag;
    union {
        lua_Integer integer;
        double number;
        size_t length;
        uintptr_t object; /* a record's number, or a live object's address */
    };
    const char *text;
};

/* Whatever is not a scalar is a WIRE_OBJECT. */
void item_read_stack(lua_State *L, int index, struct item *item);

/* `item` is a scalar. */
void item_push(lua_State *L, const struct item *item);

/* Pushes the step of a path that a key makes: `.name`, `[1]` or `["a b"]`. */
void item_push_step(lua_State *L, const struct item *key);

/* A growing buffer whose memory Lua owns, so that a raise loses nothing. */
struct writer {
    lua_State *L;
    int slot; /* the stack index that anchors the memory */
    char *bytes;
    size_t length, capacity;
    char local[WRITER_LOCAL];
};

/* Pushes the anchor, which must stay where it is. Writing past WIRE_LIMIT raises
 * `too_large`. */
void writer_open(struct writer *writer, lua_State *L);
void writer_bytes(struct writer *writer, const void *bytes, size_t length);
void writer_repeat(struct writer *writer, size_t start, size_t length); /* its own bytes */
void writer_byte(struct writer *writer, unsigned byte);
void writer_count(struct writer *writer, uint64_t count);
void writer_item(struct writer *writer, const struct item *item);

/* Reading past the end raises `invalid_argument`. */
struct reader {
    lua_State *L;
    const char *start, *at, *end;
};

_Noreturn void reader_refuse(const struct reader *reader, const char *reason);
const char *reader_bytes(struct reader *reader, uint64_t length);
uint64_t reader_count(struct reader *reader);

/* Of a tag that it does not know, it reads the tag alone. */
void reader_item(struct reader *reader, struct item *item);

#endif
