// Copies arrays between libraries, and to and from a GPU.
#include "python/functions.h"

#include "python/arguments.h"
#include "python/options.h"
#include "python/results.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

static bool run_copy(gr_call *call, bool of_states) {
    gr_enter_engine(call);
    return gr_leave_engine(call,
                           gr_copy(&call->execution, &call->view[GR_X_VIEW].array,
                                   &call->view[GR_RESULT_VIEW].array, of_states, &call->error));
}

static PyObject *copy(gr_call *call, PyObject *given, PyObject *make_target, PyObject *device) {
    gr_view *source = &call->view[GR_X_VIEW];
    gr_view *target = &call->view[GR_RESULT_VIEW];
    if (!gr_read_device(device, &call->execution.device))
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

static PyObject *copy_beside(gr_call *call, PyObject *like, PyObject *given, PyObject *unused) {
    gr_view *source = &call->view[GR_X_VIEW];
    const gr_view *lead = NULL;
    if (!gr_view_of(given, NULL, source, NULL) || !gr_follow(call, like, &lead) ||
        !gr_prepare_unary(call, GR_STAY_ON_HOST))
        return NULL;
    const gr_result_spec spec = {lead, &source->array.shape, source->array.dtype, 1};
    // The only GPU array that comes this way is an Accumulator's count, which is part
    // of its states.
    return gr_make_results(call, &spec) && run_copy(call, gr_view_on_gpu(source))
               ? gr_deliver_results(call, &spec)
               : NULL;
}

static PyObject *edges_beside(gr_call *call, PyObject *like, PyObject *grouping, PyObject *unused) {
    const gr_view *lead = NULL;
    gr_group_options bins;
    if (!gr_read_grouping(grouping, &bins) || !gr_follow(call, like, &lead) ||
        !gr_check(call, gr_prepare(&call->execution, NULL, 0, NULL, GR_STAY_ON_HOST, &call->error)))
        return NULL;
    const gr_shape shape = {.ndim = 1, .extent = {bins.size + 1}};
    const gr_type type = bins.spacing.ends_in_float32 ? GR_FLOAT32 : GR_FLOAT64;
    const gr_result_spec spec = {lead, &shape, (gr_dtype)type, 1};
    if (!gr_make_results(call, &spec))
        return NULL;
    gr_enter_engine(call);
    const bool ok =
        gr_write_edges(&call->execution, &bins, &call->view[GR_RESULT_VIEW].array, &call->error);
    return gr_leave_engine(call, ok) ? gr_deliver_results(call, &spec) : NULL;
}

// The source's mask, if it has one, is left behind.
static PyObject *copy_into(gr_call *call, PyObject *out, PyObject *given, PyObject *stream) {
    gr_view *source = &call->view[GR_X_VIEW];
    gr_view *target = &call->view[GR_RESULT_VIEW];
    if (!gr_read_stream(stream, &call->execution.stream) ||
        !gr_view_of(given, call->execution.stream, source, &call->view[GR_MASK_VIEW]) ||
        !gr_view_of(out, call->execution.stream, target, NULL))
        return NULL;
    if (!gr_can_copy(&source->array, &target->array))
        return PyErr_Format(PyExc_ValueError,
                            "an array changed its shape or type while it was being read");
    return gr_none_if(gr_prepare_unary(call, GR_STAY_ON_HOST) && gr_announce_write(target) &&
                      run_copy(call, false));
}

typedef PyObject *copier(gr_call *call, PyObject *first, PyObject *second, PyObject *third);

static PyObject *in_new_call(copier *function, PyObject *args) {
    PyObject *given[] = {NULL, NULL, Py_None};
    if (!PyArg_ParseTuple(args, "OO|O", &given[0], &given[1], &given[2]))
        return NULL;
    gr_call call;
    gr_call_init(&call);
    call.view[GR_X_VIEW].takes_expression = true;
    PyObject *result = function(&call, given[0], given[1], given[2]);
    gr_call_clear(&call);
    return result;
}

PyObject *gr_py_copy(PyObject *module, PyObject *args) {
    return in_new_call(copy, args);
}

PyObject *gr_py_copy_beside(PyObject *module, PyObject *args) {
    return in_new_call(copy_beside, args);
}

PyObject *gr_py_edges_beside(PyObject *module, PyObject *args) {
    return in_new_call(edges_beside, args);
}

PyObject *gr_py_copy_into(PyObject *module, PyObject *args) {
    return in_new_call(copy_into, args);
}
