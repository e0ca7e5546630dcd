/* Runs a collective, blocking or not.
 *
 * The runner compares a reduction's counts and types, which must be the same everywhere. Those of
 * other calls may differ, as MPI_PACKED does from what it holds, so each receiver checks them. For
 * that a part starts with two texts, each ended by a zero: its signature and the sender's site. */
#include "collective.h"

#include <stdio.h>
#include <stdlib.h>

static const char *const PATTERNS[] = {"barrier", "broadcast", "gather",
                                       "scatter", "allgather", "alltoall"};

enum { SIGNATURE, SITE, TEXTS };

static MPI_Request no_request;
MPI_Request *const BLOCKING = &no_request;

struct started {
    struct collective collective;
    int64_t site;
};

static void append_text(struct buffer *buffer, const char *text)
{
    size_t length = strlen(text) + 1;
    buffer_reserve(buffer, length);
    memcpy(buffer->bytes + buffer->length, text, length);
    buffer->length += length;
}

/* The values point into `packed`. The caller frees both. */
static struct value *pack_parts(const struct started *call, struct buffer *packed)
{
    struct side send = call->collective.send;
    struct value *parts = allocate((size_t)send.count + 1, sizeof *parts);
    buffer_reserve(packed, 1);
    for (int at = 0; at < send.count; at++) {
        size_t start = packed->length, bytes = region_bytes(send.parts[at]);
        if (!call->collective.op) {
            append_text(packed, datatype_signature(send.parts[at].type));
            append_text(packed, site_text(call->site));
        }
        buffer_reserve(packed, bytes);
        region_pack(send.parts[at], packed->bytes + packed->length);
        packed->length += bytes;
        parts[at] = BYTES(NULL, packed->length - start);
    }
    const char *next = packed->bytes;
    for (int at = 0; at < send.count; next += parts[at++].length)
        parts[at].bytes = next;
    return parts;
}

static _Noreturn void refuse_damage(int sender)
{
    fail("malformed_frame", "what rank %d sent was damaged on its way", sender);
}

static void receive_part(const struct started *call, struct region to, struct value part,
                         int sender)
{
    const char *texts[TEXTS];
    for (int at = 0; at < TEXTS; at++) {
        const char *end = part.length > 0 ? memchr(part.bytes, 0, part.length) : NULL;
        if (!end)
            refuse_damage(sender);
        texts[at] = part.bytes;
        part = BYTES(end + 1, part.length - (size_t)(end + 1 - part.bytes));
    }
    if (part.length != region_bytes(to) ||
        (part.length > 0 && !region_accepts(to, texts[SIGNATURE], part.length))) {
        /* Asking for this rank's own site ends the life of the answer. */
        char sent[1024], from[1024];
        (void)snprintf(sent, sizeof sent, "%s", signature_shape(texts[SIGNATURE], part.length));
        (void)snprintf(from, sizeof from, "%s", texts[SITE]);
        const struct comm *comm = call->collective.comm;
        fail("collective_mismatch",
             "on %s, rank %d sends %s (%s), but rank %d receives %s from it (%s); make the counts "
             "and types agree",
             comm->name, sender, sent, from, comm->rank, region_shape(to), site_text(call->site));
    }
    region_unpack(to, part.bytes, part.length);
}

/* From left to right, so that the result is the same on every rank and in every run. */
static void receive_reduced(const struct collective *collective, struct value result)
{
    struct region to = collective->receive.parts[0];
    size_t bytes = region_bytes(to);
    /* A copy, since a user's operation may make calls that end the life of the answer. */
    char *operands = allocate((size_t)collective->operands, bytes), *total = operands;
    for (int rank = 0; rank < collective->operands; rank++) {
        struct value operand = value_item(result, (size_t)rank);
        if (operand.kind != VALUE_STRING || operand.length != bytes)
            refuse_damage(rank);
        memcpy(operands + (size_t)rank * bytes, operand.bytes, bytes);
    }
    for (int rank = 1; rank < collective->operands && bytes > 0; rank++, total += bytes)
        op_apply(collective->op, to.type, to.count, total, total + bytes);
    region_unpack(to, total, bytes);
    free(operands);
}

