#include "foreign.h"

#include "scheduler.h"
#include "stand_in.h"

#include <stdlib.h>

/* Lives as long as the engine, since it may still be listed after an unwatch. */
struct foreign_wait {
    struct watcher watcher;
    struct rank *rank;
    ranklab_transport *transport; /* retained while watched */
    struct foreign_wait *next_signalled;
    atomic_bool listed;
};

/* Runs on any thread. */
static void notify(struct watcher *watcher)
{
    struct foreign_wait *wait = (struct foreign_wait *)watcher;
    struct engine *engine = wait->rank->engine;
    if (atomic_exchange(&wait->listed, true))
        return;
    wait->next_signalled = atomic_load(&engine->signalled);
    while (!atomic_compare_exchange_weak(&engine->signalled, &wait->next_signalled, wait))
        continue;
    transport_wake(engine->mesh.transport);
}

bool foreign_watch(struct rank *rank, ranklab_transport *transport)
{
    if (!rank->foreign) {
        if (!(rank->foreign = calloc(1, sizeof *rank->foreign)))
            return false;
        rank->foreign->watcher.notify = notify;
        rank->foreign->rank = rank;
    }
    foreign_unwatch(rank);
    rank->foreign->transport = ranklab_transport_retain(transport);
    rank->engine->foreign_waits++;
    transport_watch(transport, &rank->foreign->watcher);
    return true;
}

void foreign_unwatch(struct rank *rank)
{
    struct foreign_wait *wait = rank->foreign;
    if (!wait || !wait->transport)
        return;
    transport_unwatch(wait->transport, &wait->watcher);
    ranklab_transport_release(wait->transport);
    wait->transport = NULL;
    rank->engine->foreign_waits--;
}

void foreign_wake_signalled(struct engine *engine)
{
    if (engine->stand_ins)
        stand_ins_wake_signalled(engine);
    if (!atomic_load_explicit(&engine->signalled, memory_order_relaxed))
        return;
    for (struct foreign_wait *wait = atomic_exchange(&engine->signalled, NULL), *next; wait;
         wait = next) {
        next = wait->next_signalled;
        atomic_store(&wait->listed, false);
        if (wait->transport && wait->rank->state == RANK_PARKED)
            scheduler_wake(wait->rank);
    }
}

void foreign_free(struct rank *rank)
{
    foreign_unwatch(rank);
    free(rank->foreign);
}
