// Makes a reduction's results, in the array type of its input.
#include "python/reduction.h"

#include "engine/execute.h"

static double bytes_of_results(const gr_reduction *self) {
    double bytes = gr_size_of_code(self->result_code) * gr_result_count(&self->call.job.recipe);
    for (int axis = 0; axis < self->result.ndim; axis++)
        bytes *= (double)self->result.extent[axis];
    return bytes;
}

static bool fits_on_host(const gr_reduction *self) {
    return gr_host_has_room(bytes_of_results(self), "the result");
}

static PyObject *new_numpy_result(gr_reduction *self, int role) {
    if (!fits_on_host(self))
        return NULL;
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

static bool makes_results(const gr_view *view) {
    return view->library && PyTuple_GetItem(view->library, GR_EMPTY) != Py_None;
}

// One on a GPU comes before one on the host.
const gr_view *gr_leading_input(const gr_reduction *self) {
    if (self->like.name)
        return makes_results(&self->like) ? &self->like : NULL;
    const gr_view *lead = NULL;
    for (const gr_view *view = &self->call.view[GR_X]; view <= &self->call.view[GR_Y]; view++)
        if (makes_results(view) && (!lead || (gr_view_on_gpu(view) && !gr_view_on_gpu(lead))))
            lead = view;
    return lead;
}

bool gr_result_is_like(gr_reduction *self, PyObject *like) {
    const gr_view *x = &self->call.view[GR_X];
    self->result.ndim = x->ndim;
    memcpy(self->result.extent, x->shape, (size_t)x->ndim * sizeof *x->shape);
    self->inputs = self->result;
    self->like.name = "the input";
    if (like != Py_None && !gr_view_of(like, NULL, &self->like, NULL))
        return false;
    if (gr_view_on_gpu(&self->like))
        self->call.job.stream = self->like.stream;
    return true;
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

// A new array for the operand GR_OUT or GR_SECOND_OUT.
static PyObject *new_result(gr_reduction *self, int role) {
    const gr_view *lead = gr_leading_input(self);
    if (!lead)
        return new_numpy_result(self, role);
    if (!gr_view_on_gpu(lead) && !fits_on_host(self))
        return NULL;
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

// What the caller gets for it, once it is computed. Takes over the reference.
static PyObject *finish_result(const gr_reduction *self, int role, PyObject *result) {
    PyObject *library = self->call.view[role].library;
    if (!library)
        return PyArray_Return((PyArrayObject *)result);
    PyObject *finish = PyTuple_GetItem(library, GR_FINISH);
    return finish == Py_None
               ? result
               : PyObject_CallFunction(finish, "NO", result, gr_leading_input(self)->array);
}

// Takes over the references to the results.
static PyObject *deliver(const gr_reduction *self, PyObject *first, PyObject *second) {
    if (!self->call.out_is_given)
        first = finish_result(self, GR_OUT, first);
    if (first && second)
        return Py_BuildValue("NN", first, finish_result(self, GR_SECOND_OUT, second));
    Py_XDECREF(second);
    return first;
}

PyObject *gr_run_to_results(gr_reduction *self) {
    gr_call *call = &self->call;
    bool has_second = gr_result_count(&call->job.recipe) == 2;
    PyObject *first =
        call->out_is_given ? Py_NewRef(self->args[GR_ARG_OUT]) : new_result(self, GR_OUT);
    PyObject *second = first && has_second ? new_result(self, GR_SECOND_OUT) : NULL;
    bool made = has_second ? second != NULL : first != NULL;
    if (made)
        gr_lay_out_call(call, self->inputs.extent, self->inputs.ndim, self->reduced,
                        self->keepdims);
    if (made && !self->is_dry && gr_run_call(call))
        return deliver(self, first, second);
    Py_XDECREF(first);
    Py_XDECREF(second);
    return made && self->is_dry ? gr_explain_call(call) : NULL;
}
