/* Any bytes, written to a real rank over loopback, as frames, greetings and answers to its dial.
 *
 * An input is a byte of options, a byte that sizes the writes, and then what each connection says,
 * with SEPARATOR between them. The rank must deliver only frames that were written, none of them if
 * it has a token, and all of a plain peer's. Its memory must not follow what a frame claims. */
#include "transport/embedding.h"
#include "transport/wire.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sanitizer/allocator_interface.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SEPARATOR "\n--\n"

enum { WITH_TOKEN = 1, WITH_LOW_LIMITS = 2, FIRST_ANSWERS_A_DIAL = 4, ONE_AT_A_TIME = 8 };
enum { WORLD_SIZE = 3, MOST_CONNECTIONS = 4, MOST_WRITES = 8, MOST_MEMORY = 1 << 20 };

struct talk {
    const uint8_t *bytes;
    size_t length;
    int fd;
};

struct trial {
    unsigned options;
    size_t write_size;
    struct talk talks[MOST_CONNECTIONS];
    int count;
    int listener; /* where the rank's table has both its peers */
    ranklab_transport *rank;
};

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void split(struct trial *trial, const uint8_t *bytes, const uint8_t *end)
{
    while (trial->count < MOST_CONNECTIONS) {
        const uint8_t *cut = memmem(bytes, (size_t)(end - bytes), SEPARATOR, strlen(SEPARATOR));
        trial->talks[trial->count++] =
            (struct talk){bytes, (size_t)((cut ? cut : end) - bytes), -1};
        if (!cut)
            return;
        bytes = cut + strlen(SEPARATOR);
    }
}

static struct sockaddr_in loopback(long port)
{
    return (struct sockaddr_in){AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}, {0}};
}

static void open_rank(struct trial *trial)
{
    struct sockaddr_in name = loopback(0);
    socklen_t length = sizeof name;
    trial->listener = socket(AF_INET, SOCK_STREAM, 0);
    require(bind(trial->listener, (struct sockaddr *)&name, length) == 0 &&
            listen(trial->listener, 8) == 0 &&
            getsockname(trial->listener, (struct sockaddr *)&name, &length) == 0);
    char peers[64];
    (void)snprintf(peers, sizeof peers, "127.0.0.1:0,127.0.0.1:%d,127.0.0.1:%d",
                   ntohs(name.sin_port), ntohs(name.sin_port));
    ranklab_tcp_options options = RANKLAB_TCP_OPTIONS_INIT;
    options.rank = 0;
    options.peers = peers;
    options.token = trial->options & WITH_TOKEN ? "token" : "";
    if (trial->options & WITH_LOW_LIMITS) {
        options.max_payload = 16;
        options.max_queued = 40;
    }
    require(ranklab_tcp_open(&options, &trial->rank, NULL) == RANKLAB_OK);
}

static int open_connection(const struct trial *trial, bool by_the_rank)
{
    if (by_the_rank) {
        bool ready = false;
        require(transport_prepare_send(trial->rank, 1, 0, &ready, NULL) == RANKLAB_OK);
        return accept(trial->listener, NULL, NULL);
    }
    const char *port = strchr(ranklab_transport_address(trial->rank), ':') + 1;
    struct sockaddr_in name = loopback(strtol(port, NULL, 10));
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    require(connect(fd, (struct sockaddr *)&name, sizeof name) == 0);
    return fd;
}

