/* Sends, receives and probes. */
#include "base/vector.h"
#include "transfer.h"

#include <stdio.h>

/* A record of the call protocol holds 1 GiB, with the call's other arguments. */
enum { LARGEST_MESSAGE = (1 << 30) - 1024 };

static struct transfer address_of(enum mode mode, int peer, int tag, MPI_Comm comm)
{
    struct transfer transfer = {.mode = mode, .comm = comm_of(comm), .peer = peer, .tag = tag};
    bool receives = mode == MODE_RECEIVE;
    if (peer != MPI_PROC_NULL && !(receives && peer == MPI_ANY_SOURCE))
        comm_check_rank(transfer.comm, peer, receives ? "source" : "dest");
    if (!(receives && tag == MPI_ANY_TAG))
        check_count(tag, "tag");
    if (tag > LARGEST_TAG)
        fail("invalid_argument", "tag is %d, and the attribute MPI_TAG_UB allows at most %d", tag,
             LARGEST_TAG);
    return transfer;
}

static struct transfer transfer_of(enum mode mode, const void *buffer, int count, MPI_Datatype type,
                                   int peer, int tag, MPI_Comm comm)
{
    struct transfer transfer = address_of(mode, peer, tag, comm);
    transfer.region = region_of(buffer, count, type, "the buffer");
    return transfer;
}

int64_t transfer_site(const struct transfer *transfer)
{
    bool receives = transfer->mode == MODE_RECEIVE;
    return call_site(receives ? NULL : datatype_signature(transfer->region.type));
}

static bool is_wildcard(const struct transfer *transfer)
{
    return transfer->peer == MPI_ANY_SOURCE || transfer->tag == MPI_ANY_TAG;
}

static struct answer ask_any(const struct transfer *transfer, int64_t site, const char *method)
{
    struct value from = transfer->peer == MPI_ANY_SOURCE ? NIL : INTEGER(transfer->peer);
    struct value tag = transfer->tag == MPI_ANY_TAG ? NIL : INTEGER(transfer->tag);
    return ask_at(site, transfer->comm->object, method, LIST(TABLE({"from", from}, {"tag", tag})));
}

static struct answer ask_receive(const struct transfer *transfer, int64_t site, bool blocks)
{
    if (is_wildcard(transfer))
        return ask_any(transfer, site, blocks ? "recv_any" : "irecv_any");
    return ask_at(site, transfer->comm->object, blocks ? "recv" : "irecv",
                  LIST(INTEGER(transfer->peer), INTEGER(transfer->tag)));
}

static void warn_of_ready_send(int64_t site)
{
    char message[1024];
    (void)snprintf(message, sizeof message,
                   "%s is wrong unless its receive is already posted, and ranklab cannot tell",
                   site_text(site));
    client_warn("unchecked_call", message);
}

static struct answer ask_send(const struct transfer *transfer, int64_t site, bool blocks)
{
    static const char *const methods[2][2] = {{"isend", "send"}, {"issend", "ssend"}};
    bool synchronous = transfer->mode == MODE_SYNCHRONOUS || nothing_is_buffered();
    size_t bytes = region_bytes(transfer->region);
    if (bytes > LARGEST_MESSAGE)
        fail("unsupported", "the message has %zu bytes, and ranklab carries under 1 GiB", bytes);
    if (transfer->mode == MODE_READY)
        warn_of_ready_send(site);
    return ask_at(site, transfer->comm->object, methods[synchronous][blocks],
                  LIST(INTEGER(transfer->peer), INTEGER(transfer->tag),
                       BYTES(region_packed(transfer->region), bytes)));
}

int64_t transfer_start(const struct transfer *transfer, int64_t site)
{
    if (transfer->peer == MPI_PROC_NULL)
        return 0;
    if (transfer->mode == MODE_BUFFERED) {
        buffered_send(transfer, site);
        return 0;
    }
    struct answer answer =
        (transfer->mode == MODE_RECEIVE ? ask_receive : ask_send)(transfer, site, false);
    return value_item(answer.results, 0).integer;
}

