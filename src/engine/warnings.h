/* Things worth a warning or a line of evidence. Those alike in kind and sites
 * are counted as one, so a loop cannot make them grow. */
#ifndef RANKLAB_WARNINGS_H
#define RANKLAB_WARNINGS_H

#include "engine.h"

enum warning_kind {
    WARNING_STALE_MESSAGE,    /* `other` is the receive that gave up */
    WARNING_UNWAITED_REQUEST, /* `where` made it */
    WARNING_DROPPED,          /* `where` sent it, and `other` declared the fault */
    WARNING_BUSY_DAEMON,      /* `other`, if set, sent what it had yet to poll for */
    WARNING_UNORDERED_KEYS,
    WARNING_UNWAITED_WILDCARD,
    WARNING_UNWAITED_TASK,
};

struct warning {
    enum warning_kind kind;
    uint32_t rank, peer;
    uint64_t tag;
    site where, other;
    uint64_t count;
};

void warning_add(struct engine *engine, struct warning warning);

#endif
