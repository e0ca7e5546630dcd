#include "value.h"

#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    TAG_NIL,
    TAG_FALSE,
    TAG_TRUE,
    TAG_INTEGER,
    TAG_FLOAT,
    TAG_STRING,
    TAG_TABLE,
    TAG_ERROR,
    TAG_SHORT_STRING = 0x40,
    TAG_SMALL_INTEGER = 0x80,
};

enum { LONGEST_COUNT = 10, DEEPEST = 200 };

static const char HEADER[] = {(char)0xB7, 1};

void client_give_up(const char *reason)
{
    (void)fprintf(stderr, "ranklab: %s\n", reason);
    _exit(EXIT_FAILURE);
}

struct value value_item(struct value table, size_t index)
{
    return table.kind == VALUE_TABLE && index < table.length ? table.items[index] : NIL;
}

struct value value_field(struct value table, const char *name)
{
    for (size_t at = 0; at < table.field_count; at++)
        if (strcmp(table.fields[at].name, name) == 0)
            return table.fields[at].value;
    return NIL;
}

bool value_is(struct value value, const char *text)
{
    return value.kind == VALUE_STRING && value.length == strlen(text) &&
           memcmp(value.bytes, text, value.length) == 0;
}

void buffer_reserve(struct buffer *buffer, size_t more)
{
    if (buffer->bytes && buffer->capacity - buffer->length >= more)
        return;
    size_t capacity = buffer->length + more + buffer->capacity + BUFSIZ;
    char *bytes = realloc(buffer->bytes, capacity);
    if (!bytes)
        client_give_up("no memory for a call");
    *buffer = (struct buffer){bytes, buffer->length, capacity};
}

static void put(struct buffer *out, const void *bytes, size_t length)
{
    buffer_reserve(out, length);
    if (length > 0)
        memcpy(out->bytes + out->length, bytes, length);
    out->length += length;
}

static void put_byte(struct buffer *out, unsigned byte)
{
    put(out, &(unsigned char){(unsigned char)byte}, 1);
}

static void put_count(struct buffer *out, uint64_t count)
{
    for (; count > 0x7F; count >>= 7)
        put_byte(out, (count & 0x7F) | 0x80);
    put_byte(out, (unsigned)count);
}

/* The first field that is not nil and whose name comes after `previous`, or NULL. */
static const struct field *next_field(const struct value *table, const struct field *previous)
{
    const struct field *next = NULL;
    for (size_t at = 0; at < table->field_count; at++) {
        const struct field *field = &table->fields[at];
        if (field->value.kind != VALUE_NIL &&
            (!previous || strcmp(field->name, previous->name) > 0) &&
            (!next || strcmp(field->name, next->name) < 0))
            next = field;
    }
    return next;
}

static void put_value(struct buffer *out, const struct value *value);

static void put_table(struct buffer *out, const struct value *table)
{
    size_t items = 0, fields = 0;
    while (items < table->length && table->items[items].kind != VALUE_NIL)
        items++;
    for (const struct field *field = NULL; (field = next_field(table, field));)
        fields++;
    put_byte(out, TAG_TABLE);
    put_count(out, items);
    put_count(out, fields);
    for (size_t at = 0; at < items; at++)
        put_value(out, &table->items[at]);
    for (const struct field *field = NULL; (field = next_field(table, field));) {
        struct value name = value_text(field->name);
        put_value(out, &name);
        put_value(out, &field->value);
    }
}

static void put_value(struct buffer *out, const struct value *value)
{
    uint64_t bits = (uint64_t)value->integer;
    if (value->kind == VALUE_TABLE) {
        put_table(out, value);
    } else if (value->kind == VALUE_STRING) {
        bool is_short = value->length < TAG_SMALL_INTEGER - TAG_SHORT_STRING;
        put_byte(out, is_short ? TAG_SHORT_STRING + (unsigned)value->length : TAG_STRING);
        if (!is_short)
            put_count(out, value->length);
        put(out, value->bytes, value->length);
    } else if (value->kind == VALUE_INTEGER && bits < TAG_SMALL_INTEGER) {
        put_byte(out, TAG_SMALL_INTEGER + (unsigned)bits);
    } else if (value->kind == VALUE_INTEGER) {
        put_byte(out, TAG_INTEGER);
        put_count(out, value->integer < 0 ? ~(bits << 1) : bits << 1);
    } else if (value->kind == VALUE_FLOAT) {
        memcpy(&bits, &value->number, sizeof bits);
        bits = htole64(bits);
        put_byte(out, TAG_FLOAT);
        put(out, &bits, sizeof bits);
    } else {
        put_byte(out, value->kind == VALUE_NIL ? TAG_NIL : TAG_FALSE + value->boolean);
    }
}

