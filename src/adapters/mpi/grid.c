/* Cartesian grids. Ranks keep their order, and the last dimension changes fastest. */
#include "collective.h"

#include <stdlib.h>

struct grid {
    int ndims;
    int *dims, *periods;
};

/* The search for the sizes of MPI_Dims_create, which fall from first to last. */
struct factoring {
    int count;
    int *trial, *best;
    int *divisors, divisor_count; /* of the whole product, rising */
};

static void factor(struct factoring *search, int at, int left)
{
    int *trial = search->trial, *best = search->best, last = search->count - 1;
    if (left == 1) {
        while (at <= last)
            trial[at++] = 1;
        if (best[0] == 0 || trial[0] - trial[last] < best[0] - best[last])
            memcpy(best, trial, (size_t)search->count * sizeof *best);
        return;
    }
    for (int next = 1; at <= last && next < search->divisor_count; next++) {
        trial[at] = search->divisors[next];
        if (at > 0 && trial[at] > trial[at - 1])
            break;
        if (left % trial[at] == 0)
            factor(search, at + 1, left / trial[at]);
    }
}

/* `count` factors of `product`, the greatest and least as close as can be. The caller frees them.
 */
static int *balanced_factors(int product, int count)
{
    enum { MOST_DIVISORS = 1600 }; /* that any int has */
    int divisors[MOST_DIVISORS], found = 0;
    for (int divisor = 1; divisor <= product / divisor; divisor++)
        if (product % divisor == 0)
            divisors[found++] = divisor;
    for (int at = found - 1; at >= 0; at--)
        if (product / divisors[at] != divisors[at])
            divisors[found++] = product / divisors[at];
    struct factoring search = {count, allocate((size_t)count, sizeof(int)),
                               allocate((size_t)count, sizeof(int)), divisors, found};
    factor(&search, 0, product);
    free(search.trial);
    return search.best;
}

static void check_array(int length, const void *array, const char *name)
{
    if (length > 0)
        check_pointer(array, name);
}

int MPI_Dims_create(int nnodes, int ndims, int dims[])
{
    ENTER();
    check_count(ndims, "ndims");
    check_array(ndims, dims, "dims");
    if (nnodes < 1)
        fail("invalid_argument", "nnodes is %d, but must be at least 1", nnodes);
    int left = nnodes, open = 0;
    for (int at = 0; at < ndims; at++) {
        if (dims[at] < 0 || (dims[at] > 0 && left % dims[at] != 0))
            fail("invalid_argument", "no grid of %d nodes has these dims; dims[%d] is %d", nnodes,
                 at, dims[at]);
        left /= dims[at] > 0 ? dims[at] : 1;
        open += dims[at] == 0;
    }
    if (open == 0 && left != 1)
        fail("invalid_argument", "dims give %d nodes, not %d; set those to be chosen to 0",
             nnodes / left, nnodes);
    if (open == 0)
        return MPI_SUCCESS;
    int *factors = balanced_factors(left, open);
    for (int at = 0, next = 0; at < ndims; at++)
        if (dims[at] == 0)
            dims[at] = factors[next++];
    free(factors);
    return MPI_SUCCESS;
}

static struct grid *grid_with_room(int ndims)
{
    struct grid *grid = allocate(1, sizeof *grid + 2 * (size_t)ndims * sizeof(int));
    grid->dims = (int *)(grid + 1);
    grid->periods = grid->dims + ndims;
    return grid;
}

static void add_dimension(struct grid *grid, int size, int periodic)
{
    grid->dims[grid->ndims] = size;
    grid->periods[grid->ndims++] = periodic != 0;
}

static const struct grid *grid_of(const struct comm *comm)
{
    if (!comm->grid)
        fail("invalid_argument",
             "%s has no Cartesian grid; use the communicator that MPI_Cart_create gave",
             comm->name);
    return comm->grid;
}

/* How many ranks apart the neighbours in that dimension are. */
static int stride_of(const struct grid *grid, int dimension)
{
    int stride = 1;
    for (int at = dimension + 1; at < grid->ndims; at++)
        stride *= grid->dims[at];
    return stride;
}

static int coordinate(const struct grid *grid, int rank, int dimension)
{
    return rank / stride_of(grid, dimension) % grid->dims[dimension];
}

/* -1 if it is off the grid. */
static int wrapped(const struct grid *grid, int dimension, int64_t position)
{
    int size = grid->dims[dimension];
    if (grid->periods[dimension])
        return (int)((position % size + size) % size);
    return position >= 0 && position < size ? (int)position : -1;
}

int MPI_Cart_create(MPI_Comm comm_old, int ndims, const int dims[], const int periods[],
                    int reorder, MPI_Comm *comm_cart)
{
    ENTER();
    (void)reorder;
    struct comm *parent = comm_of(comm_old);
    check_count(ndims, "ndims");
    check_array(ndims, dims, "dims");
    check_array(ndims, periods, "periods");
    check_pointer(comm_cart, "comm_cart");
    struct grid *grid = grid_with_room(ndims);
    int size = 1;
    for (int at = 0; at < ndims; at++) {
        if (dims[at] < 1)
            fail("invalid_argument", "dims[%d] is %d, but must be at least 1", at, dims[at]);
        if (dims[at] > parent->size / size)
            fail("invalid_argument", "a grid of %s needs more than the %d ranks of %s",
                 terms_add(NULL, "dims", dims, ndims), parent->size, parent->name);
        size *= dims[at];
        add_dimension(grid, dims[at], periods[at]);
    }
    char *terms = terms_add(NULL, "dims", dims, ndims);
    collective_agree(parent, terms_add(terms, "and periods", grid->periods, ndims));
    int count = ++parent->made;
    if (parent->rank < size) {
        struct comm *made = comm_new(parent, NULL, size, count);
        made->grid = grid;
        *comm_cart = made->handle;
    } else {
        free(grid);
        *comm_cart = MPI_COMM_NULL;
    }
    return MPI_SUCCESS;
}

