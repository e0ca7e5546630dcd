/* Point-to-point messages and their requests, for the files that start and complete them. */
#ifndef RANKLAB_MPI_TRANSFER_H
#define RANKLAB_MPI_TRANSFER_H

#include "buffers.h"
#include "comm.h"
#include "request.h"

enum mode {
    MODE_STANDARD,
    MODE_READY,
    MODE_SYNCHRONOUS,
    MODE_BUFFERED,
    MODE_RECEIVE,
    MODE_COLLECTIVE
};

/* The checked arguments of a send or a receive. */
struct transfer {
    enum mode mode;
    struct region region;
    const struct comm *comm;
    int peer, tag;
};

/* What a status says. */
struct receipt {
    int source, tag;
    size_t bytes;
    bool cancelled;
};

#define EMPTY_RECEIPT ((struct receipt){MPI_ANY_SOURCE, MPI_ANY_TAG, 0, false})
#define NOBODY_RECEIPT ((struct receipt){MPI_PROC_NULL, MPI_ANY_TAG, 0, false})

struct request {
    struct transfer transfer;
    int64_t site;   /* that started it */
    int64_t object; /* the runner's request, or 0 once that has no more to give */
    bool persistent, active;
    bool ended;      /* in the runner, so a wait there returns at once */
    bool cancelling; /* a synchronous send, which cannot be taken back */
    bool listed;     /* while a list is checked for one that is in it twice */
    struct receipt receipt;
    struct use *uses;
    request_finish *finish;
    void *state;
    struct request *older, *newer; /* among the active */
};

/* In messages.c. The first returns the runner's request, or 0 if it is complete already. */
int64_t transfer_start(const struct transfer *transfer, int64_t site);
int64_t transfer_site(const struct transfer *transfer);
/* `results` are those of the runner's receive. */
struct receipt transfer_deliver(const struct transfer *transfer, int64_t site, struct value results,
                                int64_t origin);

/* In buffered_sends.c. */
void buffered_send(const struct transfer *transfer, int64_t site);

/* In requests.c. A new one is inactive. */
struct request *request_new(struct transfer transfer, MPI_Request *handle);
struct request *request_of(MPI_Request handle, const char *name);
void request_activate(struct request *request, int64_t site);
void request_start(struct request *request);
/* Whether it has ended in the runner. */
bool request_poll(struct request *request);
/* Waits for it, delivers what it received, and gives its buffers back. */
void request_settle(struct request *request);
/* Settles it, and then frees it unless it is persistent. */
void request_complete(MPI_Request *handle, MPI_Status *status);

/* In statuses.c. */
void status_check(const MPI_Status *status, const char *name);
void status_set(MPI_Status *status, struct receipt receipt);
void status_set_empty(MPI_Status *status);

#endif
