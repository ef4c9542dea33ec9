// A view is an argument as the engine's strided array, whichever library it came from, with the
// Python objects that keep its memory alive.
#pragma once

#include "python/binding.h"

// The fields of gpureduce._arrays.adapter.Adapter.
enum {
    GR_EXPORT,
    GR_EMPTY,
    GR_FINISH,
    GR_STREAM_ORDERED,
    GR_INDEXES,
    GR_IS_ANNOTATED,
    GR_WILL_WRITE,
    GR_AUTOCASTS,
    GR_SHORTCUT
};

typedef struct gr_view {
    PyObject *object;  // what `adapter` knows, after any wrapper was taken off
    PyObject *adapter; // NULL for NumPy
    PyObject *owner;   // keeps the memory alive
    bool has_indexes;  // along its axes, as in pandas and xarray
    // A caller that can work block by block sets these, for Dask arrays, large DataFrames and large
    // arrays on disk. The view of such an array `is_lazy`, and describes nothing.
    bool takes_dask, takes_frames, takes_stored, is_lazy;
    // Likewise for dates and time spans, which only Python can reduce.
    bool takes_times, holds_times;
    // Likewise for an array that PyTorch or JAX is tracing. Its view has only a shape and a type.
    bool takes_traced, is_traced;
    // An Expression is refused unless this is set. Its view owns the `inner` views of its arrays
    // and their masks.
    bool takes_expression;
    bool is_where; // the Expression is a `where`, so a masked term of it is false
    int inner_views;
    struct gr_view *inner;
    bool is_present; // `array` has been filled in
    uint64_t scalar; // the memory of a Python number
    gr_array array;
} gr_view;

void gr_view_init(gr_view *view, const char *name);
void gr_view_clear(gr_view *view);

// Returns NULL for an argument that was not given.
static inline const gr_array *gr_array_in(const gr_view *view) {
    return view->is_present ? &view->array : NULL;
}

static inline bool gr_view_on_gpu(const gr_view *view) {
    return view->array.device != GR_CPU;
}

// Returns one of the optional functions of the view's adapter, or NULL.
static inline PyObject *gr_adapter_function(const gr_view *view, int field) {
    PyObject *function = view->adapter ? PyTuple_GetItem(view->adapter, field) : Py_None;
    return function == Py_None ? NULL : function;
}

// Returns the one of the views that the results follow, or NULL. One on a GPU comes first.
const gr_view *gr_leading_view(const gr_view *views, int count);

bool gr_view_of_numpy(PyObject *array, gr_view *view);

// This is NumPy's letter for the kind of type, but 'E' for bfloat16, which has none of its own.
static inline char gr_kind_letter(gr_dtype dtype) {
    return dtype == GR_BFLOAT16 ? (char)'E' : gr_dtype_kind(dtype);
}

// Sets no exception if there is no such type.
bool gr_view_set_type(gr_view *view, char letter, int size);

// Takes over the reference to `type`, which describes the type to people.
bool gr_refuse_type(const gr_view *view, PyObject *type);

// Completes a view of memory that another library describes. See gr_check_array.
bool gr_view_accept(gr_view *view, PyObject *owner, bool trusted);
