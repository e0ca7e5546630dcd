/* The memory that a buffer, a count and a type describe, and packing it. */
#include "base/vector.h"
#include "comm.h"
#include "request.h"
#include "type_map.h"

#include <limits.h>

/* No object lies below this address, so a type that starts there is not meant for MPI_BOTTOM. */
enum { FIRST_ADDRESS = 4096 };

struct region region_of(const void *buffer, int64_t count, MPI_Datatype handle, const char *name)
{
    check_count(count, "count");
    const struct datatype *type = datatype_of(handle, "datatype");
    if (!type->signature)
        fail("invalid_argument", "the datatype is not committed; call MPI_Type_commit on it first");
    checked_product(count, type->extent);
    bool has_data = checked_product(count, type->size) > 0;
    if (has_data && buffer == MPI_IN_PLACE) // NOLINT(performance-no-int-to-ptr)
        fail("invalid_argument", "%s cannot be MPI_IN_PLACE here", name);
    if (has_data && type->true_lower < FIRST_ADDRESS)
        check_pointer(buffer, name);
    return (struct region){(void *)buffer, count, type};
}

size_t region_bytes(struct region region)
{
    return (size_t)(region.count * region.type->size);
}

static bool is_one_run(const struct datatype *type, int64_t count)
{
    return type->dense && (count == 1 || type->extent == type->size);
}

/* Addresses are integers here, since MPI_BOTTOM is a null pointer. */
static char *memory_at(uintptr_t address)
{
    return (char *)address; // NOLINT(performance-no-int-to-ptr)
}

static bool walk(const struct datatype *type, uintptr_t base, int64_t count, run_visitor *visit,
                 void *state)
{
    if (is_one_run(type, count))
        return visit(state, memory_at(base + (uintptr_t)type->true_lower),
                     (size_t)(count * type->size));
    for (; count; count--, base += (uintptr_t)type->extent) {
        if (type->dense && !walk(type, base, 1, visit, state))
            return false;
        for (int64_t round = 0; !type->dense && round < type->repeats; round++) {
            for (int64_t at = 0; at < type->block_count; at++) {
                const struct block *block = &type->blocks[at];
                uintptr_t start = base + (uintptr_t)(round * type->stride + block->offset);
                if (!walk(block->type, start, block->length, visit, state))
                    return false;
            }
        }
    }
    return true;
}

void region_walk(struct region region, run_visitor *visit, void *state)
{
    if (region_bytes(region))
        walk(region.type, (uintptr_t)region.base, region.count, visit, state);
}

static bool pack_run(void *state, char *run, size_t length)
{
    char **to = state;
    *to = mempcpy(*to, run, length);
    return true;
}

void region_pack(struct region region, void *to)
{
    region_walk(region, pack_run, &to);
}

const void *region_packed(struct region region)
{
    static struct buffer packed;
    if (!region_bytes(region))
        return "";
    if (is_one_run(region.type, region.count))
        return memory_at(region_span(region).start);
    buffer_reserve(&packed, region_bytes(region));
    region_pack(region, packed.bytes);
    return packed.bytes;
}

static bool unpack_run(void *state, char *run, size_t length)
{
    struct value *from = state;
    length = length < from->length ? length : from->length;
    memcpy(run, from->bytes, length);
    from->bytes += length;
    from->length -= length;
    return from->length > 0;
}

void region_unpack(struct region region, const void *from, size_t length)
{
    if (length)
        region_walk(region, unpack_run, &BYTES(from, length));
}

struct span region_span(struct region region)
{
    if (!region_bytes(region))
        return (struct span){0, 0};
    int64_t reach = (region.count - 1) * region.type->extent;
    uintptr_t first = (uintptr_t)region.base + (uintptr_t)region.type->true_lower;
    return (struct span){first + (uintptr_t)(reach < 0 ? reach : 0),
                         first + (uintptr_t)region.type->true_extent +
                             (uintptr_t)(reach > 0 ? reach : 0)};
}

