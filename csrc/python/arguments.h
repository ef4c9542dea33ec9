// Makes the view of an argument, of whichever library.
#pragma once

#include "python/view.h"

// `stream` is the call's, or NULL. The object's own mask, if any, becomes `missing`; where that is
// NULL, a mask is refused.
bool gr_view_of(PyObject *object, void *stream, gr_view *view, gr_view *missing);

// Whether an array means more than its numbers: it has a unit, or its NaNs are missing elements.
// Returns -1 with an exception set if its library fails to say.
int gr_is_annotated(PyObject *object);
