/* How another thread gets work done on an engine's own. */
#ifndef RANKLAB_WAKEUPS_H
#define RANKLAB_WAKEUPS_H

#include "engine.h"

/* Embedded in whatever it wakes, which must live as long as the engine. */
struct wakeup {
    void (*run)(struct wakeup *wakeup);
    struct wakeup *next;
    atomic_bool listed;
};

/* From any thread. Several posts may lead to one run. */
static inline void wakeup_post(struct engine *engine, struct wakeup *wakeup)
{
    if (atomic_exchange(&wakeup->listed, true))
        return;
    wakeup->next = atomic_load(&engine->wakeups);
    while (!atomic_compare_exchange_weak(&engine->wakeups, &wakeup->next, wakeup))
        continue;
    transport_wake(engine->mesh.transport);
}

static inline void wakeups_run(struct engine *engine)
{
    if (!atomic_load_explicit(&engine->wakeups, memory_order_relaxed))
        return;
    for (struct wakeup *wakeup = atomic_exchange(&engine->wakeups, NULL), *next; wakeup;
         wakeup = next) {
        next = wakeup->next;
        atomic_store(&wakeup->listed, false);
        wakeup->run(wakeup);
    }
}

#endif
