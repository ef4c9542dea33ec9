// Reads the expansions that gpureduce/_chunked/expansions.py holds, and has made the arrays of.
#pragma once

#include "engine/states.h"
#include "python/view.h"

// `step` is (before, more, after, marked, is_second_pass), of which all but `after` may be None.
// `heads` becomes a view of the first level of `after`.
bool gr_read_expansion_step(PyObject *step, gr_state_kind *kind, gr_expansion_job *job,
                            gr_view *heads);

// Makes `given` the job's `before`, and `heads` a view of its first level.
bool gr_read_expansions(PyObject *given, gr_state_kind *kind, gr_expansion_job *job,
                        gr_view *heads);

bool gr_require_fitting(bool condition);

// The engine's functions for states take heads as states of one word.
static inline void gr_show_as_states(gr_array *heads) {
    heads->shape.extent[heads->shape.ndim++] = 1;
    gr_set_dense_strides(heads);
}
