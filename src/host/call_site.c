/* File names are interned once for the process and never freed, so a thread may
 * keep pointers to them without a lock. */
#include "call_site.h"

#include "base/hash.h"

#include <lauxlib.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { LINE_BITS = 24, LINE_MASK = (1 << LINE_BITS) - 1 };
enum { BUCKETS = 256, RECENT = 8, MOST_CALLERS = 4, DEEPEST_LEVEL = 200 };

struct file {
    const struct file *next;
    site base; /* the site of line 0 */
    bool internal;
    size_t length;
    char name[];
};

static pthread_mutex_t files_lock = PTHREAD_MUTEX_INITIALIZER;
static const struct file *_Atomic files[BUCKETS];
static char *library_folder;

/* Indexed by the address of Lua's copy of the name, and checked by content. */
static _Thread_local const struct file *recent[RECENT];

static site base_of(const char *name, size_t length)
{
    uint64_t hash = length;
    for (size_t at = 0; at < length; at++)
        hash = hash_combine(hash, (unsigned char)name[at]);
    return (hash | UINT64_C(1) << 62) >> 1 >> LINE_BITS << LINE_BITS;
}

static const struct file *_Atomic *bucket_of(site base)
{
    return &files[(base >> LINE_BITS) % BUCKETS];
}

static const struct file *lookup(site base)
{
    const struct file *file = atomic_load(bucket_of(base));
    while (file && file->base != base)
        file = file->next;
    return file;
}

static bool is_internal(const char *name)
{
    const char *slash = strrchr(name, '/');
    const char *base = slash ? slash + 1 : name;
    /* dkjson writes the reports, which an interrupt must not cut short. */
    if (strcmp(base, "luaunit.lua") == 0 || strcmp(base, "dkjson.lua") == 0)
        return true;
    return library_folder && strncmp(name, library_folder, strlen(library_folder)) == 0;
}

/* NULL without memory. */
static const struct file *intern(const char *name, size_t length)
{
    site base = base_of(name, length);
    const struct file *known = lookup(base);
    if (known)
        return known;
    struct file *file = malloc(sizeof *file + length + 1);
    if (!file)
        return NULL;
    memcpy(file->name, name, length);
    file->name[length] = '\0';
    file->length = length;
    file->base = base;
    pthread_mutex_lock(&files_lock);
    file->internal = is_internal(file->name);
    file->next = atomic_load(bucket_of(base));
    atomic_store(bucket_of(base), file);
    pthread_mutex_unlock(&files_lock);
    return file;
}

static site site_in(const struct file *file, uint64_t line)
{
    return file && !file->internal ? file->base | (line & LINE_MASK) : NO_SITE;
}

site site_of_line(const char *name, size_t length, uint64_t line)
{
    return site_in(intern(name, length), line);
}

site site_of_frame(const lua_Debug *frame)
{
    if (frame->currentline <= 0)
        return NO_SITE;
    bool named = frame->source[0] == '@' || frame->source[0] == '=';
    const char *name = named ? frame->source + 1 : frame->short_src;
    size_t length = named ? frame->srclen - 1 : strlen(name);
    const struct file **slot = &recent[((uintptr_t)frame->source >> 4) % RECENT];
    const struct file *file = *slot;
    if (!file || file->length != length || memcmp(file->name, name, length) != 0)
        file = *slot = intern(name, length);
    return site_in(file, (uint64_t)frame->currentline);
}

site site_find(lua_State *L, int level)
{
    lua_Debug frame;
    for (; lua_getstack(L, level, &frame); level++) {
        lua_getinfo(L, "Sl", &frame);
        site where = site_of_frame(&frame);
        if (where != NO_SITE)
            return where;
    }
    return NO_SITE;
}

void site_push(lua_State *L, site where)
{
    if (where == NO_SITE) {
        lua_pushnil(L);
        return;
    }
    const struct file *file = lookup(where >> LINE_BITS << LINE_BITS);
    int line = (int)(where & LINE_MASK);
    lua_pushfstring(L, line ? "%s:%d" : "%s", file ? file->name : "?", line);
}

int site_push_call(lua_State *L, site where)
{
    const struct file *file = lookup(where >> LINE_BITS << LINE_BITS);
    if (!file)
        return 0;
    int count = 0;
    for (size_t at = strlen(file->name) + 1; at < file->length && count < 3; count++)
        at += strlen(lua_pushstring(L, file->name + at)) + 1;
    return count;
}

void site_push_callers(lua_State *L, lua_State *own, lua_State *innermost)
{
    luaL_checkstack(L, 2 * MOST_CALLERS + 1, NULL);
    int base = lua_gettop(L), count = 0;
    site previous = NO_SITE;
    lua_Debug frame;
    for (lua_State *thread = innermost; thread; thread = thread == own ? NULL : own) {
        for (int level = 0; level < DEEPEST_LEVEL && lua_getstack(thread, level, &frame); level++) {
            lua_getinfo(thread, "Sl", &frame);
            site where = site_of_frame(&frame);
            if (where == NO_SITE || where == previous || count == MOST_CALLERS)
                continue;
            if (previous != NO_SITE) {
                if (count++ > 0)
                    lua_pushliteral(L, ", from ");
                site_push(L, where);
            }
            previous = where;
        }
    }
    if (count > 0)
        lua_concat(L, lua_gettop(L) - base);
    else
        lua_pushnil(L);
}

void site_set_library_folder(const char *folder)
{
    pthread_mutex_lock(&files_lock);
    if (!library_folder)
        library_folder = strdup(folder);
    pthread_mutex_unlock(&files_lock);
}

void site_push_files(lua_State *L)
{
    lua_newtable(L);
    lua_Integer count = 0;
    for (int bucket = 0; bucket < BUCKETS; bucket++) {
        for (const struct file *file = atomic_load(&files[bucket]); file; file = file->next) {
            lua_pushlstring(L, file->name, file->length);
            lua_rawseti(L, -2, ++count);
        }
    }
}

void site_learn_file(const char *name, size_t length)
{
    intern(name, length);
}
