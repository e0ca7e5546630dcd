/* Tells the runner where calls are made. A place goes once, as an address in its object file, and
 * the runner finds the line. */
#include "base/hash.h"
#include "client.h"
#include "python.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <stdlib.h>

enum { BUCKETS = 1024, MOST_CALLERS = 8, MOST_FRAMES = 48 };

/* Told apart by a hash of all that the runner was told. */
struct site {
    struct site *next;
    uint64_t hash;
    int64_t number;
};

static struct site *sites[BUCKETS];
static int64_t site_count;
static const void *latest_return_address;

struct place {
    char path[PATH_MAX];
    struct field fields[4];
};

static struct value describe(struct place *place, const char *call, const char *type)
{
    place->fields[2] = (struct field){"call", value_text(call)};
    place->fields[3] = (struct field){"type", value_text(type)};
    return (struct value){.kind = VALUE_TABLE, .fields = place->fields, .field_count = 4};
}

/* The byte before a return address is in the call. */
static void locate_address(struct place *place, const void *return_address)
{
    const char *address = (const char *)return_address - 1;
    Dl_info info;
    struct link_map *object = NULL;
    if (!dladdr1(address, &info, (void **)&object, RTLD_DL_LINKMAP))
        object = _r_debug.r_map; /* the executable is static */
    if (!realpath(object && object->l_name[0] ? object->l_name : "/proc/self/exe", place->path))
        memcpy(place->path, "?", sizeof "?");
    place->fields[0] = (struct field){"object", value_text(place->path)};
    place->fields[1] = (struct field){
        "address", INTEGER((int64_t)((uintptr_t)address - (object ? object->l_addr : 0)))};
}

static void locate_line(struct place *place, const struct python_line *line)
{
    place->fields[0] = (struct field){"file", value_text(line->file)};
    place->fields[1] = (struct field){"line", INTEGER(line->line)};
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    for (; text && *text; text++)
        hash = hash_combine(hash, (unsigned char)*text);
    return hash_combine(hash, 0);
}

int64_t client_site(const void *return_address, const char *call, const char *type)
{
    static struct python_line line;
    latest_return_address = return_address;
    uint64_t hash = (uintptr_t)return_address;
    if (python_is_loaded()) {
        if (python_lines(&line, 1) == 0)
            line = (struct python_line){"Python's exit", 0};
        hash = hash_text((uint64_t)line.line, line.file);
    }
    hash = hash_text(hash_text(hash, call), type);
    for (const struct site *site = sites[hash % BUCKETS]; site; site = site->next)
        if (site->hash == hash)
            return site->number;

    struct site *site = malloc(sizeof *site);
    if (!site)
        client_give_up("no memory for a call");
    *site = (struct site){sites[hash % BUCKETS], hash, ++site_count};
    sites[hash % BUCKETS] = site;
    static struct place place;
    if (python_is_loaded())
        locate_line(&place, &line);
    else
        locate_address(&place, return_address);
    client_tell(LIST(value_text("site"), INTEGER(site->number), describe(&place, call, type)));
    return site->number;
}

void client_forget_sites(void)
{
    for (size_t at = 0; at < BUCKETS; at++) {
        while (sites[at]) {
            struct site *next = sites[at]->next;
            free(sites[at]);
            sites[at] = next;
        }
    }
    site_count = 0;
}

static size_t find_python_callers(struct place *places)
{
    static struct python_line lines[1 + MOST_CALLERS];
    size_t count = python_lines(lines, 1 + MOST_CALLERS);
    for (size_t at = 1; at < count; at++)
        locate_line(&places[at - 1], &lines[at]);
    return count ? count - 1 : 0;
}

static size_t find_native_callers(struct place *places)
{
    void *frames[MOST_FRAMES];
    int depth = backtrace(frames, MOST_FRAMES), at = 0;
    while (at < depth && frames[at++] != latest_return_address)
        continue;
    size_t count = 0;
    for (; at < depth && count < MOST_CALLERS; at++) {
        locate_address(&places[count], frames[at]);
        count += !strstr(places[count].path, "/libc.so");
    }
    return count;
}

void client_tell_callers(void)
{
    static struct place places[MOST_CALLERS];
    struct value callers[MOST_CALLERS];
    size_t count = python_is_loaded() ? find_python_callers(places) : find_native_callers(places);
    for (size_t at = 0; at < count; at++)
        callers[at] = describe(&places[at], NULL, NULL);
    static struct place own;
    locate_address(&own, latest_return_address);
    client_tell(LIST(value_text("status"), ITEMS(callers, count),
                     python_is_loaded() ? NIL : describe(&own, NULL, NULL)));
}
