/* From the caller's options and the environment to a rank and its peer table. */
#ifndef RANKLAB_TCP_OPTIONS_H
#define RANKLAB_TCP_OPTIONS_H

#include "transport/socket.h"

/* On success `*resolved` has a valid rank and size, and the caller frees `*table`. */
ranklab_status tcp_options_resolve(const ranklab_tcp_options *given, ranklab_tcp_options *resolved,
                                   struct peer_table *table, ranklab_error *error);

/* For a rank that cannot listen at its entry. */
struct bind_advice tcp_options_advice(const ranklab_tcp_options *resolved);

#endif
