/* The attached buffer. A message keeps its room there for as long as a standard send would wait. */
#include "base/vector.h"
#include "transfer.h"

struct held {
    int64_t object;
    size_t room;
};

static struct {
    void *address;
    size_t size, used;
    bool attached;
    VECTOR(struct held) messages;
} buffer;

/* `method` is "test" or "wait". */
static void reclaim(const char *method)
{
    size_t kept = 0;
    for (size_t at = 0; at < buffer.messages.count; at++) {
        struct held held = buffer.messages.items[at];
        struct value ended = value_item(ask(held.object, method, NIL).results, 0);
        if (ended.kind == VALUE_BOOLEAN && !ended.boolean) {
            buffer.messages.items[kept++] = held;
        } else {
            buffer.used -= held.room;
            client_release(held.object);
        }
    }
    buffer.messages.count = kept;
}

void buffered_send(const struct transfer *transfer, int64_t site)
{
    size_t room = region_bytes(transfer->region) + MPI_BSEND_OVERHEAD;
    if (!buffer.attached)
        fail("invalid_argument", "no buffer is attached; call MPI_Buffer_attach first");
    if (room > buffer.size - buffer.used)
        reclaim("test");
    if (room > buffer.size - buffer.used)
        fail("invalid_argument",
             "the attached buffer overflows: the message needs %zu of its %zu bytes, with "
             "MPI_BSEND_OVERHEAD, and messages not yet received hold %zu",
             room, buffer.size, buffer.used);
    struct transfer standard = *transfer;
    standard.mode = MODE_STANDARD;
    struct held *held = VECTOR_PUSH(buffer.messages);
    if (!held)
        client_give_up("no memory for a call");
    *held = (struct held){transfer_start(&standard, site), room};
    buffer.used += room;
    ask_at(site, held->object, "detach", NIL);
}

int MPI_Buffer_attach(void *address, int size)
{
    ENTER();
    check_count(size, "size");
    if (size)
        check_pointer(address, "buffer");
    if (buffer.attached)
        fail("invalid_argument", "a buffer is attached already; call MPI_Buffer_detach first");
    buffer.address = address;
    buffer.size = (size_t)size;
    buffer.attached = true;
    return MPI_SUCCESS;
}

int MPI_Buffer_detach(void *buffer_addr, int *size)
{
    ENTER();
    check_pointer(buffer_addr, "buffer_addr");
    check_pointer(size, "size");
    reclaim("wait");
    memcpy(buffer_addr, &buffer.address, sizeof buffer.address);
    *size = (int)buffer.size;
    buffer.address = NULL;
    buffer.size = 0;
    buffer.attached = false;
    return MPI_SUCCESS;
}
