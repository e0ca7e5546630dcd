/* A request's life: made, started, settled with the runner, and completed or freed. */
#include "transfer.h"

#include <stdio.h>
#include <stdlib.h>

static struct request *newest_active;
static struct request *freed_receives; /* that have yet to deliver, linked by `older` */

struct request *request_new(struct transfer transfer, MPI_Request *handle)
{
    check_pointer(handle, "request");
    struct request *request = allocate(1, sizeof *request);
    request->transfer = transfer;
    *handle = (MPI_Request)handle_new(HANDLE_REQUEST, request); // NOLINT(performance-no-int-to-ptr)
    return request;
}

struct request *request_of(MPI_Request handle, const char *name)
{
    return handle_object(HANDLE_REQUEST, (uintptr_t)handle, name);
}

void request_activate(struct request *request, int64_t site)
{
    request->site = site;
    request->active = true;
    request->ended = request->cancelling = false;
    request->receipt = request->transfer.peer == MPI_PROC_NULL ? NOBODY_RECEIPT : EMPTY_RECEIPT;
    request->newer = NULL;
    request->older = newest_active;
    if (newest_active)
        newest_active->newer = request;
    newest_active = request;
}

static void deactivate(struct request *request)
{
    *(request->newer ? &request->newer->older : &newest_active) = request->older;
    if (request->older)
        request->older->newer = request->newer;
    request->active = false;
}

void request_start(struct request *request)
{
    const struct transfer *transfer = &request->transfer;
    request_activate(request, transfer_site(transfer));
    if (transfer->peer != MPI_PROC_NULL)
        buffers_take(&request->uses, transfer->region, transfer->mode == MODE_RECEIVE,
                     request->site);
    request->object = transfer_start(transfer, request->site);
}

MPI_Request request_of_collective(int64_t object, request_finish *finish, void *state)
{
    MPI_Request handle = MPI_REQUEST_NULL;
    struct request *request = request_new((struct transfer){.mode = MODE_COLLECTIVE}, &handle);
    request_activate(request, call_site(NULL));
    request->object = object;
    request->finish = finish;
    request->state = state;
    return handle;
}

void request_use_buffer(MPI_Request handle, struct region region, bool writes)
{
    struct request *request = request_of(handle, "request");
    buffers_take(&request->uses, region, writes, request->site);
}

bool request_poll(struct request *request)
{
    if (request->object && !request->ended)
        request->ended = value_item(ask(request->object, "test", NIL).results, 0).boolean;
    return request->ended || !request->object;
}

static void forget_object(struct request *request)
{
    client_release(request->object);
    request->object = 0;
}

void request_settle(struct request *request)
{
    enum mode mode = request->transfer.mode;
    buffers_check_unchanged(request->uses);
    buffers_give_back(&request->uses);
    if (!request->object)
        return;
    struct answer answer = {0};
    if (!request->ended || mode == MODE_RECEIVE || mode == MODE_COLLECTIVE)
        answer = ask(request->object, "wait", NIL);
    forget_object(request);
    if (mode == MODE_RECEIVE)
        request->receipt =
            transfer_deliver(&request->transfer, request->site, answer.results, answer.origin);
    else if (mode == MODE_COLLECTIVE)
        request->finish(request->state, value_item(answer.results, 0));
}

static void drop_handle(MPI_Request *handle)
{
    handle_free(HANDLE_REQUEST, (uintptr_t)*handle);
    *handle = MPI_REQUEST_NULL;
}

void request_complete(MPI_Request *handle, MPI_Status *status)
{
    struct request *request = request_of(*handle, "request");
    request_settle(request);
    status_set(status, request->receipt);
    deactivate(request);
    if (!request->persistent) {
        drop_handle(handle);
        free(request);
    }
}

void requests_deliver_freed(void)
{
    for (struct request **link = &freed_receives, *request; (request = *link);) {
        if (request_poll(request)) {
            *link = request->older;
            request_settle(request);
            free(request);
        } else {
            link = &request->older;
        }
    }
}

void requests_finalize(void)
{
    if (newest_active)
        fail("invalid_argument",
             "the request of %s is still pending\n\n"
             "  next: complete every request with a wait or a test before MPI_Finalize",
             site_text(newest_active->site));
    for (struct request *request; (request = freed_receives); free(request)) {
        freed_receives = request->older;
        request_settle(request);
    }
}

static struct request *own_request(const MPI_Request *handle)
{
    if (!handle)
        fail("invalid_argument", "request is NULL");
    struct request *request = request_of(*handle, "request");
    if (request->transfer.mode == MODE_COLLECTIVE)
        fail("invalid_argument", "the request of %s is a collective's, so it must be waited for",
             site_text(request->site));
    return request;
}

static void detach(struct request *request)
{
    ask(request->object, "detach", NIL);
    forget_object(request);
}

/* MPI allows this, and advises against it. */
static void warn_of_freed_receive(const struct request *request)
{
    char message[1024];
    (void)snprintf(message, sizeof message,
                   "MPI_Request_free frees the pending %s, so no wait can tell when its buffer is "
                   "filled",
                   site_text(request->site));
    client_warn("buffer_in_use", message);
}

int MPI_Request_free(MPI_Request *handle)
{
    ENTER();
    struct request *request = own_request(handle);
    drop_handle(handle);
    /* The program may learn of its end in other ways, so its buffer is watched no longer. */
    buffers_check_unchanged(request->uses);
    buffers_give_back(&request->uses);
    if (request->active)
        deactivate(request);
    if (request->object && request->transfer.mode == MODE_RECEIVE) {
        warn_of_freed_receive(request);
        request->older = freed_receives;
        freed_receives = request;
        return MPI_SUCCESS;
    }
    if (request->object)
        detach(request);
    free(request);
    return MPI_SUCCESS;
}

int MPI_Cancel(MPI_Request *handle)
{
    ENTER();
    struct request *request = own_request(handle);
    if (!request->active)
        fail("invalid_argument", "the request is not active");
    if (!request->object)
        return MPI_SUCCESS;
    if (request->transfer.mode == MODE_SYNCHRONOUS) {
        request->cancelling = true;
    } else if (request->transfer.mode != MODE_RECEIVE) {
        detach(request); /* as if it had been buffered, which is too late to cancel */
    } else if (value_item(ask(request->object, "cancel", NIL).results, 0).boolean) {
        request->receipt.cancelled = true;
        forget_object(request);
    }
    return MPI_SUCCESS;
}

static void start_again(const MPI_Request *handle)
{
    struct request *request = own_request(handle);
    if (!request->persistent)
        fail("invalid_argument", "the request of %s is not persistent", site_text(request->site));
    if (request->active)
        fail("invalid_argument", "the request is still active from %s", site_text(request->site));
    request_start(request);
}

int MPI_Start(MPI_Request *request)
{
    ENTER();
    start_again(request);
    return MPI_SUCCESS;
}

int MPI_Startall(int count, MPI_Request requests[])
{
    ENTER();
    check_count(count, "count");
    for (int at = 0; at < count; at++)
        start_again(requests ? &requests[at] : NULL);
    return MPI_SUCCESS;
}
