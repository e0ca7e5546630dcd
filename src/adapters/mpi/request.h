/* Requests, as the collectives need them. */
#ifndef RANKLAB_MPI_REQUEST_H
#define RANKLAB_MPI_REQUEST_H

#include "datatype.h"

/* Gets what the runner's request gave, within the wait or test that completes it. It frees `state`.
 */
typedef void request_finish(void *state, struct value result);

/* The handle of a non-blocking collective, whose request in the runner is `object`. */
MPI_Request request_of_collective(int64_t object, request_finish *finish, void *state);

/* Until the request completes, it reads or writes that memory. A write to it by the program, or a
 * use by another call that conflicts, is `buffer_in_use`. */
void request_use_buffer(MPI_Request request, struct region region, bool writes);

/* The same check for a blocking call. */
void buffer_check_free(struct region region, bool writes);

#endif
