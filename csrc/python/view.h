// An argument as strided memory, whichever library it came from.
#ifndef GR_PYTHON_VIEW_H
#define GR_PYTHON_VIEW_H

#include "engine/execute.h"
#include "engine/operations.h"
#include "python/binding.h"

// The fields of gpureduce._libraries.Library.
enum { GR_EXPORT, GR_EMPTY, GR_FINISH, GR_STREAM_ORDERED, GR_LABELS, GR_UNIT, GR_WILL_WRITE };

typedef struct {
    const char *name;
    PyObject *array;   // what `library` knows, after any wrapper was taken off
    PyObject *library; // NULL for NumPy
    PyObject *owner;   // keeps the memory alive
    bool labelled;
    bool may_be_cut; // a large frame raises IsLazyError, to be reduced in pieces and not copied

    gr_operand operand;
    int code;     // of its elements
    gr_type type; // of their parts, whose size the operand has
    bool read_only;
    int ordinal; // or GR_CPU
    void *stream;
    bool is_foreign; // its memory belongs to another CUDA context
    uint64_t scalar; // the memory of a Python number
    int ndim;
    int64_t shape[GR_MAX_DIMS], strides[GR_MAX_DIMS];
} gr_view;

void gr_view_init(gr_view *view, const char *name);
void gr_view_clear(gr_view *view);

static inline bool gr_view_on_gpu(const gr_view *view) {
    return view->operand.place == GR_ON_DEVICE;
}

static inline bool gr_view_is_complex(const gr_view *view) {
    return gr_parts_of_code(view->code) == 2;
}

// One of the optional functions of the view's library, or NULL.
static inline PyObject *gr_library_function(const gr_view *view, int field) {
    PyObject *function = view->library ? PyTuple_GetItem(view->library, field) : Py_None;
    return function == Py_None ? NULL : function;
}

// `stream` is the call's, or NULL. The object's own mask, if any, becomes `missing`; where that is
// NULL, a mask is refused.
bool gr_view_of(PyObject *object, void *stream, gr_view *view, gr_view *missing);

// A built-in int or float, compared with `other`: NumPy 2's weak scalar.
bool gr_view_of_number(PyObject *number, const gr_view *other, gr_view *view);

// The routes. Each takes a new reference to what keeps the memory alive.
bool gr_view_of_numpy(PyObject *array, gr_view *view);
bool gr_view_of_interface(PyObject *interface, gr_view *view);
bool gr_view_of_capsule(PyObject *capsule, void *stream, gr_view *view);
bool gr_view_of_table(PyObject *table, PyObject *tensor, gr_view *view);

// NumPy's kind character; bfloat16 has none of its own, and gets 'E'.
static inline char gr_type_kind(int code) {
    return "biuiuiuiufEffcc"[code];
}

void gr_view_set_code(gr_view *view, int code);
// For the routes. Sets no error if there is no such type.
bool gr_view_set_type(gr_view *view, char kind, int size);
bool gr_refuse_type(const gr_view *view, PyObject *type);
void gr_view_set_dense_strides(gr_view *view);

// Checks a foreign description: sizes that overflow, a null pointer, and unless it is `trusted`,
// GPU memory that is not there. Sets the GPU's ordinal from the pointer.
bool gr_view_check(gr_view *view, bool trusted);

#endif
