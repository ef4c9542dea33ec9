// Sums, merges and clears tallies. Python describes each by a gpureduce._api.tally._Cells.
#include "python/functions.h"

#include <gpureduce/tally.h>

#include "engine/tally.h"
#include "python/arguments.h"
#include "python/options.h"
#include "python/results.h"

// clang-format off
#define LAYOUT(X) \
    X(TAG) X(FAULTS) X(BITS) X(SIZE) X(COPIES) X(COPY_STRIDE) X(PLANE_STRIDE) X(NDIM) X(SHAPE) \
    X(HEAD) X(THIS_LAYOUT) X(OTHER_LAYOUT) X(BAD_INDEX) X(OVERFLOW) \
    X(NAN) X(PLUS_INFINITY) X(MINUS_INFINITY) X(BINS32) X(BINS64)
// clang-format on

PyObject *gr_py_tally_layout(PyObject *module, PyObject *args) {
#define FORMAT(name) "si"
#define ITEM(name) , #name, GR_TALLY_##name
    return Py_BuildValue("{" LAYOUT(FORMAT) "}" LAYOUT(ITEM));
#undef ITEM
#undef FORMAT
}

// This also makes the call run where the cells are.
static bool read_tally(gr_call *call, PyObject *given, int place, gr_tally *tally) {
    gr_view *view = &call->view[place];
    PyObject *cells = NULL;
    PyObject *shape = NULL;
    int bits = 0;
    view->array.name = "the tally";
    if (!PyArg_ParseTuple(given, "OO!illl", &cells, &PyTuple_Type, &shape, &bits, &tally->copies,
                          &tally->copy_stride, &tally->plane_stride) ||
        !gr_view_of(cells, call->execution.stream, view, NULL))
        return false;
    tally->cells = &view->array;
    tally->on_any_stream = !call->execution.stream;
    tally->type = bits == 32 ? GR_FLOAT32 : GR_FLOAT64;
    tally->shape.ndim = (int)gr_min(PyTuple_Size(shape), GR_MAX_DIMS);
    for (int axis = 0; axis < tally->shape.ndim; axis++)
        tally->shape.extent[axis] = PyLong_AsLongLong(PyTuple_GetItem(shape, axis));
    call->execution.device = view->array.device;
    return !PyErr_Occurred();
}

PyObject *gr_py_sum_tally(gr_call *call, PyObject *args) {
    struct {
        PyObject *tally, *dtype, *out, *stream;
    } given;
    gr_view *result = &call->view[GR_RESULT_VIEW];
    gr_tally tally;
    gr_dtype dtype = GR_DEFAULT_DTYPE;
    gr_result_spec spec;
    int checks = true;
    if (!PyArg_ParseTuple(args, "OOOOp", &given.tally, &given.dtype, &given.out, &given.stream,
                          &checks) ||
        !gr_read_dtype(given.dtype, "dtype", &dtype) ||
        !gr_read_stream(given.stream, &call->execution.stream) ||
        !read_tally(call, given.tally, GR_X_VIEW, &tally) ||
        (given.out != Py_None && !gr_view_of(given.out, call->execution.stream, result, NULL)) ||
        !gr_check(call, gr_infer_tally(&tally, dtype, gr_array_in(result), &spec, &call->error)))
        return NULL;
    // A tally belongs to no library, so the call takes the stream of the library of `out`.
    if (!call->execution.stream && gr_view_on_gpu(result))
        call->execution.stream = result->array.stream;
    const gr_new_results wanted = {gr_leading_view(&call->view[GR_X_VIEW], 1), &spec.shape,
                                   spec.dtype, 1};
    if (!gr_prepare_unary(call, GR_STAY_ON_HOST) ||
        !(given.out == Py_None ? gr_make_results(call, &wanted) : gr_announce_write(result)))
        return NULL;
    if (!GR_IN_ENGINE(call, gr_sum_tally(&call->execution, &tally, &spec, &result->array, checks,
                                         &call->error)))
        return NULL;
    return given.out == Py_None ? gr_deliver_results(call, &wanted) : Py_NewRef(given.out);
}

PyObject *gr_py_merge_tally(gr_call *call, PyObject *args) {
    PyObject *given[3];
    gr_tally into;
    gr_tally from;
    if (!PyArg_ParseTuple(args, "OOO", &given[0], &given[1], &given[2]) ||
        !gr_read_stream(given[2], &call->execution.stream) ||
        !read_tally(call, given[1], GR_X_VIEW, &from) ||
        !read_tally(call, given[0], GR_RESULT_VIEW, &into) ||
        !gr_prepare_unary(call, GR_STAY_ON_HOST))
        return NULL;
    // Ctrl-C would leave half of the cells merged.
    call->services.may_continue = NULL;
    return gr_none_if(
        GR_IN_ENGINE(call, gr_merge_tally(&call->execution, &from, &into, &call->error)));
}

PyObject *gr_py_clear_tally(gr_call *call, PyObject *args) {
    PyObject *given = NULL;
    PyObject *stream = NULL;
    gr_tally tally;
    if (!PyArg_ParseTuple(args, "OO", &given, &stream) ||
        !gr_read_stream(stream, &call->execution.stream) ||
        !read_tally(call, given, GR_RESULT_VIEW, &tally) ||
        !gr_prepare_unary(call, GR_STAY_ON_HOST))
        return NULL;
    call->services.may_continue = NULL;
    return gr_none_if(GR_IN_ENGINE(call, gr_clear_tally(&call->execution, &tally, &call->error)));
}
