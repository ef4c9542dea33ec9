// These serve gpureduce/_autodiff/, which writes calls down for PyTorch and JAX to run later.
#include "python/functions.h"

#include "python/arguments.h"
#include "python/options.h"
#include "python/readers.h"
#include "python/results.h"
#include "xla/handlers.h"

// Returns the type and the bits with which a built-in number is compared to an array's elements.
PyObject *gr_py_number_beside(PyObject *module, PyObject *args) {
    PyObject *number = NULL;
    int dtype = 0;
    if (!PyArg_ParseTuple(args, "Oi", &number, &dtype))
        return NULL;
    gr_view view;
    gr_view_init(&view, "the number");
    return gr_view_of_number(number, gr_part_type(dtype), &view)
               ? Py_BuildValue("iK", view.array.dtype, (unsigned long long)view.scalar)
               : NULL;
}

// Spreads the values of groups over their labels, for derivatives and for group_logsumexp.
PyObject *gr_py_take(gr_call *call, PyObject *args) {
    PyObject *given[2];
    PyObject *stream = Py_None;
    int axis = 0;
    gr_view *table = &call->view[GR_X_VIEW];
    gr_view *labels = &call->view[GR_Y_VIEW];
    if (!PyArg_ParseTuple(args, "OOi|O", &given[0], &given[1], &axis, &stream) ||
        !gr_read_stream(stream, &call->execution.stream) ||
        !gr_view_of(given[0], call->execution.stream, table, NULL) ||
        !gr_view_of(given[1], call->execution.stream, labels, NULL))
        return NULL;
    gr_shape shape;
    const gr_new_results wanted = {gr_leading_view(table, 1), &shape, table->array.dtype, 1};
    if (!gr_check(call, gr_infer_take(&table->array, &labels->array, axis, &shape, &call->error)) ||
        !gr_prepare_unary(call, GR_STAY_ON_HOST) || !gr_make_results(call, &wanted))
        return NULL;
    const bool ok =
        GR_IN_ENGINE(call, gr_take(&call->execution, &table->array, &labels->array, axis,
                                   &call->view[GR_RESULT_VIEW].array, &call->error));
    return ok ? gr_deliver_results(call, &wanted) : NULL;
}

static PyObject *capsule_of(gr_ffi_error *(*handler)(gr_ffi_frame *)) {
    void *address = NULL;
    memcpy((void *)&address, (const void *)&handler, sizeof address);
    return PyCapsule_New(address, NULL, NULL);
}

PyObject *gr_py_xla_handlers(PyObject *module, PyObject *args) {
    gr_error error;
    if (!gr_ready_handlers(&error))
        return gr_none_if(gr_raise(&error));
    return Py_BuildValue("{sNsN}", "cpu", capsule_of(gr_handle_on_cpu), "CUDA",
                         capsule_of(gr_handle_on_gpu));
}
