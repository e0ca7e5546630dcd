/* A datatype's size and bounds, its life, and what a program can ask about it. */
#include "type_map.h"

#include <limits.h>
#include <stdio.h>

static _Noreturn void fail_overflow(void)
{
    fail("invalid_argument", "the data would span more bytes than an address can count");
}

int64_t checked_product(int64_t one, int64_t other)
{
    int64_t result = 0;
    if (__builtin_mul_overflow(one, other, &result))
        fail_overflow();
    return result;
}

int64_t checked_sum(int64_t one, int64_t other)
{
    int64_t result = 0;
    if (__builtin_add_overflow(one, other, &result))
        fail_overflow();
    return result;
}

struct bounds {
    int64_t lower, upper;
    bool known;
};

/* To cover `count` copies of them, `step` bytes apart. */
static struct bounds spread(struct bounds bounds, int64_t count, int64_t step)
{
    int64_t *end = step < 0 ? &bounds.lower : &bounds.upper;
    if (bounds.known)
        *end = checked_sum(*end, checked_product(count - 1, step));
    return bounds;
}

static void include(struct bounds *all, const struct block *block, int64_t lower, int64_t extent)
{
    lower = checked_sum(block->offset, lower);
    struct bounds own = spread((struct bounds){lower, checked_sum(lower, extent), true},
                               block->length, block->type->extent);
    all->lower = all->known && all->lower < own.lower ? all->lower : own.lower;
    all->upper = all->known && all->upper > own.upper ? all->upper : own.upper;
    all->known = true;
}

static void set_bounds(struct datatype *type, const struct block *blocks, int64_t count)
{
    struct bounds data = {0}, plain = {0}, resized = {0};
    for (const struct block *block = blocks; type->repeats && block < blocks + count; block++) {
        const struct datatype *part = block->type;
        if (block->length && (part->size || part->resized))
            include(part->resized ? &resized : &plain, block, part->lower, part->extent);
        if (block->length && part->size)
            include(&data, block, part->true_lower, part->true_extent);
    }
    struct bounds outer = spread(resized.known ? resized : plain, type->repeats, type->stride);
    data = spread(data, type->repeats, type->stride);
    type->resized = resized.known;
    type->lower = outer.lower;
    type->extent = checked_sum(outer.upper, checked_product(outer.lower, -1));
    type->true_lower = data.lower;
    type->true_extent = checked_sum(data.upper, checked_product(data.lower, -1));
}

static void add_block(struct datatype *type, struct block block)
{
    const struct datatype *part = block.type;
    bool follows = block.offset + part->true_lower == type->true_lower + type->size;
    type->dense &= follows && part->dense && (block.length == 1 || part->extent == part->size);
    type->basic = !type->block_count || type->basic == part->basic ? part->basic : NULL;
    type->size = checked_sum(type->size, checked_product(block.length, part->size));
    type->elements += block.length * part->elements;
    type->alignment = part->alignment > type->alignment ? part->alignment : type->alignment;
    type->blocks[type->block_count++] = block;
}

struct datatype *datatype_make(struct block *blocks, int64_t count, int64_t repeats, int64_t stride)
{
    struct datatype *type = allocate(1, sizeof *type);
    *type = (struct datatype){
        .blocks = blocks, .repeats = repeats, .stride = stride, .alignment = 1, .dense = true};
    set_bounds(type, blocks, count);
    for (int64_t at = 0; repeats && at < count; at++)
        if (blocks[at].length && blocks[at].type->size)
            add_block(type, blocks[at]);
    type->dense &= repeats <= 1 || stride == type->size;
    type->size = checked_product(type->size, repeats);
    type->elements *= repeats;
    signature_digest(type);
    return type;
}

void datatype_pad(struct datatype *type)
{
    if (!type->resized && type->extent % type->alignment)
        type->extent = checked_sum(type->extent, type->alignment - type->extent % type->alignment);
}

struct datatype *datatype_of(MPI_Datatype handle, const char *name)
{
    return handle_object(HANDLE_DATATYPE, (uintptr_t)handle, name);
}

MPI_Aint datatype_extent(const struct datatype *type)
{
    return type->extent;
}

MPI_Datatype datatype_handle(const struct datatype *type)
{
    return type->handle;
}

const char *datatype_text(const struct datatype *type)
{
    return type->standard_name ? type->standard_name : "a derived type";
}

int MPI_Type_commit(MPI_Datatype *datatype)
{
    ENTER();
    check_pointer(datatype, "datatype");
    signature_commit(datatype_of(*datatype, "datatype"));
    return MPI_SUCCESS;
}

int MPI_Type_free(MPI_Datatype *datatype)
{
    ENTER();
    check_pointer(datatype, "datatype");
    datatype_of(*datatype, "datatype");
    handle_free(HANDLE_DATATYPE, (uintptr_t)*datatype);
    *datatype = MPI_DATATYPE_NULL;
    return MPI_SUCCESS;
}

int MPI_Type_size(MPI_Datatype datatype, int *size)
{
    ENTER();
    check_pointer(size, "size");
    int64_t bytes = datatype_of(datatype, "datatype")->size;
    *size = bytes > INT_MAX ? MPI_UNDEFINED : (int)bytes;
    return MPI_SUCCESS;
}

