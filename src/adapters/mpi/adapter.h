/* What every MPI function of the adapter shares.
 *
 * Whatever is wrong with a call ends the rank with an error that names it, whichever error
 * handler is set. So a function that returns has succeeded, and nothing here reports failure. */
#ifndef RANKLAB_MPI_ADAPTER_H
#define RANKLAB_MPI_ADAPTER_H

#include "adapters/client/client.h"

#pragma GCC visibility push(default)
#include <mpi.h>
#pragma GCC visibility pop

/* MPI_TAG_UB, as the real MPI has it on one machine. */
#ifdef MPICH_VERSION
enum { LARGEST_TAG = (1 << 28) - 1 };
#else
enum { LARGEST_TAG = INT32_MAX };
#endif

/* The first statement of each MPI function. It refuses a call outside MPI_Init and MPI_Finalize,
 * or from two threads at once. A user's operation may call MPI again, so calls nest. */
#define ENTER()                                                                                    \
    __attribute__((cleanup(call_leave))) struct call call_frame;                                   \
    call_enter(&call_frame, __func__, __builtin_return_address(0))

struct call {
    const char *name;
    const void *return_address;
    struct call *outer;
    bool counted; /* among the calls of which only one may be made at a time */
};

void call_enter(struct call *call, const char *name, const void *return_address);
void call_leave(struct call *call);

/* Of the call that is being made. `type` is the signature of what it sends, or NULL. */
const char *call_name(void);
int64_t call_site(const char *type);

/* Asks the runner, from this call's site or from another. An error in the answer ends the rank. */
struct answer ask(int64_t object, const char *method, struct value arguments);
struct answer ask_at(int64_t site, int64_t object, const char *method, struct value arguments);

/* "MPI_Isend at ring.c:9", for one of this process's sites. The runner is asked once. */
const char *site_text(int64_t site);

/* Ends the rank. The message gains the call's name in front, and the runner adds the line. */
_Noreturn void fail(const char *kind, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Fails with `invalid_argument` if that argument is NULL, or is a count below 0. */
void check_pointer(const void *pointer, const char *name);
void check_count(int64_t count, const char *name);

/* Copies a text to the caller's buffer, with its length. Returns MPI_SUCCESS. */
int give_text(const char *text, char *place, int *length);

/* Zeroed memory, never NULL. */
void *allocate(size_t count, size_t size) __attribute__((returns_nonnull));

/* The world has no eager limit of its own, so nothing may rely on a buffer. */
bool nothing_is_buffered(void);

/* Handles. MPICH's are integers and Open MPI's are pointers; both convert to and from uintptr_t. A
 * handle is never given out twice, so the use of one that was freed is always seen. */
enum handle_kind {
    HANDLE_COMM,
    HANDLE_GROUP,
    HANDLE_DATATYPE,
    HANDLE_OP,
    HANDLE_REQUEST,
    HANDLE_MESSAGE,
    HANDLE_INFO,
    HANDLE_ERRHANDLER,
};

/* One that is not freed by MPI_Finalize gives the warning `leaked_handle`. */
uintptr_t handle_new(enum handle_kind kind, void *object);
void handle_predefine(enum handle_kind kind, uintptr_t handle, void *object);
/* Fails with `invalid_argument` for a null, freed or unknown handle. `name` is the argument's. */
void *handle_object(enum handle_kind kind, uintptr_t handle, const char *name);
/* Fails for a predefined one. The object stays the caller's. */
void handle_free(enum handle_kind kind, uintptr_t handle);

/* MPI_Init calls the first three, and MPI_Finalize the last. */
void datatypes_init(void);
void ops_init(void);
void comms_init(int world_rank, int world_size);
void requests_finalize(void);

/* Fills the buffers of freed receives that have ended. Any call may tell a program that one has. */
void requests_deliver_freed(void);

#endif
