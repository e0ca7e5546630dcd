/* From the caller's options and the environment to a rank and its peer table. */
#ifndef RANKLAB_TCP_OPTIONS_H
#define RANKLAB_TCP_OPTIONS_H

#include "transport/address.h"

/* On success `*settled` has a valid rank and size, and the caller frees `*table`. */
ranklab_status tcp_options_settle(const ranklab_tcp_options *given, ranklab_tcp_options *settled,
                                  struct peer_table *table, ranklab_error *error);

#endif
