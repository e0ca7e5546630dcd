/* Type signatures: the sequence of basic types in some data, whatever its layout.
 *
 * A sequence may be too long to write out, so two are compared by a polynomial hash of the type
 * that each byte belongs to. That of any prefix or repetition takes a few multiplications. */
#include "base/hash.h"
#include "type_map.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_RUNS = 8, LONGEST_TEXT = 512 };

static const uint64_t PRIME = (UINT64_C(1) << 61) - 1, BASE = UINT64_C(0x1b873593cc9e2d51);
static const struct digest EMPTY = {0, 1};

static uint64_t multiply(uint64_t one, uint64_t other)
{
    return (uint64_t)(__extension__(unsigned __int128) one * other % PRIME);
}

static struct digest join(struct digest first, struct digest second)
{
    return (struct digest){(first.hash + multiply(first.shift, second.hash)) % PRIME,
                           multiply(first.shift, second.shift)};
}

static struct digest repeated(struct digest digest, int64_t times)
{
    struct digest all = EMPTY;
    for (; times; times /= 2, digest = join(digest, digest))
        if (times % 2)
            all = join(all, digest);
    return all;
}

static struct digest digest_of_byte(const struct datatype *basic)
{
    uint64_t hash = 0;
    for (const char *letter = basic->standard_name; *letter; letter++)
        hash = hash_combine(hash, (unsigned char)*letter);
    return (struct digest){hash % PRIME, BASE};
}

static struct digest digest_of_blocks(const struct datatype *type)
{
    struct digest all = EMPTY;
    for (int64_t at = 0; at < type->block_count; at++)
        all = join(all, repeated(type->blocks[at].type->digest, type->blocks[at].length));
    return all;
}

void signature_digest(struct datatype *type)
{
    type->digest = type->basic ? repeated(digest_of_byte(type->basic), type->size)
                               : repeated(digest_of_blocks(type), type->repeats);
}

/* Of the first `bytes` of as many elements as that takes. */
static struct digest digest_of_start(const struct datatype *type, int64_t bytes)
{
    if (type->basic)
        return repeated(digest_of_byte(type->basic), bytes);
    int64_t round = type->size / type->repeats;
    struct digest all = repeated(digest_of_blocks(type), bytes / round);
    bytes %= round;
    for (const struct block *block = type->blocks; bytes; block++) {
        int64_t whole = block->length * block->type->size, taken = whole < bytes ? whole : bytes;
        all = join(all, digest_of_start(block->type, taken));
        bytes -= taken;
    }
    return all;
}

/* The bytes of the shortest sequence that the type repeats. */
static int64_t find_period(const struct datatype *type)
{
    if (type->basic)
        return type->basic->size;
    if (type->block_count == 1)
        return find_period(type->blocks[0].type);
    int64_t period = type->size, rest = period;
    for (int64_t factor = 2; rest > 1; factor++) {
        factor = factor > rest / factor ? rest : factor;
        for (; rest % factor == 0; rest /= factor) {
            int64_t shorter = period / factor;
            struct digest all = repeated(digest_of_start(type, shorter), type->size / shorter);
            period = all.hash == type->digest.hash ? shorter : period;
        }
    }
    return period;
}

/* The start of a sequence. One run more than is shown tells that the last one is whole. */
struct runs {
    struct block items[MOST_RUNS + 1];
    int count;
    int64_t bytes_left;
};

static bool wants_more(const struct runs *runs)
{
    return runs->bytes_left && runs->count <= MOST_RUNS;
}

static void list_runs(struct runs *runs, const struct datatype *type, int64_t count)
{
    if (type->basic) {
        int64_t bytes =
            count * type->size < runs->bytes_left ? count * type->size : runs->bytes_left;
        if (!runs->count || runs->items[runs->count - 1].type != type->basic)
            runs->items[runs->count++].type = type->basic;
        runs->items[runs->count - 1].length += bytes / type->basic->size;
        runs->bytes_left -= bytes;
        return;
    }
    for (int64_t round = 0; round < count * type->repeats && wants_more(runs); round++)
        for (int64_t at = 0; at < type->block_count && wants_more(runs); at++)
            list_runs(runs, type->blocks[at].type, type->blocks[at].length);
}

/* A long one ends as "... 4096 bytes #1f3a}", with the size and the hash of the whole. */
static char *write_signature(const struct datatype *type)
{
    struct runs runs = {.bytes_left = type->period};
    list_runs(&runs, type, 1);
    char text[LONGEST_TEXT], *end = text;
    for (int at = 0; at < runs.count && at < MOST_RUNS; at++) {
        end = stpcpy(end, at ? ", " : "{");
        if (runs.items[at].length > 1)
            end += sprintf(end, "%" PRId64 " ", runs.items[at].length);
        end = stpcpy(end, runs.items[at].type->standard_name);
    }
    if (runs.count > MOST_RUNS)
        end += sprintf(end, ", ... %" PRId64 " bytes #%" PRIx64, type->period,
                       digest_of_start(type, type->period).hash);
    end = stpcpy(end, "}");
    return memcpy(allocate((size_t)(end - text) + 1, 1), text, (size_t)(end - text));
}

void signature_commit(struct datatype *type)
{
    if (type->signature)
        return;
    type->period = type->size ? find_period(type) : 0;
    type->signature = type->basic  ? type->basic->standard_name
                      : type->size ? write_signature(type)
                                   : "{}";
}

/* Returns the bytes of that sequence, or 0 for a text that no MPI rank wrote. */
static int64_t read_signature(const char *text, struct digest *digest)
{
    char *end = strstr(text, "... ");
    if (end) {
        int64_t bytes = strtoll(end + strlen("... "), &end, 10);
        if (bytes <= 0 || !(end = strchr(end, '#')))
            return 0;
        *digest = repeated((struct digest){0, BASE}, bytes);
        digest->hash = strtoull(end + 1, NULL, 16);
        return bytes;
    }
    int64_t bytes = 0;
    *digest = EMPTY;
    for (text += *text == '{'; *text; text += strspn(text, ", }")) {
        int64_t count = strtoll(text, &end, 10);
        count = end == text ? 1 : count;
        text = end + (*end == ' ');
        size_t length = strcspn(text, ",}");
        const struct datatype *basic = basic_type_named(text, length);
        if (!basic || count < 1)
            return 0;
        *digest = join(*digest, repeated(basic->digest, count));
        bytes = checked_sum(bytes, checked_product(count, basic->size));
        text += length;
    }
    return bytes;
}

const char *datatype_signature(const struct datatype *type)
{
    return type->signature;
}

const char *signature_shape(const char *signature, size_t length)
{
    static char text[2 * LONGEST_TEXT];
    struct digest digest;
    int64_t period = length && signature ? read_signature(signature, &digest) : 0;
    if (period)
        (void)snprintf(text, sizeof text, "%" PRId64 " %s", (int64_t)length / period, signature);
    else
        (void)snprintf(text, sizeof text, "%zu bytes", length);
    return text;
}

const char *region_shape(struct region region)
{
    return signature_shape(region.type->signature, region_bytes(region));
}

bool region_accepts(struct region region, const char *signature, size_t length)
{
    const char *own = region.type->signature;
    if (!length || !signature || strcmp(own, signature) == 0)
        return true;
    if (strcmp(own, "MPI_PACKED") == 0 || strcmp(signature, "MPI_PACKED") == 0)
        return true;
    struct digest sent;
    int64_t period = read_signature(signature, &sent);
    return !period || (region.type->size && repeated(sent, (int64_t)length / period).hash ==
                                                digest_of_start(region.type, (int64_t)length).hash);
}
