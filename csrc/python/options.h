// Reads the arguments that are not arrays.
#pragma once

#include "engine/engine.h"
#include "python/binding.h"

// None gives GR_ANY_DEVICE.
bool gr_read_device(PyObject *given, int *device);

// None gives NULL.
bool gr_read_stream(PyObject *stream, void **handle);

// None gives GR_DEFAULT_DTYPE. `name` is for messages.
bool gr_read_dtype(PyObject *given, const char *name, gr_dtype *dtype);

bool gr_read_strategy(PyObject *strategy, gr_strategy *chosen);
bool gr_read_ddof(PyObject *ddof, double *value);

// More than GR_MAX_DIMS axes must include a duplicate or one that is out of range. So a longer
// tuple can be cut to this length, and the engine still refuses it.
enum { GR_MOST_NAMED_AXES = GR_MAX_DIMS + 1 };

// Afterwards `axes` points to `numbers`.
bool gr_read_axes(PyObject *axis, gr_axis_rule rule, int64_t numbers[GR_MOST_NAMED_AXES],
                  gr_axes *axes);

// Gives the bits of a number in a type. `name` is for messages.
bool gr_read_number(PyObject *given, const char *name, gr_type type, uint64_t *bits);
bool gr_read_initial(PyObject *initial, const gr_recipe *recipe, uint64_t *bits);

// The request points into the array afterwards.
bool gr_read_fractions(PyObject *given, gr_request *request);

// These fields of a gpureduce._base.operations.Grouping are arrays, or None.
enum { GR_GROUPING_OFFSETS = 4, GR_GROUPING_INDICES };

// Reads the fields of a Grouping other than those two, and borrows the edges.
bool gr_read_grouping(PyObject *grouping, gr_group_options *options);

// Returns NULL, with an exception set, for a number that is not in the table of operations.
const gr_operation *gr_operation_numbered(long number);

// Reads a gpureduce._base.operations.StateKind into a gr_state_kind, as a converter of
// PyArg_ParseTuple.
int gr_as_kind(PyObject *tuple, void *target);
