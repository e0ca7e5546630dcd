/* The bytes on a TCP connection, as docs/wire-format.md describes them. */
#ifndef RANKLAB_WIRE_H
#define RANKLAB_WIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    WIRE_VERSION = 1,
    FRAME_HEADER_SIZE = 16,
    SECRET_SIZE = 32,
    CONTROL_SIZE = 28 + SECRET_SIZE,
    CONTROL_FRAME_SIZE = FRAME_HEADER_SIZE + CONTROL_SIZE,
    LONGEST_CONTROL = 1024, /* later versions may append fields up to this */
};

/* The source of a frame that is for the transport itself. */
#define CONTROL_SOURCE UINT32_C(0xFFFFFFFF)

struct frame_header {
    uint64_t tag;
    uint32_t source;
    uint32_t length;
};

enum control_type {
    CONTROL_GREETING = 'H',
    CONTROL_CHALLENGE = 'C',
    CONTROL_PROOF = 'P',
    CONTROL_WELCOME = 'W',
    CONTROL_REFUSAL = 'R',
    CONTROL_GOODBYE = 'G',
};

/* A greeting's `detail`. */
enum { GREETING_ASKS = 1, GREETING_HAS_TOKEN = 2 };

/* A refusal's `detail`. */
enum refusal {
    REFUSAL_SIZE = 1,
    REFUSAL_DUPLICATE = 2,
    REFUSAL_WRONG_RANK = 3,
    REFUSAL_TOKEN_NEEDED = 4,
    REFUSAL_TOKEN_WRONG = 5,
    REFUSAL_TOKEN_UNEXPECTED = 6,
};

/* Every type has the same fields. `rank`, `size` and `incarnation` are the writer's. */
struct control {
    unsigned type;
    uint32_t detail;
    uint32_t rank;
    uint32_t size;
    uint32_t target;
    uint64_t incarnation;
    unsigned char secret[SECRET_SIZE]; /* a nonce or a proof */
};

void frame_header_encode(struct frame_header header, unsigned char bytes[FRAME_HEADER_SIZE]);
struct frame_header frame_header_decode(const unsigned char bytes[FRAME_HEADER_SIZE]);

void control_encode(const struct control *control, unsigned char bytes[CONTROL_FRAME_SIZE]);
/* False for a frame of some other protocol, or one too short to be ours. */
bool control_decode(struct frame_header header, const unsigned char *payload,
                    struct control *control);

#endif
