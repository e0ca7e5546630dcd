// The token ring of worlds.lua on SimGrid: simgrid_bench RANKS LAPS.
//
// SimGrid gets its cheapest settings: the constant network model, sends that wait for nothing, and
// small stacks with no guard pages, without which it cannot map 100,000 of them.
#include <simgrid/s4u.hpp>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

namespace s4u = simgrid::s4u;

static void receive_checked(s4u::Mailbox *inbox, uint64_t lap, uint64_t **token)
{
    *token = inbox->get<uint64_t>();
    if (**token != lap) {
        std::fprintf(stderr, "the token arrived changed\n");
        std::_Exit(1);
    }
}

static void relay(s4u::Mailbox *inbox, s4u::Mailbox *next, uint64_t laps)
{
    for (uint64_t lap = 0; lap <= laps; lap++) {
        uint64_t *token = nullptr;
        receive_checked(inbox, lap, &token);
        next->put_init(token, sizeof *token)->detach();
    }
}

// Lap 0 is not timed.
static void lead(s4u::Mailbox *inbox, s4u::Mailbox *next, uint64_t ranks, uint64_t laps)
{
    auto start = std::chrono::steady_clock::now();
    for (uint64_t lap = 0; lap <= laps; lap++) {
        if (lap == 1)
            start = std::chrono::steady_clock::now();
        uint64_t number = lap, *token = &number;
        next->put_init(token, sizeof *token)->detach();
        receive_checked(inbox, lap, &token);
    }
    std::chrono::duration<double, std::nano> elapsed = std::chrono::steady_clock::now() - start;
    std::printf("ns_per_message=%.1f\n", elapsed.count() / static_cast<double>(ranks * laps));
}

int main(int argc, char **argv)
{
    s4u::Engine engine(&argc, argv);
    uint64_t ranks = argc == 3 ? std::strtoull(argv[1], nullptr, 10) : 0;
    uint64_t laps = argc == 3 ? std::strtoull(argv[2], nullptr, 10) : 0;
    if (ranks < 2 || laps < 1) {
        std::fprintf(stderr, "usage: simgrid_bench RANKS LAPS\n");
        return 2;
    }
    s4u::Engine::set_config("network/model:Constant");
    s4u::Engine::set_config("contexts/stack-size:16");
    s4u::Engine::set_config("contexts/guard-size:0");

    s4u::NetZone *zone = s4u::create_empty_zone("ring");
    std::vector<s4u::Host *> hosts;
    std::vector<s4u::Mailbox *> inboxes;
    for (uint64_t rank = 0; rank < ranks; rank++) {
        hosts.push_back(zone->create_host(std::to_string(rank), 1e9)->seal());
        inboxes.push_back(s4u::Mailbox::by_name(std::to_string(rank)));
    }
    zone->seal();
    s4u::Actor::create("rank", hosts[0], lead, inboxes[0], inboxes[1], ranks, laps);
    for (uint64_t rank = 1; rank < ranks; rank++)
        s4u::Actor::create("rank", hosts[rank], relay, inboxes[rank], inboxes[(rank + 1) % ranks],
                           laps);
    engine.run();
}
