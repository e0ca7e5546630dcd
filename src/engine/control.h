/* What other threads and signal handlers may ask of a running engine. */
#ifndef RANKLAB_CONTROL_H
#define RANKLAB_CONTROL_H

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>

/* After the time limit the coordinator steps through these, to tell the ranks that
 * never stop from those that had merely not had their turn. */
enum phase {
    PHASE_NORMAL,
    PHASE_OVERTIME,  /* even the simulator sets a busy rank aside */
    PHASE_LAST_LOOK, /* ranks that still run are noted */
    PHASE_STOP,
};

struct control {
    _Atomic enum phase phase;
    atomic_bool called;           /* the coordinator has sent the worker a command */
    volatile sig_atomic_t ticked; /* a time slice has passed */
};

static inline enum phase control_phase(struct control *control)
{
    return atomic_load_explicit(&control->phase, memory_order_relaxed);
}

static inline bool control_is_called(struct control *control)
{
    return atomic_load_explicit(&control->called, memory_order_relaxed);
}

static inline bool control_take_call(struct control *control)
{
    return control_is_called(control) && atomic_exchange(&control->called, false);
}

static inline bool control_take_tick(struct control *control)
{
    if (!control->ticked)
        return false;
    control->ticked = false;
    return true;
}

#endif
