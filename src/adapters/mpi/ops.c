/* Reduction operations: the built-in ones, and the program's own. */
#include "request.h"
#include "type_map.h"

#include <stdlib.h>

enum code { MAX, MIN, SUM, PROD, LAND, LOR, LXOR, BAND, BOR, BXOR, MAXLOC, MINLOC, OTHER };

struct op {
    const char *name;
    enum code code;
    unsigned families; /* for which it is defined */
    MPI_User_function *function;
    bool commutes;
};

static void predefine(MPI_Op handle, const char *name, enum code code, unsigned families)
{
    struct op *op = allocate(1, sizeof *op);
    *op = (struct op){name, code, families, NULL, code != OTHER};
    handle_predefine(HANDLE_OP, (uintptr_t)handle, op);
}

#define BUILT_IN(code, families) predefine(MPI_##code, "MPI_" #code, code, families)

void ops_init(void)
{
    const unsigned integers = FAMILY_C_INTEGER | FAMILY_OTHER_INTEGER;
    BUILT_IN(MAX, integers | FAMILY_FLOAT);
    BUILT_IN(MIN, integers | FAMILY_FLOAT);
    BUILT_IN(SUM, integers | FAMILY_FLOAT | FAMILY_COMPLEX);
    BUILT_IN(PROD, integers | FAMILY_FLOAT | FAMILY_COMPLEX);
    BUILT_IN(LAND, FAMILY_C_INTEGER | FAMILY_LOGICAL);
    BUILT_IN(LOR, FAMILY_C_INTEGER | FAMILY_LOGICAL);
    BUILT_IN(LXOR, FAMILY_C_INTEGER | FAMILY_LOGICAL);
    BUILT_IN(BAND, integers | FAMILY_BYTE);
    BUILT_IN(BOR, integers | FAMILY_BYTE);
    BUILT_IN(BXOR, integers | FAMILY_BYTE);
    BUILT_IN(MAXLOC, FAMILY_PAIR);
    BUILT_IN(MINLOC, FAMILY_PAIR);
    predefine(MPI_REPLACE, "MPI_REPLACE", OTHER, 0);
    predefine(MPI_NO_OP, "MPI_NO_OP", OTHER, 0);
}

const struct op *op_of(MPI_Op handle, const struct datatype *type)
{
    const struct op *op = handle_object(HANDLE_OP, (uintptr_t)handle, "op");
    if (!op->function && !op->families)
        fail("invalid_argument", "%s is only for one-sided calls", op->name);
    if (!op->function && !(op->families & type->family))
        fail("invalid_argument", "%s is not defined for %s; use another type, or MPI_Op_create",
             op->name, datatype_text(type));
    return op;
}

const char *op_name(const struct op *op)
{
    return op->name;
}

/* Sets each element of `inout` to an expression of `a`, from `in`, and of `b`, its own. */
#define EACH(type, expression)                                                                     \
    for (int64_t at = 0; at < count; at++, in += sizeof(type), inout += sizeof(type)) {            \
        type a, b;                                                                                 \
        memcpy(&a, in, sizeof a);                                                                  \
        memcpy(&b, inout, sizeof b);                                                               \
        b = (type)(expression);                                                                    \
        memcpy(inout, &b, sizeof b);                                                               \
    }                                                                                              \
    return

/* Sums and products of integers are unsigned, so that they wrap. */
#define ON_INTEGER(a, b)                                                                           \
    (code == SUM    ? (uint64_t)(a) + (uint64_t)(b)                                                \
     : code == PROD ? (uint64_t)(a) * (uint64_t)(b)                                                \
     : code == MAX  ? (uint64_t)((a) > (b) ? (a) : (b))                                            \
     : code == MIN  ? (uint64_t)((a) < (b) ? (a) : (b))                                            \
                    : on_bits(code, (uint64_t)(a), (uint64_t)(b)))
#define ON_COMPLEX(a, b) (code == SUM ? (a) + (b) : (a) * (b))
#define ON_FLOAT(a, b)                                                                             \
    (code == MAX   ? ((a) > (b) ? (a) : (b))                                                       \
     : code == MIN ? ((a) < (b) ? (a) : (b))                                                       \
                   : ON_COMPLEX(a, b))

static uint64_t on_bits(enum code code, uint64_t a, uint64_t b)
{
    switch (code) {
    case LAND:
        return a && b;
    case LOR:
        return a || b;
    case LXOR:
        return !a != !b;
    case BAND:
        return a & b;
    case BOR:
        return a | b;
    default:
        return a ^ b;
    }
}

/* The C type that holds a basic type is the one of its size, in its group. */
#define IF_HELD_BY(held, operation)                                                                \
    if (type->size == sizeof(held)) {                                                              \
        EACH(held, operation(a, b));                                                               \
    }

