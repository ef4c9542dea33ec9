// One call of a reduction, while the binding reads it.
#ifndef GR_PYTHON_REDUCTION_H
#define GR_PYTHON_REDUCTION_H

#include "python/call.h"

// The arguments of reduce(). The last may be left out: it is a Grouping for groups, ddof for a
// variance, and else strategy.
enum {
    GR_ARG_OPERATION,
    GR_ARG_X,
    GR_ARG_Y,
    GR_ARG_WHERE,
    GR_ARG_AXIS,
    GR_ARG_DTYPE,
    GR_ARG_OUT,
    GR_ARG_KEEPDIMS,
    GR_ARG_DEVICE,
    GR_ARG_STREAM,
    GR_ARG_OPTION,
};

typedef struct {
    int ndim;
    int64_t extent[GR_MAX_DIMS];
} gr_extents;

typedef struct {
    gr_call call;
    const gr_operation *operation;
    PyObject *const *args;
    gr_extents inputs, result;
    uint64_t reduced;
    bool keepdims;
    int result_code;
    // For x and y, if they do not simply broadcast: a tuple of where each of their axes went.
    PyObject *placed[2];
} gr_reduction;

// Lines the inputs up, and sets the two shapes, `reduced` and `keepdims`.
bool gr_read_shapes(gr_reduction *self);
bool gr_check_out(const gr_reduction *self);

// A new array for the operand GR_OUT or GR_SECOND_OUT, of the input's library.
PyObject *gr_new_result(gr_reduction *self, int role);
// What the caller gets for it, once it is computed. Takes over the reference.
PyObject *gr_finish_result(const gr_reduction *self, int role, PyObject *result);

#endif
