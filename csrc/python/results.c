// A library's `empty` makes a result, and its `finish` turns that into what the user gets.
#include "python/results.h"

#include "python/arguments.h"

bool gr_follow(gr_call *call, PyObject *like, const gr_view **lead) {
    gr_view *view = &call->view[GR_Y_VIEW];
    view->array.name = "the input";
    if (like != Py_None && !gr_view_of(like, NULL, view, NULL))
        return false;
    if (gr_view_on_gpu(view)) {
        call->execution.device = view->array.device;
        call->execution.stream = view->array.stream;
    }
    *lead = gr_leading_view(view, 1);
    return true;
}

bool gr_follow_autocast(const gr_view *views, int count, gr_outline *outline) {
    if ((outline->dtype != GR_FLOAT16 && outline->dtype != GR_BFLOAT16) ||
        outline->recipe.traits.sums == 0)
        return true;
    const gr_view *lead = gr_leading_view(views, count);
    PyObject *asks = lead ? gr_library_function(lead, GR_AUTOCASTS) : NULL;
    PyObject *answer =
        asks ? PyObject_CallFunctionObjArgs(asks, lead->object, NULL) : Py_NewRef(Py_False);
    if (answer == Py_True)
        outline->dtype = outline->recipe.result_type = GR_FLOAT32;
    return gr_succeeded(answer);
}

static bool fits_on_host(const gr_result_spec *spec) {
    double bytes = gr_dtype_size(spec->dtype) * spec->count;
    for (int axis = 0; axis < spec->shape->ndim; axis++)
        bytes *= (double)spec->shape->extent[axis];
    return gr_host_has_room(bytes, "the result");
}

static bool make_numpy_result(const gr_result_spec *spec, gr_view *view) {
    static const int numbers[GR_DTYPES] = {NPY_BOOL,    NPY_INT8,      NPY_UINT8,     NPY_INT16,
                                           NPY_UINT16,  NPY_INT32,     NPY_UINT32,    NPY_INT64,
                                           NPY_UINT64,  NPY_HALF,      NPY_NOTYPE,    NPY_FLOAT32,
                                           NPY_FLOAT64, NPY_COMPLEX64, NPY_COMPLEX128};
    if (!fits_on_host(spec))
        return false;
    PyArray_Descr *dtype =
        spec->dtype == GR_BFLOAT16
            ? (PyArray_Descr *)PyObject_CallFunction(gr_py.hook.numpy_dtype, "i", spec->dtype)
            : PyArray_DescrFromType(numbers[spec->dtype]);
    _Static_assert(sizeof(npy_intp) == sizeof(int64_t), "only 64-bit machines are served");
    PyObject *result =
        dtype ? PyArray_Empty(spec->shape->ndim, (const npy_intp *)spec->shape->extent, dtype, 0)
              : NULL;
    bool ok = result && gr_view_of_numpy(result, view);
    Py_XDECREF(result);
    return ok;
}

// `made` is the (array, address) that a library's `empty` returned. The array is dense, and on
// the lead's device.
static bool adopt_result(const gr_result_spec *spec, PyObject *made, gr_view *view) {
    gr_array *array = &view->array;
    view->owner = Py_NewRef(PyTuple_GetItem(made, 0));
    view->library = Py_NewRef(spec->lead->library);
    view->is_present = true;
    array->data = PyLong_AsVoidPtr(PyTuple_GetItem(made, 1));
    array->dtype = spec->dtype;
    array->device = spec->lead->array.device;
    array->stream = spec->lead->array.stream;
    gr_copy_shape(&array->shape, spec->shape);
    gr_set_dense_strides(array);
    return true;
}

static bool make_result(const gr_result_spec *spec, gr_view *view) {
    const gr_view *lead = spec->lead;
    if (!lead)
        return make_numpy_result(spec, view);
    if (!gr_view_on_gpu(lead) && !fits_on_host(spec))
        return false;
    PyObject *made = PyObject_CallFunction(
        gr_library_function(lead, GR_EMPTY), "ONiiK", lead->object, gr_tuple_of_shape(spec->shape),
        spec->dtype, lead->array.device, (unsigned long long)(uintptr_t)lead->array.stream);
    bool ok =
        made && (made == Py_None ? make_numpy_result(spec, view) : adopt_result(spec, made, view));
    Py_XDECREF(made);
    return ok;
}

bool gr_make_results(gr_call *call, const gr_result_spec *spec) {
    for (int i = 0; i < spec->count; i++)
        if (!make_result(spec, &call->view[GR_RESULT_VIEW + i]))
            return false;
    return true;
}

static PyObject *finish_result(const gr_result_spec *spec, const gr_view *view) {
    if (!view->library)
        return PyArray_Return((PyArrayObject *)Py_NewRef(view->owner));
    PyObject *finish = gr_library_function(view, GR_FINISH);
    return finish ? PyObject_CallFunctionObjArgs(finish, view->owner, spec->lead->object, NULL)
                  : Py_NewRef(view->owner);
}

PyObject *gr_deliver_results(const gr_call *call, const gr_result_spec *spec) {
    PyObject *first = finish_result(spec, &call->view[GR_RESULT_VIEW]);
    return first && spec->count == 2
               ? Py_BuildValue("NN", first, finish_result(spec, &call->view[GR_RESULT_VIEW + 1]))
               : first;
}
