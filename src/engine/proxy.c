#include "proxy.h"

#include "run_queue.h"
#include "transport/waiting.h"
#include "wakeups.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { EVENT_BATCH = 64 };

struct proxy {
    struct wakeup wakeup;
    struct rank *rank;
    atomic_bool hung_up; /* the rest is the worker's alone */
    bool has_news, relays;
};

struct proxies {
    pthread_t thread;
    int epoll, quit_event;
    struct proxy of_rank[]; /* in the engine's order */
};

static void give_news(struct proxy *proxy)
{
    proxy->has_news = true;
    if (proxy->rank->state == RANK_PARKED && proxy->rank->wait.internal)
        rank_wake(proxy->rank);
}

static void wake(struct wakeup *wakeup)
{
    struct proxy *proxy = OWNER_OF(wakeup, struct proxy, wakeup);
    give_news(proxy);
    if (atomic_exchange(&proxy->hung_up, false) && proxy->rank->state == RANK_PARKED)
        proxy->rank->engine->host->hung_up(proxy->rank);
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
            struct proxy *proxy = &all->of_rank[events[at].data.u32];
            if (events[at].events & (EPOLLRDHUP | EPOLLHUP))
                atomic_store(&proxy->hung_up, true);
            wakeup_post(proxy->rank->engine, &proxy->wakeup);
        }
    }
}

static int start_watching(struct proxies *all)
{
    struct epoll_event quit = {.events = EPOLLIN, .data.u32 = NOBODY};
    all->epoll = epoll_create1(EPOLL_CLOEXEC);
    all->quit_event = all->epoll < 0 ? -1 : eventfd(0, EFD_CLOEXEC);
    if (all->quit_event < 0 || epoll_ctl(all->epoll, EPOLL_CTL_ADD, all->quit_event, &quit) != 0)
        return errno;
    return thread_start(&all->thread, watch_descriptors, all);
}

static void release(struct proxies *all)
{
    if (all->epoll >= 0)
        close(all->epoll);
    if (all->quit_event >= 0)
        close(all->quit_event);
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
    for (uint32_t at = 0; at < engine->count; at++)
        all->of_rank[at] = (struct proxy){.wakeup.run = wake, .rank = &engine->ranks[at]};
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

bool proxy_relays(const struct rank *rank)
{
    return rank->engine->proxies && proxy_of(rank)->relays;
}

bool proxy_take_news(struct rank *rank)
{
    if (!rank->engine->proxies || !proxy_of(rank)->has_news)
        return false;
    proxy_of(rank)->has_news = false;
    return true;
}

void proxy_note_delivery(struct rank *rank)
{
    if (proxy_of(rank)->relays)
        give_news(proxy_of(rank));
}

void proxies_note_death(struct engine *engine)
{
    for (uint32_t at = 0; at < engine->count; at++)
        proxy_note_delivery(&engine->ranks[at]);
}

void proxies_free(struct proxies *proxies)
{
    if (!proxies)
        return;
    (void)eventfd_write(proxies->quit_event, 1);
    pthread_join(proxies->thread, NULL);
    release(proxies);
}
