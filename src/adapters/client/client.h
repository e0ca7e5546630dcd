/* A program's side of the call protocol (docs/call-protocol.md).
 *
 * A process has one connection, and makes one call at a time: its threads must take turns. If the
 * runner goes away or memory runs out, the process ends. */
#ifndef RANKLAB_CLIENT_H
#define RANKLAB_CLIENT_H

#include "value.h"

/* The number of the handle on the whole world. */
#define CLIENT_WORLD INT64_C(0)

/* Whether a runner offers this process a connection. */
bool client_is_offered(void);

/* Takes up that offer. Returns the runner's welcome, which lasts until the next call. */
struct value client_connect(void);

/* For where several processes may have inherited the offer: false if another has claimed it. */
bool client_claim(void);

/* Writes what is still to be told, and leaves the offer to whoever claims it next. */
void client_disconnect(void);

/* The number of the place from which `call` is being made, with the return address of that call.
 * In a Python process it is the script's line. `type` says what the call sends, or is NULL. */
int64_t client_site(const void *return_address, const char *call, const char *type);

/* It lasts until the next call. A new handle or request is its number, in `results`. */
struct answer {
    struct value error;   /* nil, or a table with kind, message and that kind's fields */
    struct value results; /* a list */
    int64_t origin;       /* of the message that it took, for `describe`; else 0 */
};

/* Calls a method of a handle or a request with a list of arguments, or with NIL for none. */
struct answer client_call(int64_t site, int64_t object, const char *method, struct value arguments);

/* The process has no more use for a handle or a request. */
void client_release(int64_t object);

void client_warn(const char *kind, const char *message);

/* Ends the rank, and the process, with an error of that kind. With NULL for both, the error is the
 * last one that a call was answered with. */
_Noreturn void client_fail(int64_t site, const char *kind, const char *message);

/* For places.c: writes a record that has no answer. */
void client_tell(struct value record);

/* For client.c: another process may give the sites' numbers to other places. */
void client_forget_sites(void);

/* For client.c: tells the runner the places that led to the latest site. */
void client_tell_callers(void);

#endif
