/* What a program attaches to a communicator: attributes, a name and an error handler. */
#include "comm.h"
#include "process.h"

#include <stdio.h>
#include <stdlib.h>

enum { FIRST_KEY = 1000 }; /* above Open MPI's own keys, and below MPICH's */

struct key {
    struct key *next;
    int number;
    bool freed; /* its attributes live on */
    MPI_Comm_copy_attr_function *copy;
    MPI_Comm_delete_attr_function *delete;
    void *state;
};

struct attribute {
    struct attribute *next;
    const struct key *key;
    void *value;
};

struct attributes {
    struct attribute *newest;
    char name[MPI_MAX_OBJECT_NAME];
    MPI_Errhandler errhandler;
};

static struct key *keys;

static struct attributes *attributes_of(struct comm *comm)
{
    if (!comm->attributes) {
        comm->attributes = allocate(1, sizeof *comm->attributes);
        comm->attributes->errhandler = MPI_ERRORS_ARE_FATAL;
        (void)snprintf(comm->attributes->name, MPI_MAX_OBJECT_NAME, "%s",
                       comm->handle == MPI_COMM_WORLD  ? "MPI_COMM_WORLD"
                       : comm->handle == MPI_COMM_SELF ? "MPI_COMM_SELF"
                                                       : "");
    }
    return comm->attributes;
}

static struct key *key_of(int number)
{
    for (struct key *key = keys; key; key = key->next)
        if (key->number == number)
            return key;
    fail("invalid_argument", "the key is none that MPI_Comm_create_keyval gave");
}

static struct key *live_key_of(int number)
{
    struct key *key = key_of(number);
    if (key->freed)
        fail("invalid_argument", "the key has been freed");
    return key;
}

static void check_callback(int code, const char *which)
{
    if (code != MPI_SUCCESS)
        fail("rank_error", "an attribute's %s function returned the error code %d", which, code);
}

static void attach(struct comm *comm, const struct key *key, void *value)
{
    struct attribute *attribute = allocate(1, sizeof *attribute);
    *attribute = (struct attribute){attributes_of(comm)->newest, key, value};
    comm->attributes->newest = attribute;
}

static struct attribute **find(struct comm *comm, const struct key *key)
{
    struct attribute **link = &attributes_of(comm)->newest;
    while (*link && (*link)->key != key)
        link = &(*link)->next;
    return link;
}

static void detach(struct comm *comm, const struct key *key)
{
    struct attribute **link = find(comm, key), *attribute = *link;
    if (!attribute)
        return;
    void *value = attribute->value;
    *link = attribute->next;
    free(attribute);
    if (key->delete)
        check_callback(key->delete (comm->handle, key->number, value, key->state), "delete");
}

static void copy_oldest_first(struct comm *from, const struct attribute *attribute, struct comm *to)
{
    if (!attribute)
        return;
    copy_oldest_first(from, attribute->next, to);
    const struct key *key = attribute->key;
    void *value = NULL;
    int wanted = 0;
    if (key->copy)
        check_callback(
            key->copy(from->handle, key->number, key->state, attribute->value, &value, &wanted),
            "copy");
    if (wanted)
        attach(to, key, value);
}

static void set_errhandler(struct comm *comm, MPI_Errhandler errhandler)
{
    errhandler_retain(errhandler);
    errhandler_release(attributes_of(comm)->errhandler);
    comm->attributes->errhandler = errhandler;
}

void attributes_inherit(const struct comm *from, struct comm *to)
{
    if (from->attributes)
        set_errhandler(to, from->attributes->errhandler);
}

void attributes_copy(struct comm *from, struct comm *to)
{
    copy_oldest_first(from, attributes_of(from)->newest, to);
}

void attributes_delete(struct comm *comm)
{
    while (attributes_of(comm)->newest)
        detach(comm, comm->attributes->newest->key);
    set_errhandler(comm, MPI_ERRORS_ARE_FATAL);
}

/* What MPI_COMM_DUP_FN stands for. */
#ifdef OPEN_MPI
#define DUP_FUNCTION OMPI_C_MPI_COMM_DUP_FN
#else
#define DUP_FUNCTION MPIR_Dup_fn
#endif

int DUP_FUNCTION(MPI_Comm comm, int key, void *state, void *value, void *copy, int *wanted)
{
    (void)comm, (void)key, (void)state;
    *(void **)copy = value;
    *wanted = 1;
    return MPI_SUCCESS;
}

static int create_key(MPI_Comm_copy_attr_function *copy, MPI_Comm_delete_attr_function *delete,
                      int *number, void *state)
{
    check_pointer(number, "keyval");
    /* Open MPI has functions for these names, and most of them are stubs here. */
    if (copy == MPI_COMM_NULL_COPY_FN || copy == MPI_NULL_COPY_FN)
        copy = NULL;
    if (delete == MPI_COMM_NULL_DELETE_FN || delete == MPI_NULL_DELETE_FN)
        delete = NULL;
    struct key *key = allocate(1, sizeof *key);
    *number = keys ? keys->number + 1 : FIRST_KEY;
    *key =
        (struct key){keys, *number, false, copy == MPI_DUP_FN ? DUP_FUNCTION : copy, delete, state};
    keys = key;
    return MPI_SUCCESS;
}