int MPI_Type_size_x(MPI_Datatype datatype, MPI_Count *size)
{
    ENTER();
    check_pointer(size, "size");
    *size = datatype_of(datatype, "datatype")->size;
    return MPI_SUCCESS;
}

// NOLINTBEGIN(bugprone-macro-parentheses): a type cannot be in parentheses
#define BOUNDS_QUERY(function, number, lower, extent, lower_field)                                 \
    int function(MPI_Datatype datatype, number *lower, number *extent)                             \
    {                                                                                              \
        ENTER();                                                                                   \
        check_pointer(lower, #lower);                                                              \
        check_pointer(extent, #extent);                                                            \
        const struct datatype *type = datatype_of(datatype, "datatype");                           \
        *lower = type->lower_field;                                                                \
        *extent = type->extent;                                                                    \
        return MPI_SUCCESS;                                                                        \
    }
// NOLINTEND(bugprone-macro-parentheses)

BOUNDS_QUERY(MPI_Type_get_extent, MPI_Aint, lb, extent, lower)
BOUNDS_QUERY(MPI_Type_get_extent_x, MPI_Count, lb, extent, lower)
BOUNDS_QUERY(MPI_Type_get_true_extent, MPI_Aint, true_lb, true_extent, true_lower)
BOUNDS_QUERY(MPI_Type_get_true_extent_x, MPI_Count, true_lb, true_extent, true_lower)

int MPI_Get_address(const void *location, MPI_Aint *address)
{
    ENTER();
    check_pointer(address, "address");
    *address = (MPI_Aint)location;
    return MPI_SUCCESS;
}

/* Open MPI has these two as macros. */
#ifndef MPI_Aint_add
MPI_Aint MPI_Aint_add(MPI_Aint base, MPI_Aint disp)
{
    return (MPI_Aint)((uintptr_t)base + (uintptr_t)disp);
}

MPI_Aint MPI_Aint_diff(MPI_Aint addr1, MPI_Aint addr2)
{
    return (MPI_Aint)((uintptr_t)addr1 - (uintptr_t)addr2);
}
#endif

int MPI_Type_set_name(MPI_Datatype datatype, const char *type_name)
{
    ENTER();
    check_pointer(type_name, "type_name");
    struct datatype *type = datatype_of(datatype, "datatype");
    (void)snprintf(type->name, sizeof type->name, "%s", type_name);
    return MPI_SUCCESS;
}

int MPI_Type_get_name(MPI_Datatype datatype, char *type_name, int *resultlen)
{
    ENTER();
    check_pointer(type_name, "type_name");
    check_pointer(resultlen, "resultlen");
    const struct datatype *type = datatype_of(datatype, "datatype");
    *resultlen = snprintf(type_name, sizeof type->name, "%s", type->name);
    return MPI_SUCCESS;
}

int MPI_Type_get_envelope(MPI_Datatype datatype, int *num_integers, int *num_addresses,
                          int *num_datatypes, int *combiner)
{
    ENTER();
    check_pointer(num_integers, "num_integers");
    check_pointer(num_addresses, "num_addresses");
    check_pointer(num_datatypes, "num_datatypes");
    check_pointer(combiner, "combiner");
    const struct recipe *recipe = &datatype_of(datatype, "datatype")->recipe;
    *num_integers = recipe->integer_count;
    *num_addresses = recipe->address_count;
    *num_datatypes = recipe->type_count;
    *combiner = recipe->combiner;
    return MPI_SUCCESS;
}

static void check_room(const void *array, int room, int needed, const char *name)
{
    if (room < needed)
        fail("invalid_argument", "%s has room for %d, but the type needs %d", name, room, needed);
    if (needed)
        check_pointer(array, name);
}

int MPI_Type_get_contents(MPI_Datatype datatype, int max_integers, int max_addresses,
                          int max_datatypes, int integers[], MPI_Aint addresses[],
                          MPI_Datatype datatypes[])
{
    ENTER();
    const struct datatype *type = datatype_of(datatype, "datatype");
    const struct recipe *recipe = &type->recipe;
    if (type->standard_name)
        fail("invalid_argument", "%s is predefined, so it has no contents", type->standard_name);
    check_room(integers, max_integers, recipe->integer_count, "array_of_integers");
    check_room(addresses, max_addresses, recipe->address_count, "array_of_addresses");
    check_room(datatypes, max_datatypes, recipe->type_count, "array_of_datatypes");
    for (int at = 0; at < recipe->integer_count; at++)
        integers[at] = recipe->integers[at];
    for (int at = 0; at < recipe->address_count; at++)
        addresses[at] = recipe->addresses[at];
    for (int at = 0; at < recipe->type_count; at++) {
        struct datatype *part = recipe->types[at];
        datatypes[at] = part->standard_name ? part->handle : datatype_publish(part);
    }
    return MPI_SUCCESS;
}

MPI_Datatype datatype_publish(struct datatype *type)
{
    return (MPI_Datatype)handle_new(HANDLE_DATATYPE, type); // NOLINT(performance-no-int-to-ptr)
}