static void combine(enum code code, const struct datatype *type, int64_t count, const char *in,
                    char *inout)
{
    if (type->family == FAMILY_FLOAT) {
        IF_HELD_BY(float, ON_FLOAT)
        IF_HELD_BY(double, ON_FLOAT)
        IF_HELD_BY(long double, ON_FLOAT)
    } else if (type->family == FAMILY_COMPLEX) {
        IF_HELD_BY(float _Complex, ON_COMPLEX)
        IF_HELD_BY(double _Complex, ON_COMPLEX)
        IF_HELD_BY(long double _Complex, ON_COMPLEX)
    } else if (type->is_unsigned) {
        IF_HELD_BY(uint8_t, ON_INTEGER)
        IF_HELD_BY(uint16_t, ON_INTEGER)
        IF_HELD_BY(uint32_t, ON_INTEGER)
        IF_HELD_BY(uint64_t, ON_INTEGER)
    } else {
        IF_HELD_BY(int8_t, ON_INTEGER)
        IF_HELD_BY(int16_t, ON_INTEGER)
        IF_HELD_BY(int32_t, ON_INTEGER)
        IF_HELD_BY(int64_t, ON_INTEGER)
    }
}

#define COMPARE_AS(held)                                                                           \
    if (type->size == sizeof(held)) {                                                              \
        held a, b;                                                                                 \
        memcpy(&a, one, sizeof a);                                                                 \
        memcpy(&b, other, sizeof b);                                                               \
        return (a > b) - (a < b);                                                                  \
    }

/* Of the types that pairs hold. */
static int compare(const struct datatype *type, const char *one, const char *other)
{
    if (type->family == FAMILY_FLOAT) {
        COMPARE_AS(float)
        COMPARE_AS(double)
        COMPARE_AS(long double)
    }
    COMPARE_AS(int16_t)
    COMPARE_AS(int32_t)
    COMPARE_AS(int64_t)
    return 0;
}

static void locate(enum code code, const struct datatype *pair, int64_t count, const char *in,
                   char *inout)
{
    const struct datatype *value = pair->blocks[0].type, *index = pair->blocks[1].type;
    for (; count; count--, in += pair->size, inout += pair->size) {
        int order = compare(value, in, inout) * (code == MAXLOC ? 1 : -1);
        if (order > 0 || (order == 0 && compare(index, in + value->size, inout + value->size) < 0))
            memcpy(inout, in, (size_t)pair->size);
    }
}

/* Lays packed elements out as their type says, in memory that it returns. A user's function may
 * copy whole extents, so there is room for those too. */
static void *lay_out(struct region *region, const void *packed)
{
    struct span span = region_span(*region);
    size_t margin = ((size_t)llabs(region->type->extent) / 16 + 1) * 16;
    char *memory = allocate(span.end - span.start + 2 * margin + 16, 1);
    uintptr_t start = (uintptr_t)memory + margin + span.start % 16;
    region->base = (void *)(start - span.start); // NOLINT(performance-no-int-to-ptr)
    region_unpack(*region, packed, region_bytes(*region));
    return memory;
}

static void call_function(const struct op *op, struct region in, struct region inout)
{
    int length = (int)in.count;
    MPI_Datatype handle = in.type->handle;
    op->function(in.base, inout.base, &length, &handle);
}

void op_apply(const struct op *op, const struct datatype *type, int64_t count, const void *in,
              void *inout)
{
    if (!count || !type->size)
        return;
    if (op->function) {
        struct region left = {NULL, count, type}, right = left;
        void *left_memory = lay_out(&left, in), *right_memory = lay_out(&right, inout);
        call_function(op, left, right);
        region_pack(right, inout);
        free(left_memory);
        free(right_memory);
    } else if (type->family == FAMILY_PAIR) {
        locate(op->code, type, count, in, inout);
    } else {
        combine(op->code, type, count, in, inout);
    }
}

int MPI_Reduce_local(const void *inbuf, void *inoutbuf, int count, MPI_Datatype datatype, MPI_Op op)
{
    ENTER();
    struct region in = region_of(inbuf, count, datatype, "inbuf");
    struct region inout = region_of(inoutbuf, count, datatype, "inoutbuf");
    const struct op *operation = op_of(op, in.type);
    if (regions_overlap(in, inout))
        fail("buffer_in_use", "inbuf and inoutbuf overlap");
    buffer_check_free(in, false);
    buffer_check_free(inout, true);
    size_t bytes = region_bytes(in);
    char *packed = allocate(2, bytes);
    region_pack(in, packed);
    region_pack(inout, packed + bytes);
    op_apply(operation, in.type, count, packed, packed + bytes);
    region_unpack(inout, packed + bytes, bytes);
    free(packed);
    return MPI_SUCCESS;
}

int MPI_Op_create(MPI_User_function *user_fn, int commute, MPI_Op *op)
{
    ENTER();
    if (!user_fn)
        check_pointer(NULL, "user_fn");
    check_pointer(op, "op");
    struct op *made = allocate(1, sizeof *made);
    *made = (struct op){"a user's operation", OTHER, 0, user_fn, commute != 0};
    *op = (MPI_Op)handle_new(HANDLE_OP, made); // NOLINT(performance-no-int-to-ptr)
    return MPI_SUCCESS;
}

/* Its memory stays, since a collective may still use it. */
int MPI_Op_free(MPI_Op *op)
{
    ENTER();
    check_pointer(op, "op");
    handle_object(HANDLE_OP, (uintptr_t)*op, "op");
    handle_free(HANDLE_OP, (uintptr_t)*op);
    *op = MPI_OP_NULL;
    return MPI_SUCCESS;
}

int MPI_Op_commutative(MPI_Op op, int *commute)
{
    ENTER();
    check_pointer(commute, "commute");
    const struct op *operation = handle_object(HANDLE_OP, (uintptr_t)op, "op");
    *commute = operation->commutes;
    return MPI_SUCCESS;
}
