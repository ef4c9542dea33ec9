// The binding turns Python's arguments into the engine's arrays, makes the results, and raises the
// exceptions. All of it shares this header. Its functions fail by returning false, or NULL, with a
// Python exception set.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdio.h> // for NumPy: the limited API leaves it out
#include <stdlib.h>

#define PY_ARRAY_UNIQUE_SYMBOL gr_numpy_api
#define NPY_NO_DEPRECATED_API NPY_1_25_API_VERSION
#define NPY_TARGET_VERSION NPY_1_25_API_VERSION
#ifndef GR_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include "base/error.h"
#include "plan/array.h"

// The Python functions and classes that C calls back, from gpureduce._dispatch.
// clang-format off
#define GR_HOOKS(X) \
    X(adapter_for) X(type_code) X(numpy_dtype) X(stream_handle) X(check_indexes) \
    X(require_host_memory) X(retain) X(empty_states) X(empty_members) \
    X(reduce_lazily) X(reduce_times) X(reduce_complex) X(reduce_traced) X(evaluate_traced) \
    X(evaluate_lazily) X(reduce_annotated) X(number_bits) X(Call) X(AxisError)

// These names are interned, so that looking one up costs no allocation.
#define GR_KEYS(X) \
    X(data) X(shape) X(strides) X(typestr) X(mask) X(stream) X(ordinal) GR_OPTIONS(X)

// The arguments of a reduction that may go by name, in the order of gpureduce._base.call.Call.
#define GR_OPTIONS(X) \
    X(weights) X(groups) X(ddof) X(fill) X(initial) X(fractions) X(in_percent) X(strategy) \
    X(part) X(carry_ins) X(window) X(checks) X(as_plain)
// clang-format on

#define GR_FIELD(name) PyObject *name; // NOLINT(bugprone-macro-parentheses)
typedef struct {
    struct {
        GR_HOOKS(GR_FIELD)
    } hook;
    struct {
        GR_KEYS(GR_FIELD)
    } key;
    PyObject *cuda_error;
    PyObject *adapters; // a dict from array type to its Adapter
} gr_binding;

extern gr_binding gr_py;

// This is NULL, or the thread's list of explanations while explain() runs. A reduction that finds
// a list adds its description to it, and computes nothing.
extern _Thread_local PyObject *gr_explanations;

#define GR_RAISE(...) (PyErr_Format(__VA_ARGS__), false)

// Raises the exception for one of the engine's errors, and returns false.
bool gr_raise(const gr_error *error);

// Drops what a Python function returned, and says whether it succeeded.
static inline bool gr_succeeded(PyObject *returned) {
    Py_XDECREF(returned);
    return returned != NULL;
}

// Py_RETURN_NONE takes no reference in newer headers, which would break the abi3 build on 3.11.
static inline PyObject *gr_none_if(bool ok) {
    return ok ? Py_NewRef(Py_None) : NULL;
}

// Up to this size, an allocation is not worth the call into Python that checks for room.
enum { GR_UNCHECKED_BYTES = 64 << 20 };

// Raises MemoryError for more than the host's memory holds.
bool gr_host_has_room(double bytes, const char *name);

PyObject *gr_tuple_of(const int64_t *values, int count);
PyObject *gr_tuple_of_names(const char *const *names, int count);

// Reads a tuple or list of at most GR_MAX_DIMS integers. Sets no error if it is anything else.
bool gr_read_integers(PyObject *sequence, int64_t *values, int *count);

static inline PyObject *gr_tuple_of_shape(const gr_shape *shape) {
    return gr_tuple_of(shape->extent, shape->ndim);
}
