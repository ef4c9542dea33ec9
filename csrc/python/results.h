// Makes a call's results, as arrays of the library that its input came from.
#pragma once

#include "python/call.h"

// This describes the results to make. They take the library and the device of `lead`, or are
// NumPy's if that is NULL.
typedef struct {
    const gr_view *lead;
    const gr_shape *shape;
    gr_dtype dtype;
    int count;
} gr_new_results;

// Reads `like`, an input that the results are to follow, or None. If it is on a GPU, the call takes
// that GPU and its stream.
bool gr_follow(gr_call *call, PyObject *like, const gr_view **lead);

// Under PyTorch's autocast, a sum of 16-bit floats from one of the views is made a float32.
bool gr_follow_autocast(const gr_view *views, int count, gr_result_spec *spec);

// Fills in the call's views of its results.
bool gr_make_results(gr_call *call, const gr_new_results *wanted);

// Returns what the user gets, once they are computed: one result, or a tuple of two.
PyObject *gr_deliver_results(const gr_call *call, const gr_new_results *wanted);

#define GR_RESULT_ARRAYS(call)                                                                     \
    ((const gr_array *const[]){&(call)->view[GR_RESULT_VIEW].array,                                \
                               &(call)->view[GR_RESULT_VIEW + 1].array})
