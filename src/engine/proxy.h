/* Ranks that act for another process, and so wait on descriptors.
 *
 * A worker sleeps on its mesh, so a second thread watches the descriptors and wakes it.
 * News is edge-triggered and says only that something happened: a proxy reads and
 * writes until it would block, and then waits again. */
#ifndef RANKLAB_PROXY_H
#define RANKLAB_PROXY_H

#include "engine.h"

/* From now until it is closed, whatever happens on `fd` is news for the rank. If its other
 * end hangs up while the rank waits for something else, the host is told.
 * Returns 0 or an errno value. */
int proxy_watch(struct rank *rank, int fd);

/* Makes mail and deaths news for the rank too. Returns 0 or an errno value. */
int proxy_relay(struct rank *rank);
bool proxy_relays(const struct rank *rank);

/* Whether there has been news since the last call. News wakes a rank that is parked as busy. */
bool proxy_take_news(struct rank *rank);

/* The engine calls these, and only if `engine->proxies` is set. */
void proxy_note_delivery(struct rank *rank);
void proxies_note_death(struct engine *engine);

void proxies_free(struct proxies *proxies);

#endif
