// An adapter's `empty` makes a result, and its `finish` turns that into what the user gets.
#include "python/results.h"

#include "python/arguments.h"
#include "python/shortcut.h"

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

bool gr_follow_autocast(const gr_view *views, int count, gr_result_spec *spec) {
    if ((spec->dtype != GR_FLOAT16 && spec->dtype != GR_BFLOAT16) || spec->recipe.traits.sums == 0)
        return true;
    const gr_view *lead = gr_leading_view(views, count);
    PyObject *asks = lead ? gr_adapter_function(lead, GR_AUTOCASTS) : NULL;
    PyObject *answer =
        asks ? PyObject_CallFunctionObjArgs(asks, lead->object, NULL) : Py_NewRef(Py_False);
    if (answer == Py_True)
        spec->dtype = spec->recipe.result_type = GR_FLOAT32;
    return gr_succeeded(answer);
}

static bool fits_on_host(const gr_new_results *wanted) {
    double bytes = gr_dtype_size(wanted->dtype) * wanted->count;
    for (int axis = 0; axis < wanted->shape->ndim; axis++)
        bytes *= (double)wanted->shape->extent[axis];
    return gr_host_has_room(bytes, "the result");
}

static bool make_numpy_result(const gr_new_results *wanted, gr_view *view) {
    static const int numbers[GR_DTYPES] = {NPY_BOOL,    NPY_INT8,      NPY_UINT8,     NPY_INT16,
                                           NPY_UINT16,  NPY_INT32,     NPY_UINT32,    NPY_INT64,
                                           NPY_UINT64,  NPY_HALF,      NPY_NOTYPE,    NPY_FLOAT32,
                                           NPY_FLOAT64, NPY_COMPLEX64, NPY_COMPLEX128};
    if (!fits_on_host(wanted))
        return false;
    PyArray_Descr *dtype =
        wanted->dtype == GR_BFLOAT16
            ? (PyArray_Descr *)PyObject_CallFunction(gr_py.hook.numpy_dtype, "i", wanted->dtype)
            : PyArray_DescrFromType(numbers[wanted->dtype]);
    _Static_assert(sizeof(npy_intp) == sizeof(int64_t), "only 64-bit machines are served");
    PyObject *result = dtype ? PyArray_Empty(wanted->shape->ndim,
                                             (const npy_intp *)wanted->shape->extent, dtype, 0)
                             : NULL;
    bool ok = result && gr_view_of_numpy(result, view);
    Py_XDECREF(result);
    return ok;
}

// `made` is the (array, address) that an adapter's `empty` returned. The array is dense, and on
// the lead's device.
static bool adopt_result(const gr_new_results *wanted, PyObject *made, gr_view *view) {
    gr_array *array = &view->array;
    view->owner = Py_NewRef(PyTuple_GetItem(made, 0));
    view->adapter = Py_NewRef(wanted->lead->adapter);
    view->is_present = true;
    array->data = PyLong_AsVoidPtr(PyTuple_GetItem(made, 1));
    array->dtype = wanted->dtype;
    array->device = wanted->lead->array.device;
    array->stream = wanted->lead->array.stream;
    gr_copy_shape(&array->shape, wanted->shape);
    gr_set_dense_strides(array);
    return true;
}

static bool make_result(const gr_new_results *wanted, gr_view *view) {
    const gr_view *lead = wanted->lead;
    if (!lead)
        return make_numpy_result(wanted, view);
    if (!gr_view_on_gpu(lead) && !fits_on_host(wanted))
        return false;
    PyObject *made = gr_empty_by_shortcut(lead, wanted->shape, wanted->dtype);
    if (!made && !PyErr_Occurred())
        made = PyObject_CallFunction(gr_adapter_function(lead, GR_EMPTY), "ONiiK", lead->object,
                                     gr_tuple_of_shape(wanted->shape), wanted->dtype,
                                     lead->array.device,
                                     (unsigned long long)(uintptr_t)lead->array.stream);
    bool ok = made && (made == Py_None ? make_numpy_result(wanted, view)
                                       : adopt_result(wanted, made, view));
    Py_XDECREF(made);
    return ok;
}

bool gr_make_results(gr_call *call, const gr_new_results *wanted) {
    for (int i = 0; i < wanted->count; i++)
        if (!make_result(wanted, &call->view[GR_RESULT_VIEW + i]))
            return false;
    return true;
}

static PyObject *finish_result(const gr_new_results *wanted, const gr_view *view) {
    if (!view->adapter)
        return PyArray_Return((PyArrayObject *)Py_NewRef(view->owner));
    PyObject *finish = gr_adapter_function(view, GR_FINISH);
    return finish ? PyObject_CallFunctionObjArgs(finish, view->owner, wanted->lead->object, NULL)
                  : Py_NewRef(view->owner);
}

PyObject *gr_deliver_results(const gr_call *call, const gr_new_results *wanted) {
    PyObject *first = finish_result(wanted, &call->view[GR_RESULT_VIEW]);
    return first && wanted->count == 2
               ? Py_BuildValue("NN", first, finish_result(wanted, &call->view[GR_RESULT_VIEW + 1]))
               : first;
}
