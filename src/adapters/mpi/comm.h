/* Communicators. Each is a group in the runner, which numbers its ranks in the same way. */
#ifndef RANKLAB_MPI_COMM_H
#define RANKLAB_MPI_COMM_H

#include "adapter.h"

struct comm {
    int64_t object; /* the runner's handle */
    int rank, size;
    int *world_ranks; /* by its own */
    MPI_Comm handle;
    struct attributes *attributes; /* with its name and error handler; NULL until it has any */
};

/* A communicator's memory outlives its handle, since requests may still use it. */
struct comm *comm_of(MPI_Comm handle);

/* Fails with `rank_out_of_range` unless that argument is one of its ranks. */
void comm_check_rank(const struct comm *comm, int rank, const char *name);

/* In attributes.c, for MPI_Comm_dup and MPI_Comm_free. */
void attributes_copy(struct comm *from, struct comm *to);
void attributes_delete(struct comm *comm);

#endif
