/* What the stubs call. src/make/mpi-stubs.sh writes one for each function of mpi.h. */
#include "process.h"

static const struct {
    const char *prefix, *feature;
} FEATURES[] = {
    {"MPI_Win_", "one-sided communication (RMA)"},
    {"MPI_File_", "MPI-IO"},
    {"MPI_Comm_spawn", "spawning processes"},
    {"MPI_Session_", "sessions"},
    {"MPI_T_", "the tool interface"},
};

_Noreturn void refuse_function(const char *name, const void *return_address);

void refuse_function(const char *name, const void *return_address)
{
    const char *feature = "this function";
    for (size_t at = 0; at < sizeof FEATURES / sizeof *FEATURES; at++)
        if (strncmp(name, FEATURES[at].prefix, strlen(FEATURES[at].prefix)) == 0)
            feature = FEATURES[at].feature;
    struct call call;
    call_enter_any_time(&call, name, return_address);
    fail("unsupported", "ranklab does not support %s, so it cannot check this program", feature);
}
