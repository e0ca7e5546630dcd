/* The constructors of derived datatypes. */
#include "type_map.h"

#include <stdio.h>
#include <stdlib.h>

/* A run of a constructor's integer arguments. */
struct integers {
    const int *items;
    int count;
};

#define ONE(integer)                                                                               \
    {                                                                                              \
        &(integer), 1                                                                              \
    }
#define INTEGERS(...) ((struct integers[]){__VA_ARGS__, {NULL, -1}})

static void *copy_of(const void *items, int count, size_t size)
{
    return count ? memcpy(allocate((size_t)count, size), items, (size_t)count * size) : NULL;
}

/* `recipe` lacks its integers, and borrows its other lists. */
static int publish(struct datatype *type, struct recipe recipe, const struct integers *runs,
                   MPI_Datatype *newtype)
{
    check_pointer(newtype, "newtype");
    size_t total = 0;
    for (const struct integers *run = runs; run && run->count >= 0; run++)
        total += (size_t)run->count;
    recipe.integers = allocate(total, sizeof(int));
    for (const struct integers *run = runs; run && run->count >= 0; run++)
        for (int at = 0; at < run->count; at++)
            recipe.integers[recipe.integer_count++] = run->items[at];
    recipe.addresses = copy_of(recipe.addresses, recipe.address_count, sizeof(MPI_Aint));
    recipe.types = copy_of(recipe.types, recipe.type_count, sizeof *recipe.types);
    type->recipe = recipe;
    *newtype = type->handle = datatype_publish(type);
    return MPI_SUCCESS;
}

static struct recipe recipe_of(int combiner, struct datatype **old, const MPI_Aint *addresses,
                               int address_count)
{
    return (struct recipe){.combiner = combiner,
                           .addresses = (MPI_Aint *)addresses,
                           .address_count = address_count,
                           .types = old,
                           .type_count = 1};
}

static struct datatype *repeat(struct block block, int64_t repeats, int64_t stride)
{
    return datatype_make(copy_of(&block, 1, sizeof block), 1, repeats, stride);
}

static struct datatype *resize(struct datatype *type, int64_t lower, int64_t extent)
{
    type->lower = lower;
    type->extent = extent;
    type->resized = true;
    return type;
}

int MPI_Type_contiguous(int count, MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    ENTER();
    check_count(count, "count");
    struct datatype *old = datatype_of(oldtype, "oldtype");
    return publish(repeat((struct block){0, count, old}, 1, 0),
                   recipe_of(MPI_COMBINER_CONTIGUOUS, &old, NULL, 0), INTEGERS(ONE(count)),
                   newtype);
}

static struct datatype *vector(int count, int length, int64_t stride, const struct datatype *old)
{
    check_count(count, "count");
    check_count(length, "blocklength");
    return repeat((struct block){0, length, old}, count, stride);
}

int MPI_Type_vector(int count, int blocklength, int stride, MPI_Datatype oldtype,
                    MPI_Datatype *newtype)
{
    ENTER();
    struct datatype *old = datatype_of(oldtype, "oldtype");
    return publish(vector(count, blocklength, checked_product(stride, old->extent), old),
                   recipe_of(MPI_COMBINER_VECTOR, &old, NULL, 0),
                   INTEGERS(ONE(count), ONE(blocklength), ONE(stride)), newtype);
}

int MPI_Type_create_hvector(int count, int blocklength, MPI_Aint stride, MPI_Datatype oldtype,
                            MPI_Datatype *newtype)
{
    ENTER();
    struct datatype *old = datatype_of(oldtype, "oldtype");
    return publish(vector(count, blocklength, stride, old),
                   recipe_of(MPI_COMBINER_HVECTOR, &old, &stride, 1),
                   INTEGERS(ONE(count), ONE(blocklength)), newtype);
}

static void check_list(const void *list, int count, const char *name)
{
    check_count(count, "count");
    if (count)
        check_pointer(list, name);
}

