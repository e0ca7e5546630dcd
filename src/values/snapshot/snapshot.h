/* A snapshot: a function, its arguments and the script's globals, as a graph of
 * numbered records. It holds bytecode, so it is read only by the same build and
 * never taken from a socket.
 *
 * The bytes are a header, the records, and the offset of each record. Record 0
 * lists the function and its arguments, and what they reach comes next. The
 * record of the globals follows, and then what only globals reach. */
#ifndef RANKLAB_SNAPSHOT_H
#define RANKLAB_SNAPSHOT_H

#include "values/codec/wire.h"

enum { SNAPSHOT_MAGIC = 0x01534C52 };

struct snapshot_header {
    uint32_t magic;
    uint32_t length;  /* of the whole snapshot */
    uint32_t records; /* how many there are */
    uint32_t globals; /* the number of the record of the globals */
    uint32_t names;   /* how many entries that record has */
    uint32_t paths;   /* the offset of package.path and package.cpath */
};

/* A record is its kind, a subject, three counts (`run`, `count`, `room`) if it
 * has entries, and the entries. A table or function has its origin after the counts. */
enum record_kind {
    RECORD_CALL,     /* the function and arguments as a run */
    RECORD_GLOBALS,  /* entries by name, or by enum hidden_global */
    RECORD_TABLE,    /* subject: the metatable */
    RECORD_FUNCTION, /* subject: its RECORD_CODE; entries: name, value and cell of each upvalue */
    /* The rest have no entries, and a text as their subject. */
    RECORD_CELL,    /* stands for an upvalue that functions share */
    RECORD_REFUSED, /* what the value is, that cannot be copied */
    RECORD_HANDLE,  /* what __share gave */
    RECORD_OWN,     /* a reference to something that each rank makes for itself */
    /* These are made once for a program. */
    RECORD_LIBRARY, /* a reference to something that ranks share */
    RECORD_STRING,
    RECORD_CODE,
    RECORD_ERROR_METATABLE,
};

/* Copied on demand as globals are, under keys that no global's name can be. */
enum hidden_global { HIDDEN_METATABLE = 1, HIDDEN_PRELOAD };

struct snapshot {
    lua_State *L;
    const char *bytes;
    struct snapshot_header header;
};

struct record {
    enum record_kind kind;
    struct item subject;
    struct item origin; /* a reference to its place in a module of the user's, or nil */
    uint32_t run;       /* entries with the keys 1 to run, which are not stored */
    uint32_t count;     /* entries after those */
    uint32_t room;      /* the size of the original's list part, holes included */
    uint32_t done;      /* entries read */
    struct reader in;
};

struct entry {
    struct item key, value;
    uint32_t cell; /* a shared upvalue's RECORD_CELL, or 0 */
};

/* `snapshot` borrows the string at `index`. */
void snapshot_open(struct snapshot *snapshot, lua_State *L, int index);
void record_open(const struct snapshot *snapshot, uint32_t number, struct record *record);
bool record_next(struct record *record, struct entry *entry);

/* Pushes a userdata: the numbers of the records that `start` reaches, itself first. */
void snapshot_push_reach(const struct snapshot *snapshot, uint32_t start);

/* Raises `not_copyable` for a RECORD_REFUSED, reached from the call or, if
 * `global` is not NULL, from that entry of the globals. */
_Noreturn void snapshot_refuse(const struct snapshot *snapshot, const struct entry *global,
                               uint32_t refused);

/* Pushes the name of the variable, argument or global that holds a record. */
void snapshot_push_holder(const struct snapshot *snapshot, uint32_t number);

/* What lua/ranklab/isolation.lua supplies: ranklab.IsolationPolicy. */
void policy_set(lua_State *L);
int policy_push(lua_State *L, const char *field);

#endif
