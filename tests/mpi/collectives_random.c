/* SEED STEPS: random collectives on random communicators. Each rank prints what each gave it. */
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_RANKS = 8, WORDS = 256, COMMS = 4, PENDING = 3 };

static uint64_t state;
static int world_rank;

static int below(int limit)
{
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (int)((state >> 33) % (unsigned)limit);
}

/* Three ways to name two unsigned numbers. The last has a gap between them. */
static struct layout {
    MPI_Datatype type;
    int count, words;
} layouts[3];

/* Composes the maps x -> ax + b, which does not commute. */
static void compose(void *in, void *inout, int *count, MPI_Datatype *type)
{
    int words = *type == layouts[2].type ? 3 : 2;
    unsigned *left = in, *right = inout;
    for (int at = 0; at < *count; at++, left += words, right += words) {
        right[words - 1] += right[0] * left[words - 1];
        right[0] *= left[0];
    }
}

static MPI_Op composition;
static MPI_Comm comms[COMMS];

static struct call {
    const char *name;
    MPI_Request request;
    unsigned send[WORDS], receive[WORDS];
    int defined; /* how many words of `receive` the standard speaks for */
    int counts[2][MOST_RANKS], places[2][MOST_RANKS];
    MPI_Datatype types[2][MOST_RANKS];
} calls[PENDING];

static void complete(struct call *call)
{
    if (!call->name)
        return;
    MPI_Wait(&call->request, MPI_STATUS_IGNORE);
    unsigned hash = 0;
    for (int at = 0; at < call->defined; at++)
        hash = hash * 1000003U + call->receive[at];
    printf("%s %x\n", call->name, hash);
    call->name = NULL;
}

