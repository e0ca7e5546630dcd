/* Error codes and handlers. No call returns an error, so only MPI_Comm_call_errhandler runs one. */
#include "process.h"

#include <stdlib.h>

struct errhandler {
    MPI_Comm_errhandler_function *function; /* NULL in a predefined one */
    size_t users;                           /* the program's handles, and communicators */
    bool fatal;
};

#define CLASS(name)                                                                                \
    {                                                                                              \
        MPI_ERR_##name, "MPI_ERR_" #name                                                           \
    }

static const struct {
    int code;
    const char *name;
} CLASSES[] = {
    {MPI_SUCCESS, "MPI_SUCCESS"},
    CLASS(BUFFER),
    CLASS(COUNT),
    CLASS(TYPE),
    CLASS(TAG),
    CLASS(COMM),
    CLASS(RANK),
    CLASS(ROOT),
    CLASS(TRUNCATE),
    CLASS(GROUP),
    CLASS(OP),
    CLASS(REQUEST),
    CLASS(TOPOLOGY),
    CLASS(DIMS),
    CLASS(ARG),
    CLASS(OTHER),
    CLASS(UNKNOWN),
    CLASS(INTERN),
    CLASS(IN_STATUS),
    CLASS(PENDING),
    CLASS(INFO),
    CLASS(KEYVAL),
    CLASS(NO_MEM),
};

static const char *class_name(int code)
{
    if (code < 0 || code > MPI_ERR_LASTCODE)
        fail("invalid_argument", "%d is no error code", code);
    for (size_t at = 0; at < sizeof CLASSES / sizeof *CLASSES; at++)
        if (CLASSES[at].code == code)
            return CLASSES[at].name;
    return "another MPI error";
}

void errhandlers_init(void)
{
    static struct errhandler fatal = {.fatal = true}, returning;
    handle_predefine(HANDLE_ERRHANDLER, (uintptr_t)MPI_ERRORS_ARE_FATAL, &fatal);
    handle_predefine(HANDLE_ERRHANDLER, (uintptr_t)MPI_ERRORS_RETURN, &returning);
#ifdef MPI_ERRORS_ABORT
    handle_predefine(HANDLE_ERRHANDLER, (uintptr_t)MPI_ERRORS_ABORT, &fatal);
#endif
}

static struct errhandler *errhandler_of(MPI_Errhandler handle)
{
    return handle_object(HANDLE_ERRHANDLER, (uintptr_t)handle, "errhandler");
}

void errhandler_retain(MPI_Errhandler handle)
{
    errhandler_of(handle)->users++;
}

void errhandler_release(MPI_Errhandler handle)
{
    struct errhandler *errhandler = errhandler_of(handle);
    if (errhandler->function && --errhandler->users == 0) {
        handle_free(HANDLE_ERRHANDLER, (uintptr_t)handle);
        free(errhandler);
    }
}

void errhandler_call(MPI_Errhandler handle, MPI_Comm comm, int code)
{
    const struct errhandler *errhandler = errhandler_of(handle);
    if (errhandler->fatal)
        fail("rank_error", "the program raised the error code %d, and errors are fatal", code);
    if (errhandler->function)
        errhandler->function(&comm, &code);
}

int MPI_Comm_create_errhandler(MPI_Comm_errhandler_function *function, MPI_Errhandler *errhandler)
{
    ENTER();
    if (!function)
        fail("invalid_argument", "the function is NULL");
    check_pointer(errhandler, "errhandler");
    struct errhandler *made = allocate(1, sizeof *made);
    *made = (struct errhandler){.function = function, .users = 1};
    *errhandler = (MPI_Errhandler)handle_new(HANDLE_ERRHANDLER, made);
    return MPI_SUCCESS;
}

int MPI_Errhandler_free(MPI_Errhandler *errhandler)
{
    ENTER();
    check_pointer(errhandler, "errhandler");
    errhandler_release(*errhandler);
    *errhandler = MPI_ERRHANDLER_NULL;
    return MPI_SUCCESS;
}

int MPI_Error_class(int errorcode, int *errorclass)
{
    ENTER_ANY_TIME();
    class_name(errorcode);
    check_pointer(errorclass, "errorclass");
    *errorclass = errorcode;
    return MPI_SUCCESS;
}

int MPI_Error_string(int errorcode, char *string, int *resultlen)
{
    ENTER_ANY_TIME();
    return give_text(class_name(errorcode), string, resultlen);
}
