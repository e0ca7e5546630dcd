/* Addresses as people write them, and the table of every rank's. Nothing here resolves a name. */
#ifndef RANKLAB_ADDRESS_H
#define RANKLAB_ADDRESS_H

#include "error.h"

enum { HOST_CAPACITY = 256, ADDRESS_CAPACITY = 272 };

struct address {
    char host[HOST_CAPACITY]; /* without brackets */
    uint16_t port;
};

/* Reads "host:port" or "[v6]:port", with any white space around it. Returns NULL, or else what is
 * wrong with it. */
const char *address_parse(const char *text, size_t length, struct address *address);

/* The inverse of address_parse. */
void address_format(const struct address *address, char text[ADDRESS_CAPACITY]);

struct peer_table {
    char *text;     /* the entries, each ended by a NUL */
    char **entries; /* by rank; each is known to parse */
    size_t size;
    char (*replacements)[ADDRESS_CAPACITY]; /* by rank; NULL until an entry is replaced */
};

/* Reads entries separated by commas or line ends. The caller frees the table on success. */
ranklab_status peer_table_parse(const char *list, struct peer_table *table, ranklab_error *error);
void peer_table_get(const struct peer_table *table, size_t rank, struct address *address);
ranklab_status peer_table_set(struct peer_table *table, size_t rank, const char *text,
                              ranklab_error *error);
void peer_table_free(struct peer_table *table);

#endif