static void speak(const struct trial *trial, const struct talk *talk)
{
    require(setsockopt(talk->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0);
    for (size_t done = 0, writes = 1; done < talk->length; writes++) {
        size_t left = talk->length - done;
        size_t size = writes < MOST_WRITES && trial->write_size < left ? trial->write_size : left;
        if (send(talk->fd, talk->bytes + done, size, MSG_NOSIGNAL) < 0)
            return;
        done += size;
        struct pending *list = NULL; /* listing makes the rank read */
        require(transport_pending(trial->rank, &list, &(size_t){0}, NULL) == RANKLAB_OK);
        free(list);
    }
}

/* Returns once the rank has read to the end. The reset leaves no port in TIME_WAIT. */
static void hang_up(struct talk *talk)
{
    char answer[256];
    if (talk->fd < 0)
        return;
    shutdown(talk->fd, SHUT_WR);
    while (read(talk->fd, answer, sizeof answer) > 0)
        continue;
    (void)setsockopt(talk->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
                     sizeof(struct linger));
    close(talk->fd);
    talk->fd = -1;
}

static bool was_written(const struct trial *trial, const ranklab_message *message)
{
    size_t length = FRAME_HEADER_SIZE + message->length;
    unsigned char *frame = malloc(length);
    frame_header_encode(
        (struct frame_header){message->tag, message->source, (uint32_t)message->length}, frame);
    memcpy(frame + FRAME_HEADER_SIZE, message->data, message->length);
    bool found = false;
    for (int at = trial->options & FIRST_ANSWERS_A_DIAL ? 1 : 0; at < trial->count; at++)
        found |= memmem(trial->talks[at].bytes, trial->talks[at].length, frame, length) != NULL;
    free(frame);
    return found;
}

/* How many whole frames from one valid source a connection begins with. */
static size_t count_plain_frames(struct talk talk)
{
    size_t count = 0;
    for (const uint8_t *first = talk.bytes; talk.length >= FRAME_HEADER_SIZE; count++) {
        struct frame_header header = frame_header_decode(talk.bytes);
        size_t length = FRAME_HEADER_SIZE + (size_t)header.length;
        if (header.source == 0 || header.source >= WORLD_SIZE || length > talk.length ||
            header.source != frame_header_decode(first).source)
            break;
        talk.bytes += length;
        talk.length -= length;
    }
    return count;
}

static void check_deliveries(const struct trial *trial)
{
    size_t delivered = 0;
    ranklab_error error;
    for (ranklab_status status = RANKLAB_OK; status != RANKLAB_RECV_TIMEOUT;) {
        ranklab_message *message = NULL;
        status = ranklab_recv_any(trial->rank, NULL, NULL, 0, &message, &error);
        if (status != RANKLAB_OK) {
            require(status == RANKLAB_RECV_TIMEOUT || status == RANKLAB_MALFORMED_FRAME ||
                    status == RANKLAB_TOO_LARGE);
            continue;
        }
        require(!(trial->options & WITH_TOKEN) && was_written(trial, message));
        require(message->source > 0 && message->source < WORLD_SIZE);
        ranklab_message_free(message);
        delivered++;
    }
    if (trial->count == 1 &&
        !(trial->options & (WITH_TOKEN | WITH_LOW_LIMITS | FIRST_ANSWERS_A_DIAL)))
        require(delivered >= count_plain_frames(trial->talks[0]));
    for (int peer = 1; peer < WORLD_SIZE; peer++) { /* this puts any refusal into words */
        ranklab_message *message = NULL;
        require(ranklab_recv(trial->rank, peer, 0, 0, &message, &error) != RANKLAB_OK);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    struct trial trial = {.options = data[0], .write_size = data[1] + 1U};
    split(&trial, data + 2, data + size);
    open_rank(&trial);
    size_t allowed = __sanitizer_get_current_allocated_bytes() + MOST_MEMORY + 16 * size;
    for (int at = 0; at < trial.count; at++) {
        struct talk *talk = &trial.talks[at];
        talk->fd = open_connection(&trial, at == 0 && (trial.options & FIRST_ANSWERS_A_DIAL));
        speak(&trial, talk);
        require(__sanitizer_get_current_allocated_bytes() < allowed);
        if (trial.options & ONE_AT_A_TIME)
            hang_up(talk);
    }
    for (int at = 0; at < trial.count; at++)
        hang_up(&trial.talks[at]);
    check_deliveries(&trial);
    ranklab_transport_release(trial.rank);
    close(trial.listener);
    return 0;
}
