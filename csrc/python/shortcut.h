// An adapter's shortcut lets the binding read and make that library's usual arrays without running
// any Python, which takes a large part of a small call. All else is left to the adapter.
#pragma once

#include "python/view.h"

// Fills in the view of its object. If it returns false with no exception, `export` must do that.
bool gr_view_by_shortcut(gr_view *view);

// Returns what the `empty` of the lead's adapter would, or NULL with no exception.
PyObject *gr_empty_by_shortcut(const gr_view *lead, const gr_shape *shape, gr_dtype dtype);