static void complete(void *state, struct value result)
{
    struct started *call = state;
    const struct collective *collective = &call->collective;
    struct side receive = collective->receive;
    bool from_root = collective->pattern == BROADCAST || collective->pattern == SCATTER;
    for (int at = 0; at < receive.count; at++) {
        if (collective->op)
            receive_reduced(collective, result);
        else if (from_root)
            receive_part(call, receive.parts[at], result, collective->root);
        else
            receive_part(call, receive.parts[at], value_item(result, (size_t)at), at);
    }
    free(collective->send.parts);
    free(receive.parts);
    free(call);
}

/* Gives a request, or the result. */
static struct value enter(const struct collective *collective, struct value value, bool async)
{
    enum pattern pattern = collective->pattern;
    bool rooted = pattern == BROADCAST || pattern == GATHER || pattern == SCATTER;
    struct value options =
        TABLE({"value", value}, {"root", rooted ? INTEGER(collective->root) : NIL},
              {"op", value_text(collective->terms)}, {"shape", value_text(collective->shape)},
              {"synchronous", BOOLEAN(nothing_is_buffered())}, {"async", BOOLEAN(async)});
    struct value arguments = LIST(value_text(PATTERNS[pattern]), options);
    return value_item(ask(collective->comm->object, "collective", arguments).results, 0);
}

/* Checks that no request is using that memory, or with a request, gives it the use. */
static void claim(struct side side, bool writes, const MPI_Request *request)
{
    struct side joined = side_joined(side);
    for (int at = 0; at < joined.count; at++) {
        if (request)
            request_use_buffer(*request, joined.parts[at], writes);
        else
            buffer_check_free(joined.parts[at], writes);
    }
    free(joined.parts);
}

struct collective collective_with_root(enum pattern pattern, MPI_Comm comm, int root)
{
    struct collective collective = {.pattern = pattern, .comm = comm_of(comm), .root = root};
    comm_check_rank(collective.comm, root, "root");
    return collective;
}

int collective_run(struct collective collective, MPI_Request *request)
{
    check_pointer(request, "request");
    sides_check_apart(collective.send, collective.receive, collective.in_place);
    claim(collective.send, false, NULL);
    claim(collective.receive, true, NULL);

    struct started *call = allocate(1, sizeof *call);
    *call = (struct started){collective, call_site(NULL)};
    struct buffer packed = {0};
    struct value *parts = pack_parts(call, &packed);
    bool to_each = collective.pattern == SCATTER || collective.pattern == ALLTOALL;
    struct value sent = to_each ? ITEMS(parts, (size_t)collective.send.count) : parts[0];
    struct value result = enter(&collective, sent, request != BLOCKING);
    free(parts);
    free(packed.bytes);
    free(collective.terms);
    free(collective.shape);

    if (request == BLOCKING) {
        complete(call, result);
    } else {
        *request = request_of_collective(result.integer, complete, call);
        claim(collective.send, false, request);
        claim(collective.receive, true, request);
    }
    return MPI_SUCCESS;
}

MPI_Request collective_start_barrier(const struct comm *comm, request_finish *finish, void *state)
{
    struct collective barrier = {.pattern = BARRIER, .comm = comm};
    return request_of_collective(enter(&barrier, NIL, true).integer, finish, state);
}

void collective_agree(const struct comm *comm, char *terms)
{
    (void)enter(&(struct collective){BARRIER, comm, .terms = terms}, NIL, false);
    free(terms);
}

void *collective_share(const struct comm *comm, const void *bytes, size_t length)
{
    struct collective share = {.pattern = ALLGATHER, .comm = comm};
    struct value result = enter(&share, BYTES(bytes, length), false);
    char *all = allocate((size_t)comm->size, length);
    for (int rank = 0; rank < comm->size; rank++) {
        struct value part = value_item(result, (size_t)rank);
        if (part.kind != VALUE_STRING || part.length != length)
            refuse_damage(rank);
        memcpy(all + (size_t)rank * length, part.bytes, length);
    }
    return all;
}

char *terms_add(char *terms, const char *words, const int *numbers, int count)
{
    size_t room =
        (terms ? strlen(terms) : 0) + strlen(words) + (size_t)count * sizeof ", -2147483648" + 2;
    char *longer = allocate(room, 1);
    size_t length =
        (size_t)snprintf(longer, room, "%s%s%s", terms ? terms : "", terms ? " " : "", words);
    for (int at = 0; at < count; at++)
        length +=
            (size_t)snprintf(longer + length, room - length, at ? ", %d" : " %d", numbers[at]);
    free(terms);
    return longer;
}
