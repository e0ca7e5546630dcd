/* Where a Python script is, for a library that its interpreter has loaded. */
#ifndef RANKLAB_CLIENT_PYTHON_H
#define RANKLAB_CLIENT_PYTHON_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

struct python_line {
    char file[PATH_MAX];
    int line;
};

bool python_is_loaded(void);

/* Takes the interpreter's lock, if there is one. The result is for `python_unlock`. */
int python_lock(void);
void python_unlock(int state);

/* Fills in the script's lines on this thread, innermost first. Returns how many. */
size_t python_lines(struct python_line *lines, size_t most);

/* False if the script has one thread. Otherwise the others never run again. */
bool python_stop_other_threads(void);

#endif
