/* `core.launch`: what the processes of a launcher's job need to find each other, to talk, and to
 * show each other their ranks. The policy is in lua/ranklab/cluster. */
#include "binding/arguments.h"
#include "binding/handle.h"
#include "binding/modules.h"
#include "engine/status_table.h"
#include "host/raise.h"
#include "transport/embedding.h"
#include "transport/socket.h"

#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { MOST_ADDRESSES = 32 };

static int host_name(lua_State *L)
{
    char name[HOST_CAPACITY] = "?";
    (void)gethostname(name, sizeof name - 1);
    lua_pushstring(L, name);
    return 1;
}

/* A link-local address means nothing on another host. */
static bool is_routable(const struct ifaddrs *entry, int family)
{
    const struct sockaddr *name = entry->ifa_addr;
    if (!name || name->sa_family != family ||
        (entry->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP)
        return false;
    return family == AF_INET ||
           !IN6_IS_ADDR_LINKLOCAL(&((const struct sockaddr_in6 *)name)->sin6_addr);
}

/* Lists "host:0" for each address at which another host might reach this one, IPv4 first. */
static int own_addresses(lua_State *L)
{
    char found[MOST_ADDRESSES][ADDRESS_CAPACITY];
    int count = 0;
    struct ifaddrs *list = NULL;
    if (getifaddrs(&list) != 0)
        raise_kind(L, "io", "cannot list this host's addresses: %s", ERRNO_TEXT(errno));
    for (int six = 0; six <= 1; six++) {
        socklen_t length = six ? sizeof(struct sockaddr_in6) : sizeof(struct sockaddr_in);
        for (const struct ifaddrs *at = list; at && count < MOST_ADDRESSES; at = at->ifa_next) {
            if (is_routable(at, six ? AF_INET6 : AF_INET))
                socket_format(at->ifa_addr, length, found[count++]);
        }
    }
    freeifaddrs(list);
    lua_newtable(L);
    for (int at = 0; at < count; at++) {
        lua_pushstring(L, found[at]);
        lua_rawseti(L, -2, at + 1);
    }
    return 1;
}

/* split_address(text) returns the host, with no brackets, and the port; or nil and why not. */
static int split_address(lua_State *L)
{
    size_t length = 0;
    const char *text = luaL_checklstring(L, 1, &length);
    struct address address;
    const char *problem = address_parse(text, length, &address);
    lua_pushstring(L, problem ? NULL : address.host);
    if (problem)
        lua_pushstring(L, problem);
    else
        lua_pushinteger(L, address.port);
    return 2;
}

/* Returns 0 or an errno value. */
static int knock(const struct addrinfo *target, int milliseconds, char near[ADDRESS_CAPACITY])
{
    int fd = socket_open(target);
    if (fd < 0)
        return errno;
    int code = connect(fd, target->ai_addr, target->ai_addrlen) == 0 ? 0 : errno;
    if (code == 0 || code == EINPROGRESS) {
        (void)poll(&(struct pollfd){fd, POLLOUT, 0}, 1, milliseconds);
        code = socket_connect_result(fd);
    }
    struct sockaddr_storage name = {0};
    socklen_t length = sizeof name;
    if (code == 0 && getsockname(fd, (struct sockaddr *)&name, &length) != 0)
        code = errno;
    if (code == 0)
        socket_format((struct sockaddr *)&name, length, near);
    close(fd);
    return code == EINPROGRESS ? ETIMEDOUT : code;
}

/* reach(address, seconds) connects, giving each of the name's addresses that long, and hangs up.
 * Returns the connection's near and far addresses, or nil and why there was none. */
static int reach(lua_State *L)
{
    const char *text = check_text(L, 1, "address");
    int milliseconds = (int)(check_duration(L, 2, "seconds") * 1000);
    struct address address;
    luaL_argcheck(L, !address_parse(text, strlen(text), &address), 1, "not host:port");
    char problem[PROBLEM_CAPACITY] = "", near[ADDRESS_CAPACITY] = "", far[ADDRESS_CAPACITY] = "";
    struct addrinfo *list = socket_resolve(&address, false, problem);
    for (const struct addrinfo *at = list; at && !near[0]; at = at->ai_next) {
        socket_format(at->ai_addr, at->ai_addrlen, far);
        int code = knock(at, milliseconds, near);
        if (code != 0)
            APPEND(problem, "%s%.64s: %s", problem[0] ? ", " : "", far, ERRNO_TEXT(code));
    }
    if (list)
        freeaddrinfo(list);
    lua_pushstring(L, near[0] ? near : NULL);
    lua_pushstring(L, near[0] ? far : problem);
    return 2;
}

static ranklab_transport *check_tcp(lua_State *L)
{
    ranklab_transport *transport = handle_check(L, 1, HANDLE_TRANSPORT)->object;
    luaL_argcheck(L, ranklab_transport_address(transport), 1, "not over TCP");
    return transport;
}

static int stop_listening(lua_State *L)
{
    tcp_stop_listening(check_tcp(L));
    return 0;
}

/* set_address(transport, peer, address) */
static int set_address(lua_State *L)
{
    ranklab_transport *transport = check_tcp(L);
    uint32_t peer = check_rank(L, 2, "peer", ranklab_transport_size(transport));
    ranklab_error error;
    if (tcp_set_address(transport, peer, check_text(L, 3, "address"), &error) != RANKLAB_OK)
        raise_library(L, &error);
    return 0;
}

/* next(transport, seconds) returns a payload and its source, or nothing after the time. Unlike a
 * receive it raises any peer's death, is not interrupted, and blocks the thread even in a rank. */
static int next_message(lua_State *L)
{
    struct handle *handle = handle_check(L, 1, HANDLE_TRANSPORT);
    double seconds = check_duration(L, 2, "seconds");
    nanos deadline = seconds > 0 ? nanos_add(clock_now(), nanos_from_seconds(seconds)) : 0;
    ranklab_message_free(handle->in_hand);
    handle->in_hand = NULL;
    ranklab_error error;
    if (transport_next(handle->object, deadline, &handle->in_hand, &error) != RANKLAB_OK)
        raise_library(L, &error);
    ranklab_message *message = handle->in_hand;
    if (!message)
        return 0;
    lua_pushlstring(L, (const char *)message->data, message->length);
    lua_pushinteger(L, message->source);
    handle->in_hand = NULL;
    ranklab_message_free(message);
    return 2;
}

static int interrupt(lua_State *L)
{
    (void)raise(luaL_checkinteger(L, 1) == SIGINT ? SIGINT : SIGTERM);
    return 0;
}

struct portable_entry {
    uint64_t summary, tag, where;
};

struct block {
    struct rank_status *entries;
    size_t count;
};

static struct block check_block(lua_State *L)
{
    struct status_table *status_table = handle_check(L, 1, HANDLE_STATUS_TABLE)->object;
    uint32_t worker = check_rank(L, 2, "worker", status_table_workers(status_table));
    uint32_t first = status_table_first_rank(status_table, worker);
    size_t count = status_table_first_rank(status_table, worker + 1) - first;
    return (struct block){count ? status_table_entry(status_table, first) : NULL, count};
}

/* export_block(status_table, worker) is that worker's part of the status table, as bytes. */
static int export_block(lua_State *L)
{
    struct block block = check_block(L);
    luaL_Buffer buffer;
    luaL_buffinit(L, &buffer);
    for (size_t at = 0; at < block.count; at++) {
        const struct rank_status *entry = &block.entries[at];
        struct portable_entry copy = {entry->summary, entry->tag, entry->where};
        luaL_addlstring(&buffer, (const char *)&copy, sizeof copy);
    }
    luaL_pushresult(&buffer);
    return 1;
}

/* import_block(status_table, worker, bytes) is the inverse. With no bytes its ranks have crashed.
 */
static int import_block(lua_State *L)
{
    struct block block = check_block(L);
    size_t length = 0;
    const char *bytes = luaL_optlstring(L, 3, NULL, &length);
    luaL_argcheck(L, !bytes || length == block.count * sizeof(struct portable_entry), 3,
                  "not that worker's block");
    uint32_t size = status_table_size(handle_check(L, 1, HANDLE_STATUS_TABLE)->object);
    for (size_t at = 0; at < block.count; at++) {
        struct portable_entry copy = {.summary = ACTIVITY_CRASHED};
        if (bytes)
            memcpy(&copy, bytes + at * sizeof copy, sizeof copy);
        luaL_argcheck(L, status_table_is_summary(copy.summary, size), 3, "not a rank's activity");
        block.entries[at].tag = copy.tag;
        block.entries[at].where = copy.where;
        block.entries[at].summary = copy.summary;
    }
    return 0;
}

void launch_register(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"host_name", host_name},
        {"own_addresses", own_addresses},
        {"split_address", split_address},
        {"reach", reach},
        {"set_address", set_address},
        {"next", next_message},
        {"interrupt", interrupt},
        {"export_block", export_block},
        {"import_block", import_block},
        {"stop_listening", stop_listening},
        {NULL, NULL},
    };
    luaL_newlib(L, functions);
    lua_setfield(L, -2, "launch");
}
