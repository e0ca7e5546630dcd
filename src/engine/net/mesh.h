/* The transport that joins a world's engines, with the counts from which the
 * coordinator tells that nothing is on its way. */
#ifndef RANKLAB_MESH_H
#define RANKLAB_MESH_H

#include "engine/engine.h"

/* Carries a message or a piece of news to `worker`, which may be this one. */
void mesh_send(struct engine *engine, uint32_t worker, const struct envelope *envelope,
               const void *payload, size_t length);

/* Takes in one message, waiting until `deadline` on the real clock (0 polls).
 * False if none came. */
bool mesh_receive(struct engine *engine, nanos deadline);

/* Takes in what has arrived, up to a bound that keeps a flood from starving the ranks. */
void mesh_drain(struct engine *engine);

/* Frees what waits on the mesh, which others may hold open for long, and lets go of it. */
void mesh_detach(struct engine *engine);

/* The worker has no rank to run, so it is not behind, whatever lies unread. */
void mesh_note_idle(struct engine *engine);

/* How long a rank that keeps sending to `peer` should rest. It never waits for a receive,
 * but a moment's pause keeps a long stream from piling up in memory. */
nanos mesh_pause_for(struct engine *engine, uint32_t peer);

#endif
