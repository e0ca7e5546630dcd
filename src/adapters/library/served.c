/* Opening, sending and closing. */
#include "served.h"

#include "adapters/client/python.h"
#include "transport/tcp/options.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/single_threaded.h>
#include <sys/stat.h>
#include <unistd.h>

/* A record holds a little more than its payload. */
#define LARGEST_SEND (RANKLAB_DEFAULT_MAX_PAYLOAD - 64)

/* The process that is using the connection. A child inherits its parent's number. */
static _Atomic pid_t holder;

/* As a port has one listener, the connection has one user among all that inherited it. */
static bool claim(void)
{
    if (atomic_exchange(&holder, getpid()) == getpid())
        return false;
    if (client_claim())
        return true;
    holder = 0;
    return false;
}

static void give_back(void)
{
    client_disconnect();
    holder = 0;
}

bool served_is_alone(void)
{
    struct stat threads; /* it has a link for each, and two more */
    return __libc_single_threaded ||
           (stat("/proc/self/task", &threads) == 0 && threads.st_nlink == 3);
}

ranklab_status served_enter(struct served *served, const void *caller, const char *call,
                            int64_t *site, ranklab_error *error)
{
    if (served->process != getpid())
        return error_set(error, RANKLAB_INVALID_ARGUMENT,
                         "process %d opened this transport, and no handle survives fork",
                         (int)served->process);
    /* Python's lock comes first, since another thread may hold it while it waits for ours. */
    int python = python_lock();
    lock_acquire(&served->lock);
    *site = client_site(caller, call, NULL);
    python_unlock(python);
    return RANKLAB_OK;
}

static ranklab_status send_message(ranklab_transport *transport, const struct call *call,
                                   uint32_t peer, const struct outgoing *outgoing,
                                   ranklab_error *error)
{
    struct served *served = served_of(transport);
    uint64_t limit = served->max_payload < LARGEST_SEND ? served->max_payload : LARGEST_SEND;
    if (outgoing->body_length > limit)
        return error_payload_too_large(error, limit, outgoing->body_length);
    int64_t site = 0;
    ranklab_status status = served_enter(served, call->caller, call->name, &site, error);
    if (status != RANKLAB_OK)
        return status;
    /* A send that blocked would hold up the other threads. */
    bool detached = served->sends_block && !served_is_alone();
    struct answer answer = client_call(site, CLIENT_WORLD, detached ? "isend" : "send",
                                       LIST(INTEGER(peer), INTEGER((int64_t)outgoing->tag),
                                            BYTES(outgoing->body, outgoing->body_length)));
    if (answer.error.kind != VALUE_NIL)
        client_fail(site, NULL, NULL);
    if (detached) {
        int64_t request = value_item(answer.results, 0).integer;
        client_call(site, request, "detach", NIL);
        client_release(request);
    }
    lock_release(&served->lock);
    return RANKLAB_OK;
}

static void close_served(ranklab_transport *transport)
{
    struct served *served = served_of(transport);
    if (served->process == getpid())
        give_back();
    mailbox_clear(&served->kept);
    free(served->excesses);
    free(served);
}

static const struct transport_kind served_kind = {
    .served_send = send_message, .served_receive = served_receive, .close = close_served};

static ranklab_status refuse_second(const char *address, ranklab_error *error)
{
    error_set(error, RANKLAB_IO, "cannot listen on %s: %s", address, ERRNO_TEXT(EADDRINUSE));
    if (error) {
        APPEND(error->reason, "%s", ERRNO_TEXT(EADDRINUSE));
        APPEND(error->address, "%s", address);
    }
    return RANKLAB_IO;
}

static ranklab_status connect_rank(const ranklab_tcp_options *options, const char *address,
                                   ranklab_transport **transport, ranklab_error *error)
{
    if (!claim())
        return refuse_second(address, error);
    bool tight = options->max_payload < RANKLAB_DEFAULT_MAX_PAYLOAD ||
                 options->max_queued < RANKLAB_DEFAULT_MAX_QUEUED;
    struct served *served = calloc(1, sizeof *served);
    struct excess *excesses = tight ? calloc((size_t)options->size, sizeof *excesses) : NULL;
    if (!served || (tight && !excesses)) {
        free(served);
        free(excesses);
        give_back();
        return error_no_memory(error, "a transport");
    }
    (void)python_is_loaded(); /* the first look is for one thread */
    struct value welcome = client_connect();
    served->transport = (ranklab_transport){.kind = &served_kind,
                                            .address = served->address,
                                            .rank = (uint32_t)options->rank,
                                            .size = (uint32_t)options->size,
                                            .references = 1};
    APPEND(served->address, "%s", address);
    served->process = getpid();
    served->simulated = value_field(welcome, "simulated").boolean;
    served->sends_block = value_field(welcome, "buffered").boolean;
    served->max_payload = options->max_payload;
    served->max_queued = options->max_queued;
    served->excesses = excesses;
    *transport = &served->transport;
    return RANKLAB_OK;
}

bool served_open(const ranklab_tcp_options *given, ranklab_transport **transport,
                 ranklab_status *status, ranklab_error *error)
{
    const char *offered = getenv("RANKLAB_ENTRY"); // NOLINT(concurrency-mt-unsafe): none is set
    if (!offered || !client_is_offered())
        return false;
    ranklab_tcp_options options;
    struct peer_table table = {0};
    *status = tcp_options_resolve(given, &options, &table, error);
    if (*status != RANKLAB_OK)
        return true;
    /* A launcher may have changed the variables, for a job of its own. */
    char entry[2 * ADDRESS_CAPACITY] = "";
    APPEND(entry, "%" PRId64 "=%s", options.rank, table.entries[options.rank]);
    bool is_served = given->rank == RANKLAB_NO_RANK && !given->peers && !given->master_addr &&
                     !given->listener && strcmp(entry, offered) == 0;
    if (is_served) {
        *status = connect_rank(&options, table.entries[options.rank], transport, error);
    } else if (claim()) {
        client_tell(LIST(value_text("wire")));
        give_back();
    }
    peer_table_free(&table);
    return is_served;
}
