/* Things worth a warning or a line of evidence. Those alike in kind and sites
 * are counted as one, so a loop cannot make them grow. */
#ifndef RANKLAB_REMARKS_H
#define RANKLAB_REMARKS_H

#include "engine.h"

enum remark_kind {
    REMARK_STALE_MESSAGE,    /* `other` is the receive that gave up */
    REMARK_UNWAITED_REQUEST, /* `where` made it */
    REMARK_DROPPED,          /* `where` sent it, and `other` declared the fault */
    REMARK_UNORDERED_KEYS,
    REMARK_UNEXPLORED_PENDING,
    REMARK_UNEXPLORED_SEND,
};

struct remark {
    enum remark_kind kind;
    uint32_t rank, peer;
    uint64_t tag;
    site where, other;
    uint64_t count;
};

void remark_add(struct engine *engine, struct remark remark);

/* Pushes them as a list. */
void remarks_push(lua_State *L, struct engine *engine);

#endif
