// One call on its way from Python to a back end.
#ifndef GR_PYTHON_CALL_H
#define GR_PYTHON_CALL_H

#include "python/options.h"

enum { GR_VIEWS = GR_SECOND_OUT + 1 };

typedef struct {
    gr_view view[GR_VIEWS]; // by operand
    int ordinal;            // where it runs, or GR_CPU
    const char *reason;
    bool out_is_given;
    bool holds_states; // an operand is an accumulator's
    gr_job job;
} gr_call;

void gr_call_init(gr_call *call);
void gr_call_clear(gr_call *call);

// Sets `ordinal` and `reason`, and the job's stream unless it has one.
bool gr_choose_device(gr_call *call, int requested);

// The same, for work that is not worth moving: on the CPU unless an operand is on a GPU.
bool gr_stay_with_operands(gr_call *call);

// Builds the job's operands and dimensions from the views. The inputs broadcast to `shape`.
// `out` has a dimension for each axis that is kept, and with `keepdims` for the others too.
void gr_lay_out_call(gr_call *call, const int64_t *shape, int ndim, uint64_t reduced,
                     bool keepdims);

// Both plan the job first.
bool gr_run_call(gr_call *call);
PyObject *gr_explain_call(gr_call *call);

#endif
