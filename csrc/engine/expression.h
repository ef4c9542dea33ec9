// An expression is a formula over arrays. It stands in for an input array, whose elements are
// computed as they are read.
#pragma once

#include "expr/formula.h"
#include "plan/array.h"
#include "plan/terms.h"

struct gr_expression {
    gr_terms terms; // first, so that a pointer to the expression is one to its terms
    const gr_array *array[GR_MOST_SOURCES];
    gr_program program;
    gr_term_dim dim[GR_MAX_DIMS];
};

// Describes the terms in `result`, which has its name already, and a shape (as a rule 0-D) that is
// widened until the arrays broadcast to it. The arrays and the expression must outlive the result.
bool gr_make_expression(gr_expression *self, gr_formula formula, const gr_array *const *arrays,
                        int count, gr_array *result, gr_error *error);

// The same for the bools that are true where any of the masks is. They broadcast to `shape`.
bool gr_join_masks(gr_expression *self, const gr_array *const *masks, int count,
                   const gr_shape *shape, gr_array *result, gr_error *error);
