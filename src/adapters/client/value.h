/* Encoded values (docs/isolation.md) for a program that has no Lua. A value owns nothing. */
#ifndef RANKLAB_CLIENT_VALUE_H
#define RANKLAB_CLIENT_VALUE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum value_kind { VALUE_NIL, VALUE_BOOLEAN, VALUE_INTEGER, VALUE_FLOAT, VALUE_STRING, VALUE_TABLE };

struct value {
    enum value_kind kind;
    bool boolean;
    int64_t integer;
    double number;     /* in a decoded value, of an integer too */
    const char *bytes; /* with no zero after them */
    size_t length;     /* of `bytes`, or of `items` */
    const struct value *items;
    const struct field *fields;
    size_t field_count;
};

struct field {
    const char *name;
    struct value value;
};

/* These last until the end of the enclosing block. A nil field is left out, and a nil item ends
 * its list. */
#define NIL ((struct value){.kind = VALUE_NIL})
#define BOOLEAN(given) ((struct value){.kind = VALUE_BOOLEAN, .boolean = (given)})
#define INTEGER(given) ((struct value){.kind = VALUE_INTEGER, .integer = (given)})
#define FLOAT(given) ((struct value){.kind = VALUE_FLOAT, .number = (given)})
#define BYTES(given, count)                                                                        \
    ((struct value){.kind = VALUE_STRING, .bytes = (const char *)(given), .length = (count)})
#define ITEMS(given, count)                                                                        \
    ((struct value){.kind = VALUE_TABLE, .items = (given), .length = (count)})
#define LIST(...)                                                                                  \
    ITEMS(((struct value[]){__VA_ARGS__}),                                                         \
          sizeof((struct value[]){__VA_ARGS__}) / sizeof(struct value))
#define TABLE(...)                                                                                 \
    ((struct value){.kind = VALUE_TABLE,                                                           \
                    .fields = (struct field[]){__VA_ARGS__},                                       \
                    .field_count = sizeof((struct field[]){__VA_ARGS__}) / sizeof(struct field)})

/* Nil for NULL. */
static inline struct value value_text(const char *text)
{
    return text ? BYTES(text, strlen(text)) : NIL;
}

/* These give nil for what is not there. Items count from 0. */
struct value value_item(struct value table, size_t index);
struct value value_field(struct value table, const char *name);

bool value_is(struct value value, const char *text);

/* Memory that grows, and is used again. */
struct buffer {
    char *bytes;
    size_t length, capacity;
};

/* These end the process if there is no memory, as `client_give_up` does. */
void buffer_reserve(struct buffer *buffer, size_t more);
void value_encode(struct buffer *buffer, struct value value);

/* Strings point into `bytes`, and tables last until the next call. False if malformed. */
bool value_decode(const char *bytes, size_t length, struct value *value);

/* Prints the reason, and ends the process. */
_Noreturn void client_give_up(const char *reason);

#endif
