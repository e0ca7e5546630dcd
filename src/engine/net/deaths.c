#include "deaths.h"

#include "base/vector.h"
#include "engine/explore/explorer.h"
#include "engine/proxy.h"
#include "engine/scheduler.h"
#include "faults.h"
#include "links.h"
#include "mesh.h"

/* One peer's history. Deaths and restarts alternate, starting with a death. */
struct fate {
    struct envelope *news;
    size_t count, capacity;
    struct rank *waiters;
};

struct deaths {
    struct pair_map fates; /* (peer, 0): struct fate */
    struct pair_map heard; /* (rank, peer): twice the news put on the link, plus 1 while dead */
};

static struct fate *obtain_fate(struct engine *engine, uint32_t peer)
{
    struct pair_entry *entry = pair_map_obtain(&engine->deaths->fates, peer, 0);
    if (entry && !entry->pointer)
        entry->pointer = calloc(1, sizeof(struct fate));
    return engine_checked(engine, entry ? entry->pointer : NULL);
}

void deaths_announce(struct rank *rank, enum envelope_kind kind)
{
    struct engine *engine = rank->engine;
    struct envelope news = {.due = engine_now(engine),
                            .where = rank->where,
                            .from = rank->id,
                            .serial = engine->serial++,
                            .kind = kind};
    if (engine->explorer && kind == ENVELOPE_DEATH)
        explorer_died(rank);
    for (uint32_t worker = 0; worker < status_table_workers(engine->status_table); worker++)
        mesh_send(engine, worker, &news, NULL, 0);
}

void deaths_watch(struct rank *rank)
{
    if (rank->wait.activity < ACTIVITY_RECV || rank->wait.match.any_source)
        return;
    struct fate *fate = obtain_fate(rank->engine, rank->wait.match.source);
    if (!fate)
        return;
    rank->next_waiter = fate->waiters;
    if (fate->waiters)
        fate->waiters->waiter_link = &rank->next_waiter;
    rank->waiter_link = &fate->waiters;
    fate->waiters = rank;
}

void deaths_unwatch(struct rank *rank)
{
    if (!rank->waiter_link)
        return;
    *rank->waiter_link = rank->next_waiter;
    if (rank->next_waiter)
        rank->next_waiter->waiter_link = rank->waiter_link;
    rank->waiter_link = NULL;
}

/* Until the first death, parking does not pay for the lists of waiters. */
static bool start_watching(struct engine *engine)
{
    engine->deaths = engine_checked(engine, calloc(1, sizeof *engine->deaths));
    for (uint32_t at = engine->count; engine->deaths && at-- > 0;) {
        if (engine->ranks[at].state == RANK_PARKED)
            deaths_watch(&engine->ranks[at]);
    }
    return engine->deaths;
}

void deaths_learn(struct engine *engine, const struct envelope *news)
{
    if (!engine->deaths && !start_watching(engine))
        return;
    struct fate *fate = obtain_fate(engine, news->from);
    if (!fate)
        return;
    struct envelope *list = vector_extend(fate->news, fate->count, &fate->capacity, sizeof *list);
    if (!engine_checked(engine, list))
        return;
    fate->news = list;
    list[fate->count++] = *news;
    if (engine->proxies)
        proxies_note_death(engine);
    for (struct rank *rank = fate->waiters, *next; rank; rank = next) {
        next = rank->next_waiter;
        deaths_catch_up(rank, news->from);
    }
}

void deaths_catch_up(struct rank *rank, uint32_t peer)
{
    struct engine *engine = rank->engine;
    const struct pair_entry *found = pair_map_find(&engine->deaths->fates, peer, 0);
    const struct fate *fate = found ? found->pointer : NULL;
    if (!fate || !fate->count || peer == rank->id)
        return;
    struct pair_entry *heard = pair_map_obtain(&engine->deaths->heard, rank->id, peer);
    if (!engine_checked(engine, heard))
        return;
    size_t next = heard->number / 2;
    heard->number = fate->count * 2 + heard->number % 2;
    for (; next < fate->count; next++) {
        struct envelope news = fate->news[next];
        news.to = rank->id;
        if (engine->faults)
            news.due = nanos_add(news.due, faults_treat(engine, &news, 0).delay);
        ranklab_message *message = links_make_message(engine, &news, NULL, 0);
        if (message)
            links_carry(engine, message);
    }
}

void deaths_tell(struct rank *rank, const struct envelope *news)
{
    struct pair_entry *heard = pair_map_find(&rank->engine->deaths->heard, rank->id, news->from);
    heard->number = heard->number / 2 * 2 + (news->kind == ENVELOPE_DEATH);
    if (rank->engine->explorer)
        explorer_told(rank, news);
    if (rank->engine->proxies)
        proxy_note_delivery(rank);
    if (rank->waiter_link && rank->wait.match.source == news->from)
        scheduler_wake(rank);
}

bool deaths_known(struct rank *rank, uint32_t peer)
{
    deaths_catch_up(rank, peer);
    const struct pair_entry *heard = pair_map_find(&rank->engine->deaths->heard, rank->id, peer);
    return heard && heard->number % 2;
}

void deaths_free(struct deaths *deaths)
{
    if (!deaths)
        return;
    for (struct pair_entry *entry = NULL; (entry = pair_map_next(&deaths->fates, entry));) {
        if (entry->pointer)
            free(((struct fate *)entry->pointer)->news);
    }
    pair_map_free_values(&deaths->fates);
    pair_map_clear(&deaths->heard);
    free(deaths);
}