static int free_key(int *number)
{
    check_pointer(number, "keyval");
    live_key_of(*number)->freed = true;
    *number = MPI_KEYVAL_INVALID;
    return MPI_SUCCESS;
}

static int set(MPI_Comm comm, int number, void *value)
{
    detach(comm_of(comm), live_key_of(number));
    attach(comm_of(comm), key_of(number), value);
    return MPI_SUCCESS;
}

static int get(MPI_Comm handle, int number, void **value, int *found)
{
    static struct {
        int key, value;
    } predefined[] = {
        {MPI_TAG_UB, LARGEST_TAG}, {MPI_HOST, MPI_PROC_NULL}, {MPI_IO, MPI_ANY_SOURCE},
        {MPI_WTIME_IS_GLOBAL, 0},  {MPI_APPNUM, 0},           {MPI_LASTUSEDCODE, MPI_ERR_LASTCODE},
    };
    struct comm *comm = comm_of(handle);
    check_pointer(value, "attribute_val");
    check_pointer(found, "flag");
    *found = number != MPI_UNIVERSE_SIZE;
    for (size_t at = 0; at < sizeof predefined / sizeof *predefined; at++) {
        if (predefined[at].key == number) {
            *value = &predefined[at].value;
            return MPI_SUCCESS;
        }
    }
    const struct attribute *attribute = *found ? *find(comm, key_of(number)) : NULL;
    *found = attribute != NULL;
    if (attribute)
        *value = attribute->value;
    return MPI_SUCCESS;
}

int MPI_Comm_create_keyval(MPI_Comm_copy_attr_function *comm_copy_attr_fn,
                           MPI_Comm_delete_attr_function *comm_delete_attr_fn, int *comm_keyval,
                           void *extra_state)
{
    ENTER();
    return create_key(comm_copy_attr_fn, comm_delete_attr_fn, comm_keyval, extra_state);
}

int MPI_Keyval_create(MPI_Copy_function *copy_fn, MPI_Delete_function *delete_fn, int *keyval,
                      void *extra_state)
{
    ENTER();
    return create_key(copy_fn, delete_fn, keyval, extra_state);
}

int MPI_Comm_free_keyval(int *comm_keyval)
{
    ENTER();
    return free_key(comm_keyval);
}

int MPI_Keyval_free(int *keyval)
{
    ENTER();
    return free_key(keyval);
}

int MPI_Comm_set_attr(MPI_Comm comm, int comm_keyval, void *attribute_val)
{
    ENTER();
    return set(comm, comm_keyval, attribute_val);
}

int MPI_Attr_put(MPI_Comm comm, int keyval, void *attribute_val)
{
    ENTER();
    return set(comm, keyval, attribute_val);
}

int MPI_Comm_get_attr(MPI_Comm comm, int comm_keyval, void *attribute_val, int *flag)
{
    ENTER();
    return get(comm, comm_keyval, attribute_val, flag);
}

int MPI_Attr_get(MPI_Comm comm, int keyval, void *attribute_val, int *flag)
{
    ENTER();
    return get(comm, keyval, attribute_val, flag);
}

int MPI_Comm_delete_attr(MPI_Comm comm, int comm_keyval)
{
    ENTER();
    detach(comm_of(comm), key_of(comm_keyval));
    return MPI_SUCCESS;
}

int MPI_Attr_delete(MPI_Comm comm, int keyval)
{
    ENTER();
    detach(comm_of(comm), key_of(keyval));
    return MPI_SUCCESS;
}

int MPI_Comm_set_name(MPI_Comm comm, const char *comm_name)
{
    ENTER();
    check_pointer(comm_name, "comm_name");
    (void)snprintf(attributes_of(comm_of(comm))->name, MPI_MAX_OBJECT_NAME, "%s", comm_name);
    return MPI_SUCCESS;
}

int MPI_Comm_get_name(MPI_Comm comm, char *comm_name, int *resultlen)
{
    ENTER();
    return give_text(attributes_of(comm_of(comm))->name, comm_name, resultlen);
}

int MPI_Comm_set_errhandler(MPI_Comm comm, MPI_Errhandler errhandler)
{
    ENTER();
    set_errhandler(comm_of(comm), errhandler);
    return MPI_SUCCESS;
}

#ifdef MPICH
int MPI_Errhandler_set(MPI_Comm comm, MPI_Errhandler errhandler)
{
    ENTER();
    set_errhandler(comm_of(comm), errhandler);
    return MPI_SUCCESS;
}
#endif

int MPI_Comm_get_errhandler(MPI_Comm comm, MPI_Errhandler *errhandler)
{
    ENTER();
    check_pointer(errhandler, "errhandler");
    *errhandler = attributes_of(comm_of(comm))->errhandler;
    errhandler_retain(*errhandler);
    return MPI_SUCCESS;
}

int MPI_Comm_call_errhandler(MPI_Comm comm, int errorcode)
{
    ENTER();
    errhandler_call(attributes_of(comm_of(comm))->errhandler, comm, errorcode);
    return MPI_SUCCESS;
}