/* A send's site, as the runner described it. A Lua rank's has no call and no signature. */
struct origin {
    int64_t number;
    char *where, *call, *signature;
};

static char *copy_text(struct value text)
{
    return text.kind == VALUE_STRING ? memcpy(allocate(text.length + 1, 1), text.bytes, text.length)
                                     : NULL;
}

static const struct origin *origin_of(int64_t number)
{
    static VECTOR(struct origin) known;
    for (size_t at = 0; at < known.count; at++)
        if (known.items[at].number == number)
            return &known.items[at];
    struct origin *origin = VECTOR_PUSH(known);
    if (!origin)
        client_give_up("no memory for a call");
    struct value said = number ? ask(CLIENT_WORLD, "describe", LIST(INTEGER(number))).results : NIL;
    *origin = (struct origin){number, copy_text(value_item(said, 0)),
                              copy_text(value_item(said, 1)), copy_text(value_item(said, 2))};
    return origin;
}

static struct receipt receipt_of(const struct transfer *transfer, struct value results)
{
    bool named = !is_wildcard(transfer);
    return (struct receipt){named ? transfer->peer : (int)value_item(results, 1).integer,
                            named ? transfer->tag : (int)value_item(results, 2).integer,
                            value_item(results, 0).length, false};
}

static void unpack_checked(struct region region, int64_t site, struct receipt receipt,
                           const char *payload, int64_t origin_number)
{
    /* First, since the payload lasts only until the runner is asked about its origin. */
    bool fits = receipt.bytes <= region_bytes(region);
    region_unpack(region, payload, fits ? receipt.bytes : 0);
    const struct origin *origin = origin_of(origin_number);
    bool agrees = region_accepts(region, origin->signature, receipt.bytes);
    if (fits && agrees)
        return;
    char sent[1024];
    (void)snprintf(sent, sizeof sent, "%s", signature_shape(origin->signature, receipt.bytes));
    fail("message_mismatch", "rank %d's %s at %s sent %s, but %s takes %s%s\n\n  next: %s",
         receipt.source, origin->call ? origin->call : "send", origin->where ? origin->where : "?",
         sent, site_text(site), agrees ? "at most " : "", region_shape(region),
         agrees ? "the message would be truncated; compare the two counts"
                : "give both sides the same sequence of basic types");
}

struct receipt transfer_deliver(const struct transfer *transfer, int64_t site, struct value results,
                                int64_t origin)
{
    struct receipt receipt = receipt_of(transfer, results);
    unpack_checked(transfer->region, site, receipt, value_item(results, 0).bytes, origin);
    return receipt;
}

static int send_now(struct transfer transfer)
{
    if (transfer.peer == MPI_PROC_NULL)
        return MPI_SUCCESS;
    buffer_check_free(transfer.region, false);
    if (transfer.mode == MODE_BUFFERED)
        buffered_send(&transfer, transfer_site(&transfer));
    else
        ask_send(&transfer, transfer_site(&transfer), true);
    return MPI_SUCCESS;
}

static int start(struct transfer transfer, MPI_Request *request)
{
    request_start(request_new(transfer, request));
    return MPI_SUCCESS;
}

static int prepare(struct transfer transfer, MPI_Request *request)
{
    request_new(transfer, request)->persistent = true;
    return MPI_SUCCESS;
}

#define SENDS(blocking, immediate, persistent, mode)                                               \
    int blocking(const void *buf, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm)  \
    {                                                                                              \
        ENTER();                                                                                   \
        return send_now(transfer_of(mode, buf, count, type, dest, tag, comm));                     \
    }                                                                                              \
    int immediate(const void *buf, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm, \
                  MPI_Request *request)                                                            \
    {                                                                                              \
        ENTER();                                                                                   \
        return start(transfer_of(mode, buf, count, type, dest, tag, comm), request);               \
    }                                                                                              \
    int persistent(const void *buf, int count, MPI_Datatype type, int dest, int tag,               \
                   MPI_Comm comm, MPI_Request *request)                                            \
    {                                                                                              \
        ENTER();                                                                                   \
        return prepare(transfer_of(mode, buf, count, type, dest, tag, comm), request);             \
    }

