#include "proxy.h"

#include "scheduler.h"
#include "transport/waiting.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { EVENT_BATCH = 64 };

struct proxy {
    struct proxy *next_signalled;
    atomic_bool listed, hung_up; /* the rest is the worker's alone */
    bool has_news, relays;
};

struct proxies {
    ranklab_transport *mesh; /* borrowed from the engine */
    pthread_t thread;
    int epoll, quit_bell;
    struct proxy *_Atomic signalled;
    struct proxy of_rank[]; /* in the engine's order */
};

static void signal_one(struct proxies *all, struct proxy *one, uint32_t events)
{
    if (events & (EPOLLRDHUP | EPOLLHUP))
        atomic_store(&one->hung_up, true);
    if (atomic_exchange(&one->listed, true))
        return;
    one->next_signalled = atomic_load(&all->signalled);
    while (!atomic_compare_exchange_weak(&all->signalled, &one->next_signalled, one))
        continue;
}

static void *watch_descriptors(void *argument)
{
    struct proxies *all = argument;
    for (;;) {
        struct epoll_event events[EVENT_BATCH];
        int count = epoll_wait(all->epoll, events, EVENT_BATCH, -1);
        for (int at = 0; at < count; at++) {
            if (events[at].data.u32 == NOBODY)
                return NULL;
            signal_one(all, &all->of_rank[events[at].data.u32], events[at].events);
        }
        transport_wake(all->mesh);
    }
}

static int start_watching(struct proxies *all)
{
    struct epoll_event quit = {.events = EPOLLIN, .data.u32 = NOBODY};
    all->epoll = epoll_create1(EPOLL_CLOEXEC);
    all->quit_bell = all->epoll < 0 ? -1 : eventfd(0, EFD_CLOEXEC);
    if (all->quit_bell < 0 || epoll_ctl(all->epoll, EPOLL_CTL_ADD, all->quit_bell, &quit) != 0)
        return errno;
    return thread_start(&all->thread, watch_descriptors, all);
}

static void release(struct proxies *all)
{
    if (all->epoll >= 0)
        close(all->epoll);
    if (all->quit_bell >= 0)
        close(all->quit_bell);
    free(all);
}

static int open_once(struct engine *engine)
{
    if (engine->proxies)
        return 0;
    if (!engine->mesh.transport)
        return ENOTSUP;
    struct proxies *all = calloc(1, sizeof *all + engine->count * sizeof all->of_rank[0]);
    if (!all)
        return ENOMEM;
    all->mesh = engine->mesh.transport;
    int code = start_watching(all);
    if (code == 0)
        engine->proxies = all;
    else
        release(all);
    return code;
}

static uint32_t index_of(const struct rank *rank)
{
    return rank->id - rank->engine->first;
}

static struct proxy *proxy_of(const struct rank *rank)
{
    return &rank->engine->proxies->of_rank[index_of(rank)];
}

int proxy_watch(struct rank *rank, int fd)
{
    struct epoll_event event = {.events = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET,
                                .data.u32 = index_of(rank)};
    int code = open_once(rank->engine);
    if (code == 0 && epoll_ctl(rank->engine->proxies->epoll, EPOLL_CTL_ADD, fd, &event) != 0)
        code = errno;
    return code;
}

int proxy_relay(struct rank *rank)
{
    int code = open_once(rank->engine);
    if (code == 0)
        proxy_of(rank)->relays = true;
    return code;
}

bool proxy_take_news(struct rank *rank)
{
    if (!rank->engine->proxies || !proxy_of(rank)->has_news)
        return false;
    proxy_of(rank)->has_news = false;
    return true;
}

static void give_news(struct rank *rank)
{
    proxy_of(rank)->has_news = true;
    if (rank->state == RANK_PARKED && rank->wait.activity == ACTIVITY_BUSY)
        scheduler_wake(rank);
}

void proxy_note_delivery(struct rank *rank)
{
    if (proxy_of(rank)->relays)
        give_news(rank);
}

static void call_hook(const struct rank *rank, const char *name)
{
    if (!engine_push_hook(rank->engine, rank->engine->L, name))
        return;
    lua_pushinteger(rank->engine->L, rank->id);
    engine_call_hook(rank->engine, 1);
}

void proxy_note_pause(struct rank *rank)
{
    call_hook(rank, "paused");
}

void proxies_note_death(struct engine *engine)
{
    for (uint32_t at = 0; at < engine->count; at++)
        proxy_note_delivery(&engine->ranks[at]);
}

void proxies_wake_signalled(struct engine *engine)
{
    struct proxies *all = engine->proxies;
    for (struct proxy *one = atomic_exchange(&all->signalled, NULL), *next; one; one = next) {
        next = one->next_signalled;
        atomic_store(&one->listed, false);
        struct rank *rank = &engine->ranks[one - all->of_rank];
        give_news(rank);
        if (atomic_exchange(&one->hung_up, false) && rank->state == RANK_PARKED)
            call_hook(rank, "hung_up");
    }
}

void proxies_free(struct proxies *proxies)
{
    if (!proxies)
        return;
    (void)eventfd_write(proxies->quit_bell, 1);
    pthread_join(proxies->thread, NULL);
    release(proxies);
}
