/* Any text is an address, a peer list or a host, or is refused with a reason. What is accepted
 * prints as text that means the same. No name is resolved and no socket is opened. */
#include "transport/address.h"

#include <stdlib.h>
#include <string.h>

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void check_round_trip(const struct address *address)
{
    char text[ADDRESS_CAPACITY];
    struct address again;
    address_format(address, text);
    require(!address_parse(text, strlen(text), &again));
    require(strcmp(again.host, address->host) == 0 && again.port == address->port);
    require(address->host[0] && !strpbrk(address->host, " \t\r\n,[]"));
}

static bool is_accepted(ranklab_status status, const ranklab_error *error)
{
    require(status == RANKLAB_OK || (status == RANKLAB_INVALID_PEERS && error->reason[0]));
    return status == RANKLAB_OK;
}

/* Returns how many entries it has, or 0. */
static size_t check_list(const char *list)
{
    struct peer_table table;
    ranklab_error error;
    if (!is_accepted(peer_table_parse(list, &table, &error), &error))
        return 0;
    size_t size = table.size;
    for (size_t rank = 0; rank < size; rank++) {
        struct address address = {"", 0};
        peer_table_get(&table, rank, &address);
        check_round_trip(&address);
    }
    peer_table_free(&table);
    return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct address address;
    bool is_address = !address_parse((const char *)data, size, &address);
    if (is_address)
        check_round_trip(&address);

    char *text = strndup((const char *)data, size);
    size_t entries = check_list(text);
    require(!is_address || entries == 1);

    char *list = NULL;
    ranklab_error error;
    if (is_accepted(peer_table_format(3, text, UINT16_MAX - 2, &list, &error), &error))
        require(check_list(list) == 3);
    free(list);
    free(text);
    return 0;
}
