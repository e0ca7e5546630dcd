/* Handles as Fortran's integers, which C libraries also pass around. MPICH has macros for this. */
#include "process.h"

#ifndef MPI_Comm_c2f

enum { MOST_ADDRESSES = 256 };

/* The adapter's own handles fit an integer. A predefined one is an address, and gets an index. */
static uintptr_t addresses[MOST_ADDRESSES];
static MPI_Fint address_count;

static MPI_Fint to_integer(uintptr_t handle)
{
    if (handle >= MOST_ADDRESSES && handle <= INT32_MAX)
        return (MPI_Fint)handle;
    for (MPI_Fint at = 0; at < address_count; at++)
        if (addresses[at] == handle)
            return at;
    if (address_count == MOST_ADDRESSES)
        fail("invalid_argument", "that is no handle");
    addresses[address_count] = handle;
    return address_count++;
}

static uintptr_t to_handle(MPI_Fint integer)
{
    return integer >= 0 && integer < address_count ? addresses[integer] : (uintptr_t)integer;
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define CONVERSIONS(name, type)                                                                    \
    MPI_Fint MPI_##name##_c2f(type handle)                                                         \
    {                                                                                              \
        ENTER_ANY_TIME();                                                                          \
        return to_integer((uintptr_t)handle);                                                      \
    }                                                                                              \
    type MPI_##name##_f2c(MPI_Fint integer)                                                        \
    {                                                                                              \
        ENTER_ANY_TIME();                                                                          \
        return (type)to_handle(integer);                                                           \
    }

CONVERSIONS(Comm, MPI_Comm)
CONVERSIONS(Errhandler, MPI_Errhandler)
CONVERSIONS(Group, MPI_Group)
CONVERSIONS(Info, MPI_Info)
CONVERSIONS(Message, MPI_Message)
CONVERSIONS(Op, MPI_Op)
CONVERSIONS(Request, MPI_Request)
CONVERSIONS(Type, MPI_Datatype)
// NOLINTEND(bugprone-macro-parentheses)

#endif
