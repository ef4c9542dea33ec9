// Asks an argument's adapter, in gpureduce/_arrays/, for an export, and hands that to its reader.
#include "python/arguments.h"

#include "python/readers.h"
#include "python/shortcut.h"

// An export that is a tuple starts with one of these. gpureduce._arrays.adapter has the same
// numbers.
enum {
    CAPSULE,
    TABLE,
    MASKED,
    WRAPPED,
    STRIDED,
    SCATTERED,
    LAZY,
    COMPUTED,
    PART,
    TRACED,
    ON_DISK,
    NO_TUPLE = -1
};

enum { MOST_WRAPPERS = 8, MOST_CACHED_TYPES = 256 };

static PyObject *adapter_of(PyObject *object) {
    PyObject *type = (PyObject *)Py_TYPE(object);
    PyObject *adapter = PyDict_GetItem(gr_py.adapters, type);
    if (adapter)
        return Py_NewRef(adapter);
    adapter = PyObject_CallFunctionObjArgs(gr_py.hook.adapter_for, type, NULL);
    if (PyDict_Size(gr_py.adapters) >= MOST_CACHED_TYPES)
        PyDict_Clear(gr_py.adapters);
    if (adapter && PyDict_SetItem(gr_py.adapters, type, adapter) < 0)
        Py_CLEAR(adapter);
    return adapter;
}

int gr_is_annotated(PyObject *object) {
    if (PyArray_CheckExact(object) || object == Py_None)
        return false;
    PyObject *adapter = adapter_of(object);
    PyObject *asks = adapter ? PyTuple_GetItem(adapter, GR_IS_ANNOTATED) : NULL;
    PyObject *answer = !asks             ? NULL
                       : asks == Py_None ? Py_NewRef(Py_False)
                                         : PyObject_CallFunctionObjArgs(asks, object, NULL);
    const int is_annotated = answer ? PyObject_IsTrue(answer) : -1;
    Py_XDECREF(answer);
    Py_XDECREF(adapter);
    return is_annotated;
}

static bool view_of_strided(PyObject *export, gr_view *view) {
    enum { ADDRESS = 1, SHAPE, STRIDES, TYPE, ORDINAL, STREAM };
    gr_array *array = &view->array;
    if (!gr_read_integers(PyTuple_GetItem(export, SHAPE), array->shape.extent,
                          &array->shape.ndim) ||
        !gr_read_integers(PyTuple_GetItem(export, STRIDES), array->stride, &array->shape.ndim))
        return GR_RAISE(PyExc_ValueError, "%s has more than 64 dimensions", array->name);
    array->dtype = (gr_dtype)PyLong_AsLong(PyTuple_GetItem(export, TYPE));
    array->data = PyLong_AsVoidPtr(PyTuple_GetItem(export, ADDRESS));
    array->device = (int)PyLong_AsLong(PyTuple_GetItem(export, ORDINAL));
    array->device = array->device < 0 ? GR_ANY_GPU : array->device;
    array->stream = PyLong_AsVoidPtr(PyTuple_GetItem(export, STREAM));
    return gr_view_accept(view, view->object, false);
}

static bool view_of_traced(PyObject *export, gr_view *view) {
    enum { MESSAGE = 1, SHAPE, TYPE };
    gr_array *array = &view->array;
    if (!view->takes_traced)
        return GR_RAISE(PyExc_TypeError, "%S", PyTuple_GetItem(export, MESSAGE));
    if (!gr_read_integers(PyTuple_GetItem(export, SHAPE), array->shape.extent, &array->shape.ndim))
        return GR_RAISE(PyExc_ValueError, "%s has more than 64 dimensions", array->name);
    array->dtype = (gr_dtype)PyLong_AsLong(PyTuple_GetItem(export, TYPE));
    memset(array->stride, 0, sizeof array->stride);
    view->is_traced = view->is_present = true;
    return true;
}

// Makes the view that of an array inside its object, whose library the results then follow.
static bool view_in_its_place(PyObject *array, void *stream, gr_view *view, gr_view *missing) {
    Py_CLEAR(view->object);
    Py_CLEAR(view->adapter);
    return gr_view_of(array, stream, view, missing);
}

