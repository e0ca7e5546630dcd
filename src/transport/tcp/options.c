/* Checks ranklab_tcp_options, and fills what they leave open from the environment. */
#include "options.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* The struct as first released. Later versions only append to it. */
#define FIRST_STRUCT_SIZE (offsetof(ranklab_tcp_options, token) + sizeof(const char *))

/* A variable that is empty counts as unset. */
static const char *variable(const char *name)
{
    const char *value = getenv(name); // NOLINT(concurrency-mt-unsafe): nothing here sets one
    return value && *value ? value : NULL;
}

/* Leaves `*number` alone if the variable is unset. */
static ranklab_status read_number(const char *name, int64_t *number, ranklab_error *error)
{
    const char *text = variable(name);
    if (!text)
        return RANKLAB_OK;
    char *end = NULL;
    errno = 0;
    int64_t value = strtoll(text, &end, 10);
    if (errno != 0 || end == text || end[strspn(end, " \t\r\n")] != '\0' ||
        value == RANKLAB_NO_RANK)
        return error_set(error, RANKLAB_INVALID_ARGUMENT,
                         "the variable %s must be a whole number, not '%.64s'", name, text);
    *number = value;
    return RANKLAB_OK;
}

static ranklab_status read_environment(ranklab_tcp_options *options, ranklab_error *error)
{
    if (!variable("RANK"))
        return error_set(error, RANKLAB_INVALID_ARGUMENT,
                         "no rank was given, and the variable RANK is not set");
    if (!options->peers && !options->master_addr)
        options->peers = variable("RANKLAB_PEERS");
    if (!options->master_addr)
        options->master_addr = variable("MASTER_ADDR");
    ranklab_status status = read_number("RANK", &options->rank, error);
    if (status == RANKLAB_OK && options->size == 0 && variable("WORLD_SIZE")) {
        status = read_number("WORLD_SIZE", &options->size, error);
        if (status == RANKLAB_OK)
            status = check_world_size(options->size, error);
    }
    if (status == RANKLAB_OK && !options->peers && options->master_port == 0)
        status = read_number("MASTER_PORT", &options->master_port, error);
    return status;
}

/* torchrun's own store listens on MASTER_PORT, at every address, and says so. */
static bool is_held_by_torchrun(int64_t port)
{
    const char *has_store = variable("TORCHELASTIC_USE_AGENT_STORE");
    int64_t held = 0;
    return has_store && strcmp(has_store, "True") == 0 &&
           read_number("MASTER_PORT", &held, NULL) == RANKLAB_OK && port == held && port > 0 &&
           port <= UINT16_MAX;
}

struct bind_advice tcp_options_advice(const ranklab_tcp_options *resolved)
{
    struct bind_advice advice = {.if_taken = " (does another process hold this rank?)"};
    if (resolved->peers)
        return advice;
    advice.if_foreign = " (master_addr puts every rank on that one host; for several hosts, give "
                        "peers or RANKLAB_PEERS)";
    if (is_held_by_torchrun(resolved->master_port))
        advice.if_taken =
            " (under torchrun the ranks take the ports after MASTER_PORT, one each; give it a "
            "--master-port with that many free after it, or set RANKLAB_PEERS)";
    return advice;
}

static ranklab_status read_table(const ranklab_tcp_options *options, struct peer_table *table,
                                 ranklab_error *error)
{
    if (options->peers)
        return peer_table_parse(options->peers, table, error);
    if (!options->master_addr)
        return error_with_reason(error, RANKLAB_INVALID_PEERS,
                                 "neither peers (RANKLAB_PEERS) nor master_addr (MASTER_ADDR) says "
                                 "where the ranks are");
    if (options->size == 0 || (options->size > 1 && options->master_port == 0))
        return error_with_reason(error, RANKLAB_INVALID_PEERS, "master_addr needs %s of 1 or more",
                                 options->size == 0 ? "a size (WORLD_SIZE)"
                                                    : "a master_port (MASTER_PORT)");
    char *list = NULL;
    int64_t first = options->master_port + (is_held_by_torchrun(options->master_port) ? 1 : 0);
    ranklab_status status =
        peer_table_format(options->size, options->master_addr, first, &list, error);
    if (status == RANKLAB_OK)
        status = peer_table_parse(list, table, error);
    free(list);
    return status;
}

static ranklab_status check_against(const ranklab_tcp_options *options, int64_t listed,
                                    ranklab_error *error)
{
    if (options->size != 0 && options->size != listed)
        return error_with_reason(error, RANKLAB_INVALID_PEERS,
                                 "the world's size is %" PRId64 ", but the list of peers has "
                                 "%" PRId64 " entr%s",
                                 options->size, listed, listed == 1 ? "y" : "ies");
    if (options->rank < 0 || options->rank >= listed)
        return error_rank_out_of_range(error, options->rank, listed);
    if (options->max_payload > RANKLAB_MAX_PAYLOAD)
        return error_too_large(error, "max_payload", "a frame's limit", RANKLAB_MAX_PAYLOAD,
                               options->max_payload);
    return check_seconds("connect_timeout", options->connect_timeout, error);
}

ranklab_status tcp_options_resolve(const ranklab_tcp_options *given, ranklab_tcp_options *resolved,
                                   struct peer_table *table, ranklab_error *error)
{
    if (given->struct_size < FIRST_STRUCT_SIZE || given->struct_size > sizeof *resolved)
        return error_set(error, RANKLAB_INVALID_ARGUMENT,
                         "the options must start from RANKLAB_TCP_OPTIONS_INIT, in a header no "
                         "newer than the library (" RANKLAB_VERSION ")");
    *resolved = (ranklab_tcp_options)RANKLAB_TCP_OPTIONS_INIT;
    memcpy(resolved, given, given->struct_size);
    if (!resolved->token)
        resolved->token = variable("RANKLAB_TOKEN");
    ranklab_status status =
        resolved->rank == RANKLAB_NO_RANK ? read_environment(resolved, error) : RANKLAB_OK;
    if (status == RANKLAB_OK)
        status = read_table(resolved, table, error);
    if (status != RANKLAB_OK)
        return status;
    status = check_against(resolved, (int64_t)table->size, error);
    resolved->size = (int64_t)table->size;
    if (status != RANKLAB_OK)
        peer_table_free(table);
    return status;
}