/* Lengths and types may each be one for all blocks. Places are in extents, or else in bytes. */
static int publish_blocks(struct recipe recipe, int count, struct integers lengths,
                          const int *places, MPI_Datatype *newtype)
{
    check_list(places ? (const void *)places : recipe.addresses, count, "array_of_displacements");
    check_list(lengths.items, lengths.count, "array_of_blocklengths");
    for (int at = 0; at < lengths.count; at++)
        if (lengths.items[at] < 0)
            fail("invalid_argument", "block %d has the negative length %d", at, lengths.items[at]);
    struct block *blocks = allocate((size_t)count, sizeof *blocks);
    for (int at = 0; at < count; at++) {
        const struct datatype *part = recipe.types[at % recipe.type_count];
        blocks[at] = (struct block){places ? checked_product(places[at], part->extent)
                                           : recipe.addresses[at],
                                    lengths.items[at % lengths.count], part};
    }
    struct datatype *type = datatype_make(blocks, count, 1, 0);
    if (recipe.combiner == MPI_COMBINER_STRUCT)
        datatype_pad(type);
    return publish(type, recipe, INTEGERS(ONE(count), lengths, {places, places ? count : 0}),
                   newtype);
}

int MPI_Type_indexed(int count, const int lengths[], const int displacements[],
                     MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    ENTER();
    struct datatype *old = datatype_of(oldtype, "oldtype");
    return publish_blocks(recipe_of(MPI_COMBINER_INDEXED, &old, NULL, 0), count,
                          (struct integers){lengths, count}, displacements, newtype);
}

int MPI_Type_create_hindexed(int count, const int lengths[], const MPI_Aint displacements[],
                             MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    ENTER();
    struct datatype *old = datatype_of(oldtype, "oldtype");
    return publish_blocks(recipe_of(MPI_COMBINER_HINDEXED, &old, displacements, count), count,
                          (struct integers){lengths, count}, NULL, newtype);
}

int MPI_Type_create_indexed_block(int count, int blocklength, const int displacements[],
                                  MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    ENTER();
    struct datatype *old = datatype_of(oldtype, "oldtype");
    return publish_blocks(recipe_of(MPI_COMBINER_INDEXED_BLOCK, &old, NULL, 0), count,
                          (struct integers){&blocklength, 1}, displacements, newtype);
}

int MPI_Type_create_hindexed_block(int count, int blocklength, const MPI_Aint displacements[],
                                   MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    ENTER();
    struct datatype *old = datatype_of(oldtype, "oldtype");
    return publish_blocks(recipe_of(MPI_COMBINER_HINDEXED_BLOCK, &old, displacements, count), count,
                          (struct integers){&blocklength, 1}, NULL, newtype);
}

int MPI_Type_create_struct(int count, const int lengths[], const MPI_Aint displacements[],
                           const MPI_Datatype types[], MPI_Datatype *newtype)
{
    ENTER();
    check_list(types, count, "array_of_types");
    struct datatype **parts = allocate((size_t)count, sizeof *parts);
    for (int at = 0; at < count; at++) {
        char name[sizeof "array_of_types[-2147483648]"];
        (void)snprintf(name, sizeof name, "array_of_types[%d]", at);
        parts[at] = datatype_of(types[at], name);
    }
    struct recipe recipe = recipe_of(MPI_COMBINER_STRUCT, parts, displacements, count);
    recipe.type_count = count;
    publish_blocks(recipe, count, (struct integers){lengths, count}, NULL, newtype);
    free(parts);
    return MPI_SUCCESS;
}

int MPI_Type_create_resized(MPI_Datatype oldtype, MPI_Aint lb, MPI_Aint extent,
                            MPI_Datatype *newtype)
{
    ENTER();
    struct datatype *old = datatype_of(oldtype, "oldtype");
    return publish(resize(repeat((struct block){0, 1, old}, 1, 0), lb, extent),
                   recipe_of(MPI_COMBINER_RESIZED, &old, (MPI_Aint[]){lb, extent}, 2), NULL,
                   newtype);
}

int MPI_Type_dup(MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    ENTER();
    struct datatype *old = datatype_of(oldtype, "oldtype");
    struct datatype *type = repeat((struct block){0, 1, old}, 1, 0);
    if (old->signature)
        signature_commit(type);
    return publish(type, recipe_of(MPI_COMBINER_DUP, &old, NULL, 0), NULL, newtype);
}

static void check_array(int ndims, int order, const int *sizes)
{
    if (ndims < 1)
        fail("invalid_argument", "ndims is %d, but an array has at least one dimension", ndims);
    if (order != MPI_ORDER_C && order != MPI_ORDER_FORTRAN)
        fail("invalid_argument", "order is %d, not MPI_ORDER_C or MPI_ORDER_FORTRAN", order);
    check_pointer(sizes, "the array of sizes");
    for (int at = 0; at < ndims; at++)
        if (sizes[at] < 1)
            fail("invalid_argument", "dimension %d has the size %d", at, sizes[at]);
}

