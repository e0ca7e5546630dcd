/* The predefined datatypes. Fortran's have the sizes that gfortran gives them. */
#include "type_map.h"

#include <stdalign.h>
#include <wchar.h>

enum { MOST_TYPES = 80 };

static struct datatype basics[MOST_TYPES];
static size_t basic_count;

static void predefine(struct datatype *type, MPI_Datatype handle, const char *name)
{
    type->handle = handle;
    type->standard_name = name;
    memcpy(type->name, name, strlen(name) + 1);
    type->recipe.combiner = MPI_COMBINER_NAMED;
    if (!type->blocks)
        signature_digest(type);
    signature_commit(type);
    /* An MPI gives the null handle to a type that its compilers lacked. */
    if (handle != MPI_DATATYPE_NULL)
        handle_predefine(HANDLE_DATATYPE, (uintptr_t)handle, type);
}

static void add_basic(MPI_Datatype handle, const char *name, size_t size, size_t alignment,
                      enum family family, bool is_unsigned)
{
    struct datatype *type = &basics[basic_count++];
    *type = (struct datatype){.elements = 1, .dense = true, .basic = type, .family = family};
    type->size = type->extent = type->true_extent = (int64_t)size;
    type->alignment = (int64_t)alignment;
    type->is_unsigned = is_unsigned;
    predefine(type, handle, name);
}

const struct datatype *basic_type_named(const char *name, size_t length)
{
    for (size_t at = 0; at < basic_count; at++)
        if (value_is(BYTES(name, length), basics[at].standard_name))
            return &basics[at];
    return NULL;
}

static void add_pair(MPI_Datatype handle, const char *name, const char *first, const char *second)
{
    const struct datatype *value = basic_type_named(first, strlen(first));
    const struct datatype *index = basic_type_named(second, strlen(second));
    struct block *blocks = allocate(2, sizeof *blocks);
    blocks[0] = (struct block){0, 1, value};
    blocks[1] = (struct block){value->size > index->size ? value->size : index->size, 1, index};
    struct datatype *type = datatype_make(blocks, 2, 1, 0);
    datatype_pad(type);
    type->family = FAMILY_PAIR;
    predefine(type, handle, name);
}

