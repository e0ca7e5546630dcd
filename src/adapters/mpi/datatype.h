/* Datatypes and operations. Data travels packed, with nothing in front of it. */
#ifndef RANKLAB_MPI_DATATYPE_H
#define RANKLAB_MPI_DATATYPE_H

#include "adapter.h"

/* Its memory outlives its handle, since requests and other types may still use it. */
struct datatype;

/* A caller's buffer, count and type. */
struct region {
    void *base;
    int64_t count;
    const struct datatype *type;
};

/* Checks the three, and that the type is committed. `name` is the buffer argument's. */
struct region region_of(const void *buffer, int64_t count, MPI_Datatype type, const char *name);

MPI_Aint datatype_extent(const struct datatype *type);
MPI_Datatype datatype_handle(const struct datatype *type);

/* The shortest run of basic types that it repeats, as "MPI_INT" or "{2 MPI_INT, MPI_DOUBLE}". The
 * text lasts as long as the type. */
const char *datatype_signature(const struct datatype *type);

size_t region_bytes(struct region region);
/* `to` has room for region_bytes; `length` is at most that. */
void region_pack(struct region region, void *to);
void region_unpack(struct region region, const void *from, size_t length);
/* Its own memory if that is one run, else a copy that lasts until the next use. */
const void *region_packed(struct region region);

/* Visits each run of its memory in the type's order, for as long as the visitor returns true. */
typedef bool run_visitor(void *state, char *run, size_t length);
void region_walk(struct region region, run_visitor *visit, void *state);

/* From its lowest address to just past its highest. */
struct span {
    uintptr_t start, end;
};
struct span region_span(struct region region);

static inline bool spans_overlap(struct span one, struct span other)
{
    return one.start < other.end && other.start < one.end;
}

/* Byte by byte, so strided data that only interleaves does not. */
bool regions_overlap(struct region one, struct region other);
bool region_overlaps_itself(struct region region);

/* As "6 MPI_INT": the same text for every region with the same sequence of basic types. It lasts
 * until the next use. */
const char *region_shape(struct region region);
const char *signature_shape(const char *signature, size_t length);

/* Whether `length` bytes of that signature are the start of what the region's type repeats. */
bool region_accepts(struct region region, const char *signature, size_t length);

struct op;

/* Checks that it is defined for the type. */
const struct op *op_of(MPI_Op handle, const struct datatype *type);
const char *op_name(const struct op *op);

/* inout = in op inout, on `count` packed elements, which need no alignment. */
void op_apply(const struct op *op, const struct datatype *type, int64_t count, const void *in,
              void *inout);

#endif
