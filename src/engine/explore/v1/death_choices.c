/* The news of a death or a restart is a message too, so a receive can race with it. */
#include "state.h"

#include "engine/match/receive.h"
#include "engine/net/deaths.h"

static uint64_t news_key(uint32_t peer, enum envelope_kind kind)
{
    return (uint64_t)kind << 32 | peer;
}

void replay_note_delivery(struct rank *rank, uint32_t sender)
{
    struct replay *replay = replay_of(rank->engine);
    struct pair_entry *entry =
        pair_map_obtain(&replay->news, rank->id, news_key(sender, ENVELOPE_DATA));
    if (engine_checked(rank->engine, entry))
        entry->number = replay->epoch << 32;
}

/* The news is put on a link only when a rank asks. It came at its own time, or else
 * with the message that a fault held up in front of it. */
void replay_told(struct rank *rank, const struct envelope *news)
{
    struct replay *replay = replay_of(rank->engine);
    const struct pair_entry *ahead =
        pair_map_find(&replay->news, rank->id, news_key(news->from, ENVELOPE_DATA));
    bool fresh =
        news->due >= replay->epoch_start || (ahead && ahead->number == replay->epoch << 32);
    uint64_t epoch = replay->epoch - !fresh;
    struct pair_entry *entry =
        pair_map_obtain(&replay->news, rank->id, news_key(news->from, news->kind));
    if (engine_checked(rank->engine, entry))
        entry->number = epoch << 32 | news->serial;
}

/* Of the latest news of that kind from the peer that the rank waits for, or NULL. */
static const struct pair_entry *find_news(const struct rank *rank, enum envelope_kind kind)
{
    return pair_map_find(&replay_of(rank->engine)->news, rank->id,
                         news_key(rank->wait.match.source, kind));
}

static bool may_be_on_its_way(const struct rank *rank, const struct pair_entry *news)
{
    const struct replay *replay = replay_of(rank->engine);
    return news->number >> 32 == (uint32_t)replay->epoch &&
           !replay_has_passed(replay, rank->id, rank->wait.match.source, (uint32_t)news->number);
}

static bool can_hear_news(const struct rank *rank)
{
    return rank->engine->deaths && receive_heeds_deaths(&rank->wait, rank->wait.request);
}

bool replay_is_sure_of_death(struct rank *rank)
{
    if (!can_hear_news(rank) || !deaths_known(rank, rank->wait.match.source))
        return false;
    const struct pair_entry *news = find_news(rank, ENVELOPE_DEATH);
    return news && !may_be_on_its_way(rank, news);
}

/* As with a message, one call site misses it at most once. */
static bool choose_to_miss(struct rank *rank, const struct pair_entry *news, enum choice_kind kind)
{
    struct engine *engine = rank->engine;
    struct replay *replay = replay_of(engine);
    uint64_t key = (uint64_t)(rank->id + 1) << 32 | (uint32_t)news->number;
    if (!may_be_on_its_way(rank, news) || pair_map_find(&replay->missed, key, rank->where))
        return false;
    struct choice offer = explore_offer(rank, kind, 2);
    offer.peer = rank->wait.match.source;
    return explore_ask(engine, offer)->chosen &&
           engine_checked(engine, pair_map_obtain(&replay->missed, key, rank->where));
}

/* Also for a rank that was waiting already, since a link may release both pieces of news at once.
 */
bool replay_misses_restart(struct rank *rank)
{
    if (!can_hear_news(rank) || deaths_known(rank, rank->wait.match.source))
        return false;
    const struct pair_entry *news = find_news(rank, ENVELOPE_RESTART);
    const ranklab_message *message = receive_peek(rank);
    if (!news || (message && envelope_of(message)->serial < (uint32_t)news->number))
        return false;
    struct replayed_rank *state = &replay_of(rank->engine)->ranks[rank->id];
    uint64_t weighed = state->restart_weighed;
    state->restart_weighed = (uint64_t)(uint32_t)news->number + 1;
    return state->restart_weighed != weighed && choose_to_miss(rank, news, CHOICE_RESTART);
}

bool replay_misses_death(struct rank *rank)
{
    const struct pair_entry *news = find_news(rank, ENVELOPE_DEATH);
    return news && choose_to_miss(rank, news, CHOICE_DEATH);
}

void replay_heard_death(struct rank *rank)
{
    const struct pair_entry *news = find_news(rank, ENVELOPE_DEATH);
    if (news)
        replay_note_arrival(rank, rank->wait.match.source, (uint32_t)news->number);
}
