#include "deaths.h"

#include "base/vector.h"
#include "engine/failure.h"
#include "engine/proxy.h"
#include "engine/run_queue.h"
#include "engine/strategy.h"
#include "engine/tasks.h"
#include "faults.h"
#include "links.h"
#include "mesh.h"

/* One peer's history. Deaths and restarts alternate, starting with a death. */
struct lives {
    struct envelope *news;
    size_t count, capacity;
};

struct deaths {
    struct pair_map lives; /* (peer, 0): struct lives */
    struct pair_map heard; /* (rank, peer): twice the news put on the link, plus 1 while dead */
};

static struct lives *obtain_lives(struct engine *engine, uint32_t peer)
{
    struct pair_entry *entry = pair_map_obtain(&engine->deaths->lives, peer, 0);
    if (entry && !entry->pointer)
        entry->pointer = calloc(1, sizeof(struct lives));
    return engine_checked(engine, entry ? entry->pointer : NULL);
}

void deaths_announce(struct rank *rank, enum envelope_kind kind)
{
    struct engine *engine = rank->engine;
    struct envelope news = {.due = engine_now(engine),
                            .where = rank->where,
                            .from = rank->id,
                            .serial = engine->serial++,
                            .kind = kind,
                            .flags = rank->daemon ? ENVELOPE_FROM_DAEMON : 0};
    strategy_note(engine, STEP_SENT, &news);
    for (uint32_t worker = 0; worker < status_table_workers(engine->status_table); worker++)
        mesh_send(engine, worker, &news, NULL, 0);
}

/* Until the first death, parking does not pay for the lists of waiters. */
static bool start_watching(struct engine *engine)
{
    engine->deaths = engine_checked(engine, calloc(1, sizeof *engine->deaths));
    if (engine->deaths)
        waiters_list_all(engine);
    return engine->deaths;
}

void deaths_learn(struct engine *engine, const struct envelope *news)
{
    if (!engine->deaths && !start_watching(engine))
        return;
    struct lives *lives = obtain_lives(engine, news->from);
    if (!lives)
        return;
    struct envelope *list =
        vector_extend(lives->news, lives->count, &lives->capacity, sizeof *list);
    if (!engine_checked(engine, list))
        return;
    lives->news = list;
    list[lives->count++] = *news;
    if (engine->proxies)
        proxies_note_death(engine);
    const uint32_t lists[] = {news->from, NOBODY};
    for (int at = 0; at < 2; at++) {
        /* Catching up may wake, and so unlist, other waiters of the same rank. */
        VECTOR(struct rank *) waiters = {0};
        for (struct rank *rank = waiters_of(engine, lists[at]); rank; rank = rank->next_waiter) {
            if (engine_checked(engine, VECTOR_PUSH(waiters)))
                waiters.items[waiters.count - 1] = rank;
        }
        for (size_t next = 0; next < waiters.count; next++)
            deaths_catch_up(waiters.items[next], news->from);
        free(waiters.items);
    }
}

void deaths_catch_up(struct rank *rank, uint32_t peer)
{
    struct engine *engine = rank->engine;
    const struct pair_entry *found = pair_map_find(&engine->deaths->lives, peer, 0);
    const struct lives *lives = found ? found->pointer : NULL;
    if (!lives || !lives->count || peer == rank->id)
        return;
    struct pair_entry *heard = pair_map_obtain(&engine->deaths->heard, rank->id, peer);
    if (!engine_checked(engine, heard))
        return;
    size_t next = heard->number / 2;
    heard->number = lives->count * 2 + heard->number % 2;
    for (; next < lives->count; next++) {
        struct envelope news = lives->news[next];
        news.to = rank->id;
        if (engine->faults)
            news.due = nanos_add(news.due, faults_treat(engine, &news, 0).delay);
        ranklab_message *message = links_make_message(engine, &news, NULL, 0);
        if (message)
            links_carry(engine, message);
    }
}

static void wake_if_concerned(struct rank *rank, const struct envelope *news)
{
    if (rank->listed && (rank->wait.match.any_source || rank->wait.match.source == news->from))
        rank_wake(rank);
}

void deaths_tell(struct rank *rank, const struct envelope *news)
{
    struct pair_entry *heard = pair_map_find(&rank->engine->deaths->heard, rank->id, news->from);
    heard->number = heard->number / 2 * 2 + (news->kind == ENVELOPE_DEATH);
    strategy_note(rank->engine, STEP_DELIVERED, news);
    if (rank->engine->proxies)
        proxy_note_delivery(rank);
    wake_if_concerned(rank, news);
    for (struct task *task = rank->newest_task; task; task = task->older)
        wake_if_concerned(&task->rank, news);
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
    for (struct pair_entry *entry = NULL; (entry = pair_map_next(&deaths->lives, entry));) {
        if (entry->pointer)
            free(((struct lives *)entry->pointer)->news);
    }
    pair_map_free_values(&deaths->lives);
    pair_map_clear(&deaths->heard);
    free(deaths);
}