SENDS(MPI_Send, MPI_Isend, MPI_Send_init, MODE_STANDARD)
SENDS(MPI_Ssend, MPI_Issend, MPI_Ssend_init, MODE_SYNCHRONOUS)
SENDS(MPI_Bsend, MPI_Ibsend, MPI_Bsend_init, MODE_BUFFERED)
SENDS(MPI_Rsend, MPI_Irsend, MPI_Rsend_init, MODE_READY)

int MPI_Recv(void *buf, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm,
             MPI_Status *status)
{
    ENTER();
    struct transfer transfer = transfer_of(MODE_RECEIVE, buf, count, type, source, tag, comm);
    status_check(status, "status");
    struct receipt receipt = NOBODY_RECEIPT;
    if (source != MPI_PROC_NULL) {
        buffer_check_free(transfer.region, true);
        int64_t site = call_site(NULL);
        struct answer answer = ask_receive(&transfer, site, true);
        receipt = transfer_deliver(&transfer, site, answer.results, answer.origin);
    }
    status_set(status, receipt);
    return MPI_SUCCESS;
}

int MPI_Irecv(void *buf, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm,
              MPI_Request *request)
{
    ENTER();
    return start(transfer_of(MODE_RECEIVE, buf, count, type, source, tag, comm), request);
}

int MPI_Recv_init(void *buf, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm,
                  MPI_Request *request)
{
    ENTER();
    return prepare(transfer_of(MODE_RECEIVE, buf, count, type, source, tag, comm), request);
}

static int exchange(struct transfer out, struct transfer in, MPI_Status *status)
{
    status_check(status, "status");
    struct request request = {.transfer = in, .site = call_site(NULL), .receipt = NOBODY_RECEIPT};
    if (in.peer != MPI_PROC_NULL)
        buffer_check_free(in.region, true);
    request.object = transfer_start(&in, request.site);
    send_now(out);
    request_settle(&request);
    status_set(status, request.receipt);
    return MPI_SUCCESS;
}

int MPI_Sendrecv(const void *sendbuf, int sendcount, MPI_Datatype sendtype, int dest, int sendtag,
                 void *recvbuf, int recvcount, MPI_Datatype recvtype, int source, int recvtag,
                 MPI_Comm comm, MPI_Status *status)
{
    ENTER();
    struct transfer out =
        transfer_of(MODE_STANDARD, sendbuf, sendcount, sendtype, dest, sendtag, comm);
    struct transfer in =
        transfer_of(MODE_RECEIVE, recvbuf, recvcount, recvtype, source, recvtag, comm);
    if (dest != MPI_PROC_NULL && source != MPI_PROC_NULL && regions_overlap(out.region, in.region))
        fail("buffer_in_use", "sendbuf and recvbuf overlap; use MPI_Sendrecv_replace");
    return exchange(out, in, status);
}

int MPI_Sendrecv_replace(void *buf, int count, MPI_Datatype type, int dest, int sendtag, int source,
                         int recvtag, MPI_Comm comm, MPI_Status *status)
{
    ENTER();
    return exchange(transfer_of(MODE_STANDARD, buf, count, type, dest, sendtag, comm),
                    transfer_of(MODE_RECEIVE, buf, count, type, source, recvtag, comm), status);
}

static bool probe(struct transfer transfer, const char *method, MPI_Status *status)
{
    status_check(status, "status");
    struct receipt receipt = NOBODY_RECEIPT;
    if (transfer.peer != MPI_PROC_NULL) {
        struct value found = value_item(ask_any(&transfer, call_site(NULL), method).results, 0);
        if (found.kind == VALUE_NIL)
            return false;
        receipt = (struct receipt){(int)value_field(found, "from").integer,
                                   (int)value_field(found, "tag").integer,
                                   (size_t)value_field(found, "bytes").integer, false};
    }
    status_set(status, receipt);
    return true;
}