#define BASIC(handle, type, family)                                                                \
    add_basic(handle, #handle, sizeof(type), alignof(type), family, false)
#define UNSIGNED(handle, type, family)                                                             \
    add_basic(handle, #handle, sizeof(type), alignof(type), family, true)
#define PAIR(handle, first, second) add_pair(handle, #handle, #first, #second)

static void add_c_types(void)
{
    /* The standard defines no arithmetic on MPI_CHAR, but MPICH and Open MPI both do. */
    add_basic(MPI_CHAR, "MPI_CHAR", 1, 1, FAMILY_C_INTEGER, (char)-1 > 0);
    BASIC(MPI_SIGNED_CHAR, signed char, FAMILY_C_INTEGER);
    BASIC(MPI_SHORT, short, FAMILY_C_INTEGER);
    BASIC(MPI_INT, int, FAMILY_C_INTEGER);
    BASIC(MPI_LONG, long, FAMILY_C_INTEGER);
    BASIC(MPI_LONG_LONG_INT, long long, FAMILY_C_INTEGER);
    BASIC(MPI_INT8_T, int8_t, FAMILY_C_INTEGER);
    BASIC(MPI_INT16_T, int16_t, FAMILY_C_INTEGER);
    BASIC(MPI_INT32_T, int32_t, FAMILY_C_INTEGER);
    BASIC(MPI_INT64_T, int64_t, FAMILY_C_INTEGER);
    UNSIGNED(MPI_UNSIGNED_CHAR, unsigned char, FAMILY_C_INTEGER);
    UNSIGNED(MPI_UNSIGNED_SHORT, unsigned short, FAMILY_C_INTEGER);
    UNSIGNED(MPI_UNSIGNED, unsigned, FAMILY_C_INTEGER);
    UNSIGNED(MPI_UNSIGNED_LONG, unsigned long, FAMILY_C_INTEGER);
    UNSIGNED(MPI_UNSIGNED_LONG_LONG, unsigned long long, FAMILY_C_INTEGER);
    UNSIGNED(MPI_UINT8_T, uint8_t, FAMILY_C_INTEGER);
    UNSIGNED(MPI_UINT16_T, uint16_t, FAMILY_C_INTEGER);
    UNSIGNED(MPI_UINT32_T, uint32_t, FAMILY_C_INTEGER);
    UNSIGNED(MPI_UINT64_T, uint64_t, FAMILY_C_INTEGER);
    BASIC(MPI_AINT, MPI_Aint, FAMILY_OTHER_INTEGER);
    BASIC(MPI_OFFSET, MPI_Offset, FAMILY_OTHER_INTEGER);
    BASIC(MPI_COUNT, MPI_Count, FAMILY_OTHER_INTEGER);
    BASIC(MPI_FLOAT, float, FAMILY_FLOAT);
    BASIC(MPI_DOUBLE, double, FAMILY_FLOAT);
    BASIC(MPI_LONG_DOUBLE, long double, FAMILY_FLOAT);
    BASIC(MPI_C_FLOAT_COMPLEX, float _Complex, FAMILY_COMPLEX);
    BASIC(MPI_C_DOUBLE_COMPLEX, double _Complex, FAMILY_COMPLEX);
    BASIC(MPI_C_LONG_DOUBLE_COMPLEX, long double _Complex, FAMILY_COMPLEX);
    BASIC(MPI_CXX_FLOAT_COMPLEX, float _Complex, FAMILY_COMPLEX);
    BASIC(MPI_CXX_DOUBLE_COMPLEX, double _Complex, FAMILY_COMPLEX);
    BASIC(MPI_CXX_LONG_DOUBLE_COMPLEX, long double _Complex, FAMILY_COMPLEX);
    UNSIGNED(MPI_C_BOOL, bool, FAMILY_LOGICAL);
    UNSIGNED(MPI_CXX_BOOL, bool, FAMILY_LOGICAL);
    UNSIGNED(MPI_BYTE, char, FAMILY_BYTE);
    BASIC(MPI_WCHAR, wchar_t, 0);
    BASIC(MPI_PACKED, char, 0);
}

static void add_fortran_types(void)
{
    BASIC(MPI_CHARACTER, char, 0);
    BASIC(MPI_LOGICAL, MPI_Fint, FAMILY_LOGICAL);
    BASIC(MPI_INTEGER, MPI_Fint, FAMILY_OTHER_INTEGER);
    BASIC(MPI_INTEGER1, int8_t, FAMILY_OTHER_INTEGER);
    BASIC(MPI_INTEGER2, int16_t, FAMILY_OTHER_INTEGER);
    BASIC(MPI_INTEGER4, int32_t, FAMILY_OTHER_INTEGER);
    BASIC(MPI_INTEGER8, int64_t, FAMILY_OTHER_INTEGER);
    BASIC(MPI_REAL, float, FAMILY_FLOAT);
    BASIC(MPI_REAL4, float, FAMILY_FLOAT);
    BASIC(MPI_REAL8, double, FAMILY_FLOAT);
    BASIC(MPI_DOUBLE_PRECISION, double, FAMILY_FLOAT);
    BASIC(MPI_COMPLEX, float _Complex, FAMILY_COMPLEX);
    BASIC(MPI_COMPLEX8, float _Complex, FAMILY_COMPLEX);
    BASIC(MPI_COMPLEX16, double _Complex, FAMILY_COMPLEX);
    BASIC(MPI_DOUBLE_COMPLEX, double _Complex, FAMILY_COMPLEX);
}

void datatypes_init(void)
{
    add_c_types();
    add_fortran_types();
    PAIR(MPI_FLOAT_INT, MPI_FLOAT, MPI_INT);
    PAIR(MPI_DOUBLE_INT, MPI_DOUBLE, MPI_INT);
    PAIR(MPI_LONG_DOUBLE_INT, MPI_LONG_DOUBLE, MPI_INT);
    PAIR(MPI_SHORT_INT, MPI_SHORT, MPI_INT);
    PAIR(MPI_LONG_INT, MPI_LONG, MPI_INT);
    PAIR(MPI_2INT, MPI_INT, MPI_INT);
    PAIR(MPI_2INTEGER, MPI_INTEGER, MPI_INTEGER);
    PAIR(MPI_2REAL, MPI_REAL, MPI_REAL);
    PAIR(MPI_2DOUBLE_PRECISION, MPI_DOUBLE_PRECISION, MPI_DOUBLE_PRECISION);
}

int MPI_Type_match_size(int typeclass, int size, MPI_Datatype *datatype)
{
    ENTER();
    check_pointer(datatype, "datatype");
    enum family family = typeclass == MPI_TYPECLASS_INTEGER   ? FAMILY_OTHER_INTEGER
                         : typeclass == MPI_TYPECLASS_REAL    ? FAMILY_FLOAT
                         : typeclass == MPI_TYPECLASS_COMPLEX ? FAMILY_COMPLEX
                                                              : FAMILY_PAIR;
    /* From the end, where Fortran's are. */
    for (const struct datatype *type = basics + basic_count; type-- > basics;) {
        if (type->family == family && type->size == size && type->handle != MPI_DATATYPE_NULL) {
            *datatype = type->handle;
            return MPI_SUCCESS;
        }
    }
    fail("invalid_argument", "no type of class %d has %d bytes", typeclass, size);
}
