/* Correct programs whose output no order of events changes, and one race. An argument picks. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD

enum { MESSAGES = 12, LONGEST = 40, WAYS = 6 };

static int rank, size;

/* Every rank draws the same numbers. */
static int draw(int below)
{
    static unsigned state = 7;
    state = state * 1103515245 + 12345;
    return (int)(state >> 16) % below;
}

static unsigned digest(const void *bytes, size_t length)
{
    unsigned sum = 0;
    for (size_t at = 0; at < length; at++)
        sum = sum * 31 + ((const unsigned char *)bytes)[at];
    return sum;
}

/* Completes all of the requests in one of the WAYS, and puts each status at its request's index. */
static void complete(int way, int count, MPI_Request *requests, MPI_Status *statuses)
{
    int indices[2 * MESSAGES], done = 0, flag = 0;
    MPI_Status some[2 * MESSAGES];
    if (way == 0)
        MPI_Waitall(count, requests, statuses);
    while (way == 1 && !flag)
        MPI_Testall(count, requests, &flag, statuses);
    while (way > 1 && done != MPI_UNDEFINED) {
        flag = 1;
        if (way == 2)
            MPI_Waitsome(count, requests, &done, indices, some);
        else if (way == 3)
            MPI_Testsome(count, requests, &done, indices, some);
        else if (way == 4)
            MPI_Waitany(count, requests, indices, some);
        else
            MPI_Testany(count, requests, indices, &flag, some);
        if (way > 3)
            done = flag && indices[0] == MPI_UNDEFINED ? MPI_UNDEFINED : flag;
        for (int at = 0; at < done; at++)
            statuses[indices[at]] = some[at];
    }
}

/* Tags repeat, so the output shows a message that overtakes another. */
static void random_round(int way, int persistent)
{
    int out[MESSAGES][LONGEST], in[2 * MESSAGES][LONGEST] = {0}, receives[2 * MESSAGES] = {0};
    int count = 0;
    MPI_Request requests[2 * MESSAGES];
    MPI_Status statuses[2 * MESSAGES];
    for (int at = 0; at < MESSAGES; at++) {
        int from = draw(size), to = draw(size), tag = draw(3), length = draw(LONGEST);
        int synchronous = draw(2), wanted = draw(3) ? tag : MPI_ANY_TAG;
        for (int item = 0; item < length; item++)
            out[at][item] = draw(1000);
        if (rank == from && persistent)
            (synchronous ? MPI_Ssend_init : MPI_Send_init)(out[at], length, MPI_INT, to, tag, WORLD,
                                                           &requests[count++]);
        else if (rank == from)
            (synchronous ? MPI_Issend : MPI_Isend)(out[at], length, MPI_INT, to, tag, WORLD,
                                                   &requests[count++]);
        if (rank == to) {
            (persistent ? MPI_Recv_init : MPI_Irecv)(in[count], LONGEST, MPI_INT, from, wanted,
                                                     WORLD, &requests[count]);
            receives[count++] = 1;
        }
    }
    for (int use = 0; use <= persistent; use++) {
        for (int at = 0; persistent && at < count; at++)
            MPI_Start(&requests[at]);
        complete(way, count, requests, statuses);
        for (int at = 0, length; at < count; at++) {
            if (!receives[at])
                continue;
            MPI_Get_count(&statuses[at], MPI_INT, &length);
            printf("way %d: %d from %d, tag %d: %u\n", way, length, statuses[at].MPI_SOURCE,
                   statuses[at].MPI_TAG, digest(in[at], sizeof in[at]));
        }
        memset(in, 0, sizeof in);
    }
    for (int at = 0; persistent && at < count; at++)
        MPI_Request_free(&requests[at]);
}

/* Blocking calls cannot deadlock while all ranks follow one list of messages. */
static void blocking_exchanges(void)
{
    unsigned value = rank + 1, got;
    for (int at = 0; at < 40; at++) {
        int from = draw(size), to = (from + 1 + draw(size - 1)) % size, anyone = draw(2);
        if (rank == from)
            MPI_Send(&value, 1, MPI_UNSIGNED, to, 10 + at, WORLD);
        if (rank == to) {
            MPI_Recv(&got, 1, MPI_UNSIGNED, anyone ? MPI_ANY_SOURCE : from, 10 + at, WORLD,
                     MPI_STATUS_IGNORE);
            value = value * 31 + got;
        }
    }
    printf("blocking %u\n", value);
}

