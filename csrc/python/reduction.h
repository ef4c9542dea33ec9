// Reads the arguments of a reduction into a request for the engine.
#pragma once

#include "python/call.h"
#include "python/options.h"

// The arguments that every reduction has. Its GR_OPTIONS follow them, or go by name.
enum {
    GR_ARG_OPERATION,
    GR_ARG_X,
    GR_ARG_Y,
    GR_ARG_WHERE,
    GR_ARG_AXIS,
    GR_ARG_DTYPE,
    GR_ARG_OUT,
    GR_ARG_KEEPDIMS,
    GR_ARG_DEVICE,
    GR_ARG_STREAM,
    GR_ARGS
};

// What the reduction is for decides which arrays it takes.
typedef enum { GR_FOR_RESULTS, GR_FOR_STATES, GR_FOR_SORTING, GR_FOR_SPEC } gr_purpose;

// An option that is not given is None. Since ddof and strategy refuse None, those are then NULL.
typedef struct {
    GR_OPTIONS(GR_FIELD)
} gr_options;

typedef struct {
    gr_call call;
    gr_options option;
    gr_request request;
    gr_result_spec spec;
    // NULL, or the hook that is to take the call over, in which case the request and the result
    // spec are incomplete. The hook reduces an array block by block, or rewrites a call on times,
    // complex numbers or annotated arrays.
    PyObject *taker;

    // The request points to these.
    int64_t axes[GR_MOST_NAMED_AXES];
    gr_part part;
    uint64_t fill, initial;
} gr_reduction;

// Takes the arguments as METH_FASTCALL gives them. Clear the call afterwards, even if this fails.
bool gr_read_reduction(gr_reduction *self, gr_purpose purpose, PyObject *const *args,
                       Py_ssize_t count, PyObject *keywords);

// Returns a tuple of where each axis of an argument goes, or None if it simply broadcasts.
PyObject *gr_places_of(const gr_reduction *self, int argument);