int MPI_Cart_sub(MPI_Comm comm, const int remain_dims[], MPI_Comm *newcomm)
{
    ENTER();
    struct comm *parent = comm_of(comm);
    const struct grid *whole = grid_of(parent);
    check_array(whole->ndims, remain_dims, "remain_dims");
    check_pointer(newcomm, "newcomm");
    struct grid *grid = grid_with_room(whole->ndims);
    int *remain = allocate((size_t)whole->ndims, sizeof *remain);
    for (int at = 0; at < whole->ndims; at++) {
        remain[at] = remain_dims[at] != 0;
        if (remain[at])
            add_dimension(grid, whole->dims[at], whole->periods[at]);
    }
    collective_agree(parent, terms_add(NULL, "remain_dims", remain, whole->ndims));
    int *ranks = allocate((size_t)parent->size, sizeof *ranks), size = 0;
    for (int rank = 0; rank < parent->size; rank++) {
        bool beside = true;
        for (int at = 0; at < whole->ndims; at++)
            beside &=
                remain[at] || coordinate(whole, rank, at) == coordinate(whole, parent->rank, at);
        if (beside)
            ranks[size++] = rank;
    }
    struct comm *made = comm_new(parent, ranks, size, ++parent->made);
    made->grid = grid;
    *newcomm = made->handle;
    free(ranks);
    free(remain);
    return MPI_SUCCESS;
}

int MPI_Topo_test(MPI_Comm comm, int *status)
{
    ENTER();
    check_pointer(status, "status");
    *status = comm_of(comm)->grid ? MPI_CART : MPI_UNDEFINED;
    return MPI_SUCCESS;
}

int MPI_Cartdim_get(MPI_Comm comm, int *ndims)
{
    ENTER();
    check_pointer(ndims, "ndims");
    *ndims = grid_of(comm_of(comm))->ndims;
    return MPI_SUCCESS;
}

static void give_coordinates(const struct grid *grid, int rank, int maxdims, int coords[])
{
    if (maxdims < grid->ndims)
        fail("invalid_argument", "maxdims is %d, but the grid has %d dimensions", maxdims,
             grid->ndims);
    check_array(grid->ndims, coords, "coords");
    for (int at = 0; at < grid->ndims; at++)
        coords[at] = coordinate(grid, rank, at);
}

int MPI_Cart_coords(MPI_Comm comm, int rank, int maxdims, int coords[])
{
    ENTER();
    const struct comm *of = comm_of(comm);
    comm_check_rank(of, rank, "rank");
    give_coordinates(grid_of(of), rank, maxdims, coords);
    return MPI_SUCCESS;
}

int MPI_Cart_get(MPI_Comm comm, int maxdims, int dims[], int periods[], int coords[])
{
    ENTER();
    const struct comm *of = comm_of(comm);
    const struct grid *grid = grid_of(of);
    check_array(grid->ndims, dims, "dims");
    check_array(grid->ndims, periods, "periods");
    give_coordinates(grid, of->rank, maxdims, coords);
    for (int at = 0; at < grid->ndims; at++) {
        dims[at] = grid->dims[at];
        periods[at] = grid->periods[at];
    }
    return MPI_SUCCESS;
}

int MPI_Cart_rank(MPI_Comm comm, const int coords[], int *rank)
{
    ENTER();
    const struct grid *grid = grid_of(comm_of(comm));
    check_array(grid->ndims, coords, "coords");
    check_pointer(rank, "rank");
    int found = 0;
    for (int at = 0; at < grid->ndims; at++) {
        int position = wrapped(grid, at, coords[at]);
        if (position < 0)
            fail("invalid_argument",
                 "coords[%d] is %d, but that dimension is not periodic, and runs from 0 to %d", at,
                 coords[at], grid->dims[at] - 1);
        found = found * grid->dims[at] + position;
    }
    *rank = found;
    return MPI_SUCCESS;
}

static int neighbour(const struct comm *comm, int dimension, int64_t distance)
{
    int from = coordinate(comm->grid, comm->rank, dimension);
    int to = wrapped(comm->grid, dimension, from + distance);
    return to < 0 ? MPI_PROC_NULL : comm->rank + (to - from) * stride_of(comm->grid, dimension);
}

int MPI_Cart_shift(MPI_Comm comm, int direction, int disp, int *rank_source, int *rank_dest)
{
    ENTER();
    const struct comm *of = comm_of(comm);
    int ndims = grid_of(of)->ndims;
    if (direction < 0 || direction >= ndims)
        fail("invalid_argument", "direction is %d, but the grid has %d dimensions", direction,
             ndims);
    check_pointer(rank_source, "rank_source");
    check_pointer(rank_dest, "rank_dest");
    *rank_source = neighbour(of, direction, -(int64_t)disp);
    *rank_dest = neighbour(of, direction, disp);
    return MPI_SUCCESS;
}
