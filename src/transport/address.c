/* Parsing and printing of addresses and peer tables. */
#include "address.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SPACE " \t\r\n"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"

static bool is_space(char character)
{
    return character != '\0' && strchr(SPACE, character);
}

/* With or without a zone, as in fe80::1%eth0. */
static bool is_ipv6(const char *host)
{
    char bare[HOST_CAPACITY] = "";
    size_t length = strcspn(host, "%");
    memcpy(bare, host, length);
    const char *zone = host[length] ? host + length + 1 : "0";
    struct in6_addr parsed;
    return inet_pton(AF_INET6, bare, &parsed) == 1 && zone[0] &&
           !zone[strspn(zone, NAME_CHARACTERS)];
}

static const char *parse_host(const char *text, size_t length, bool bare_ipv6, char *host)
{
    bool bracketed = length >= 2 && text[0] == '[' && text[length - 1] == ']';
    if (bracketed) {
        text++;
        length -= 2;
    }
    if (length == 0)
        return "it has no host";
    if (length >= HOST_CAPACITY)
        return "its host is longer than 255 bytes";
    memcpy(host, text, length);
    host[length] = '\0';
    if (strlen(host) == length && is_ipv6(host))
        return bracketed || bare_ipv6 ? NULL : "an IPv6 address needs brackets, as in [::1]:29500";
    if (bracketed)
        return "what is in its brackets is not an IPv6 address";
    if (strspn(host, NAME_CHARACTERS) != length)
        return "its host is neither a name nor an IP address";
    return NULL;
}

static const char *parse_port(const char *text, const char *end, uint16_t *port)
{
    if (text == end)
        return "it has no port";
    unsigned value = 0;
    for (; text < end; text++) {
        if (*text < '0' || *text > '9')
            return "its port is not a number";
        value = value * 10 + (unsigned)(*text - '0');
        if (value > UINT16_MAX)
            return "its port is over 65535";
    }
    *port = (uint16_t)value;
    return NULL;
}

const char *address_parse(const char *text, size_t length, struct address *address)
{
    const char *end = text + length;
    while (text < end && is_space(*text))
        text++;
    while (text < end && is_space(end[-1]))
        end--;
    if (text == end)
        return "it is empty";
    const char *colon = memrchr(text, ':', (size_t)(end - text));
    if (!colon || end[-1] == ']')
        return "it has no port";
    const char *problem = parse_host(text, (size_t)(colon - text), false, address->host);
    return problem ? problem : parse_port(colon + 1, end, &address->port);
}

void address_format(const struct address *address, char text[ADDRESS_CAPACITY])
{
    (void)snprintf(text, ADDRESS_CAPACITY, strchr(address->host, ':') ? "[%s]:%u" : "%s:%u",
                   address->host, (unsigned)address->port);
}

/* Ends the entry at `entry` with a NUL, and returns the next or NULL. */
static char *cut_entry(char *entry)
{
    char *end = entry + strcspn(entry, ",\n");
    char *next = end + strspn(end, SPACE);
    if (*next == ',')
        next += 1 + strspn(next + 1, SPACE);
    bool more = *next != '\0';
    *end = '\0';
    return more ? next : NULL;
}

static ranklab_status split_entries(struct peer_table *table, ranklab_error *error)
{
    char *entry = table->text + strspn(table->text, SPACE);
    if (!*entry)
        return error_with_reason(error, RANKLAB_INVALID_PEERS, "the list of peers is empty");
    for (char *next = NULL; entry; entry = next) {
        next = cut_entry(entry);
        struct address address;
        const char *problem = address_parse(entry, strlen(entry), &address);
        if (problem)
            return error_with_reason(error, RANKLAB_INVALID_PEERS,
                                     "rank %zu's entry '%.280s' is not host:port: %s", table->size,
                                     entry, problem);
        table->entries[table->size++] = entry;
    }
    return check_world_size((int64_t)table->size, error);
}

ranklab_status peer_table_parse(const char *list, struct peer_table *table, ranklab_error *error)
{
    size_t most = 1;
    for (const char *at = list; *at; at++)
        most += *at == ',' || *at == '\n';
    struct peer_table parsed = {strdup(list), calloc(most, sizeof(char *)), 0, NULL};
    ranklab_status status = parsed.text && parsed.entries ? split_entries(&parsed, error)
                                                          : error_no_memory(error, "a peer table");
    if (status == RANKLAB_OK)
        *table = parsed;
    else
        peer_table_free(&parsed);
    return status;
}

void peer_table_get(const struct peer_table *table, size_t rank, struct address *address)
{
    address_parse(table->entries[rank], strlen(table->entries[rank]), address);
}

ranklab_status peer_table_set(struct peer_table *table, size_t rank, const char *text,
                              ranklab_error *error)
{
    struct address address;
    const char *problem = address_parse(text, strlen(text), &address);
    if (problem)
        return error_with_reason(error, RANKLAB_INVALID_PEERS, "'%.280s' is not host:port: %s",
                                 text, problem);
    if (!table->replacements && !(table->replacements = calloc(table->size, ADDRESS_CAPACITY)))
        return error_no_memory(error, "a peer table");
    address_format(&address, table->replacements[rank]);
    table->entries[rank] = table->replacements[rank];
    return RANKLAB_OK;
}

void peer_table_free(struct peer_table *table)
{
    free(table->replacements);
    free(table->text);
    free(table->entries);
    *table = (struct peer_table){0};
}

ranklab_status peer_table_format(int64_t size, const char *host, int64_t port, char **peers,
                                 ranklab_error *error)
{
    if (size < 1)
        return check_world_size(size, error);
    struct address address;
    const char *problem = parse_host(host, strlen(host), true, address.host);
    if (problem)
        return error_with_reason(error, RANKLAB_INVALID_PEERS, "'%.280s' is not a host: %s", host,
                                 problem);
    if (port == 0 && size > 1)
        return error_with_reason(
            error, RANKLAB_INVALID_PEERS,
            "port 0 is only for a world of one, since no other rank could find it");
    if (port < 0 || port > UINT16_MAX)
        return error_with_reason(error, RANKLAB_INVALID_PEERS,
                                 "port %" PRId64 " is not between 0 and 65535", port);
    if (size - 1 > UINT16_MAX - port)
        return error_with_reason(error, RANKLAB_INVALID_PEERS,
                                 "%" PRId64 " ranks from port %" PRId64 " overflow the last port, "
                                 "65535",
                                 size, port);
    char *list = malloc((size_t)size * (strlen(address.host) + sizeof "[]:65535,"));
    if (!list)
        return error_no_memory(error, "a peer table");
    char *end = list;
    for (int64_t rank = 0; rank < size; rank++) {
        char entry[ADDRESS_CAPACITY];
        address.port = (uint16_t)(port + rank);
        address_format(&address, entry);
        end = stpcpy(stpcpy(end, rank > 0 ? "," : ""), entry);
    }
    *peers = list;
    return RANKLAB_OK;
}
