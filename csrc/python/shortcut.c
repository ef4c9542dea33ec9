// Knows nothing of any library: the adapter lists the compiled functions that are to be called.
#include "python/shortcut.h"

#include "python/readers.h"

// The fields of gpureduce._arrays.adapter.Shortcut.
enum { TYPES, DTYPES, TABLE, DTYPE_OF, OF_ARRAY, IS_TRUSTED, OF_USER, OF_THREAD, MAKERS, ADDRESS };

static PyObject *shortcut_for(const gr_view *view) {
    PyObject *shortcut = gr_adapter_function(view, GR_SHORTCUT);
    return shortcut && PySet_Contains(PyTuple_GetItem(shortcut, TYPES),
                                      (PyObject *)Py_TYPE(view->object)) == 1
               ? shortcut
               : NULL;
}

// The answers are singletons. `array` is NULL for a function that takes no argument.
static bool answers(PyObject *function, PyObject *array, PyObject *expected) {
    PyObject *answer = PyObject_CallFunctionObjArgs(function, array, NULL);
    Py_XDECREF(answer);
    return answer == expected;
}

static bool all_answer(PyObject *questions, PyObject *array) {
    for (Py_ssize_t i = 0, count = PyTuple_Size(questions); i < count; i++) {
        PyObject *pair = PyTuple_GetItem(questions, i);
        if (!answers(PyTuple_GetItem(pair, 0), array, PyTuple_GetItem(pair, 1)))
            return false;
    }
    return true;
}

// The adapter will meet the same error, and knows how to word it.
static void leave_error_to_adapter(void) {
    if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_Exception))
        PyErr_Clear();
}

static bool is_usual(PyObject *shortcut, PyObject *array) {
    const bool is_trusted = answers(PyTuple_GetItem(shortcut, IS_TRUSTED), NULL, Py_True);
    return !PyErr_Occurred() &&
           (is_trusted || (all_answer(PyTuple_GetItem(shortcut, OF_USER), array) &&
                           all_answer(PyTuple_GetItem(shortcut, OF_THREAD), NULL))) &&
           all_answer(PyTuple_GetItem(shortcut, OF_ARRAY), array);
}

bool gr_view_by_shortcut(gr_view *view) {
    PyObject *shortcut = shortcut_for(view);
    PyObject *table = shortcut ? PyTuple_GetItem(shortcut, TABLE) : Py_None;
    if (table == Py_None)
        return false;
    // DLPack gives some unusual types the codes of usual ones.
    if (is_usual(shortcut, view->object) && gr_view_of_table(table, view->object, NULL, view) &&
        !gr_is_complex(view->array.dtype) &&
        answers(PyTuple_GetItem(shortcut, DTYPE_OF), view->object,
                PyTuple_GetItem(PyTuple_GetItem(shortcut, DTYPES), view->array.dtype)))
        return true;
    Py_CLEAR(view->owner);
    view->is_present = false;
    view->array.device = GR_CPU;
    view->array.data = view->array.stream = NULL;
    leave_error_to_adapter();
    return false;
}

static PyObject *tuple_of_dense_strides(const gr_shape *shape) {
    int64_t strides[GR_MAX_DIMS];
    uint64_t stride = 1; // A shape that overflows is refused by the library.
    for (int axis = shape->ndim - 1; axis >= 0; axis--) {
        strides[axis] = (int64_t)stride;
        stride *= (uint64_t)gr_max(shape->extent[axis], 1);
    }
    return gr_tuple_of(strides, shape->ndim);
}

// Returns the function that allocates on a device, if it is the current one of its kind.
static PyObject *maker_on(PyObject *shortcut, int device) {
    PyObject *pair = PyTuple_GetItem(PyTuple_GetItem(shortcut, MAKERS), device != GR_CPU);
    PyObject *current = PyTuple_GetItem(pair, 1);
    PyObject *ordinal = current == Py_None ? NULL : PyObject_CallNoArgs(current);
    const bool is_current = current == Py_None || (ordinal && PyLong_AsLong(ordinal) == device);
    Py_XDECREF(ordinal);
    return is_current ? PyTuple_GetItem(pair, 0) : Py_None;
}

PyObject *gr_empty_by_shortcut(const gr_view *lead, const gr_shape *shape, gr_dtype dtype) {
    PyObject *shortcut = shortcut_for(lead);
    PyObject *maker = shortcut ? maker_on(shortcut, lead->array.device) : Py_None;
    PyObject *lengths = maker == Py_None ? NULL : gr_tuple_of_shape(shape);
    PyObject *strides = lengths ? tuple_of_dense_strides(shape) : NULL;
    PyObject *type = strides ? PyTuple_GetItem(PyTuple_GetItem(shortcut, DTYPES), dtype) : NULL;
    PyObject *array =
        type ? PyObject_CallFunctionObjArgs(maker, lengths, strides, type, NULL) : NULL;
    PyObject *address =
        array ? PyObject_CallFunctionObjArgs(PyTuple_GetItem(shortcut, ADDRESS), array, NULL)
              : NULL;
    PyObject *made = address ? PyTuple_Pack(2, array, address) : NULL;
    Py_XDECREF(address);
    Py_XDECREF(array);
    Py_XDECREF(strides);
    Py_XDECREF(lengths);
    if (!made)
        leave_error_to_adapter();
    return made;
}
