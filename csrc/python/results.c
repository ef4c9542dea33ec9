// Makes a reduction's results, in the array type of its input.
#include "python/reduction.h"

static PyObject *new_numpy_result(gr_reduction *self, int role) {
    static const int numbers[GR_TYPE_CODES] = {
        NPY_BOOL,   NPY_INT8,    NPY_UINT8,   NPY_INT16,     NPY_UINT16,
        NPY_INT32,  NPY_UINT32,  NPY_INT64,   NPY_UINT64,    NPY_HALF,
        NPY_NOTYPE, NPY_FLOAT32, NPY_FLOAT64, NPY_COMPLEX64, NPY_COMPLEX128};
    int code = self->result_code;
    PyArray_Descr *dtype =
        code == GR_BFLOAT16
            ? (PyArray_Descr *)PyObject_CallFunction(gr_py.hook.numpy_dtype, "i", code)
            : PyArray_DescrFromType(numbers[code]);
    _Static_assert(sizeof(npy_intp) == sizeof(int64_t), "only 64-bit machines are served");
    PyObject *result =
        dtype ? PyArray_Empty(self->result.ndim, (npy_intp *)self->result.extent, dtype, 0) : NULL;
    if (result && !gr_view_of_numpy(result, &self->call.view[role]))
        Py_CLEAR(result);
    return result;
}

// The input whose library the result belongs to: one on a GPU before one on the host.
static const gr_view *leading_input(const gr_call *call) {
    const gr_view *lead = NULL;
    for (const gr_view *view = &call->view[GR_X]; view <= &call->view[GR_Y]; view++) {
        bool makes_results = view->library && PyTuple_GetItem(view->library, GR_EMPTY) != Py_None;
        if (makes_results && (!lead || (gr_view_on_gpu(view) && !gr_view_on_gpu(lead))))
            lead = view;
    }
    return lead;
}

// `made` is a library's (array, pointer): dense, and where `lead` is.
static PyObject *adopt_result(gr_reduction *self, int role, const gr_view *lead, PyObject *made) {
    gr_view *out = &self->call.view[role];
    out->operand = (gr_operand){.data = PyLong_AsVoidPtr(PyTuple_GetItem(made, 1)),
                                .place = lead->operand.place};
    gr_view_set_code(out, self->result_code);
    out->owner = Py_NewRef(PyTuple_GetItem(made, 0));
    out->library = Py_NewRef(lead->library);
    out->ordinal = lead->ordinal;
    out->stream = lead->stream;
    out->ndim = self->result.ndim;
    memcpy(out->shape, self->result.extent, (size_t)out->ndim * sizeof *out->shape);
    gr_view_set_dense_strides(out);
    return Py_NewRef(out->owner);
}

PyObject *gr_new_result(gr_reduction *self, int role) {
    const gr_view *lead = leading_input(&self->call);
    if (!lead)
        return new_numpy_result(self, role);
    PyObject *made = PyObject_CallFunction(
        PyTuple_GetItem(lead->library, GR_EMPTY), "ONiiK", lead->array,
        gr_tuple_of(self->result.extent, self->result.ndim), self->result_code, lead->ordinal,
        (unsigned long long)(uintptr_t)lead->stream);
    PyObject *result = !made             ? NULL
                       : made == Py_None ? new_numpy_result(self, role)
                                         : adopt_result(self, role, lead, made);
    Py_XDECREF(made);
    return result;
}

PyObject *gr_finish_result(const gr_reduction *self, int role, PyObject *result) {
    PyObject *library = self->call.view[role].library;
    if (!library)
        return PyArray_Return((PyArrayObject *)result);
    PyObject *finish = PyTuple_GetItem(library, GR_FINISH);
    return finish == Py_None
               ? result
               : PyObject_CallFunction(finish, "NO", result, leading_input(&self->call)->array);
}
