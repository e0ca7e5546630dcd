#include "comm.h"

void attributes_copy(struct comm *from, struct comm *to)
{
    (void)from, (void)to;
}

void attributes_delete(struct comm *comm)
{
    (void)comm;
}
