/* A small frame is copied together and written at once. A larger one is gathered by the kernel,
 * unless it lies where the kernel would copy it slowly. */
#include "frame_writer.h"

#include "wire.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

/* Linux gathers what is written in buffers of this size. */
enum { KERNEL_BUFFER = 32 << 10 };

struct writer {
    int fd;
    int flags;
    nanos patience;
    const atomic_bool *out_of_memory;
    bool begun;
};

static void advance(struct msghdr *rest, size_t count)
{
    for (; rest->msg_iovlen > 0 && count >= rest->msg_iov->iov_len; rest->msg_iovlen--)
        count -= (rest->msg_iov++)->iov_len;
    if (rest->msg_iovlen > 0) {
        rest->msg_iov->iov_base = (unsigned char *)rest->msg_iov->iov_base + count;
        rest->msg_iov->iov_len -= count;
    }
}

static int write_all(struct writer *writer, struct iovec *parts, size_t count)
{
    struct msghdr rest = {.msg_iov = parts, .msg_iovlen = count};
    /* Counted in waits, not on the clock, which runs on while this process is stopped itself. */
    for (nanos waited = 0; rest.msg_iovlen > 0;) {
        const struct iovec *first = rest.msg_iov;
        ssize_t sent = rest.msg_iovlen == 1
                           ? send(writer->fd, first->iov_base, first->iov_len, writer->flags)
                           : sendmsg(writer->fd, &rest, writer->flags);
        if (sent >= 0) {
            advance(&rest, (size_t)sent);
            writer->begun = true;
            waited = 0;
        } else if (errno == EAGAIN && waited >= SECOND && atomic_load(writer->out_of_memory)) {
            return writer->begun ? ENOBUFS : ENOMEM;
        } else if (errno == EAGAIN && waited < writer->patience) {
            if (poll(&(struct pollfd){writer->fd, POLLOUT, 0}, 1, 100) == 0)
                waited += 100 * MILLISECOND;
        } else if (errno == ENOMEM || errno == ENOBUFS) {
            if (!writer->begun)
                return ENOMEM;
            (void)poll(NULL, 0, 1); /* half a frame cannot be taken back */
        } else if (errno != EINTR) {
            return errno;
        }
    }
    return 0;
}

/* The kernel puts the header at the start of a page, so a body that starts on one is copied to
 * just ahead of itself; see ALIASING_REACH. */
static bool copies_slowly(const struct outgoing *outgoing)
{
#ifdef __x86_64__
    uintptr_t lead = FRAME_HEADER_SIZE + outgoing->head_length - (uintptr_t)outgoing->body;
    return outgoing->body_length >= LARGE_PAYLOAD && outgoing->head_length < SMALL_FRAME &&
           lead % ALIASING_PERIOD != 0 && lead % ALIASING_PERIOD < ALIASING_REACH &&
           __builtin_cpu_is("amd");
#else
    (void)outgoing;
    return false;
#endif
}

/* `parts` are the header, the head and the body. Only a first piece is copied to a harmless place.
 * It ends just short of the kernel's buffer, whose last bytes the kernel then leaves unused, and
 * that moves the rest out of reach. On a kernel that does otherwise, nothing but time is lost. */
static int write_shifted(struct writer *writer, struct iovec parts[3], unsigned char *stage)
{
    size_t first = KERNEL_BUFFER - (ALIASING_REACH - 1) - parts[0].iov_len - parts[1].iov_len;
    struct iovec rest = {(unsigned char *)parts[2].iov_base + first, parts[2].iov_len - first};
    parts[2] = (struct iovec){memcpy(stage, parts[2].iov_base, first), first};
    int flags = writer->flags;
    writer->flags |= MSG_MORE;
    int code = write_all(writer, parts, 3);
    writer->flags = flags;
    return code != 0 ? code : write_all(writer, &rest, 1);
}

int frame_write(int fd, const struct outgoing *outgoing, bool hold, nanos patience,
                const atomic_bool *out_of_memory)
{
    struct writer writer = {fd, MSG_NOSIGNAL | (hold ? MSG_MORE : 0), patience, out_of_memory,
                            false};
    size_t length = outgoing_length(outgoing);
    unsigned char frame[SMALL_FRAME];
    frame_header_encode((struct frame_header){outgoing->tag, outgoing->source, (uint32_t)length},
                        frame);
    struct iovec parts[] = {{frame, FRAME_HEADER_SIZE},
                            {(void *)outgoing->head, outgoing->head_length},
                            {(void *)outgoing->body, outgoing->body_length}};
    if (length <= SMALL_FRAME - FRAME_HEADER_SIZE) {
        outgoing_copy(outgoing, frame + FRAME_HEADER_SIZE);
        parts[0].iov_len += length;
        return write_all(&writer, parts, 1);
    }
    ranklab_message *stage = copies_slowly(outgoing) ? message_create(0, 0, LARGE_PAYLOAD) : NULL;
    int code = stage ? write_shifted(&writer, parts, stage->data) : write_all(&writer, parts, 3);
    ranklab_message_free(stage);
    return code;
}
