// Moves arrays to and from a GPU.
#include "python/reduction.h"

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

static PyObject *copy_beside(gr_reduction *self, PyObject *like, PyObject *source) {
    if (!gr_view_of(source, NULL, &self->call.view[GR_X], NULL) || !gr_result_is_like(self, like))
        return NULL;
    self->result_code = self->call.view[GR_X].code;
    self->call.job.task = GR_COPY;
    // All that is copied from a GPU in this way is an accumulator's count.
    self->call.holds_states = gr_view_on_gpu(&self->call.view[GR_X]);
    bool placed = gr_view_on_gpu(&self->like) ? gr_choose_device(&self->call, self->like.ordinal)
                                              : gr_stay_with_operands(&self->call);
    return placed ? gr_run_to_results(self) : NULL;
}

// copy_beside(like, source): a copy of `source`, as a result of `like` would be.
PyObject *gr_py_copy_beside(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    if (count != 2)
        return PyErr_Format(PyExc_TypeError, "copy_beside takes 2 arguments");
    gr_reduction self;
    gr_reduction_init(&self);
    PyObject *result = copy_beside(&self, args[0], args[1]);
    gr_reduction_clear(&self);
    return result;
}
