/* The numbers by which a program knows the adapter's objects. */
#include "process.h"

#include <stdio.h>
#include <stdlib.h>

/* No predefined handle of MPICH's lies between the first two, and all of these fit an int. */
enum { FIRST_HANDLE = 0x70000000, LAST_HANDLE = 0x7fffffff, BUCKETS = 4093, FREED_KEPT = 256 };

struct entry {
    struct entry *next;
    uintptr_t handle;
    enum handle_kind kind;
    void *object;
    int64_t site; /* where it was made, or freed; 0 if it is predefined */
};

static struct entry *buckets[BUCKETS];
static struct entry freed[FREED_KEPT];
static uintptr_t next_handle = FIRST_HANDLE;

static const struct {
    const char *noun, *null_name, *free_call;
} KINDS[] = {
    [HANDLE_COMM] = {"communicator", "MPI_COMM_NULL", "MPI_Comm_free"},
    [HANDLE_GROUP] = {"group", "MPI_GROUP_NULL", "MPI_Group_free"},
    [HANDLE_DATATYPE] = {"datatype", "MPI_DATATYPE_NULL", "MPI_Type_free"},
    [HANDLE_OP] = {"operation", "MPI_OP_NULL", "MPI_Op_free"},
    [HANDLE_REQUEST] = {"request", "MPI_REQUEST_NULL", "MPI_Request_free"},
    [HANDLE_MESSAGE] = {"message", "MPI_MESSAGE_NULL", "MPI_Mrecv"},
    [HANDLE_INFO] = {"info object", "MPI_INFO_NULL", "MPI_Info_free"},
    [HANDLE_ERRHANDLER] = {"error handler", "MPI_ERRHANDLER_NULL", "MPI_Errhandler_free"},
};

static uintptr_t null_handle(enum handle_kind kind)
{
    const uintptr_t nulls[] = {
        [HANDLE_COMM] = (uintptr_t)MPI_COMM_NULL,
        [HANDLE_GROUP] = (uintptr_t)MPI_GROUP_NULL,
        [HANDLE_DATATYPE] = (uintptr_t)MPI_DATATYPE_NULL,
        [HANDLE_OP] = (uintptr_t)MPI_OP_NULL,
        [HANDLE_REQUEST] = (uintptr_t)MPI_REQUEST_NULL,
        [HANDLE_MESSAGE] = (uintptr_t)MPI_MESSAGE_NULL,
        [HANDLE_INFO] = (uintptr_t)MPI_INFO_NULL,
        [HANDLE_ERRHANDLER] = (uintptr_t)MPI_ERRHANDLER_NULL,
    };
    return nulls[kind];
}

static void add(enum handle_kind kind, uintptr_t handle, void *object, int64_t site)
{
    struct entry *entry = allocate(1, sizeof *entry);
    *entry = (struct entry){buckets[handle % BUCKETS], handle, kind, object, site};
    buckets[handle % BUCKETS] = entry;
}

uintptr_t handle_new(enum handle_kind kind, void *object)
{
    if (next_handle == LAST_HANDLE)
        fail("unsupported", "a rank can make %d handles in all", LAST_HANDLE - FIRST_HANDLE);
    add(kind, next_handle, object, call_site(NULL));
    return next_handle++;
}

void handle_predefine(enum handle_kind kind, uintptr_t handle, void *object)
{
    if (handle != null_handle(kind))
        add(kind, handle, object, 0);
}

static struct entry **find(enum handle_kind kind, uintptr_t handle, const char *name)
{
    struct entry **link = &buckets[handle % BUCKETS];
    while (*link && (*link)->handle != handle)
        link = &(*link)->next;
    if (*link && (*link)->kind == kind)
        return link;

    const char *noun = KINDS[kind].noun;
    const struct entry *gone = &freed[handle % FREED_KEPT];
    if (handle == null_handle(kind) && kind == HANDLE_COMM)
        fail("invalid_argument",
             "%s is MPI_COMM_NULL, as after MPI_Comm_free, or on a rank that a new communicator or "
             "grid leaves out",
             name);
    if (handle == null_handle(kind))
        fail("invalid_argument", "%s is %s", name, KINDS[kind].null_name);
    if (*link)
        fail("invalid_argument", "%s is no %s, but the handle of some %s", name, noun,
             KINDS[(*link)->kind].noun);
    if (handle < FIRST_HANDLE || handle >= next_handle)
        fail("invalid_argument", "%s is no %s%s", name, noun,
             handle ? "; it may never have been set" : ", but NULL or 0");
    fail("invalid_argument", "%s was freed by %s", name,
         gone->handle == handle ? site_text(gone->site) : "an earlier call");
}

void *handle_object(enum handle_kind kind, uintptr_t handle, const char *name)
{
    return (*find(kind, handle, name))->object;
}

void handle_free(enum handle_kind kind, uintptr_t handle)
{
    struct entry **link = find(kind, handle, KINDS[kind].noun), *entry = *link;
    if (entry->site == 0)
        fail("invalid_argument", "that %s is predefined, and cannot be freed", KINDS[kind].noun);
    freed[handle % FREED_KEPT] = (struct entry){.handle = handle, .site = call_site(NULL)};
    *link = entry->next;
    free(entry);
}

struct leak {
    size_t count;
    enum handle_kind kind;
};

static void report_leak(int64_t site, struct leak leak)
{
    char many[64], message[4096];
    (void)snprintf(many, sizeof many, "%zu %ss", leak.count, KINDS[leak.kind].noun);
    bool one = leak.count == 1;
    (void)snprintf(message, sizeof message, "%s%s from %s %s never freed with %s",
                   one ? "the " : "", one ? KINDS[leak.kind].noun : many, site_text(site),
                   one ? "was" : "were", KINDS[leak.kind].free_call);
    client_warn("leaked_handle", message);
}

/* One warning for each line that leaked. */
void handles_report_leaks(void)
{
    int64_t last_site = 0;
    for (size_t at = 0; at < BUCKETS; at++)
        for (const struct entry *entry = buckets[at]; entry; entry = entry->next)
            last_site = entry->site > last_site ? entry->site : last_site;
    struct leak *leaks = allocate((size_t)last_site + 1, sizeof *leaks);
    for (size_t at = 0; at < BUCKETS; at++)
        for (const struct entry *entry = buckets[at]; entry; entry = entry->next)
            leaks[entry->site] = (struct leak){leaks[entry->site].count + 1, entry->kind};
    for (int64_t site = 1; site <= last_site; site++)
        if (leaks[site].count > 0)
            report_leak(site, leaks[site]);
    free(leaks);
}
