#include "external_wait.h"

#include "proxy.h"
#include "scheduler.h"

#include <stdlib.h>

/* Lives as long as the engine, since it may still be listed after an unwatch. */
struct external_wait {
    struct watcher watcher;
    struct rank *rank;
    ranklab_transport *transport; /* retained while watched */
    struct external_wait *next_signalled;
    atomic_bool listed;
};

/* Runs on any thread. */
static void notify(struct watcher *watcher)
{
    struct external_wait *wait = (struct external_wait *)watcher;
    struct engine *engine = wait->rank->engine;
    if (atomic_exchange(&wait->listed, true))
        return;
    wait->next_signalled = atomic_load(&engine->signalled);
    while (!atomic_compare_exchange_weak(&engine->signalled, &wait->next_signalled, wait))
        continue;
    transport_wake(engine->mesh.transport);
}

bool external_wait_watch(struct rank *rank, ranklab_transport *transport)
{
    if (!rank->external) {
        if (!(rank->external = calloc(1, sizeof *rank->external)))
            return false;
        rank->external->watcher.notify = notify;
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

void external_wait_wake_signalled(struct engine *engine)
{
    if (engine->proxies)
        proxies_wake_signalled(engine);
    if (!atomic_load_explicit(&engine->signalled, memory_order_relaxed))
        return;
    for (struct external_wait *wait = atomic_exchange(&engine->signalled, NULL), *next; wait;
         wait = next) {
        next = wait->next_signalled;
        atomic_store(&wait->listed, false);
        if (wait->transport && wait->rank->state == RANK_PARKED)
            scheduler_wake(wait->rank);
    }
}

void external_wait_free(struct rank *rank)
{
    external_wait_unwatch(rank);
    free(rank->external);
}
