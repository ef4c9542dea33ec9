// These serve gpureduce/_autodiff/, which writes calls down for PyTorch and JAX to run later.
#include "python/functions.h"

#include "python/readers.h"
#include "xla/handlers.h"

// Returns the type and the bits with which a built-in number is compared to an array's elements.
PyObject *gr_py_number_beside(PyObject *module, PyObject *args) {
    PyObject *number = NULL;
    int dtype = 0;
    if (!PyArg_ParseTuple(args, "Oi", &number, &dtype))
        return NULL;
    gr_view view;
    gr_view other;
    gr_view_init(&view, "the number");
    other.array.dtype = dtype;
    return gr_view_of_number(number, &other, &view)
               ? Py_BuildValue("iK", view.array.dtype, (unsigned long long)view.scalar)
               : NULL;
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