// Views the real or the imaginary parts of a complex array.
static bool view_of_part(PyObject *array, long part, void *stream, gr_view *view,
                         gr_view *missing) {
    if (!view_in_its_place(array, stream, view, missing))
        return false;
    view->array.dtype = gr_type_of(&view->array);
    if (view->array.data)
        view->array.data += part * gr_dtype_size(view->array.dtype);
    return true;
}

static bool view_of_export(PyObject *export, long route, void *stream, gr_view *view,
                           gr_view *missing) {
    if (route == NO_TUPLE)
        return PyDict_Check(export) ? gr_view_of_interface(export, view)
                                    : gr_view_of_numpy(export, view);
    PyObject *first = PyTuple_GetItem(export, 1);
    switch (route) {
    case STRIDED: return view_of_strided(export, view);
    case TRACED: return view_of_traced(export, view);
    case TABLE:
        return gr_view_of_table(first, PyTuple_GetItem(export, 2), PyTuple_GetItem(export, 3),
                                view);
    case CAPSULE:
        return gr_view_of_capsule(first, PyLong_AsVoidPtr(PyTuple_GetItem(export, 2)), view);
    case COMPUTED:
        return gr_view_of_expression(first, PyTuple_GetItem(export, 2), gr_view_of, stream, view,
                                     missing);
    case PART:
        return view_of_part(first, PyLong_AsLong(PyTuple_GetItem(export, 2)), stream, view,
                            missing);
    case MASKED:
        if (!missing)
            return GR_RAISE(PyExc_TypeError, "%s has a mask, which would be lost here",
                            view->array.name);
        return (PyArray_Check(first) ? gr_view_of_numpy(first, view)
                                     : view_in_its_place(first, stream, view, NULL)) &&
               gr_view_of(PyTuple_GetItem(export, 2), stream, missing, NULL);
    default:
        view->is_lazy = true;
        return route != LAZY || view->takes_dask || GR_RAISE(PyExc_TypeError, "%S", first);
    }
}

// An export may run the user's code, whose own reductions are to be run even within explain().
static PyObject *export_of(const gr_view *view, void *stream) {
    PyObject *name = PyUnicode_FromString(view->array.name);
    PyObject *handle = name ? PyLong_FromVoidPtr(stream) : NULL;
    PyObject *explanations = gr_explanations;
    gr_explanations = NULL;
    PyObject *export = handle
                           ? PyObject_CallFunctionObjArgs(PyTuple_GetItem(view->adapter, GR_EXPORT),
                                                          view->object, name, handle, NULL)
                           : NULL;
    gr_explanations = explanations;
    Py_XDECREF(handle);
    Py_XDECREF(name);
    return export;
}

bool gr_view_of(PyObject *object, void *stream, gr_view *view, gr_view *missing) {
    if (PyArray_CheckExact(object))
        return gr_view_of_numpy(object, view);
    view->object = Py_NewRef(object);
    for (int depth = 0; depth < MOST_WRAPPERS; depth++) {
        Py_XDECREF(view->adapter);
        view->adapter = adapter_of(view->object);
        if (gr_view_by_shortcut(view))
            return true;
        PyObject *export = PyErr_Occurred() ? NULL : export_of(view, stream);
        if (!export)
            return false;
        view->has_indexes |= gr_adapter_function(view, GR_INDEXES) != NULL;
        const long route =
            PyTuple_Check(export) ? PyLong_AsLong(PyTuple_GetItem(export, 0)) : NO_TUPLE;
        if (route == SCATTERED ? view->takes_frames
            : route == ON_DISK ? view->takes_stored
                               : route != WRAPPED) {
            bool ok = view_of_export(export, route, stream, view, missing);
            Py_DECREF(export);
            return ok;
        }
        Py_DECREF(view->object);
        view->object = Py_NewRef(PyTuple_GetItem(export, 1));
        Py_DECREF(export);
    }
    return GR_RAISE(PyExc_TypeError, "%s is wrapped too deeply to find an array in it",
                    view->array.name);
}
