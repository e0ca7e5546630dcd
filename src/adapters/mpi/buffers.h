/* The memory that pending requests own. */
#ifndef RANKLAB_MPI_BUFFERS_H
#define RANKLAB_MPI_BUFFERS_H

#include "datatype.h"

/* A list of one request's uses, which is NULL at first. */
struct use;

/* Fails with `buffer_in_use` if another request's use conflicts. `site` started this request. */
void buffers_take(struct use **uses, struct region region, bool writes, int64_t site);

/* Fails with `buffer_in_use` if the memory has changed since it was taken. */
void buffers_check_unchanged(const struct use *uses);

void buffers_give_back(struct use **uses);

#endif
