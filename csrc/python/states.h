// The functions on states and on expansions share this reader.
#pragma once

#include "python/binding.h"

// Reads a gpureduce._base.operations.StateKind into a gr_state_kind, as a converter of
// PyArg_ParseTuple.
int gr_as_kind(PyObject *tuple, void *target);