/* The values are small and whole, so that every order of a reduction gives the same result. */
#define REDUCE(c_type, type, first, last)                                                          \
    for (int op = first; op <= (last); op++) {                                                     \
        c_type in[4], out[4];                                                                      \
        for (int at = 0; at < 4; at++)                                                             \
            in[at] = (draw(5) + rank * at) % 5 - ((c_type)-1 < 0);                                 \
        MPI_Allreduce(in, out, 4, type, ops[op], WORLD);                                           \
        for (int at = 0; at < 4; at++)                                                             \
            printf("%s %d: %lld\n", #type, op, (long long)out[at]);                                \
    }

#define LOCATE(c_type, type)                                                                       \
    for (int op = 0; op < 4; op++) {                                                               \
        struct {                                                                                   \
            c_type value;                                                                          \
            int place;                                                                             \
        } in[2] = {{(draw(2) + rank) % 2, size - rank}, {-rank, rank}}, out[2];                    \
        MPI_Allreduce(in, out, 2, type, op % 2 ? MPI_MINLOC : MPI_MAXLOC, WORLD);                  \
        for (int at = 0; at < 2; at++)                                                             \
            printf("%s: %d at %d\n", #type, (int)out[at].value, out[at].place);                    \
    }

static void keep_left(void *left, void *right, int *count, MPI_Datatype *type)
{
    (void)type;
    memcpy(right, left, *count * sizeof(int));
}

static void operations(void)
{
    MPI_Op ops[] = {MPI_MIN,  MPI_MAX, MPI_SUM,  MPI_PROD, MPI_LAND,   MPI_LOR,
                    MPI_LXOR, MPI_BOR, MPI_BAND, MPI_BXOR, MPI_OP_NULL};
    MPI_Op_create(keep_left, 0, &ops[10]);
    REDUCE(int, MPI_INT, 0, 10)
    REDUCE(signed char, MPI_SIGNED_CHAR, 0, 9)
    REDUCE(unsigned short, MPI_UNSIGNED_SHORT, 0, 9)
    REDUCE(long long, MPI_LONG_LONG, 0, 9)
    REDUCE(unsigned long, MPI_UINT64_T, 0, 9)
    REDUCE(float, MPI_FLOAT, 0, 3)
    REDUCE(double, MPI_DOUBLE, 0, 3)
    REDUCE(long double, MPI_LONG_DOUBLE, 0, 3)
    REDUCE(unsigned char, MPI_BYTE, 7, 9)
    LOCATE(int, MPI_2INT)
    LOCATE(short, MPI_SHORT_INT)
    LOCATE(double, MPI_DOUBLE_INT)
    MPI_Op_free(&ops[10]);
}

static void packing(void)
{
    int next = (rank + 1) % size, last = (rank + size - 1) % size, used = 0, taken = 0, room;
    int numbers[6] = {rank, 1, 2, 3, 4, 5}, got[6] = {0};
    double half = rank + 0.5;
    char out[64], in[64];
    MPI_Datatype evens;
    MPI_Type_vector(3, 1, 2, MPI_INT, &evens);
    MPI_Type_commit(&evens);
    MPI_Pack_size(1, evens, WORLD, &room);
    MPI_Pack(numbers, 1, evens, out, sizeof out, &used, WORLD);
    MPI_Sendrecv(out, used, MPI_PACKED, next, 0, got, 3, MPI_INT, last, 0, WORLD,
                 MPI_STATUS_IGNORE);
    printf("packed %d of %d: %u\n", used, room, digest(got, sizeof got));
    MPI_Pack(&half, 1, MPI_DOUBLE, out, sizeof out, &used, WORLD);
    MPI_Sendrecv(out, used, MPI_PACKED, next, 0, in, sizeof in, MPI_PACKED, last, 0, WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Unpack(in, used, &taken, got + 1, 1, evens, WORLD);
    MPI_Unpack(in, used, &taken, &half, 1, MPI_DOUBLE, WORLD);
    printf("unpacked %d: %u %g\n", taken, digest(got, sizeof got), half);
    MPI_Sendrecv(numbers, 1, evens, next, 0, in, sizeof in, MPI_PACKED, last, 0, WORLD,
                 MPI_STATUS_IGNORE);
    taken = 0;
    MPI_Unpack(in, sizeof in, &taken, got + 3, 3, MPI_INT, WORLD);
    printf("typed %d: %u\n", taken, digest(got, sizeof got));
    MPI_Type_free(&evens);
}

/* Rank 2 sends much later than rank 1, but nothing makes it. */
static void race(void)
{
    int value = rank;
    if (rank == 0) {
        MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Recv(&value, 1, MPI_INT, 2, 0, WORLD, MPI_STATUS_IGNORE); /* may starve */
        return;
    }
    for (int turn = 0; rank == 2 && turn < 5; turn++)
        MPI_Sendrecv_replace(&value, 1, MPI_INT, 2, 1, 2, 1, WORLD, MPI_STATUS_IGNORE);
    MPI_Send(&value, 1, MPI_INT, 0, 0, WORLD);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    if (strcmp(argv[1], "race") == 0) {
        race();
    } else if (strcmp(argv[1], "operations") == 0) {
        operations();
    } else {
        for (int round = 0; round < 2 * WAYS; round++)
            random_round(round % WAYS, round / WAYS);
        blocking_exchanges();
        packing();
    }
    return MPI_Finalize();
}
