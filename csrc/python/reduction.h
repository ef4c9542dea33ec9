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
    bool is_dry;  // it is described, not run
    bool is_part; // of a larger one, so it may be empty
    gr_view like; // if it has a name: results are made as for this, not as for the inputs
} gr_reduction;

void gr_reduction_init(gr_reduction *self);
void gr_reduction_clear(gr_reduction *self);

// Reads and checks every argument but the device. `option` may be NULL.
bool gr_read_reduction(gr_reduction *self, PyObject *option);
bool gr_choose_recipe(gr_reduction *self, PyObject *dtype);

// `array` is the edges of gpureduce._arguments.Grouping.
gr_edges gr_edges_of_array(PyObject *array, int64_t bins);

// Lines the inputs up, and sets the two shapes, `reduced` and `keepdims`.
bool gr_read_shapes(gr_reduction *self);
bool gr_check_out(const gr_reduction *self);

// The input whose library the results belong to, or NULL for NumPy.
const gr_view *gr_leading_input(const gr_reduction *self);

// Asks for one result for each element of GR_X, as it would be made for the input `like`.
bool gr_result_is_like(gr_reduction *self, PyObject *like);

// Makes the results, unless `out` is given, runs the job and returns what the caller gets.
PyObject *gr_run_to_results(gr_reduction *self);

#endif
