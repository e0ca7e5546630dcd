/* What a datatype is made of, for the files that implement datatype.h. */
#ifndef RANKLAB_MPI_TYPE_MAP_H
#define RANKLAB_MPI_TYPE_MAP_H

#include "datatype.h"

/* The standard's groups of types, which say what operations are defined. */
enum family {
    FAMILY_C_INTEGER = 1,
    FAMILY_OTHER_INTEGER = 2,
    FAMILY_FLOAT = 4,
    FAMILY_COMPLEX = 8,
    FAMILY_LOGICAL = 16,
    FAMILY_BYTE = 32,
    FAMILY_PAIR = 64,
};

/* `length` elements of a type, one extent apart. */
struct block {
    int64_t offset, length;
    const struct datatype *type;
};

/* A hash of a sequence of basic types, from which that of two joined sequences follows. */
struct digest {
    uint64_t hash, shift;
};

/* The arguments of its constructor, for MPI_Type_get_contents. */
struct recipe {
    int combiner, integer_count, address_count, type_count;
    int *integers;
    MPI_Aint *addresses;
    struct datatype **types;
};

/* A basic type has no blocks. Any other is its blocks, `repeats` times and `stride` bytes apart. */
struct datatype {
    struct block *blocks; /* none is empty */
    int64_t block_count, repeats, stride;

    int64_t size, elements, alignment;
    int64_t lower, extent, true_lower, true_extent;

    const struct datatype *basic; /* if it holds only one */
    struct digest digest;
    const char *signature; /* NULL until it is committed */
    int64_t period;        /* the bytes of the sequence that `signature` names */

    const char *standard_name; /* of a predefined one, as are the next two */
    enum family family;
    bool is_unsigned;

    bool resized; /* it or a part: then only such parts decide its bounds */
    bool dense;   /* its data is one run of memory, in order */

    MPI_Datatype handle;
    char name[MPI_MAX_OBJECT_NAME];
    struct recipe recipe;
};

/* Committed or not. `name` is the argument's. */
struct datatype *datatype_of(MPI_Datatype handle, const char *name);

/* With no handle yet. It takes `blocks`, which is allocated. */
struct datatype *datatype_make(struct block *blocks, int64_t count, int64_t repeats,
                               int64_t stride);

/* A new handle on it. */
MPI_Datatype datatype_publish(struct datatype *type);

/* Rounds its extent up as a C compiler does a structure's size. */
void datatype_pad(struct datatype *type);

/* NULL if no basic type has that name. */
const struct datatype *basic_type_named(const char *name, size_t length);

/* For messages: its standard name, or "a derived type". */
const char *datatype_text(const struct datatype *type);

/* These fail with `invalid_argument` if the result needs more than 64 bits. */
int64_t checked_product(int64_t one, int64_t other);
int64_t checked_sum(int64_t one, int64_t other);

/* The first sets `digest`, from its blocks or its standard name, and the second `signature`. */
void signature_digest(struct datatype *type);
void signature_commit(struct datatype *type);

#endif
