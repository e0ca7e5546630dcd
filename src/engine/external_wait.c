#include "external_wait.h"

#include "run_queue.h"
#include "wakeups.h"

#include <stdlib.h>

/* Lives as long as the engine, since it may still be listed after an unwatch. */
struct external_wait {
    struct wakeup wakeup;
    struct watcher watcher;
    struct rank *rank;
    ranklab_transport *transport; /* retained while watched */
};

/* Runs on any thread. */
static void notify(struct watcher *watcher)
{
    struct external_wait *wait = OWNER_OF(watcher, struct external_wait, watcher);
    wakeup_post(wait->rank->engine, &wait->wakeup);
}

static void wake(struct wakeup *wakeup)
{
    const struct external_wait *wait = OWNER_OF(wakeup, struct external_wait, wakeup);
    if (wait->transport && wait->rank->state == RANK_PARKED)
        rank_wake(wait->rank);
}

bool external_wait_watch(struct rank *rank, ranklab_transport *transport)
{
    if (!rank->external) {
        if (!(rank->external = calloc(1, sizeof *rank->external)))
            return false;
        rank->external->watcher.notify = notify;
        rank->external->wakeup.run = wake;
        rank->external->rank = rank;
    }
    external_wait_unwatch(rank);
    rank->external->transport = ranklab_transport_retain(transport);
    rank->engine->external_waits++;
    transport_watch(transport, &rank->external->watcher);
    return true;
}

void external_wait_unwatch(struct rank *rank)
{
    struct external_wait *wait = rank->external;
    if (!wait || !wait->transport)
        return;
    transport_unwatch(wait->transport, &wait->watcher);
    ranklab_transport_release(wait->transport);
    wait->transport = NULL;
    rank->engine->external_waits--;
}

void external_wait_free(struct rank *rank)
{
    external_wait_unwatch(rank);
    free(rank->external);
}
