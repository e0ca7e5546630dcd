/* Rank 0 of a sum: takes a number from every other rank, and sends each the total. */
#include <ranklab.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SHARE_TAG = 1, TOTAL_TAG = 2, LONGEST_NUMBER = 24 };

static ranklab_status add_share(ranklab_transport *me, int64_t peer, long *total,
                                ranklab_error *error)
{
    ranklab_message *share = NULL;
    if (ranklab_recv(me, peer, SHARE_TAG, RANKLAB_DEFAULT_TIMEOUT, &share, error) != RANKLAB_OK)
        return error->kind;
    char digits[LONGEST_NUMBER] = {0};
    size_t length = ranklab_message_length(share);
    memcpy(digits, ranklab_message_data(share), length < sizeof digits ? length : 0);
    ranklab_message_free(share);
    *total += strtol(digits, NULL, 10);
    return RANKLAB_OK;
}

static ranklab_status sum(ranklab_transport *me, ranklab_error *error)
{
    long total = 0;
    for (int64_t peer = 1; peer < ranklab_transport_size(me); peer++) {
        if (add_share(me, peer, &total, error) != RANKLAB_OK)
            return error->kind;
    }
    char digits[LONGEST_NUMBER];
    size_t length = (size_t)snprintf(digits, sizeof digits, "%ld", total);
    for (int64_t peer = 1; peer < ranklab_transport_size(me); peer++) {
        if (ranklab_send(me, peer, TOTAL_TAG, digits, length, error) != RANKLAB_OK)
            return error->kind;
    }
    printf("%s\n", digits);
    return RANKLAB_OK;
}

int main(void)
{
    /* With no rank among the options, it reads RANK, WORLD_SIZE and RANKLAB_PEERS. */
    ranklab_tcp_options options = RANKLAB_TCP_OPTIONS_INIT;
    ranklab_transport *me = NULL;
    ranklab_error error;
    bool ok =
        ranklab_tcp_open(&options, &me, &error) == RANKLAB_OK && sum(me, &error) == RANKLAB_OK;
    if (!ok)
        (void)fprintf(stderr, "total: %s: %s\n", ranklab_status_name(error.kind), error.message);
    ranklab_transport_release(me);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
