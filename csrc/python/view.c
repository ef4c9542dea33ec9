#include "python/view.h"

#include "host/gpu.h"

// What a library's export() may wrap in a tuple; gpureduce._libraries has the same numbers.
enum { CAPSULE, TABLE, MASKED, WRAPPED, STRIDED, SCATTERED };

enum { MOST_WRAPPERS = 8, MOST_CACHED_TYPES = 256 };

void gr_view_init(gr_view *view, const char *name) {
    memset(view, 0, offsetof(gr_view, shape));
    view->name = name;
    view->ordinal = GR_CPU;
}

void gr_view_clear(gr_view *view) {
    Py_CLEAR(view->array);
    Py_CLEAR(view->library);
    Py_CLEAR(view->owner);
}

void gr_view_set_code(gr_view *view, int code) {
    view->code = code;
    view->type = gr_type_of_code(code);
    view->operand.size = gr_type_size(view->type);
}

bool gr_view_set_type(gr_view *view, char kind, int size) {
    for (int code = 0; code < GR_TYPE_CODES; code++) {
        if (gr_type_kind(code) == kind && gr_size_of_code(code) == size) {
            gr_view_set_code(view, code);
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
                     view->name, type);
    Py_XDECREF(type);
    return false;
}

void gr_view_set_dense_strides(gr_view *view) {
    uint64_t stride = (uint64_t)gr_size_of_code(view->code);
    for (int d = view->ndim - 1; d >= 0; d--) {
        view->strides[d] = (int64_t)stride;
        stride *= (uint64_t)view->shape[d];
    }
}

static bool set_numpy_type(gr_view *view, PyArrayObject *array) {
    PyArray_Descr *dtype = PyArray_DESCR(array);
    if (PyArray_TYPE(array) < NPY_USERDEF &&
        gr_view_set_type(view, dtype->kind, (int)PyArray_ITEMSIZE(array)))
        return true;
    PyObject *code = PyObject_CallFunction(gr_py.hook.type_code, "Os", dtype, view->name);
    if (code)
        gr_view_set_code(view, (int)PyLong_AsLong(code));
    Py_XDECREF(code);
    return code != NULL;
}

bool gr_view_of_numpy(PyObject *object, gr_view *view) {
    PyArrayObject *array = (PyArrayObject *)object;
    if (!set_numpy_type(view, array))
        return false;
    view->owner = Py_NewRef(object);
    view->operand.place = GR_ON_HOST;
    view->operand.data = PyArray_DATA(array);
    view->operand.swapped = PyArray_ISBYTESWAPPED(array);
    view->read_only = !PyArray_ISWRITEABLE(array);
    view->ndim = PyArray_NDIM(array);
    for (int d = 0; d < view->ndim; d++) {
        view->shape[d] = PyArray_DIM(array, d);
        view->strides[d] = PyArray_STRIDE(array, d);
    }
    return true;
}

// False if the elements, or the bytes that they span, are too many to count.
static bool measure(const gr_view *view, int64_t *elements, gr_span *span) {
    span->first = (uintptr_t)view->operand.data;
    bool overflows = __builtin_add_overflow(span->first, gr_size_of_code(view->code), &span->end);
    int64_t nonzero = 1;
    bool empty = false;
    for (int d = 0; d < view->ndim; d++) {
        int64_t reach = 0;
        empty |= view->shape[d] == 0;
        overflows |=
            view->shape[d] < 0 ||
            __builtin_mul_overflow(nonzero, gr_max(view->shape[d], 1), &nonzero) ||
            __builtin_mul_overflow(gr_max(view->shape[d] - 1, 0), view->strides[d], &reach);
        uintptr_t *end = reach < 0 ? &span->first : &span->end;
        overflows |= __builtin_add_overflow(*end, reach, end) && view->operand.data;
    }
    *elements = empty ? 0 : nonzero;
    return !overflows;
}

bool gr_view_check(gr_view *view, bool trusted) {
    int64_t elements = 0;
    gr_span span;
    if (!measure(view, &elements, &span))
        return GR_RAISE(PyExc_ValueError, "%s is malformed: its shape or strides are impossible",
                        view->name);
    if (elements > 0 && !view->operand.data)
        return GR_RAISE(PyExc_ValueError, "%s has no memory: its data pointer is null", view->name);
    if (!gr_view_on_gpu(view) || trusted)
        return true;
    gr_error error;
    gr_location found = {view->ordinal, false};
    if (elements == 0 || gr_gpu_locate(span, view->stream, &found, &error)) {
        view->ordinal = found.ordinal == GR_CPU ? gr_gpu_current() : found.ordinal;
        view->is_foreign = found.is_foreign;
        if (found.is_foreign)
            view->stream = GR_LEGACY_STREAM;
        return true;
    }
    if (error.kind == GR_VALUE_ERROR)
        return GR_RAISE(PyExc_ValueError, "%s is refused: %s", view->name, error.message);
    return gr_raise(&error);
}

static PyObject *library_of(PyObject *object) {
    PyObject *type = (PyObject *)Py_TYPE(object);
    PyObject *library = PyDict_GetItem(gr_py.libraries, type);
    if (library)
        return Py_NewRef(library);
    library = PyObject_CallFunctionObjArgs(gr_py.hook.library_for, type, NULL);
    if (PyDict_Size(gr_py.libraries) >= MOST_CACHED_TYPES)
        PyDict_Clear(gr_py.libraries);
    if (library && PyDict_SetItem(gr_py.libraries, type, library) < 0)
        Py_CLEAR(library);
    return library;
}

static bool view_of_strided(PyObject *export, gr_view *view) {
    enum { ADDRESS = 1, SHAPE, STRIDES, TYPE, ORDINAL, STREAM };
    if (!gr_read_integers(PyTuple_GetItem(export, SHAPE), view->shape, &view->ndim) ||
        !gr_read_integers(PyTuple_GetItem(export, STRIDES), view->strides, &view->ndim))
        return GR_RAISE(PyExc_ValueError, "%s has more than 64 dimensions", view->name);
    gr_view_set_code(view, (int)PyLong_AsLong(PyTuple_GetItem(export, TYPE)));
    view->operand.place = GR_ON_DEVICE;
    view->operand.data = PyLong_AsVoidPtr(PyTuple_GetItem(export, ADDRESS));
    view->ordinal = (int)PyLong_AsLong(PyTuple_GetItem(export, ORDINAL));
    void *stream = PyLong_AsVoidPtr(PyTuple_GetItem(export, STREAM));
    view->stream = stream ? stream : GR_LEGACY_STREAM;
    view->owner = Py_NewRef(view->array);
    return gr_view_check(view, false);
}

// Reads any export but a WRAPPED or SCATTERED one.
static bool view_of_export(PyObject *export, gr_view *view, gr_view *missing) {
    if (PyDict_Check(export))
        return gr_view_of_interface(export, view);
    if (PyArray_Check(export))
        return gr_view_of_numpy(export, view);
    long route = PyLong_AsLong(PyTuple_GetItem(export, 0));
    if (route == STRIDED)
        return view_of_strided(export, view);
    PyObject *first = PyTuple_GetItem(export, 1);
    PyObject *second = PyTuple_GetItem(export, 2);
    if (route == TABLE)
        return gr_view_of_table(first, second, view);
    if (route == CAPSULE)
        return gr_view_of_capsule(first, PyLong_AsVoidPtr(second), view);
    if (!missing)
        return GR_RAISE(PyExc_TypeError, "%s has a mask, which would be lost here", view->name);
    return gr_view_of_numpy(first, view) && gr_view_of_numpy(second, missing);
}

bool gr_view_of(PyObject *object, void *stream, gr_view *view, gr_view *missing) {
    if (PyArray_CheckExact(object))
        return gr_view_of_numpy(object, view);
    view->array = Py_NewRef(object);
    for (int depth = 0; depth < MOST_WRAPPERS; depth++) {
        Py_XDECREF(view->library);
        view->library = library_of(view->array);
        if (!view->library)
            return false;
        view->labelled |= PyTuple_GetItem(view->library, GR_LABELS) != Py_None;
        PyObject *export =
            PyObject_CallFunction(PyTuple_GetItem(view->library, GR_EXPORT), "OsK", view->array,
                                  view->name, (unsigned long long)(uintptr_t)stream);
        if (!export)
            return false;
        long route = PyTuple_Check(export) ? PyLong_AsLong(PyTuple_GetItem(export, 0)) : -1;
        if (route == SCATTERED && view->may_be_cut) {
            Py_DECREF(export);
            return GR_RAISE(gr_py.hook.IsLazyError, "%s is too large a frame to copy", view->name);
        }
        if (route != WRAPPED && route != SCATTERED) {
            bool ok = view_of_export(export, view, missing);
            Py_DECREF(export);
            return ok;
        }
        Py_DECREF(view->array);
        view->array = Py_NewRef(PyTuple_GetItem(export, 1));
        Py_DECREF(export);
    }
    return GR_RAISE(PyExc_TypeError, "%s is wrapped too deeply to find an array in it", view->name);
}
