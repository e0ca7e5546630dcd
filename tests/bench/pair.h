/* The workloads that the C benchmarks share, so that every peer is timed by the same loop.
 *
 *   pingpong SIZE COUNT   COUNT round trips; a message is half of one
 *   stream SIZE COUNT     COUNT messages one way, and one back at the end
 *
 * An untimed pass a tenth as long comes first. Each message carries its number at both ends, which
 * its receiver checks; the last of a pass is compared whole. A program that includes this defines
 * `struct end`, one rank's side of a pair, and the two functions declared here. */
#ifndef BENCH_PAIR_H
#define BENCH_PAIR_H

#include "base/clock.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct end;

static void end_send(struct end *end, const unsigned char *payload, size_t size);
/* The result has `size` bytes, and lives until the next receive. */
static const unsigned char *end_receive(struct end *end, size_t size);

struct workload {
    bool pingpong;
    size_t size;
    uint64_t count;
};

static inline void require(bool condition, const char *complaint)
{
    if (condition)
        return;
    (void)fprintf(stderr, "%s\n", complaint);
    _Exit(1);
}

static inline struct workload workload_parse(char **words, const char *usage)
{
    struct workload workload = {strcmp(words[0], "pingpong") == 0, strtoull(words[1], NULL, 10),
                                strtoull(words[2], NULL, 10)};
    require(workload.pingpong || strcmp(words[0], "stream") == 0, usage);
    require(workload.size >= sizeof(uint64_t) && workload.size <= 1U << 30 && workload.count > 0,
            "SIZE must be from 8 to 2^30, and COUNT 1 or more");
    return workload;
}

static inline unsigned char *page_aligned(size_t size)
{
    unsigned char *bytes = aligned_alloc(4096, (size + 4095) / 4096 * 4096);
    require(bytes, "out of memory");
    return bytes;
}

static inline void stamp(unsigned char *payload, size_t size, uint64_t number)
{
    memcpy(payload, &number, sizeof number);
    memcpy(payload + size - sizeof number, &number, sizeof number);
}

static inline const unsigned char *receive_checked(struct end *end, const unsigned char *expected,
                                                   size_t size, bool whole)
{
    const unsigned char *got = end_receive(end, size);
    size_t last = size - sizeof(uint64_t);
    require(memcmp(got, expected, sizeof(uint64_t)) == 0 &&
                memcmp(got + last, expected + last, sizeof(uint64_t)) == 0 &&
                (!whole || memcmp(got, expected, size) == 0),
            "a payload arrived changed or out of order");
    return got;
}

/* Run by both ranks. Rank 0 prints the result. */
static inline void workload_run(const struct workload *workload, struct end *end, int rank)
{
    size_t size = workload->size;
    unsigned char *payload = page_aligned(size);
    for (size_t at = 0; at < size; at++)
        payload[at] = (unsigned char)(at % 251);
    uint64_t passes[] = {workload->count / 10 + 1, workload->count};
    nanos start = 0;
    for (int pass = 0; pass < 2; pass++) {
        start = clock_now();
        for (uint64_t left = passes[pass]; left > 0; left--) {
            bool answered = workload->pingpong || left == 1;
            stamp(payload, size, left);
            if (rank == 0)
                end_send(end, payload, size);
            if (rank == 0 && !answered)
                continue;
            const unsigned char *got = receive_checked(end, payload, size, left == 1);
            if (rank == 1 && answered)
                end_send(end, got, size);
        }
    }
    double messages = (double)workload->count * (workload->pingpong ? 2 : 1);
    if (rank == 0)
        printf("ns_per_message=%.1f\n", (double)(clock_now() - start) / messages);
    free(payload);
}

#endif
