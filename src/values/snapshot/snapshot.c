/* Reading a snapshot's records, and finding the path to one. */
#include "snapshot.h"

#include "host/raise.h"

#include <lauxlib.h>
#include <string.h>

enum { STEPS_SHOWN = 16 };

static const char POLICY_KEY;

void policy_set(lua_State *L)
{
    lua_rawsetp(L, LUA_REGISTRYINDEX, &POLICY_KEY);
}

int policy_push(lua_State *L, const char *field)
{
    lua_rawgetp(L, LUA_REGISTRYINDEX, &POLICY_KEY);
    int type = lua_getfield(L, -1, field);
    lua_replace(L, -2);
    return type;
}

void snapshot_open(struct snapshot *snapshot, lua_State *L, int index)
{
    size_t length = 0;
    snapshot->L = L;
    snapshot->bytes = lua_tolstring(L, index, &length);
    if (length >= sizeof snapshot->header) {
        memcpy(&snapshot->header, snapshot->bytes, sizeof snapshot->header);
        if (snapshot->header.magic == SNAPSHOT_MAGIC && snapshot->header.length == length)
            return;
    }
    raise_kind(L, "invalid_argument", "this is not a snapshot from this build of ranklab");
}

void record_open(const struct snapshot *snapshot, uint32_t number, struct record *record)
{
    const char *end = snapshot->bytes + snapshot->header.length;
    uint32_t offset;
    memcpy(&offset, end - (snapshot->header.records - number) * sizeof offset, sizeof offset);
    record->kind = (enum record_kind)snapshot->bytes[offset];
    record->in = (struct reader){snapshot->L, snapshot->bytes, snapshot->bytes + offset + 1, end};
    reader_item(&record->in, &record->subject);
    record->run = record->count = record->room = record->done = 0;
    if (record->kind <= RECORD_FUNCTION) {
        record->run = (uint32_t)reader_count(&record->in);
        record->count = (uint32_t)reader_count(&record->in);
        record->room = (uint32_t)reader_count(&record->in);
    }
    record->origin.tag = WIRE_NIL;
    if (record->kind == RECORD_TABLE || record->kind == RECORD_FUNCTION)
        reader_item(&record->in, &record->origin);
}

bool record_next(struct record *record, struct entry *entry)
{
    if (record->done == record->run + record->count)
        return false;
    if (record->done++ < record->run)
        entry->key = (struct item){.tag = WIRE_INTEGER, .integer = record->done};
    else
        reader_item(&record->in, &entry->key);
    reader_item(&record->in, &entry->value);
    entry->cell = 0;
    if (record->kind == RECORD_FUNCTION)
        memcpy(&entry->cell, reader_bytes(&record->in, sizeof entry->cell), sizeof entry->cell);
    return true;
}

/* A breadth-first search, which follows a chain of any length. */
struct walk {
    int parents; /* stack index: from each record found to the one that led to it */
    struct writer found;
};

static void visit(struct walk *walk, const struct item *item, uint32_t parent)
{
    lua_State *L = walk->found.L;
    if (item->tag != WIRE_OBJECT)
        return;
    uint32_t number = (uint32_t)item->object;
    if (lua_rawgeti(L, walk->parents, number) == LUA_TNIL) {
        lua_pushinteger(L, parent);
        lua_rawseti(L, walk->parents, number);
        writer_bytes(&walk->found, &number, sizeof number);
    }
    lua_pop(L, 1);
}

/* Pushes two values. `start` is its own parent. */
static void walk_from(struct walk *walk, const struct snapshot *snapshot, uint32_t start)
{
    luaL_checkstack(snapshot->L, 12, "searching a snapshot");
    lua_newtable(snapshot->L);
    walk->parents = lua_gettop(snapshot->L);
    writer_open(&walk->found, snapshot->L);
    visit(walk, &(struct item){.tag = WIRE_OBJECT, .object = start}, start);
    for (size_t at = 0; at < walk->found.length; at += sizeof(uint32_t)) {
        uint32_t number;
        struct record record;
        struct entry entry;
        memcpy(&number, walk->found.bytes + at, sizeof number);
        record_open(snapshot, number, &record);
        while (record_next(&record, &entry)) {
            visit(walk, &entry.key, number);
            visit(walk, &entry.value, number);
        }
        visit(walk, &record.subject, number);
    }
}

void snapshot_push_reach(const struct snapshot *snapshot, uint32_t start)
{
    struct walk walk;
    walk_from(&walk, snapshot, start);
    memcpy(lua_newuserdatauv(snapshot->L, walk.found.length, 0), walk.found.bytes,
           walk.found.length);
    lua_replace(snapshot->L, walk.parents);
    lua_settop(snapshot->L, walk.parents);
}

