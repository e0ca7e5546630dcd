/* Line editing for the prompts, by GNU Readline's callback interface, so that a signal can
 * end a line. The library is loaded on first use, and the prompts do without it if they must.
 *
 * For the main thread only. */
#include "binding/modules.h"
#include "host/interrupt.h"

#include <dlfcn.h>
#include <lauxlib.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef char *generator(const char *word, int state);
typedef char **completer(const char *word, int start, int end);

static struct {
    void (*install)(const char *prompt, void (*on_line)(char *line));
    void (*read_char)(void);
    void (*remove)(void);
    void (*check_signals)(void);
    char **(*matches)(const char *word, generator *next);
    void (*add_history)(const char *line);
    void (*clear_history)(void);
    completer **complete;
    char **buffer;
    const char **name;
    int *completion_over, *append_character, *persistent_signal_handlers;
} readline;

/* Readline's callbacks take no argument of ours. */
static struct {
    lua_State *L; /* has the completer at index 2 */
    char *line;
    bool entered;
} reading;

/* `slot` is the address of a pointer. */
static bool find(void *slot, const char *name)
{
    void *symbol = dlsym(RTLD_DEFAULT, name);
    memcpy(slot, &symbol, sizeof symbol);
    return symbol;
}

static char *next_candidate(const char *word, int state)
{
    (void)word;
    char *candidate = NULL;
    if (lua_rawgeti(reading.L, -1, (lua_Integer)state + 1) == LUA_TSTRING)
        candidate = strdup(lua_tostring(reading.L, -1));
    lua_pop(reading.L, 1);
    return candidate;
}

static int call_completer(lua_State *L)
{
    lua_pushvalue(L, 1);
    lua_pushlstring(L, *readline.buffer, (size_t)lua_tointeger(L, 2));
    lua_pushstring(L, lua_touserdata(L, 3));
    lua_call(L, 2, 1);
    return 1;
}

static char **complete(const char *word, int start, int end)
{
    (void)start;
    lua_State *L = reading.L;
    *readline.completion_over = 1;
    *readline.append_character = '\0';
    lua_pushcfunction(L, call_completer);
    lua_pushvalue(L, 2);
    lua_pushinteger(L, end);
    lua_pushlightuserdata(L, (void *)word);
    bool answered = lua_pcall(L, 3, 1, 0) == LUA_OK && lua_istable(L, -1);
    char **matches = answered ? readline.matches(word, next_candidate) : NULL;
    lua_pop(L, 1);
    return matches;
}

/* Returns whether there is an editor. The other functions need one. */
static int open_editor(lua_State *L)
{
    bool found = dlopen("libreadline.so.8", RTLD_NOW | RTLD_GLOBAL) &&
                 find(&readline.install, "rl_callback_handler_install") &&
                 find(&readline.read_char, "rl_callback_read_char") &&
                 find(&readline.remove, "rl_callback_handler_remove") &&
                 find(&readline.check_signals, "rl_check_signals") &&
                 find(&readline.matches, "rl_completion_matches") &&
                 find(&readline.add_history, "add_history") &&
                 find(&readline.clear_history, "rl_clear_history") &&
                 find(&readline.complete, "rl_attempted_completion_function") &&
                 find(&readline.buffer, "rl_line_buffer") &&
                 find(&readline.name, "rl_readline_name") &&
                 find(&readline.completion_over, "rl_attempted_completion_over") &&
                 find(&readline.append_character, "rl_completion_append_character") &&
                 find(&readline.persistent_signal_handlers, "rl_persistent_signal_handlers");
    if (found) {
        *readline.name = "ranklab";
        *readline.complete = complete;
        /* It then tidies the terminal for Ctrl-C and Ctrl-Z, and passes the signal on. */
        *readline.persistent_signal_handlers = 1;
    }
    lua_pushboolean(L, found);
    return 1;
}

static void on_line(char *line)
{
    reading.line = line;
    reading.entered = true;
    readline.remove();
}

/* read(prompt, completer) returns the line, nil at the end of input, or false after a signal. */
static int read_line(lua_State *L)
{
    const char *prompt = luaL_checkstring(L, 1);
    free(reading.line); /* kept until now, since copying it to Lua may raise */
    reading.L = L;
    reading.line = NULL;
    reading.entered = false;
    readline.install(prompt, on_line);
    while (!reading.entered) {
        struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
        int ready = poll(&input, 1, INTERRUPT_INTERVAL / MILLISECOND);
        readline.check_signals();
        if (interrupt_pending()) {
            readline.remove();
            lua_pushboolean(L, false);
            return 1;
        }
        if (ready > 0)
            readline.read_char();
    }
    lua_pushstring(L, reading.line);
    return 1;
}

static int add_history(lua_State *L)
{
    readline.add_history(luaL_checkstring(L, 1));
    return 0;
}

static int clear_history(lua_State *L)
{
    (void)L;
    readline.clear_history();
    return 0;
}

void editor_register(lua_State *L)
{
    static const luaL_Reg functions[] = {{"open", open_editor},
                                         {"read", read_line},
                                         {"add_history", add_history},
                                         {"clear_history", clear_history},
                                         {NULL, NULL}};
    luaL_newlib(L, functions);
    lua_setfield(L, -2, "editor");
}
