#include "python/binding.h"

gr_binding gr_py;

bool gr_raise(const gr_error *error) {
    if (error->kind == GR_INTERRUPTED)
        return false; // with the signal handler's exception
    PyObject *type = error->kind == GR_VALUE_ERROR    ? PyExc_ValueError
                     : error->kind == GR_INDEX_ERROR  ? PyExc_IndexError
                     : error->kind == GR_MEMORY_ERROR ? PyExc_MemoryError
                                                      : gr_py.cuda_error;
    return GR_RAISE(type, "%s", error->message);
}

bool gr_host_has_room(double bytes, const char *name) {
    // Below this, nothing is worth a call into Python.
    if (bytes <= 0x1p26)
        return true;
    PyObject *checked =
        PyObject_CallFunction(gr_py.hook.require_host_memory, "Ns", PyLong_FromDouble(bytes), name);
    Py_XDECREF(checked);
    return checked != NULL;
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
