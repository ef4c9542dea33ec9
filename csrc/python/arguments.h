// Makes the view of an argument, of whichever library.
#ifndef GR_PYTHON_ARGUMENTS_H
#define GR_PYTHON_ARGUMENTS_H

#include "python/view.h"

// `stream` is the call's, or NULL. The object's own mask, if any, becomes `missing`; where that is
// NULL, a mask is refused.
bool gr_view_of(PyObject *object, void *stream, gr_view *view, gr_view *missing);

#endif
