// Reads __cuda_array_interface__. Our own adapters may add two things to the protocol:
// the typestr "bfloat16", and an "ordinal" that vouches for the pointer and names its GPU.
#include "python/readers.h"

#include "host/gpu.h"

static bool malformed(const gr_view *view, const char *problem) {
    PyErr_Clear();
    return GR_RAISE(PyExc_ValueError, "%s has a malformed __cuda_array_interface__: %s",
                    view->array.name, problem);
}

// Returns NULL for an entry that is missing or None.
static PyObject *entry(PyObject *interface, PyObject *key) {
    PyObject *value = PyDict_GetItem(interface, key);
    return value == Py_None ? NULL : value;
}

static bool read_address(PyObject *value, void **address) {
    PyObject *integer = PyNumber_Index(value);
    bool ok = integer && (PyLong_AsUnsignedLongLong(integer) != ULLONG_MAX || !PyErr_Occurred());
    *address = ok ? PyLong_AsVoidPtr(integer) : NULL;
    Py_XDECREF(integer);
    return ok;
}

static bool read_type(PyObject *typestr, gr_view *view) {
    const char *text = typestr ? PyUnicode_AsUTF8AndSize(typestr, NULL) : NULL;
    if (text && strcmp(text, "bfloat16") == 0)
        return gr_view_set_type(view, 'E', 2);
    if (!text || strlen(text) < 2 || !strchr("<>|=", text[0]))
        return malformed(view, "typestr must be a string such as '<f4'");
    int size = strcmp(text + 2, "16") == 0 ? 16 : strlen(text) == 3 ? text[2] - '0' : 0;
    if (text[1] == 'E' || !gr_view_set_type(view, text[1], size))
        return gr_refuse_type(view, PyObject_Repr(typestr));
    view->array.swapped = text[0] == '>' && gr_dtype_size(view->array.dtype) > 1;
    return true;
}

static bool read_layout(PyObject *interface, gr_view *view) {
    PyObject *shape = entry(interface, gr_py.key.shape);
    if (!shape || !gr_read_integers(shape, view->array.shape.extent, &view->array.shape.ndim))
        return malformed(view, "shape must be a tuple of at most 64 integers");
    PyObject *strides = entry(interface, gr_py.key.strides);
    int count = view->array.shape.ndim;
    if (!strides)
        gr_set_dense_strides(&view->array);
    else if (!gr_read_integers(strides, view->array.stride, &count) ||
             count != view->array.shape.ndim)
        return malformed(view, "strides must be None, or one integer for each dimension");
    return true;
}

static bool read_data(PyObject *data, gr_view *view) {
    void *pointer = NULL;
    if (!data || !PyTuple_Check(data) || PyTuple_Size(data) != 2 ||
        !read_address(PyTuple_GetItem(data, 0), &pointer))
        return malformed(view, "data must be a tuple of a pointer and a read-only flag");
    view->array.data = pointer;
    int read_only = PyObject_IsTrue(PyTuple_GetItem(data, 1));
    view->array.read_only = read_only != 0;
    return read_only >= 0;
}

bool gr_view_of_interface(PyObject *interface, gr_view *view) {
    if (!read_type(entry(interface, gr_py.key.typestr), view) || !read_layout(interface, view) ||
        !read_data(entry(interface, gr_py.key.data), view))
        return false;
    if (entry(interface, gr_py.key.mask))
        return GR_RAISE(PyExc_TypeError,
                        "%s has a mask in its __cuda_array_interface__; pass the mask as where=",
                        view->array.name);
    PyObject *stream = entry(interface, gr_py.key.stream);
    // Beside the special handles, a stream is an address, and none lies in the first page.
    enum { FIRST_PAGE = 4096 };
    if (stream &&
        (!read_address(stream, &view->array.stream) ||
         (view->array.stream > GR_PER_THREAD_STREAM && (uintptr_t)view->array.stream < FIRST_PAGE)))
        return malformed(view, "stream must be None or a stream handle");

    PyObject *ordinal = entry(interface, gr_py.key.ordinal);
    view->array.device = ordinal ? (int)PyLong_AsLong(ordinal) : GR_ANY_GPU;
    return gr_view_accept(view, view->object, ordinal != NULL);
}
