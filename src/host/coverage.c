/* A hash table with chains, whose entries are never moved or freed. Two threads may each add one
 * for the same line, which does no harm, since the reader adds them up. */
#include "coverage.h"

#include "base/hash.h"
#include "call_site.h"

#include <errno.h>
#include <fcntl.h>
#include <lauxlib.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Only the pages that are written take memory. */
enum { BUCKETS = 1 << 14, WORDS = 1 << 24 };

struct entry {
    _Atomic uint64_t count;
    site where;
    uint32_t next; /* as in `buckets` */
    int line;
    char file[];
};

struct counts {
    _Atomic uint64_t words_used;
    _Atomic uint32_t buckets[BUCKETS]; /* one more than an entry's first word, or 0 */
    uint64_t words[WORDS];
};

static struct counts *_Atomic shared;
static char own_address[64];

static struct entry *entry_at(struct counts *counts, uint32_t link)
{
    return link ? (struct entry *)&counts->words[link - 1] : NULL;
}

int coverage_start(const char *address)
{
    if (atomic_load(&shared))
        return 0;
    int fd =
        address ? open(address, O_RDWR | O_CLOEXEC) : memfd_create("ranklab-coverage", MFD_CLOEXEC);
    if (fd < 0)
        return errno;
    void *mapped = MAP_FAILED;
    if (address || ftruncate(fd, sizeof(struct counts)) == 0)
        mapped = mmap(NULL, sizeof(struct counts), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED) {
        int code = errno;
        close(fd);
        return code;
    }
    (void)snprintf(own_address, sizeof own_address, "/proc/%d/fd/%d", (int)getpid(), fd);
    atomic_store(&shared, mapped);
    return 0;
}

const char *coverage_address(void)
{
    return atomic_load(&shared) ? own_address : NULL;
}

static void add_entry(struct counts *counts, _Atomic uint32_t *bucket, site where,
                      const lua_Debug *frame)
{
    size_t bytes = strlen(frame->source + 1) + 1;
    uint64_t words = (sizeof(struct entry) + bytes) / sizeof(uint64_t) + 1;
    uint64_t first = atomic_fetch_add(&counts->words_used, words);
    if (first + words > WORDS)
        return;
    struct entry *entry = (struct entry *)&counts->words[first];
    atomic_init(&entry->count, 1);
    entry->where = where;
    entry->line = frame->currentline;
    memcpy(entry->file, frame->source + 1, bytes);
    uint32_t head = atomic_load(bucket);
    do {
        entry->next = head;
    } while (!atomic_compare_exchange_weak(bucket, &head, (uint32_t)first + 1));
}

void coverage_count(lua_State *L, lua_Debug *frame)
{
    struct counts *counts = atomic_load(&shared);
    if (!counts || !lua_getinfo(L, "S", frame) || frame->source[0] != '@')
        return;
    site where = site_of_frame(frame);
    if (where == NO_SITE)
        return;
    _Atomic uint32_t *bucket = &counts->buckets[hash_scramble(where) % BUCKETS];
    struct entry *entry = entry_at(counts, atomic_load(bucket));
    while (entry && entry->where != where)
        entry = entry_at(counts, entry->next);
    if (entry)
        atomic_fetch_add_explicit(&entry->count, 1, memory_order_relaxed);
    else
        add_entry(counts, bucket, where, frame);
}

/* Into the table on top of the stack. luacov knows "./a.lua" as "a.lua". */
static void take_entry(lua_State *L, struct entry *entry)
{
    lua_Integer count = (lua_Integer)atomic_exchange(&entry->count, 0);
    if (count == 0)
        return;
    luaL_getsubtable(L, -1, entry->file + (strncmp(entry->file, "./", 2) == 0 ? 2 : 0));
    lua_rawgeti(L, -1, entry->line);
    lua_pushinteger(L, lua_tointeger(L, -1) + count);
    lua_rawseti(L, -3, entry->line);
    lua_pop(L, 2);
}

bool coverage_take(lua_State *L)
{
    struct counts *counts = atomic_load(&shared);
    lua_newtable(L);
    for (int at = 0; counts && at < BUCKETS; at++) {
        struct entry *entry = entry_at(counts, atomic_load(&counts->buckets[at]));
        for (; entry; entry = entry_at(counts, entry->next))
            take_entry(L, entry);
    }
    return !counts || atomic_load(&counts->words_used) <= WORDS;
}
