// Copies arrays between libraries, and to and from a GPU.
#include "python/functions.h"

#include "python/arguments.h"
#include "python/options.h"
#include "python/results.h"

static gr_view *source_of(gr_call *call) {
    call->view[GR_X_VIEW].takes_expression = true;
    return &call->view[GR_X_VIEW];
}

static bool run_copy(gr_call *call, bool of_states) {
    return GR_IN_ENGINE(call, gr_copy(&call->execution, &call->view[GR_X_VIEW].array,
                                      &call->view[GR_RESULT_VIEW].array, of_states, &call->error));
}

PyObject *gr_py_copy(gr_call *call, PyObject *args) {
    PyObject *given = NULL;
    PyObject *make_target = NULL;
    PyObject *device = NULL;
    gr_view *source = source_of(call);
    gr_view *target = &call->view[GR_RESULT_VIEW];
    if (!PyArg_ParseTuple(args, "OOO", &given, &make_target, &device) ||
        !gr_read_device(device, &call->execution.device))
        return NULL;
    if (call->execution.device == GR_CPU || call->execution.device == GR_ANY_DEVICE)
        return PyErr_Format(PyExc_ValueError, "device must be 'cuda' or 'cuda:N', not %R", device);
    if (!gr_view_of(given, NULL, source, NULL) || !gr_prepare_unary(call, GR_STAY_ON_HOST))
        return NULL;
    PyObject *result =
        PyObject_CallFunction(make_target, "Nii", gr_tuple_of_shape(&source->array.shape),
                              source->array.dtype, call->execution.device);
    bool ok = result && gr_view_of(result, NULL, target, NULL);
    if (ok && gr_view_on_gpu(target))
        call->execution.stream = target->array.stream;
    if (!ok || !run_copy(call, false))
        Py_CLEAR(result);
    return result;
}

PyObject *gr_py_copy_beside(gr_call *call, PyObject *args) {
    PyObject *like = NULL;
    PyObject *given = NULL;
    gr_view *source = source_of(call);
    const gr_view *lead = NULL;
    if (!PyArg_ParseTuple(args, "OO", &like, &given) || !gr_view_of(given, NULL, source, NULL) ||
        !gr_follow(call, like, &lead) || !gr_prepare_unary(call, GR_STAY_ON_HOST))
        return NULL;
    const gr_new_results wanted = {lead, &source->array.shape, source->array.dtype, 1};
    // The only GPU array that comes this way is the count among an Accumulator's states.
    return gr_make_results(call, &wanted) && run_copy(call, gr_view_on_gpu(source))
               ? gr_deliver_results(call, &wanted)
               : NULL;
}

PyObject *gr_py_edges_beside(gr_call *call, PyObject *args) {
    PyObject *like = NULL;
    PyObject *grouping = NULL;
    const gr_view *lead = NULL;
    gr_group_options bins;
    if (!PyArg_ParseTuple(args, "OO", &like, &grouping) || !gr_read_grouping(grouping, &bins) ||
        !gr_follow(call, like, &lead) || !gr_prepare_unary(call, GR_STAY_ON_HOST))
        return NULL;
    const gr_shape shape = {.ndim = 1, .extent = {bins.size + 1}};
    const gr_type type = bins.spacing.ends_in_float32 ? GR_FLOAT32 : GR_FLOAT64;
    const gr_new_results wanted = {lead, &shape, (gr_dtype)type, 1};
    if (!gr_make_results(call, &wanted))
        return NULL;
    const bool ok =
        GR_IN_ENGINE(call, gr_write_edges(&call->execution, &bins,
                                          &call->view[GR_RESULT_VIEW].array, &call->error));
    return ok ? gr_deliver_results(call, &wanted) : NULL;
}

// The source's mask, if it has one, is left behind.
PyObject *gr_py_copy_into(gr_call *call, PyObject *args) {
    PyObject *out = NULL;
    PyObject *given = NULL;
    PyObject *stream = Py_None;
    gr_view *source = source_of(call);
    gr_view *target = &call->view[GR_RESULT_VIEW];
    if (!PyArg_ParseTuple(args, "OO|O", &out, &given, &stream) ||
        !gr_read_stream(stream, &call->execution.stream) ||
        !gr_view_of(given, call->execution.stream, source, &call->view[GR_MASK_VIEW]) ||
        !gr_view_of(out, call->execution.stream, target, NULL))
        return NULL;
    if (!gr_can_copy(&source->array, &target->array))
        return PyErr_Format(PyExc_ValueError,
                            "an array changed its shape or type while it was being read");
    return gr_none_if(gr_prepare_unary(call, GR_STAY_ON_HOST) && gr_announce_write(target) &&
                      run_copy(call, false));
}
