/* The library's errors, and the words for those that more than one file raises. */
#include "error.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const char *ranklab_version(void)
{
    return RANKLAB_VERSION;
}

const char *ranklab_status_name(ranklab_status status)
{
    static const char *const names[] = {
        [RANKLAB_OK] = "ok",
        [RANKLAB_RANK_OUT_OF_RANGE] = "rank_out_of_range",
        [RANKLAB_SELF_SEND] = "self_send",
        [RANKLAB_RECV_TIMEOUT] = "recv_timeout",
        [RANKLAB_WORLD_SIZE_MISMATCH] = "world_size_mismatch",
        [RANKLAB_DUPLICATE_RANK] = "duplicate_rank",
        [RANKLAB_INVALID_PEERS] = "invalid_peers",
        [RANKLAB_MALFORMED_FRAME] = "malformed_frame",
        [RANKLAB_IO] = "io",
        [RANKLAB_PEER_LOST] = "peer_lost",
        [RANKLAB_TOO_LARGE] = "too_large",
        [RANKLAB_INVALID_ARGUMENT] = "invalid_argument",
        [RANKLAB_NO_MEMORY] = "no_memory",
    };
    return (size_t)status < sizeof names / sizeof *names ? names[status] : "unknown";
}

void text_append(char *text, size_t capacity, const char *format, ...)
{
    size_t used = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text + used, capacity - used, format, arguments);
    va_end(arguments);
}

PRINTF_LIKE(3, 0)
static void fill(ranklab_error *error, ranklab_status kind, const char *format, va_list arguments)
{
    *error = (ranklab_error){.kind = kind, .rank = RANKLAB_NO_RANK, .peer = RANKLAB_NO_RANK};
    (void)vsnprintf(error->message, sizeof error->message, format, arguments);
}

ranklab_status error_set(ranklab_error *error, ranklab_status kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (error)
        fill(error, kind, format, arguments);
    va_end(arguments);
    return kind;
}

ranklab_status error_with_reason(ranklab_error *error, ranklab_status kind, const char *format, ...)
{
    if (!error)
        return kind;
    va_list arguments;
    va_start(arguments, format);
    fill(error, kind, format, arguments);
    va_end(arguments);
    APPEND(error->reason, "%s", error->message);
    return kind;
}

ranklab_status error_system(ranklab_error *error, int code, const char *action)
{
    return error_with_reason(error, code == ENOMEM ? RANKLAB_NO_MEMORY : RANKLAB_IO,
                             "cannot %s: %s", action, ERRNO_TEXT(code));
}

ranklab_status error_no_memory(ranklab_error *error, const char *what)
{
    return error_set(error, RANKLAB_NO_MEMORY, "there is not enough memory for %s", what);
}

ranklab_status error_null_argument(ranklab_error *error, const char *name)
{
    return error_set(error, RANKLAB_INVALID_ARGUMENT, "%s must not be NULL", name);
}

ranklab_status error_rank_out_of_range(ranklab_error *error, int64_t rank, int64_t size)
{
    error_set(error, RANKLAB_RANK_OUT_OF_RANGE,
              "rank %" PRId64 " is outside a world of size %" PRId64 " (ranks 0 to %" PRId64 ")",
              rank, size, size - 1);
    if (error) {
        error->rank = rank;
        error->size = size;
    }
    return RANKLAB_RANK_OUT_OF_RANGE;
}

ranklab_status error_self_send(ranklab_error *error, int64_t rank)
{
    error_set(error, RANKLAB_SELF_SEND, "rank %" PRId64 " cannot send to itself", rank);
    if (error)
        error->rank = rank;
    return RANKLAB_SELF_SEND;
}

ranklab_status error_too_large(ranklab_error *error, const char *what, const char *limit_name,
                               uint64_t limit, uint64_t actual)
{
    error_set(error, RANKLAB_TOO_LARGE, "%s, %" PRIu64 ", is over %s of %" PRIu64, what, actual,
              limit_name, limit);
    if (error) {
        error->limit = limit;
        error->actual = actual;
    }
    return RANKLAB_TOO_LARGE;
}

ranklab_status error_payload_too_large(ranklab_error *error, uint64_t limit, uint64_t actual)
{
    return error_too_large(error, "the payload's length in bytes", "the max_payload", limit,
                           actual);
}

ranklab_status error_size_mismatch(ranklab_error *error, const char *session, uint64_t expected,
                                   uint64_t actual, int64_t rank)
{
    if (!error)
        return RANKLAB_WORLD_SIZE_MISMATCH;
    char who[32] = "";
    if (rank == RANKLAB_NO_RANK)
        APPEND(who, "a newcomer");
    else
        APPEND(who, "rank %" PRId64, rank);
    error_set(error, RANKLAB_WORLD_SIZE_MISMATCH,
              "%s believes in a world of size %" PRIu64 ", but session '%.255s' has size %" PRIu64,
              who, actual, session, expected);
    APPEND(error->session, "%s", session);
    error->expected = expected;
    error->actual = actual;
    error->rank = rank;
    return RANKLAB_WORLD_SIZE_MISMATCH;
}

ranklab_status error_duplicate_rank(ranklab_error *error, const char *session, int64_t rank)
{
    error_set(error, RANKLAB_DUPLICATE_RANK,
              "rank %" PRId64 " is already claimed in session '%.255s'", rank, session);
    if (error) {
        APPEND(error->session, "%s", session);
        error->rank = rank;
    }
    return RANKLAB_DUPLICATE_RANK;
}

ranklab_status check_world_size(int64_t size, ranklab_error *error)
{
    if (size < 1)
        return error_with_reason(error, RANKLAB_INVALID_PEERS,
                                 "a world needs at least one rank, but its size is %" PRId64, size);
    if (size > RANKLAB_MAX_WORLD_SIZE)
        return error_too_large(error, "the world's size", "the limit", RANKLAB_MAX_WORLD_SIZE,
                               (uint64_t)size);
    return RANKLAB_OK;
}

ranklab_status check_seconds(const char *name, double seconds, ranklab_error *error)
{
    if (seconds >= 0)
        return RANKLAB_OK;
    return error_set(error, RANKLAB_INVALID_ARGUMENT, "%s must be 0 or more seconds, not %g", name,
                     seconds);
}
