// Each reader fills in a view from one way of describing an array.
#pragma once

#include "python/view.h"

// `interface` is the dict of __cuda_array_interface__.
bool gr_view_of_interface(PyObject *interface, gr_view *view);

// `stream` is the one on which the DLPack capsule's contents are ready.
bool gr_view_of_capsule(PyObject *capsule, void *stream, gr_view *view);

// `table` is the capsule of DLPack's C exchange table. If that cannot describe the tensor,
// refuse(tensor, name) may raise an exception that names the cause. `refuse` may be NULL.
bool gr_view_of_table(PyObject *table, PyObject *tensor, PyObject *refuse, gr_view *view);

// Reads a built-in int or float as NumPy 2 reads a weak scalar beside an array of type `other`.
bool gr_view_of_number(PyObject *number, gr_type other, gr_view *view);

typedef bool gr_viewer(PyObject *object, void *stream, gr_view *view, gr_view *missing);

// `nodes` are the bytes of a formula, and `arrays` a tuple, which `view_of` reads. The view holds
// the views of those arrays, and takes the library of the one that results are to follow. The
// arrays' masks are joined in `missing`.
bool gr_view_of_expression(PyObject *nodes, PyObject *arrays, gr_viewer *view_of, void *stream,
                           gr_view *view, gr_view *missing);
