/* Point-to-point cases for two ranks. The argument picks one. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define IS(name) (strcmp(argv[1], name) == 0)

static int rank, peer, data[512], into[512];
static MPI_Request requests[2];
static MPI_Status status;

static int draw(unsigned below)
{
    static unsigned state = 1;
    state = state * 1103515245 + 12345;
    return (int)((state >> 16) % below);
}

static void show(const char *title)
{
    unsigned sum = 0;
    int count;
    for (int at = 0; at < 512; at++)
        sum = sum * 31 + into[at];
    MPI_Get_count(&status, MPI_INT, &count);
    printf("%s %u %d %d %d\n", title, sum, status.MPI_SOURCE, status.MPI_TAG, count);
}

static void random_types(void)
{
    for (int round = 0; round < 40; round++) {
        MPI_Datatype inner, outer;
        int count = 1 + draw(3), length = 1 + draw(3), size;
        MPI_Type_vector(count, length, length + draw(3), MPI_INT, &inner);
        int lengths[] = {1 + draw(2), draw(3)}, places[] = {3 + draw(2), draw(2)};
        MPI_Type_indexed(2, lengths, places, inner, &outer);
        MPI_Type_commit(&outer);
        MPI_Type_size(outer, &size);
        MPI_Sendrecv(data, 2, outer, peer, 1, into, 512, MPI_INT, peer, 1, WORLD, &status);
        show("packed");
        MPI_Sendrecv(data, size / 4 + 1, MPI_INT, peer, 2, into, 2, outer, peer, 2, WORLD, &status);
        show("spread");
        MPI_Type_free(&inner);
        MPI_Type_free(&outer);
    }
}

static void modes(void)
{
    static char room[1000];
    int flag, index;
    void *address;
    MPI_Message message;
    MPI_Buffer_attach(room, sizeof room);
    MPI_Bsend(data, 3, MPI_INT, peer, 3, WORLD);
    MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
    show("probe");
    MPI_Mprobe(peer, 3, WORLD, &message, &status);
    MPI_Mrecv(into, 9, MPI_INT, &message, &status);
    show("matched");
    MPI_Buffer_detach(&address, &index);
    MPI_Recv_init(into, 9, MPI_INT, MPI_ANY_SOURCE, 4, WORLD, &requests[0]);
    MPI_Ssend_init(data + 7, 5, MPI_INT, peer, 4, WORLD, &requests[1]);
    for (int round = 0; round < 3; round++) {
        MPI_Status statuses[2];
        MPI_Startall(2, requests);
        for (flag = 0; round == 1 && !flag;)
            MPI_Testall(2, requests, &flag, statuses);
        for (int left = 2; round == 2 && left; left--) {
            MPI_Waitany(2, requests, &index, &status);
            statuses[index] = status;
        }
        if (round == 0)
            MPI_Waitall(2, requests, statuses);
        status = statuses[0];
        show("persistent");
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    MPI_Irecv(into, 1, MPI_INT, peer, 5, WORLD, requests);
    MPI_Cancel(requests);
    MPI_Wait(requests, &status);
    MPI_Test_cancelled(&status, &flag);
    printf("cancelled %d\n", flag);
    MPI_Irecv(into + 100, 4, MPI_INT, peer, 6, WORLD, requests);
    MPI_Request_free(requests);
    MPI_Ssend(data, 4, MPI_INT, peer, 6, WORLD);
    MPI_Sendrecv_replace(into, 2, MPI_INT, peer, 7, peer, 7, WORLD, &status);
    show("freed");
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    peer = !rank;
    for (int at = 0; at < 512; at++)
        data[at] = 1000 * rank + at;
    if (IS("correct")) {
        random_types();
        modes();
    } else if (rank > 0) {
        MPI_Send(data, 4, MPI_INT, 0, 0, WORLD); /* the sender */
    } else if (IS("truncated")) {
        MPI_Recv(into, 3, MPI_INT, 1, 0, WORLD, &status); /* too short */
    } else if (IS("type")) {
        MPI_Recv(into, 4, MPI_FLOAT, 1, 0, WORLD, &status); /* another type */
    } else if (IS("tag")) {
        int *largest, found;
        MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &largest, &found);
        MPI_Iprobe(1, *largest, WORLD, &found, &status);
        MPI_Send(data, 1, MPI_INT, 1, (int)(*largest + 1U), WORLD); /* past the bound */
    } else if (IS("overflow")) {
        MPI_Buffer_attach(into, 8);
        MPI_Bsend(data, 4, MPI_INT, 1, 0, WORLD); /* no room */
    } else {
        MPI_Irecv(into, 4, MPI_INT, 1, 0, WORLD, requests); /* the owner */
        if (IS("overlap"))
            MPI_Recv(into + 3, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE); /* overlaps */
        into[2] += IS("written");
        if (IS("freed"))
            MPI_Request_free(requests);
        else if (!IS("pending"))
            MPI_Wait(requests, &status); /* the wait */
    }
    return MPI_Finalize();
}
