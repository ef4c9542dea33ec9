// Makes and clears views, and fills one in from a NumPy array.
#include "python/view.h"

#include "engine/engine.h"
#include "host/gpu.h"
#include "python/options.h"

// A call makes eleven views. A copy is quicker than the string instruction that a memset becomes.
void gr_view_init(gr_view *view, const char *name) {
    static const gr_view blank = {.array.device = GR_CPU};
    memcpy(view, &blank, offsetof(gr_view, array.shape.extent));
    view->array.name = name;
}

void gr_view_clear(gr_view *view) {
    Py_CLEAR(view->object);
    Py_CLEAR(view->adapter);
    Py_CLEAR(view->owner);
    if (!view->inner)
        return;
    while (view->inner_views > 0)
        gr_view_clear(&view->inner[--view->inner_views]);
    free(view->inner);
    view->inner = NULL;
}

const gr_view *gr_leading_view(const gr_view *views, int count) {
    const gr_view *lead = NULL;
    for (const gr_view *view = views; view < views + count; view++)
        if (gr_adapter_function(view, GR_EMPTY) &&
            (!lead || (gr_view_on_gpu(view) && !gr_view_on_gpu(lead))))
            lead = view;
    return lead;
}

bool gr_view_set_type(gr_view *view, char letter, int size) {
    // The commonest types are near the end of the table.
    for (gr_dtype dtype = GR_DTYPES - 1; dtype >= 0; dtype--) {
        if (gr_dtype_size(dtype) == size && gr_kind_letter(dtype) == letter) {
            view->array.dtype = dtype;
            return true;
        }
    }
    return false;
}

bool gr_refuse_type(const gr_view *view, PyObject *type) {
    if (type)
        PyErr_Format(PyExc_TypeError,
                     "%s has type %S, and only bool, integers, float16, bfloat16, float32, "
                     "float64, complex64 and complex128 can be reduced",
                     view->array.name, type);
    Py_XDECREF(type);
    return false;
}

static bool set_numpy_type(gr_view *view, PyArrayObject *array) {
    PyArray_Descr *dtype = PyArray_DESCR(array);
    return (PyArray_TYPE(array) < NPY_USERDEF &&
            gr_view_set_type(view, dtype->kind, (int)PyArray_ITEMSIZE(array))) ||
           gr_read_dtype((PyObject *)dtype, view->array.name, &view->array.dtype);
}

bool gr_view_of_numpy(PyObject *object, gr_view *view) {
    PyArrayObject *given = (PyArrayObject *)object;
    gr_array *array = &view->array;
    view->holds_times = view->takes_times && PyArray_ISDATETIME(given);
    if (view->holds_times)
        return true;
    if (!set_numpy_type(view, given))
        return false;
    view->owner = Py_NewRef(object);
    view->is_present = true;
    array->data = PyArray_DATA(given);
    array->swapped = PyArray_ISBYTESWAPPED(given);
    array->read_only = !PyArray_ISWRITEABLE(given);
    array->shape.ndim = PyArray_NDIM(given);
    for (int axis = 0; axis < array->shape.ndim; axis++) {
        array->shape.extent[axis] = PyArray_DIM(given, axis);
        array->stride[axis] = PyArray_STRIDE(given, axis);
    }
    return true;
}

bool gr_view_accept(gr_view *view, PyObject *owner, bool trusted) {
    view->owner = Py_NewRef(owner);
    view->is_present = true;
    // Libraries give the legacy stream as zero, which to the engine means no stream.
    if (!view->array.stream)
        view->array.stream = GR_LEGACY_STREAM;
    gr_error error;
    return gr_check_array(&view->array, trusted, &error) || gr_raise(&error);
}