int MPI_Type_create_subarray(int ndims, const int sizes[], const int subsizes[], const int starts[],
                             int order, MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    ENTER();
    check_array(ndims, order, sizes);
    check_pointer(subsizes, "array_of_subsizes");
    check_pointer(starts, "array_of_starts");
    struct datatype *old = datatype_of(oldtype, "oldtype"), *type = old;
    for (int step = 0; step < ndims; step++) {
        int at = order == MPI_ORDER_C ? ndims - 1 - step : step;
        if (subsizes[at] < 0 || starts[at] < 0 || starts[at] > sizes[at] - subsizes[at])
            fail("invalid_argument", "%d elements from %d do not fit dimension %d, of size %d",
                 subsizes[at], starts[at], at, sizes[at]);
        int64_t extent = checked_product(sizes[at], type->extent);
        struct block block = {starts[at] * type->extent, subsizes[at], type};
        type = resize(repeat(block, 1, 0), 0, extent);
    }
    return publish(
        type, recipe_of(MPI_COMBINER_SUBARRAY, &old, NULL, 0),
        INTEGERS(ONE(ndims), {sizes, ndims}, {subsizes, ndims}, {starts, ndims}, ONE(order)),
        newtype);
}

/* Every distribution deals runs of some length to the processes in turn. */
static int64_t dealt_length(int distribution, int argument, int64_t size, int64_t processes)
{
    bool is_default = argument == MPI_DISTRIBUTE_DFLT_DARG;
    if (distribution == MPI_DISTRIBUTE_NONE)
        return size;
    if (distribution == MPI_DISTRIBUTE_CYCLIC && (is_default || argument > 0))
        return is_default ? 1 : argument;
    if (distribution == MPI_DISTRIBUTE_BLOCK && (is_default || argument * processes >= size))
        return is_default ? (size + processes - 1) / processes : argument;
    fail("invalid_argument", "the distribution %d with the argument %d does not cover a dimension",
         distribution, argument);
}

static struct datatype *deal(const struct datatype *old, int64_t size, int64_t length,
                             int64_t processes, int64_t process)
{
    int64_t extent = checked_product(size, old->extent);
    int64_t round = length * processes, rounds = size / round, first = process * length;
    int64_t rest = size - rounds * round - first;
    struct block run = {checked_product(first, old->extent), length, old};
    struct block blocks[] = {
        {0, 1, repeat(run, rounds, checked_product(round, old->extent))},
        {run.offset + rounds * round * old->extent,
         rest < 0        ? 0
         : rest < length ? rest
                         : length,
         old},
    };
    return resize(datatype_make(copy_of(blocks, 2, sizeof *blocks), 2, 1, 0), 0, extent);
}

int MPI_Type_create_darray(int size, int rank, int ndims, const int gsizes[], const int distribs[],
                           const int dargs[], const int psizes[], int order, MPI_Datatype oldtype,
                           MPI_Datatype *newtype)
{
    ENTER();
    check_array(ndims, order, gsizes);
    check_array(ndims, order, psizes);
    check_pointer(distribs, "array_of_distribs");
    check_pointer(dargs, "array_of_dargs");
    int64_t grid = 1;
    for (int at = 0; at < ndims; at++)
        grid = checked_product(grid, psizes[at]);
    if (grid != size || rank < 0 || rank >= size)
        fail("invalid_argument", "rank %d of %d does not fit a grid of %lld processes", rank, size,
             (long long)grid);
    struct datatype *old = datatype_of(oldtype, "oldtype"), *type = old;
    for (int step = 0; step < ndims; step++) {
        int at = order == MPI_ORDER_C ? ndims - 1 - step : step, row = rank;
        for (int later = at + 1; later < ndims; later++)
            row /= psizes[later];
        type = deal(type, gsizes[at], dealt_length(distribs[at], dargs[at], gsizes[at], psizes[at]),
                    psizes[at], row % psizes[at]);
    }
    return publish(type, recipe_of(MPI_COMBINER_DARRAY, &old, NULL, 0),
                   INTEGERS(ONE(size), ONE(rank), ONE(ndims), {gsizes, ndims}, {distribs, ndims},
                            {dargs, ndims}, {psizes, ndims}, ONE(order)),
                   newtype);
}
