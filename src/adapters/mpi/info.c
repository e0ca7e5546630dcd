/* Info objects. They keep their hints, and nothing acts on one. */
#include "comm.h"
#include "process.h"

#include <stdio.h>
#include <stdlib.h>

/* MPI 4 allows these calls before MPI_Init. */
#if MPI_VERSION >= 4
#define ENTER_INFO ENTER_ANY_TIME
#else
#define ENTER_INFO ENTER
#endif

struct hint {
    struct hint *next;
    char key[MPI_MAX_INFO_KEY + 1], value[MPI_MAX_INFO_VAL + 1];
};

struct info {
    struct hint *oldest;
};

void infos_init(void)
{
    static struct info environment;
    handle_predefine(HANDLE_INFO, (uintptr_t)MPI_INFO_ENV, &environment);
}

static struct info *info_of(MPI_Info handle)
{
    return handle_object(HANDLE_INFO, (uintptr_t)handle, "info");
}

void check_info(MPI_Info info)
{
    if (info != MPI_INFO_NULL)
        info_of(info);
}

static void check_text(const char *text, const char *name, size_t longest)
{
    check_pointer(text, name);
    if (strlen(text) > longest)
        fail("invalid_argument", "%s has %zu characters, and may have %zu", name, strlen(text),
             longest);
}

static struct hint **find(MPI_Info info, const char *key)
{
    struct hint **link = &info_of(info)->oldest;
    check_text(key, "key", MPI_MAX_INFO_KEY);
    while (*link && strcmp((*link)->key, key) != 0)
        link = &(*link)->next;
    return link;
}

/* NULL if there is none. */
static const char *look_up(MPI_Info info, const char *key, int *flag)
{
    const struct hint *hint = *find(info, key);
    check_pointer(flag, "flag");
    *flag = hint != NULL;
    return hint ? hint->value : NULL;
}

static void set(MPI_Info info, const char *key, const char *value)
{
    struct hint **link = find(info, key);
    check_text(value, "value", MPI_MAX_INFO_VAL);
    if (!*link)
        *link = allocate(1, sizeof **link);
    memcpy((*link)->key, key, strlen(key) + 1);
    memcpy((*link)->value, value, strlen(value) + 1);
}

static int create(MPI_Info *info)
{
    check_pointer(info, "the place for the new info");
    *info = (MPI_Info)handle_new(HANDLE_INFO, allocate(1, sizeof(struct info)));
    return MPI_SUCCESS;
}

int MPI_Info_create(MPI_Info *info)
{
    ENTER_INFO();
    return create(info);
}

int MPI_Info_dup(MPI_Info info, MPI_Info *newinfo)
{
    ENTER_INFO();
    const struct hint *hint = info_of(info)->oldest;
    for (create(newinfo); hint; hint = hint->next)
        set(*newinfo, hint->key, hint->value);
    return MPI_SUCCESS;
}

int MPI_Info_free(MPI_Info *info)
{
    ENTER_INFO();
    check_pointer(info, "info");
    struct info *object = info_of(*info);
    handle_free(HANDLE_INFO, (uintptr_t)*info);
    for (struct hint *hint = object->oldest, *next; hint; hint = next) {
        next = hint->next;
        free(hint);
    }
    free(object);
    *info = MPI_INFO_NULL;
    return MPI_SUCCESS;
}

int MPI_Info_set(MPI_Info info, const char *key, const char *value)
{
    ENTER_INFO();
    set(info, key, value);
    return MPI_SUCCESS;
}

int MPI_Info_delete(MPI_Info info, const char *key)
{
    ENTER_INFO();
    struct hint **link = find(info, key), *hint = *link;
    if (!hint)
        fail("invalid_argument", "info has no key '%s'", key);
    *link = hint->next;
    free(hint);
    return MPI_SUCCESS;
}

int MPI_Info_get(MPI_Info info, const char *key, int valuelen, char *value, int *flag)
{
    ENTER_INFO();
    check_count(valuelen, "valuelen");
    check_pointer(value, "value");
    const char *found = look_up(info, key, flag);
    if (found)
        (void)snprintf(value, (size_t)valuelen + 1, "%s", found);
    return MPI_SUCCESS;
}

int MPI_Info_get_valuelen(MPI_Info info, const char *key, int *valuelen, int *flag)
{
    ENTER_INFO();
    check_pointer(valuelen, "valuelen");
    const char *found = look_up(info, key, flag);
    if (found)
        *valuelen = (int)strlen(found);
    return MPI_SUCCESS;
}

#if MPI_VERSION >= 4
int MPI_Info_get_string(MPI_Info info, const char *key, int *buflen, char *value, int *flag)
{
    ENTER_INFO();
    check_pointer(buflen, "buflen");
    check_count(*buflen, "buflen");
    const char *found = look_up(info, key, flag);
    if (found)
        *buflen = snprintf(value, (size_t)*buflen, "%s", found) + 1;
    return MPI_SUCCESS;
}
#endif

int MPI_Info_get_nkeys(MPI_Info info, int *nkeys)
{
    ENTER_INFO();
    check_pointer(nkeys, "nkeys");
    *nkeys = 0;
    for (const struct hint *hint = info_of(info)->oldest; hint; hint = hint->next)
        ++*nkeys;
    return MPI_SUCCESS;
}

int MPI_Info_get_nthkey(MPI_Info info, int n, char *key)
{
    ENTER_INFO();
    const struct hint *hint = info_of(info)->oldest;
    for (int at = 0; hint && at != n; at++)
        hint = hint->next;
    if (!hint)
        fail("invalid_argument", "info has no key number %d", n);
    return give_text(hint->key, key, &n);
}

int MPI_Comm_set_info(MPI_Comm comm, MPI_Info info)
{
    ENTER();
    comm_of(comm);
    check_info(info);
    return MPI_SUCCESS;
}

/* It gives the hints that are in use, and none is. */
int MPI_Comm_get_info(MPI_Comm comm, MPI_Info *info_used)
{
    ENTER();
    comm_of(comm);
    return create(info_used);
}
