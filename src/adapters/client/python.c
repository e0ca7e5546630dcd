/* The interpreter's stable functions are looked up by name, so that any Python 3.9 or later will
 * do, and none is needed to build. */
#include "python.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

static struct {
    int (*is_initialized)(void);
    int (*lock)(void);
    void (*unlock)(int);
    void *(*current_frame)(void);
    void *(*caller)(void *);
    void *(*code)(void *);
    int (*line)(void *);
    void *(*attribute)(void *, const char *);
    void *(*path_bytes)(void *);
    const char *(*text)(void *);
    void (*retain)(void *);
    void (*release)(void *);
    void *(*interpreter)(void);
    void *(*first_thread)(void *);
    void *(*next_thread)(void *);
} python;

static bool find(void *function, const char *name)
{
    void *found = dlsym(RTLD_DEFAULT, name);
    memcpy(function, &found, sizeof found);
    return found;
}

static bool is_loaded;

static void look_up(void)
{
    is_loaded =
        find(&python.is_initialized, "Py_IsInitialized") &&
        find(&python.lock, "PyGILState_Ensure") && find(&python.unlock, "PyGILState_Release") &&
        find(&python.current_frame, "PyEval_GetFrame") && find(&python.caller, "PyFrame_GetBack") &&
        find(&python.code, "PyFrame_GetCode") && find(&python.line, "PyFrame_GetLineNumber") &&
        find(&python.attribute, "PyObject_GetAttrString") &&
        find(&python.path_bytes, "PyUnicode_EncodeFSDefault") &&
        find(&python.text, "PyBytes_AsString") && find(&python.retain, "Py_IncRef") &&
        find(&python.release, "Py_DecRef") && find(&python.interpreter, "PyInterpreterState_Get") &&
        find(&python.first_thread, "PyInterpreterState_ThreadHead") &&
        find(&python.next_thread, "PyThreadState_Next") && python.is_initialized();
}

bool python_is_loaded(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, look_up);
    return is_loaded;
}

int python_lock(void)
{
    return python_is_loaded() && python.is_initialized() ? python.lock() : -1;
}

void python_unlock(int state)
{
    if (state >= 0)
        python.unlock(state);
}

/* Returns whether the frame is the script's. */
static bool read_frame(void *frame, struct python_line *line)
{
    void *code = python.code(frame), *name = python.attribute(code, "co_filename");
    void *path = name ? python.path_bytes(name) : NULL;
    (void)snprintf(line->file, sizeof line->file, "%s", path ? python.text(path) : "?");
    line->line = python.line(frame);
    python.release(path);
    python.release(name);
    python.release(code);
    return !strstr(line->file, "/mpi4py/") &&
           strncmp(line->file, "<frozen", strlen("<frozen")) != 0;
}

size_t python_lines(struct python_line *lines, size_t most)
{
    if (!python.is_initialized())
        return 0;
    int lock = python.lock();
    size_t count = 0;
    void *frame = python.current_frame();
    python.retain(frame);
    while (frame && count < most) {
        count += read_frame(frame, &lines[count]);
        void *caller = python.caller(frame);
        python.release(frame);
        frame = caller;
    }
    python.release(frame);
    python.unlock(lock);
    return count;
}

bool python_stop_other_threads(void)
{
    if (!python.is_initialized())
        return false;
    int lock = python.lock();
    bool several = python.next_thread(python.first_thread(python.interpreter())) != NULL;
    if (!several)
        python.unlock(lock);
    return several;
}
