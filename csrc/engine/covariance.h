// These functions find the covariances or the correlations of all pairs of some variables. They are
// used as those of engine/engine.h are: infer, prepare, allocate the result, and run.
#pragma once

#include "engine/engine.h"

typedef struct {
    const gr_array *input[2];   // matrices or vectors, of which the second may be NULL
    const gr_array *missing[2]; // NULL, or bools that are true where an element is absent
    bool rows_are_variables;
    bool correlates, skips_nan;
    int64_t ddof;
    int64_t least_rows; // a pair with fewer is NaN
    // The result is exact states: a vector of int64 on the host. Those of other rows of the same
    // variables can be added to it, word by word. Without gaps a vector is shorter, and lacks only
    // zeros. Its limbs have room for the elements of `state_types`.
    bool makes_states;
    gr_type state_types[2];
} gr_covariance_request;

// Gives the shape of the result and its natural type, and reads no element.
bool gr_infer_covariance(const gr_covariance_request *request, gr_result_spec *spec,
                         gr_error *error);

// The result is dense.
bool gr_run_covariance(const gr_covariance_request *request, const gr_execution *execution,
                       const gr_array *result, gr_error *error);

// Rounds states on the host. The request has no inputs, and the result is a square matrix.
bool gr_round_covariance_states(const gr_covariance_request *request, const gr_execution *execution,
                                const gr_array *states, const gr_array *result, gr_error *error);
