/* Encoding and decoding of frame headers and control frames. Numbers are little-endian. */
#include "wire.h"

#include <string.h>

/* On the wire, the letters "ranklab". The tag's last byte is the type. */
#define CONTROL_MAGIC UINT64_C(0x62616C6B6E6172)
enum { TYPE_SHIFT = 56 };

static void put(unsigned char **at, uint64_t value, int width)
{
    for (int byte = 0; byte < width; byte++)
        *(*at)++ = (unsigned char)(value >> (8 * byte));
}

static uint64_t get(const unsigned char **at, int width)
{
    uint64_t value = 0;
    for (int byte = 0; byte < width; byte++)
        value |= (uint64_t)(*(*at)++) << (8 * byte);
    return value;
}

void frame_header_encode(struct frame_header header, unsigned char bytes[FRAME_HEADER_SIZE])
{
    put(&bytes, header.source, 4);
    put(&bytes, header.tag, 8);
    put(&bytes, header.length, 4);
}

struct frame_header frame_header_decode(const unsigned char bytes[FRAME_HEADER_SIZE])
{
    struct frame_header header;
    header.source = (uint32_t)get(&bytes, 4);
    header.tag = get(&bytes, 8);
    header.length = (uint32_t)get(&bytes, 4);
    return header;
}

void control_encode(const struct control *control, unsigned char bytes[CONTROL_FRAME_SIZE])
{
    uint64_t tag = CONTROL_MAGIC | (uint64_t)control->type << TYPE_SHIFT;
    frame_header_encode((struct frame_header){tag, CONTROL_SOURCE, CONTROL_SIZE}, bytes);
    bytes += FRAME_HEADER_SIZE;
    put(&bytes, WIRE_VERSION, 4);
    put(&bytes, control->detail, 4);
    put(&bytes, control->rank, 4);
    put(&bytes, control->size, 4);
    put(&bytes, control->target, 4);
    put(&bytes, control->incarnation, 8);
    memcpy(bytes, control->secret, SECRET_SIZE);
}

bool control_decode(struct frame_header header, const unsigned char *payload,
                    struct control *control)
{
    uint64_t magic = header.tag & ((UINT64_C(1) << TYPE_SHIFT) - 1);
    if (magic != CONTROL_MAGIC || header.length < CONTROL_SIZE || get(&payload, 4) < 1)
        return false;
    control->type = (unsigned)(header.tag >> TYPE_SHIFT);
    control->detail = (uint32_t)get(&payload, 4);
    control->rank = (uint32_t)get(&payload, 4);
    control->size = (uint32_t)get(&payload, 4);
    control->target = (uint32_t)get(&payload, 4);
    control->incarnation = get(&payload, 8);
    memcpy(control->secret, payload, SECRET_SIZE);
    return true;
}
