/* What travels in front of every payload between ranks of a world. */
#ifndef RANKLAB_ENVELOPE_H
#define RANKLAB_ENVELOPE_H

#include "base/clock.h"
#include "engine/site.h"
#include "transport/message.h"

enum envelope_kind {
    ENVELOPE_DATA,
    ENVELOPE_DEATH,
    ENVELOPE_RESTART,
    ENVELOPE_RECEIPT, /* tells another worker that its awaited message is matched or lost */
};

enum {
    ENVELOPE_COLLECTIVE = 1, /* made by a collective, not by the script */
    ENVELOPE_DUPLICATE = 2,  /* made by a fault */
    ENVELOPE_DELAYED = 4,    /* takes its turn among the timers, even if overdue */
    ENVELOPE_AWAITED = 8,    /* its sender waits for it to be received */
    ENVELOPE_FROM_DAEMON = 16,
    ENVELOPE_SYNCHRONOUS = 32, /* awaited, and its loss does not release its sender */
    ENVELOPE_FROM_TASK = 64,
    ENVELOPE_BY_HAND = 128,     /* the debugger sent it */
    ENVELOPE_SESSION = 256,     /* between two ends of a simulated session */
    ENVELOPE_HANDED_OVER = 512, /* such a one, which waited at the registry */
    ENVELOPE_REGISTRY = 1024,   /* to or from the registry; no fault or event knows of it */
};

struct envelope {
    uint64_t context;
    uint64_t tag;
    nanos due; /* on the world's clock; 0 where nothing needs the time */
    site where;
    uint32_t from, to;
    uint32_t serial; /* counts the messages of the sender's worker */
    uint16_t kind;
    uint16_t flags;
};

_Static_assert(sizeof(struct envelope) == 48, "no padding may cross a socket");

/* Sets a collective's messages apart from those of the group that calls it. */
#define COLLECTIVE_CONTEXT(context) ((context) ^ UINT64_C(0xC011EC71FE5C011E))

/* A link carries several lanes in one order. Each is sent by one line of code at a time. */
static inline uint64_t envelope_lane(const struct envelope *envelope)
{
    return envelope->flags & ENVELOPE_FROM_TASK ? envelope->context | 1 : 0;
}

/* Whether a rank could receive it through `me`. */
static inline bool envelope_is_mail(const struct envelope *envelope)
{
    return envelope->kind == ENVELOPE_DATA &&
           !(envelope->flags & (ENVELOPE_SESSION | ENVELOPE_REGISTRY));
}

/* In a world, a message's `data` points just past its envelope. */
static inline struct envelope *envelope_of(const ranklab_message *message)
{
    return (struct envelope *)(void *)message->data - 1;
}

#endif
