// Exact states as Python holds them: a dense int64 array, on the host or in a DeviceArray, whose
// last axis has the words of one output. gpureduce/_core.pyi has the signatures.
#ifndef GR_PYTHON_STATES_H
#define GR_PYTHON_STATES_H

#include "python/view.h"

// Turns the view of an array of words into one of the states along its last axis.
void gr_regard_as_states(gr_view *view, int code);

#define GR_STATE_FUNCTIONS(X)                                                                      \
    X(round_states) X(round_densities) X(merge_states) X(save_states) X(merge_saved) X(state_words)

#define GR_DECLARE(name) PyObject *gr_py_##name(PyObject *module, PyObject *args);
GR_STATE_FUNCTIONS(GR_DECLARE)
#undef GR_DECLARE

#endif
