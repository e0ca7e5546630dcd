/* Correct uses of groups, grids and collectives. With no argument it needs six ranks. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static int rank;

static const char *relation(int result)
{
    return result == MPI_IDENT       ? "identical"
           : result == MPI_CONGRUENT ? "congruent"
           : result == MPI_SIMILAR   ? "similar"
                                     : "unequal";
}

static void show(const char *title, const int *numbers, int count)
{
    printf("%s:", title);
    for (int at = 0; at < count; at++)
        printf(numbers[at] == MPI_UNDEFINED || numbers[at] == MPI_PROC_NULL ? " none" : " %d",
               numbers[at]);
    printf("\n");
}

static void groups(void)
{
    MPI_Group world, made[10];
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 3, (int[]){4, 0, 3}, &made[0]);
    MPI_Group_excl(world, 2, (int[]){3, 1}, &made[1]);
    MPI_Group_range_incl(world, 2, (int[][3]){{5, 0, -2}, {0, 4, 2}}, &made[2]);
    MPI_Group_range_excl(world, 1, (int[][3]){{0, 5, 3}}, &made[3]);
    MPI_Group_union(made[0], made[1], &made[4]);
    MPI_Group_intersection(made[2], made[0], &made[5]);
    MPI_Group_difference(made[2], made[0], &made[6]);
    MPI_Group_difference(made[0], world, &made[7]);
    MPI_Group_union(world, MPI_GROUP_EMPTY, &made[8]);
    MPI_Comm_group(MPI_COMM_SELF, &made[9]);
    for (int at = 0; at < 10; at++) {
        int found[9], result;
        MPI_Group_translate_ranks(world, 7, (int[]){0, 1, 2, 3, 4, 5, MPI_PROC_NULL}, made[at],
                                  found);
        MPI_Group_size(made[at], &found[7]);
        MPI_Group_rank(made[at], &found[8]);
        MPI_Group_compare(world, made[at], &result);
        show(relation(result), found, 9);
        MPI_Group_free(&made[at]);
    }
    MPI_Group_free(&world);
}

static void communicators(void)
{
    MPI_Comm made[5];
    MPI_Group half;
    MPI_Comm_dup_with_info(MPI_COMM_WORLD, MPI_INFO_NULL, &made[0]);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, -rank, MPI_INFO_NULL, &made[1]);
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &made[2]);
    MPI_Comm_group(made[2], &half);
    MPI_Comm_create(MPI_COMM_WORLD, half, &made[3]);
    MPI_Group_free(&half);
    MPI_Comm_dup(MPI_COMM_SELF, &made[4]);
    for (int at = 0; at < 5; at++) {
        int found[3], result;
        MPI_Comm_rank(made[at], &found[0]);
        MPI_Comm_test_inter(made[at], &found[1]);
        MPI_Allreduce(&rank, &found[2], 1, MPI_INT, MPI_SUM, made[at]);
        MPI_Comm_compare(MPI_COMM_WORLD, made[at], &result);
        show(relation(result), found, 3);
        MPI_Comm_free(&made[at]);
    }
}

static void show_grid(MPI_Comm grid)
{
    int ndims, found[9] = {0}, kind;
    MPI_Topo_test(grid, &kind);
    MPI_Cartdim_get(grid, &ndims);
    MPI_Cart_get(grid, 3, found, found + 3, found + 6);
    show(kind == MPI_CART ? "grid" : "no grid", found, 9);
    for (int direction = 0; direction < ndims; direction++)
        for (int distance = -4; distance <= 4; distance++) {
            MPI_Cart_shift(grid, direction, distance, &found[0], &found[1]);
            show("shift", found, 2);
        }
    MPI_Comm_free(&grid);
}

static void grids(void)
{
    for (int nodes = 1; nodes <= 64; nodes++) {
        int dims[8] = {0, 0, 0, 0, 0, 0, 2, 0};
        MPI_Dims_create(nodes, 2, dims);
        MPI_Dims_create(nodes, 3, dims + 2);
        MPI_Dims_create(2 * nodes, 3, dims + 5);
        show("dims", dims, 8);
    }
    MPI_Comm grid, other;
    MPI_Cart_create(MPI_COMM_WORLD, 3, (int[]){3, 1, 2}, (int[]){1, 1, 0}, 0, &grid);
    int found[4];
    MPI_Cart_coords(grid, 5 - rank, 3, found);
    MPI_Cart_rank(grid, (int[]){-rank, 7, 1}, &found[3]);
    show("place", found, 4);
    MPI_Cart_sub(grid, (int[]){1, 1, 0}, &other);
    show_grid(other);
    MPI_Comm_dup(grid, &other);
    show_grid(other);
    show_grid(grid);
    MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){2, 2}, (int[]){0, 1}, 0, &grid);
    if (grid != MPI_COMM_NULL)
        show_grid(grid);
}

/* Ways in which the ranks' arguments may differ. */
static void differences(void)
{
    int numbers[6] = {rank, rank + 7}, position = 0;
    char packed[2 * sizeof(int)];
    MPI_Pack(numbers, 2, MPI_INT, packed, sizeof packed, &position, MPI_COMM_WORLD);
    for (int root = 0; root < 2; root++)
        if (rank % 2)
            MPI_Bcast(numbers, 2, MPI_INT, root, MPI_COMM_WORLD);
        else
            MPI_Bcast(packed, position, MPI_PACKED, root, MPI_COMM_WORLD);
    show("packed", numbers, 2);
    MPI_Bcast(NULL, 0, rank ? MPI_INT : MPI_DOUBLE, 0, MPI_COMM_WORLD);
    MPI_Allreduce(numbers, numbers + 1, 0, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Gather(&rank, 1, MPI_INT, rank ? NULL : numbers, rank ? -1 : 1,
               rank ? MPI_DATATYPE_NULL : MPI_INT, 0, MPI_COMM_WORLD);
    MPI_Reduce(&rank, rank ? &rank : numbers, 1, MPI_INT, MPI_MAX, 0, MPI_COMM_WORLD);
    MPI_Scatterv(rank ? NULL : numbers, rank ? NULL : (int[]){0, 1, 1, 1, 1, 1},
                 rank ? NULL : (int[]){0, 0, 4, 3, 2, 1}, rank ? MPI_DATATYPE_NULL : MPI_INT,
                 &position, rank > 0, MPI_INT, 0, MPI_COMM_WORLD);
    show("rooted", &position, 1);
}

static void sum(int count)
{
    double *numbers = malloc((size_t)count * sizeof *numbers);
    for (int at = 0; at < count; at++)
        numbers[at] = rank + at;
    MPI_Allreduce(MPI_IN_PLACE, numbers, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    printf("%.0f %.0f\n", numbers[0], numbers[count - 1]);
    free(numbers);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (argc > 1) {
        sum((int)strtol(argv[1], NULL, 10));
    } else {
        groups();
        communicators();
        grids();
        differences();
    }
    MPI_Finalize();
    return 0;
}
