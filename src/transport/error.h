/* Filling in a ranklab_error. Every function accepts a NULL error and returns the kind. */
#ifndef RANKLAB_ERROR_H
#define RANKLAB_ERROR_H

#include "embedding.h"

#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

/* Resets every field, so set the kind's own afterwards. */
ranklab_status error_set(ranklab_error *error, ranklab_status kind, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* The same, for the kinds whose `reason` is their whole message. */
ranklab_status error_with_reason(ranklab_error *error, ranklab_status kind, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* A failed system call, as RANKLAB_IO or RANKLAB_NO_MEMORY: "cannot <action>: <why>". */
ranklab_status error_system(ranklab_error *error, int code, const char *action);

ranklab_status error_no_memory(ranklab_error *error, const char *what);
ranklab_status error_null_argument(ranklab_error *error, const char *name);
ranklab_status error_too_large(ranklab_error *error, const char *what, const char *limit_name,
                               uint64_t limit, uint64_t actual);
ranklab_status error_size_mismatch(ranklab_error *error, const char *session, uint64_t expected,
                                   uint64_t actual, int64_t rank);
ranklab_status error_duplicate_rank(ranklab_error *error, const char *session, int64_t rank);

/* RANKLAB_OK if a world can have `size` ranks. */
ranklab_status check_world_size(int64_t size, ranklab_error *error);
/* RANKLAB_OK unless `seconds` is negative or NaN. */
ranklab_status check_seconds(const char *name, double seconds, ranklab_error *error);

/* Appends to the string in `text`, cutting what does not fit. */
void text_append(char *text, size_t capacity, const char *format, ...) PRINTF_LIKE(3, 4);
#define APPEND(array, ...) text_append(array, sizeof(array), __VA_ARGS__)

/* A thread-safe strerror, valid until the end of the enclosing block. */
#define ERRNO_TEXT(code) strerror_r(code, (char[96]){0}, 96)

#endif
