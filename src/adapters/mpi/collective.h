/* What all collectives share. Each MPI call is one collective of the runner, which moves packed
 * data and compares the ranks' calls, roots, terms and shapes. */
#ifndef RANKLAB_MPI_COLLECTIVE_H
#define RANKLAB_MPI_COLLECTIVE_H

#include "comm.h"
#include "request.h"

/* What a rank sends or receives: nothing, one part, or a part for each rank. */
struct side {
    struct region *parts;
    int count;
    const char *name; /* of the buffer argument */
};

struct side side_whole(const void *buffer, int64_t count, MPI_Datatype type, const char *name);
struct side side_even(const struct comm *comm, const void *buffer, int count, MPI_Datatype type,
                      const char *name);
/* With no `displacements`, each part follows the one before it. */
struct side side_varied(const struct comm *comm, const void *buffer, const int counts[],
                        const int displacements[], MPI_Datatype type, const char *name);
struct side side_typed(const struct comm *comm, const void *buffer, const int counts[],
                       const int offsets[], const MPI_Datatype types[], const char *name);
/* Those of its parts, as a side of their own. */
struct side side_slice(struct side side, int first, int count);

/* The same memory in as few regions as can be. The caller frees its parts. */
struct side side_joined(struct side side);

/* Fails if the call would write a byte twice, or one that it reads. */
void sides_check_apart(struct side send, struct side receive, bool in_place);

enum pattern { BARRIER, BROADCAST, GATHER, SCATTER, ALLGATHER, ALLTOALL };

struct collective {
    enum pattern pattern;
    const struct comm *comm;
    int root;
    struct side send, receive;
    bool in_place;
    /* What the ranks must agree on, from `terms_add` or NULL: what is done, and to what data. */
    char *terms, *shape;
    /* A reduction combines what the first `operands` ranks sent into its one receiving part. */
    const struct op *op;
    int operands;
};

struct collective collective_with_root(enum pattern pattern, MPI_Comm comm, int root);

/* In place of the pointer to a request. */
extern MPI_Request *const BLOCKING;

/* Makes the call, or starts it. It frees the sides and the texts. */
int collective_run(struct collective collective, MPI_Request *request);

/* A non-blocking barrier, for a call that has its own work to `finish`. */
MPI_Request collective_start_barrier(const struct comm *comm, request_finish *finish, void *state);

/* A barrier at which the ranks compare their terms, which it frees. */
void collective_agree(const struct comm *comm, char *terms);

/* Gives every rank's bytes, in order. The caller frees them. */
void *collective_share(const struct comm *comm, const void *bytes, size_t length);

/* Adds words to the terms, which may be NULL, and after them numbers, as in "dims 2, 3". */
char *terms_add(char *terms, const char *words, const int *numbers, int count);

#endif
