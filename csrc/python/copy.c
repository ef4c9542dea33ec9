// copy(): moves an array to or from a GPU, for to_device and DeviceArray.
#include "python/call.h"

enum { SOURCE, MAKE_TARGET, DEVICE, ARGUMENTS };

static PyObject *copy(gr_call *call, PyObject *const *args) {
    const gr_view *source = &call->view[GR_X];
    gr_view *target = &call->view[GR_OUT];
    int requested = GR_ANY_DEVICE;
    if (!gr_read_device(args[DEVICE], &requested))
        return NULL;
    if (requested == GR_CPU || requested == GR_ANY_DEVICE)
        return PyErr_Format(PyExc_ValueError, "device must be 'cuda' or 'cuda:N', not %R",
                            args[DEVICE]);
    if (!gr_view_of(args[SOURCE], NULL, &call->view[GR_X], NULL) ||
        !gr_choose_device(call, requested))
        return NULL;

    PyObject *result =
        PyObject_CallFunction(args[MAKE_TARGET], "Nii", gr_tuple_of(source->shape, source->ndim),
                              source->code, call->ordinal);
    if (!result || !gr_view_of(result, NULL, target, NULL)) {
        Py_XDECREF(result);
        return NULL;
    }
    call->job.task = GR_COPY;
    if (gr_view_on_gpu(target))
        call->job.stream = target->stream;
    gr_lay_out_call(call, source->shape, source->ndim, 0, false);
    if (!gr_run_call(call))
        Py_CLEAR(result);
    return result;
}

// make_target(shape, type code, ordinal) must return a new array of that shape and type.
PyObject *gr_py_copy(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    if (count != ARGUMENTS)
        return PyErr_Format(PyExc_TypeError, "copy takes %d arguments", ARGUMENTS);
    gr_call call;
    gr_call_init(&call);
    PyObject *result = copy(&call, args);
    gr_call_clear(&call);
    return result;
}
