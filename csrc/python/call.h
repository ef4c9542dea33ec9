// A call is one visit to the engine: the views of its arrays, and what must be done around it
// about the GIL, signals, and arrays that a GPU has yet to read.
#pragma once

#include <pthread.h>

#include "engine/engine.h"
#include "python/view.h"

// The places of a call's views. The first three are the operation's arguments, in its order.
enum {
    GR_X_VIEW,
    GR_Y_VIEW,
    GR_WEIGHTS_VIEW,
    GR_WHERE_VIEW,
    GR_MASK_VIEW, // of each argument in turn
    GR_OFFSETS_VIEW = GR_MASK_VIEW + GR_MOST_ARGUMENTS,
    GR_INDICES_VIEW,
    GR_INITIAL_VIEW,
    GR_RESULT_VIEW,
    GR_VIEWS = GR_RESULT_VIEW + GR_MOST_RESULTS
};

typedef struct {
    gr_caller services; // first, so that the engine's pointer to this also points to the call
    gr_execution execution;
    PyThreadState *thread; // while the engine runs without the GIL, and otherwise NULL
    double next_seconds;   // when signals are next looked at
    pthread_t own_thread;
    PyObject *borrowed; // NULL, or a dict from the address of some scratch to the array that has it
    gr_error error;
    gr_view view[GR_VIEWS];
} gr_call;

void gr_call_init(gr_call *call);
void gr_call_clear(gr_call *call);

// These keep a call on the heap, since it would take a quarter of a small thread's stack.
gr_call *gr_new_call(void);
void gr_free_call(gr_call *call);

// Passes on what a function of the engine returned, and raises the call's error if it failed.
static inline bool gr_check(const gr_call *call, bool ok) {
    return ok || gr_raise(&call->error);
}

// Chooses the device for work from the view of x to that of the result. Either may be absent.
bool gr_prepare_unary(gr_call *call, gr_host_data_rule rule);

// Tells the library of a given `out` that it is about to be overwritten.
bool gr_announce_write(const gr_view *out);

// Evaluates `work`, a call of the engine, without the GIL. Raises the call's error if it fails.
#define GR_IN_ENGINE(call, work) (gr_enter_engine(call), gr_leave_engine(call, work))
void gr_enter_engine(gr_call *call);
bool gr_leave_engine(gr_call *call, bool ok);
