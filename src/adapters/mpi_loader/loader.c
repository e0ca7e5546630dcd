/* An LD_AUDIT library, which makes a process load the adapter in place of its MPI. The dynamic
 * linker asks it about every library, so wrappers, RPATHs and dlopen make no difference. The
 * adapters lie beside it, each under the soname that it stands for. */
#include "adapters/client/client.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#pragma GCC visibility push(default)
#include <link.h>
#pragma GCC visibility pop

static const char *const MPI_LIBRARIES[] = {"libmpi.so", "libmpich.so", "libmpi_abi.so", NULL};
static const char *const FORTRAN_LIBRARIES[] = {"libmpi_mpifh", "libmpi_usempi", "libmpichfort",
                                                "libmpifort", NULL};

static const char *file_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool is_among(const char *path, const char *const *prefixes)
{
    while (*prefixes && strncmp(file_name(path), *prefixes, strlen(*prefixes)) != 0)
        prefixes++;
    return *prefixes;
}

/* "libmpi.so.40" for "libmpi.so.40.30.4", and for the path of a link to that. */
static const char *soname_of(const char *path)
{
    static char real[PATH_MAX];
    if (!strchr(path, '/') || !realpath(path, real))
        (void)snprintf(real, sizeof real, "%s", path);
    char *version = strstr(file_name(real), ".so.");
    if (version)
        *strchrnul(version + strlen(".so."), '.') = '\0';
    return file_name(real);
}

/* NULL if none was built for that library. */
static char *adapter_for(const char *library)
{
    static char path[PATH_MAX];
    Dl_info own;
    if (strncmp(file_name(library), "libmpi", strlen("libmpi")) != 0 || !dladdr(path, &own))
        return NULL;
    int folder = (int)(file_name(own.dli_fname) - own.dli_fname);
    (void)snprintf(path, sizeof path, "%.*s%s", folder, own.dli_fname, soname_of(library));
    return access(path, R_OK) == 0 ? path : NULL;
}

static _Noreturn void refuse(const char *message)
{
    client_connect();
    client_fail(0, "unsupported", message);
}

unsigned la_version(unsigned version)
{
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

char *la_objsearch(const char *name, uintptr_t *cookie, unsigned flag)
{
    (void)cookie, (void)flag;
    char *adapter = adapter_for(name);
    return adapter ? adapter : (char *)name;
}

/* Ends the rank before a real MPI runs any code. */
unsigned la_objopen(struct link_map *map, Lmid_t lmid, uintptr_t *cookie)
{
    (void)lmid, (void)cookie;
    static char message[3 * PATH_MAX];
    if (is_among(map->l_name, FORTRAN_LIBRARIES)) {
        (void)snprintf(message, sizeof message,
                       "its program loads %s, and ranklab does not support MPI's Fortran bindings",
                       file_name(map->l_name));
        refuse(message);
    }
    if (is_among(map->l_name, MPI_LIBRARIES) && !adapter_for(map->l_name)) {
        (void)snprintf(message, sizeof message,
                       "its program loads %s, and ranklab was built with no adapter for that MPI"
                       "\n\n  next: install that MPI's headers (on Debian, libmpich-dev or "
                       "libopenmpi-dev) and build ranklab again; for any other MPI, give make "
                       "OTHER_MPI=%s=FOLDER, with the folder of its mpi.h",
                       map->l_name, soname_of(map->l_name));
        refuse(message);
    }
    return 0;
}
