// The view of an Expression holds views of the arrays that it is computed from.
#pragma once

#include "engine/expression.h"
#include "python/view.h"

typedef bool gr_viewer(PyObject *object, void *stream, gr_view *view, gr_view *missing);

// `nodes` are the bytes of a formula, and `arrays` a tuple, which `view_of` reads. The view takes
// the library of the array that results are to follow. The arrays' masks are joined in `missing`.
bool gr_view_of_expression(PyObject *nodes, PyObject *arrays, gr_viewer *view_of, void *stream,
                           gr_view *view, gr_view *missing);
