#include "client.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { VERSION = 1, LENGTH_BYTES = sizeof(uint64_t), CALL_HEAD = 4, MOST_ARGUMENTS = 4 };

static int connection = -1;

/* Records that have no answer wait here for the next call, which saves the runner a wake-up. */
static struct buffer outgoing;
static size_t whole_records; /* the bytes of those; a fault may have cut the next one short */
static struct buffer incoming;

static int offered_socket(void)
{
    char *rest = getenv("RANKLAB_CALLS");
    long number = rest ? strtol(rest, &rest, 10) : -1;
    struct stat file;
    bool inherited = rest && *rest == ':' && fstat((int)number, &file) == 0 &&
                     S_ISSOCK(file.st_mode) && file.st_ino == strtoull(rest + 1, NULL, 10);
    return inherited ? (int)number : -1;
}

bool client_is_offered(void)
{
    return connection >= 0 || offered_socket() >= 0;
}

void client_tell(struct value record)
{
    outgoing.length = whole_records;
    buffer_reserve(&outgoing, LENGTH_BYTES);
    outgoing.length += LENGTH_BYTES;
    value_encode(&outgoing, record);
    uint64_t length = htole64(outgoing.length - whole_records - LENGTH_BYTES);
    memcpy(outgoing.bytes + whole_records, &length, LENGTH_BYTES);
    whole_records = outgoing.length;
}

/* What the program has printed goes first, since it may be killed at any call. */
static void flush(void)
{
    (void)fflush(stdout);
    for (size_t done = 0; done < whole_records;) {
        ssize_t sent = send(connection, outgoing.bytes + done, whole_records - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            client_give_up("the connection to the runner is closed");
        done += sent > 0 ? (size_t)sent : 0;
    }
    whole_records = 0;
}

static void read_up_to(size_t length)
{
    while (incoming.length < length) {
        buffer_reserve(&incoming, length - incoming.length);
        ssize_t got =
            read(connection, incoming.bytes + incoming.length, incoming.capacity - incoming.length);
        if (got == 0 || (got < 0 && errno != EINTR))
            client_give_up("the connection to the runner is closed");
        incoming.length += got > 0 ? (size_t)got : 0;
    }
}

/* The runner writes one record for each that asks for one, so none is read too early. */
static struct value await_answer(void)
{
    for (;;) {
        flush();
        uint64_t length = 0;
        incoming.length = 0;
        read_up_to(LENGTH_BYTES);
        memcpy(&length, incoming.bytes, LENGTH_BYTES);
        read_up_to(LENGTH_BYTES + le64toh(length));
        struct value record;
        if (!value_decode(incoming.bytes + LENGTH_BYTES, le64toh(length), &record) ||
            record.kind != VALUE_TABLE || record.length == 0)
            client_give_up("the runner's answer cannot be read");
        if (!value_is(record.items[0], "final_status"))
            return record;
        client_tell_callers();
    }
}

struct value client_connect(void)
{
    if (connection < 0)
        connection = offered_socket();
    if (connection < 0 || fcntl(connection, F_SETFD, FD_CLOEXEC) != 0)
        client_give_up("this process has no connection to a runner");
    client_tell(LIST(value_text("hello"), INTEGER(VERSION), TABLE({"origins", BOOLEAN(true)})));
    return value_item(await_answer(), 1);
}

/* The kernel drops such a lock when its process ends, and a child does not inherit it. */
bool client_claim(void)
{
    if (connection < 0)
        connection = offered_socket();
    return fcntl(connection, F_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0;
}

void client_disconnect(void)
{
    flush();
    client_forget_sites();
    (void)fcntl(connection, F_SETFD, 0);
    (void)fcntl(connection, F_SETLK, &(struct flock){.l_type = F_UNLCK});
    connection = -1;
}

struct answer client_call(int64_t site, int64_t object, const char *method, struct value arguments)
{
    int saved_errno = errno;
    struct value call[CALL_HEAD + MOST_ARGUMENTS] = {value_text("call"), INTEGER(site),
                                                     INTEGER(object), value_text(method)};
    for (size_t at = 0; at < MOST_ARGUMENTS; at++)
        call[CALL_HEAD + at] = value_item(arguments, at);
    client_tell(ITEMS(call, CALL_HEAD + MOST_ARGUMENTS));
    struct value record = await_answer();
    errno = saved_errno;
    if (value_is(record.items[0], "error"))
        return (struct answer){.error = value_item(record, 1)};
    return (struct answer){.results = ITEMS(record.items + 1, record.length - 1),
                           .origin = value_field(record, "origin").integer};
}

void client_release(int64_t object)
{
    client_tell(LIST(value_text("release"), LIST(INTEGER(object))));
}

void client_warn(const char *kind, const char *message)
{
    client_tell(LIST(value_text("warn"), value_text(kind), value_text(message)));
    flush();
}

void client_fail(int64_t site, const char *kind, const char *message)
{
    struct value error = TABLE({"kind", value_text(kind)}, {"message", value_text(message)});
    client_tell(LIST(value_text("fail"), INTEGER(site), kind ? error : NIL));
    flush();
    _exit(EXIT_FAILURE);
}