/* Makes the blocking call or the other. */
#define EITHER(blocking, other, ...)                                                               \
    (below(2) ? (call->name = #blocking, blocking(__VA_ARGS__, comm))                              \
              : (call->name = #other, other(__VA_ARGS__, comm, &call->request)))

/* Parts of those many pairs, last rank first and with gaps. */
static void lay_out(struct call *call, int side, const int *pairs, int size, struct layout layout)
{
    for (int rank = 0; rank < size; rank++) {
        call->counts[side][rank] = pairs[rank] * layout.count;
        call->places[side][rank] = (size - 1 - rank) * 4 * layout.count;
    }
}

static void exchange(struct call *call, MPI_Comm comm, int rank, int size, bool in_place)
{
    int out[MOST_RANKS], in[MOST_RANKS], salt = below(100), choice = below(3) + rank;
    for (int peer = 0; peer < size; peer++) {
        out[peer] = (salt + rank * (in_place ? 1 : 3) + peer) % 4;
        in[peer] = (salt + peer * (in_place ? 1 : 3) + rank) % 4;
    }
    struct layout from = layouts[choice % 3], to = layouts[choice / 2 % 3];
    lay_out(call, 0, out, size, from);
    lay_out(call, 1, in, size, to);
    const void *send = in_place ? MPI_IN_PLACE : call->send;
    if (below(2)) {
        EITHER(MPI_Alltoallv, MPI_Ialltoallv, send, call->counts[0], call->places[0], from.type,
               call->receive, call->counts[1], call->places[1], to.type);
        return;
    }
    for (int side = 0; side < 2; side++)
        for (int peer = 0; peer < size; peer++) {
            struct layout layout = layouts[(choice + peer + side) % 3];
            call->types[side][peer] = layout.type;
            call->counts[side][peer] = (side ? in : out)[peer] * layout.count;
            call->places[side][peer] = peer * 10 * (int)sizeof(unsigned);
        }
    EITHER(MPI_Alltoallw, MPI_Ialltoallw, send, call->counts[0], call->places[0], call->types[0],
           call->receive, call->counts[1], call->places[1], call->types[1]);
}

static void move(struct call *call, MPI_Comm comm, int rank, int size, bool in_place)
{
    int pairs[MOST_RANKS], root = below(size), even = below(4), choice = below(9) + rank;
    for (int peer = 0; peer < size; peer++)
        pairs[peer] = below(4);
    struct layout one = layouts[choice % 3], all = layouts[choice / 3 % 3];
    lay_out(call, 0, pairs, size, all);
    int *counts = call->counts[0], *places = call->places[0], own = pairs[rank] * one.count;
    void *send = call->send, *receive = call->receive;
    void *to_all = in_place ? MPI_IN_PLACE : send, *to_root = rank == root ? to_all : send;
    void *from_root = in_place && rank == root ? MPI_IN_PLACE : receive;
    switch (below(9)) {
    case 0:
        EITHER(MPI_Bcast, MPI_Ibcast, receive, even * one.count, one.type, root);
        break;
    case 1:
        EITHER(MPI_Gather, MPI_Igather, to_root, even * one.count, one.type, receive,
               even * all.count, all.type, root);
        break;
    case 2:
        EITHER(MPI_Gatherv, MPI_Igatherv, to_root, own, one.type, receive, counts, places, all.type,
               root);
        break;
    case 3:
        EITHER(MPI_Scatter, MPI_Iscatter, send, even * all.count, all.type, from_root,
               even * one.count, one.type, root);
        break;
    case 4:
        EITHER(MPI_Scatterv, MPI_Iscatterv, send, counts, places, all.type, from_root, own,
               one.type, root);
        break;
    case 5:
        EITHER(MPI_Allgather, MPI_Iallgather, to_all, even * one.count, one.type, receive,
               even * all.count, all.type);
        break;
    case 6:
        EITHER(MPI_Allgatherv, MPI_Iallgatherv, to_all, own, one.type, receive, counts, places,
               all.type);
        break;
    case 7:
        EITHER(MPI_Alltoall, MPI_Ialltoall, to_all, even * one.count, one.type, receive,
               even * all.count, all.type);
        break;
    default:
        call->name = below(2) ? "MPI_Barrier" : "MPI_Ibarrier";
        (void)(call->name[4] == 'B' ? MPI_Barrier(comm) : MPI_Ibarrier(comm, &call->request));
    }
}

static void reduce(struct call *call, MPI_Comm comm, int rank, int size, bool in_place)
{
    const MPI_Op built_in[] = {MPI_SUM, MPI_PROD, MPI_BXOR, MPI_BAND};
    int choice = below(3), count = 1 + below(3), root = below(size);
    MPI_Op op = choice ? composition : built_in[below(4)];
    MPI_Datatype type = layouts[choice].type;
    int *counts = call->counts[0], words = layouts[choice].words;
    for (int peer = 0; peer < size; peer++)
        counts[peer] = below(4);
    void *send = in_place ? MPI_IN_PLACE : call->send, *receive = call->receive;
    switch (below(6)) {
    case 0:
        EITHER(MPI_Reduce, MPI_Ireduce, rank == root ? send : call->send, receive, count, type, op,
               root);
        break;
    case 1:
        EITHER(MPI_Allreduce, MPI_Iallreduce, send, receive, count, type, op);
        break;
    case 2:
        EITHER(MPI_Scan, MPI_Iscan, send, receive, count, type, op);
        break;
    case 3:
        EITHER(MPI_Exscan, MPI_Iexscan, send, receive, count, type, op);
        call->defined = rank ? WORDS : 0;
        break;
    case 4:
        EITHER(MPI_Reduce_scatter, MPI_Ireduce_scatter, send, receive, counts, type, op);
        call->defined = counts[rank] * words;
        break;
    default:
        EITHER(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, send, receive, count, type, op);
        call->defined = count * words;
    }
}

static MPI_Comm derive(MPI_Comm comm, int rank, int size)
{
    MPI_Comm made = MPI_COMM_NULL;
    MPI_Group all, some;
    MPI_Request request;
    int salt = below(100), range[1][3] = {{size - 1, 0, -1 - below(2)}}, dims[2] = {0, 0};
    MPI_Comm_group(comm, &all);
    MPI_Group_range_incl(all, 1, range, &some);
    switch (below(6)) {
    case 0:
        MPI_Comm_dup(comm, &made);
        break;
    case 1:
        MPI_Comm_idup(comm, &made, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        break;
    case 2:
        MPI_Comm_split(comm, (rank + salt) % 7 ? rank % 2 : MPI_UNDEFINED, rank * salt % 3, &made);
        break;
    case 3:
        MPI_Comm_create(comm, some, &made);
        break;
    case 4:
        if ((size - 1 - rank) % range[0][2] == 0)
            MPI_Comm_create_group(comm, some, salt, &made);
        break;
    default:
        MPI_Dims_create(size, 2, dims);
        MPI_Cart_create(comm, 2, dims, (int[]){0, 1}, 0, &made);
    }
    MPI_Group_free(&all);
    MPI_Group_free(&some);
    return made;
}

static void replace(MPI_Comm *comm, MPI_Comm by)
{
    for (int at = 0; at < PENDING; at++)
        complete(&calls[at]);
    if (*comm != MPI_COMM_NULL)
        MPI_Comm_free(comm);
    *comm = by;
}

static void step(void)
{
    MPI_Comm comm = comms[below(COMMS)];
    int kind = below(16), slot = 1 + below(COMMS - 1), rank = 0, size = 0;
    struct call *call = &calls[below(PENDING)];
    if (comm != MPI_COMM_NULL) {
        MPI_Comm_rank(comm, &rank);
        MPI_Comm_size(comm, &size);
        printf("%d of %d\n", rank, size);
    }
    if (kind < 2) {
        replace(&comms[slot], size ? derive(comm, rank, size) : MPI_COMM_NULL);
    } else if (size) {
        complete(call);
        *call = (struct call){.request = MPI_REQUEST_NULL, .defined = WORDS};
        for (int at = 0; at < WORDS; at++) {
            call->send[at] = (unsigned)below(1000) * (unsigned)(world_rank + 2) + 1;
            call->receive[at] = call->send[at] * 7 + 2;
        }
        (kind < 4 ? exchange : kind < 11 ? move : reduce)(call, comm, rank, size, below(3) == 0);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    layouts[0] = (struct layout){MPI_UNSIGNED, 2, 1};
    layouts[1] = (struct layout){MPI_DATATYPE_NULL, 1, 2};
    layouts[2] = (struct layout){MPI_DATATYPE_NULL, 1, 3};
    MPI_Type_contiguous(2, MPI_UNSIGNED, &layouts[1].type);
    MPI_Type_vector(2, 1, 2, MPI_UNSIGNED, &layouts[2].type);
    MPI_Type_commit(&layouts[1].type);
    MPI_Type_commit(&layouts[2].type);
    MPI_Op_create(compose, 0, &composition);
    comms[0] = MPI_COMM_WORLD;
    for (int at = 1; at < COMMS; at++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[at]);

    uint64_t seed = strtoull(argv[1], NULL, 10), steps = strtoull(argv[2], NULL, 10);
    for (uint64_t at = 0; at < steps; at++) {
        /* Ranks in different communicators draw different amounts in a step. */
        state = (seed * 1000003 + at) * 0x9E3779B97F4A7C15U;
        state ^= state >> 29;
        step();
    }

    for (int at = 1; at < COMMS; at++)
        replace(&comms[at], MPI_COMM_NULL);
    MPI_Op_free(&composition);
    MPI_Type_free(&layouts[1].type);
    MPI_Type_free(&layouts[2].type);
    MPI_Finalize();
    return 0;
}
