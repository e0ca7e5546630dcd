#include "lua_warnings.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* Lua words it as "error in __gc (text)", in several pieces. */
static const char FIRST_PIECE[] = "error in ";

/* A thread has one Lua state that runs scripts. This is filled inside the collector, so it
 * allocates nothing. */
static _Thread_local struct {
    bool shown;     /* after warn("@on") */
    bool continued; /* the next piece belongs to the same warning */
    bool keeping;   /* that warning is the first error */
    lua_Integer errors;
    char first_error[512];
} warnings;

static void begin(const char *piece)
{
    bool is_error = strcmp(piece, FIRST_PIECE) == 0;
    warnings.errors += is_error;
    warnings.keeping = is_error && warnings.errors == 1;
    if (warnings.keeping)
        warnings.first_error[0] = '\0';
    if (warnings.shown)
        (void)fputs("Lua warning: ", stderr);
}

static void on_warning(void *unused, const char *piece, int continues)
{
    (void)unused;
    if (!warnings.continued && !continues && piece[0] == '@') {
        if (strcmp(piece, "@on") == 0 || strcmp(piece, "@off") == 0)
            warnings.shown = strcmp(piece, "@on") == 0;
        return;
    }
    if (!warnings.continued)
        begin(piece);
    warnings.continued = continues;
    size_t used = strlen(warnings.first_error);
    if (warnings.keeping)
        (void)snprintf(warnings.first_error + used, sizeof warnings.first_error - used, "%s",
                       piece);
    if (warnings.shown)
        (void)fprintf(stderr, "%s%s", piece, continues ? "" : "\n");
}

void lua_warnings_install(lua_State *L)
{
    lua_setwarnf(L, on_warning, NULL);
}

int lua_warnings_take_errors(lua_State *L)
{
    if (!warnings.errors)
        return 0;
    lua_pushstring(L, warnings.first_error);
    lua_pushinteger(L, warnings.errors);
    warnings.errors = 0;
    return 2;
}