/* How one record leads to another. */
struct link {
    uint32_t parent;
    enum record_kind kind; /* the parent's */
    enum { AS_VALUE, AS_KEY, AS_METATABLE } role;
    struct item key;
};

static bool refers_to(const struct item *item, uint32_t number)
{
    return item->tag == WIRE_OBJECT && item->object == number;
}

static struct link link_to(const struct walk *walk, const struct snapshot *snapshot, uint32_t child)
{
    lua_rawgeti(snapshot->L, walk->parents, child);
    struct link link = {.parent = (uint32_t)lua_tointeger(snapshot->L, -1), .role = AS_METATABLE};
    lua_pop(snapshot->L, 1);
    struct record record;
    struct entry entry;
    record_open(snapshot, link.parent, &record);
    link.kind = record.kind;
    while (link.role == AS_METATABLE && record_next(&record, &entry)) {
        link.key = entry.key;
        if (refers_to(&entry.value, child))
            link.role = AS_VALUE;
        else if (refers_to(&entry.key, child))
            link.role = AS_KEY;
    }
    return link;
}

static const char *push_variable(lua_State *L, const struct link *link)
{
    if (link->key.tag == WIRE_STRING)
        return lua_pushlstring(L, link->key.text, link->key.length);
    if (link->kind == RECORD_GLOBALS)
        return lua_pushstring(L, link->key.integer == HIDDEN_PRELOAD ? "package.preload"
                                                                     : "_G<metatable>");
    if (link->key.integer == 1)
        return lua_pushliteral(L, "the rank's function");
    return lua_pushfstring(L, "argument %I", link->key.integer - 1);
}

static void push_step(lua_State *L, const struct link *link, bool from_rank_function)
{
    if (link->kind == RECORD_FUNCTION) {
        lua_pushstring(L, from_rank_function ? "captured variable " : ", which captures ");
        push_variable(L, link);
        lua_concat(L, 2);
    } else if (link->kind == RECORD_CALL) {
        push_variable(L, link);
    } else if (link->role == AS_VALUE) {
        item_push_step(L, &link->key);
    } else {
        lua_pushstring(L, link->role == AS_KEY ? "<key>" : "<metatable>");
    }
}

/* Pushes the path from `start` to `target`, without the far end of a long one. */
static const char *push_path(const struct snapshot *snapshot, uint32_t start, uint32_t target)
{
    lua_State *L = snapshot->L;
    struct walk walk;
    walk_from(&walk, snapshot, start);
    struct link links[STEPS_SHOWN];
    size_t count = 0;
    for (uint32_t number = target; number != start; count++) {
        links[count % STEPS_SHOWN] = link_to(&walk, snapshot, number);
        number = links[count % STEPS_SHOWN].parent;
    }
    lua_pushliteral(L, "");
    bool from_rank_function = false;
    for (size_t step = 1; step <= count && step <= STEPS_SHOWN; step++) {
        const struct link *link = &links[(count - step) % STEPS_SHOWN];
        bool implied = link->kind == RECORD_CALL && link->key.integer == 1 && count > 1;
        if (!implied) {
            push_step(L, link, from_rank_function);
            lua_concat(L, 2);
        }
        from_rank_function = implied;
    }
    return lua_pushfstring(L, "%s%s", lua_tostring(L, -1), count > STEPS_SHOWN ? "..." : "");
}

void snapshot_refuse(const struct snapshot *snapshot, const struct entry *global, uint32_t refused)
{
    lua_State *L = snapshot->L;
    const char *path = push_path(snapshot, global ? (uint32_t)global->value.object : 0, refused);
    if (global) {
        struct link link = {.kind = RECORD_GLOBALS, .key = global->key};
        path = lua_pushfstring(L, "global %s%s", push_variable(L, &link), path);
    }
    struct record record;
    record_open(snapshot, refused, &record);
    item_push(L, &record.subject);
    raise_kind(L, "not_copyable", "a rank cannot get a copy of %s: it is %s", path,
               lua_tostring(L, -1));
}

void snapshot_push_holder(const struct snapshot *snapshot, uint32_t number)
{
    struct walk walk;
    walk_from(&walk, snapshot, number < snapshot->header.globals ? 0 : snapshot->header.globals);
    struct link link = link_to(&walk, snapshot, number);
    while (link.kind == RECORD_TABLE)
        link = link_to(&walk, snapshot, link.parent);
    push_variable(snapshot->L, &link);
}