struct run_list {
    VECTOR(struct span) spans;
    bool out_of_order;
};

static bool list_run(void *state, char *run, size_t length)
{
    struct run_list *list = state;
    struct span *span = VECTOR_PUSH(list->spans);
    if (!span)
        client_give_up("no memory to compare two buffers");
    *span = (struct span){(uintptr_t)run, (uintptr_t)run + length};
    list->out_of_order |= list->spans.count > 1 && span[-1].start > span->start;
    return true;
}

static int by_start(const void *one, const void *other)
{
    const struct span *first = one, *second = other;
    return (first->start > second->start) - (first->start < second->start);
}

static struct run_list sorted_runs(struct region region)
{
    struct run_list list = {0};
    region_walk(region, list_run, &list);
    if (list.out_of_order)
        qsort(list.spans.items, list.spans.count, sizeof(struct span), by_start);
    return list;
}

bool regions_overlap(struct region one, struct region other)
{
    if (!spans_overlap(region_span(one), region_span(other)))
        return false;
    struct run_list first = sorted_runs(one), second = sorted_runs(other);
    bool overlap = false;
    for (size_t a = 0, b = 0; !overlap && a < first.spans.count && b < second.spans.count;) {
        overlap = spans_overlap(first.spans.items[a], second.spans.items[b]);
        if (first.spans.items[a].end <= second.spans.items[b].start)
            a++;
        else
            b++;
    }
    free(first.spans.items);
    free(second.spans.items);
    return overlap;
}

bool region_overlaps_itself(struct region region)
{
    if (is_one_run(region.type, region.count))
        return false;
    /* Elements that keep out of each other's way are all like the first. */
    if (region.count && llabs(region.type->extent) >= region.type->true_extent)
        region.count = 1;
    struct run_list list = sorted_runs(region);
    bool overlap = false;
    for (size_t at = 1; at < list.spans.count; at++)
        overlap |= spans_overlap(list.spans.items[at - 1], list.spans.items[at]);
    free(list.spans.items);
    return overlap;
}

/* Returns where the region's bytes are in a packed buffer, and moves `position` past them. */
static char *advance(const void *packed, int size, int *position, size_t bytes, const char *name)
{
    check_pointer(position, "position");
    check_count(*position, "position");
    if (*position > size || bytes > (size_t)(size - *position))
        fail("invalid_argument", "%zu bytes at position %d go past the end of %s, which has %d",
             bytes, *position, name, size);
    if (bytes)
        check_pointer(packed, name);
    *position += (int)bytes;
    return memory_at((uintptr_t)packed + (uintptr_t)*position - bytes);
}

int MPI_Pack(const void *inbuf, int incount, MPI_Datatype datatype, void *outbuf, int outsize,
             int *position, MPI_Comm comm)
{
    ENTER();
    comm_of(comm);
    struct region region = region_of(inbuf, incount, datatype, "inbuf");
    buffer_check_free(region, false);
    region_pack(region, advance(outbuf, outsize, position, region_bytes(region), "outbuf"));
    return MPI_SUCCESS;
}

int MPI_Unpack(const void *inbuf, int insize, int *position, void *outbuf, int outcount,
               MPI_Datatype datatype, MPI_Comm comm)
{
    ENTER();
    comm_of(comm);
    struct region region = region_of(outbuf, outcount, datatype, "outbuf");
    size_t bytes = region_bytes(region);
    buffer_check_free(region, true);
    region_unpack(region, advance(inbuf, insize, position, bytes, "inbuf"), bytes);
    return MPI_SUCCESS;
}

int MPI_Pack_size(int incount, MPI_Datatype datatype, MPI_Comm comm, int *size)
{
    ENTER();
    comm_of(comm);
    check_count(incount, "incount");
    check_pointer(size, "size");
    int64_t bytes = checked_product(incount, datatype_of(datatype, "datatype")->size);
    *size = bytes > INT_MAX ? MPI_UNDEFINED : (int)bytes;
    return MPI_SUCCESS;
}