void value_encode(struct buffer *buffer, struct value value)
{
    put(buffer, HEADER, sizeof HEADER);
    put_value(buffer, &value);
}

struct reader {
    const char *at, *end;
    bool failed; /* from then on it reads zeros */
};

/* What the tables of the last decoded value take. */
static struct block {
    struct block *next;
    max_align_t memory[];
} * blocks;

static void *allocate(size_t count, size_t size)
{
    struct block *block = count ? calloc(1, sizeof *block + count * size) : NULL;
    if (!block && count)
        client_give_up("no memory for an answer");
    if (!block)
        return NULL;
    block->next = blocks;
    blocks = block;
    return block->memory;
}

static const char *take(struct reader *in, uint64_t length)
{
    static const char zeros[sizeof(uint64_t)];
    in->failed |= length > (uint64_t)(in->end - in->at);
    if (in->failed)
        return zeros;
    in->at += length;
    return in->at - length;
}

static uint64_t take_count(struct reader *in)
{
    uint64_t count = 0;
    for (unsigned at = 0; at < LONGEST_COUNT; at++) {
        unsigned char byte = (unsigned char)*take(in, 1);
        count |= (uint64_t)(byte & 0x7F) << 7 * at;
        if (byte < 0x80)
            return count;
    }
    in->failed = true;
    return 0;
}

static struct value take_value(struct reader *in, unsigned depth);

/* A pair whose key is no string gets an empty name. */
static struct value take_table(struct reader *in, unsigned depth)
{
    uint64_t count = take_count(in), pairs = take_count(in), left = (uint64_t)(in->end - in->at);
    in->failed |= count > left || pairs > left || depth > DEEPEST;
    if (in->failed)
        return NIL;
    struct value *items = allocate(count, sizeof *items);
    struct field *fields = allocate(pairs, sizeof *fields);
    for (uint64_t at = 0; at < count; at++)
        items[at] = take_value(in, depth + 1);
    for (uint64_t at = 0; at < pairs; at++) {
        struct value key = take_value(in, depth + 1);
        bool named = key.kind == VALUE_STRING && !in->failed;
        fields[at].name = named ? memcpy(allocate(key.length + 1, 1), key.bytes, key.length) : "";
        fields[at].value = take_value(in, depth + 1);
    }
    return (struct value){.kind = VALUE_TABLE,
                          .items = items,
                          .length = count,
                          .fields = fields,
                          .field_count = pairs};
}

static struct value take_value(struct reader *in, unsigned depth)
{
    unsigned tag = (unsigned char)*take(in, 1);
    struct value value = NIL;
    if (tag >= TAG_SMALL_INTEGER || tag == TAG_INTEGER) {
        uint64_t twice = tag == TAG_INTEGER ? take_count(in) : (tag - TAG_SMALL_INTEGER) << 1;
        value = INTEGER((int64_t)(twice & 1 ? ~(twice >> 1) : twice >> 1));
        value.number = (double)value.integer;
    } else if (tag >= TAG_SHORT_STRING || tag == TAG_STRING) {
        uint64_t length = tag == TAG_STRING ? take_count(in) : tag - TAG_SHORT_STRING;
        value = BYTES(take(in, length), length);
    } else if (tag == TAG_FLOAT) {
        uint64_t bits = 0;
        memcpy(&bits, take(in, sizeof bits), sizeof bits);
        bits = le64toh(bits);
        value.kind = VALUE_FLOAT;
        memcpy(&value.number, &bits, sizeof bits);
    } else if (tag == TAG_TABLE || tag == TAG_ERROR) {
        value = take_table(in, depth);
    } else if (tag != TAG_NIL) {
        in->failed |= tag > TAG_TRUE;
        value = BOOLEAN(tag == TAG_TRUE);
    }
    return value;
}

bool value_decode(const char *bytes, size_t length, struct value *value)
{
    while (blocks) {
        struct block *next = blocks->next;
        free(blocks);
        blocks = next;
    }
    struct reader in = {bytes, bytes + length, false};
    in.failed = memcmp(take(&in, sizeof HEADER), HEADER, sizeof HEADER) != 0;
    *value = take_value(&in, 0);
    return !in.failed && in.at == in.end;
}
