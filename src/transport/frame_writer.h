/* Writing one message's frame to a socket, whole. */
#ifndef RANKLAB_FRAME_WRITER_H
#define RANKLAB_FRAME_WRITER_H

#include "transport.h"

/* Up to this, copying a frame together is cheaper than having the kernel gather it. */
enum { SMALL_FRAME = 1024 };

/* Returns 0 once the kernel has every byte, or an errno value: ENOMEM if nothing was written, and
 * EAGAIN if the socket has had no room for `patience`. With `hold`, the kernel may keep the frame
 * back to share a packet with the next. */
int frame_write(int fd, const struct outgoing *outgoing, bool hold, nanos patience);

#endif