int MPI_Probe(int source, int tag, MPI_Comm comm, MPI_Status *status)
{
    ENTER();
    probe(address_of(MODE_RECEIVE, source, tag, comm), "probe", status);
    return MPI_SUCCESS;
}

int MPI_Iprobe(int source, int tag, MPI_Comm comm, int *flag, MPI_Status *status)
{
    ENTER();
    check_pointer(flag, "flag");
    *flag = probe(address_of(MODE_RECEIVE, source, tag, comm), "try_probe", status);
    return MPI_SUCCESS;
}

/* A matched probe takes its message from the runner, and keeps it here. */
struct message {
    struct receipt receipt;
    int64_t origin;
    char payload[];
};

static bool take(struct transfer transfer, const char *method, MPI_Message *handle,
                 MPI_Status *status)
{
    check_pointer(handle, "message");
    if (transfer.peer == MPI_PROC_NULL) {
        *handle = MPI_MESSAGE_NO_PROC;
        return probe(transfer, method, status);
    }
    status_check(status, "status");
    struct answer answer = ask_any(&transfer, call_site(NULL), method);
    struct value payload = value_item(answer.results, 0);
    if (payload.kind != VALUE_STRING)
        return false;
    struct message *message = allocate(1, sizeof *message + payload.length);
    *message = (struct message){receipt_of(&transfer, answer.results), answer.origin};
    memcpy(message->payload, payload.bytes, payload.length);
    *handle = (MPI_Message)handle_new(HANDLE_MESSAGE, message); // NOLINT(performance-no-int-to-ptr)
    status_set(status, message->receipt);
    return true;
}

int MPI_Mprobe(int source, int tag, MPI_Comm comm, MPI_Message *message, MPI_Status *status)
{
    ENTER();
    take(address_of(MODE_RECEIVE, source, tag, comm), "recv_any", message, status);
    return MPI_SUCCESS;
}

int MPI_Improbe(int source, int tag, MPI_Comm comm, int *flag, MPI_Message *message,
                MPI_Status *status)
{
    ENTER();
    check_pointer(flag, "flag");
    *flag = take(address_of(MODE_RECEIVE, source, tag, comm), "try_recv_any", message, status);
    return MPI_SUCCESS;
}

static struct receipt receive_taken(struct region region, MPI_Message *handle)
{
    check_pointer(handle, "message");
    struct receipt receipt = NOBODY_RECEIPT;
    if (*handle != MPI_MESSAGE_NO_PROC) {
        struct message *message = handle_object(HANDLE_MESSAGE, (uintptr_t)*handle, "message");
        receipt = message->receipt;
        buffer_check_free(region, true);
        unpack_checked(region, call_site(NULL), receipt, message->payload, message->origin);
        handle_free(HANDLE_MESSAGE, (uintptr_t)*handle);
        free(message);
    }
    *handle = MPI_MESSAGE_NULL;
    return receipt;
}

int MPI_Mrecv(void *buf, int count, MPI_Datatype type, MPI_Message *message, MPI_Status *status)
{
    ENTER();
    status_check(status, "status");
    status_set(status, receive_taken(region_of(buf, count, type, "the buffer"), message));
    return MPI_SUCCESS;
}

int MPI_Imrecv(void *buf, int count, MPI_Datatype type, MPI_Message *message, MPI_Request *request)
{
    ENTER();
    struct region region = region_of(buf, count, type, "the buffer");
    struct request *made = request_new((struct transfer){.mode = MODE_RECEIVE}, request);
    request_activate(made, call_site(NULL));
    made->receipt = receive_taken(region, message);
    if (made->receipt.source != MPI_PROC_NULL)
        buffers_take(&made->uses, region, true, made->site);
    return MPI_SUCCESS;
}
