// Raises the engine's errors as exceptions, and converts between tuples and C arrays.
#include "python/binding.h"

gr_binding gr_py;
_Thread_local PyObject *gr_explanations;

static PyObject *exception_for(gr_error_kind kind) {
    switch (kind) {
    case GR_TYPE_ERROR: return PyExc_TypeError;
    case GR_VALUE_ERROR: return PyExc_ValueError;
    case GR_INDEX_ERROR: return PyExc_IndexError;
    case GR_OVERFLOW_ERROR: return PyExc_OverflowError;
    case GR_MEMORY_ERROR: return PyExc_MemoryError;
    default: return gr_py.cuda_error;
    }
}

bool gr_raise(const gr_error *error) {
    if (error->kind == GR_CALLER_ERROR)
        return false; // the binding is that caller, and has set the exception
    if (error->kind != GR_AXIS_ERROR)
        return GR_RAISE(exception_for(error->kind), "%s", error->message);
    PyObject *raised =
        PyObject_CallFunction(gr_py.hook.AxisError, "Li", (long long)error->axis, error->ndim);
    if (raised)
        PyErr_SetObject(gr_py.hook.AxisError, raised);
    Py_XDECREF(raised);
    return false;
}

bool gr_host_has_room(double bytes, const char *name) {
    return bytes <= GR_UNCHECKED_BYTES ||
           gr_succeeded(PyObject_CallFunction(gr_py.hook.require_host_memory, "Ns",
                                              PyLong_FromDouble(bytes), name));
}

PyObject *gr_tuple_of(const int64_t *values, int count) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *value = PyLong_FromLongLong(values[i]);
        if (!value || PyTuple_SetItem(tuple, i, value) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

PyObject *gr_tuple_of_names(const char *const *names, int count) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *name = PyUnicode_FromString(names[i]);
        if (!name || PyTuple_SetItem(tuple, i, name) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

bool gr_read_integers(PyObject *sequence, int64_t *values, int *count) {
    if (!PyTuple_Check(sequence) && !PyList_Check(sequence))
        return false;
    PyObject *tuple = PySequence_Tuple(sequence);
    bool ok = tuple && PyTuple_Size(tuple) <= GR_MAX_DIMS;
    *count = ok ? (int)PyTuple_Size(tuple) : 0;
    for (int i = 0; ok && i < *count; i++) {
        values[i] = PyLong_AsLongLong(PyTuple_GetItem(tuple, i));
        ok = values[i] != -1 || !PyErr_Occurred();
    }
    Py_XDECREF(tuple);
    if (!ok)
        PyErr_Clear();
    return ok;
}
