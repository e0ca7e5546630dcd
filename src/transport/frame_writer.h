/* Writing one message's frame to a socket, whole. */
#ifndef RANKLAB_FRAME_WRITER_H
#define RANKLAB_FRAME_WRITER_H

#include "transport.h"

#include <stdatomic.h>

/* Up to this, copying a frame together is cheaper than having the kernel gather it. */
enum { SMALL_FRAME = 1024 };

/* Returns 0 once the kernel has every byte, or an errno value: ENOMEM if nothing was written,
 * EAGAIN if the socket has had no room for `patience`, and ENOBUFS if it has had none for a second
 * while `*out_of_memory`. Two ends that cannot read would otherwise wait for each other. With
 * `hold`, the kernel may keep the frame back to share a packet with the next. */
int frame_write(int fd, const struct outgoing *outgoing, bool hold, nanos patience,
                const atomic_bool *out_of_memory);

#endif
