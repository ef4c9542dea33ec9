// While explain() runs, its thread has a list of explanations. A reduction that finds one adds its
// description to it, and computes nothing.
#pragma once

#include "python/binding.h"

// Returns this thread's list, borrowed, or NULL.
PyObject *gr_explanations(void);

// Sets the list, and returns the one before it. Both references change hands, and may be NULL.
PyObject *gr_swap_explanations(PyObject *list);
