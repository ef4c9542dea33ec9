// The planner puts a job into the one form that the back ends walk.
#pragma once

#include "plan/job.h"

// Drops unit dimensions, flips negative strides, sorts by stride and merges neighbours, for all
// operands together. Results do not depend on order, so all of that is legal.
void gr_plan(gr_job *job);

// Rewrites a comparison before gr_plan, with the same answer, for the loops of a single type. The
// larger operand goes first, and a single host value becomes an immediate of that operand's type:
// "int32 <= 2.5" turns into "int32 <= 2".
void gr_simplify_comparison(gr_job *job);

// Puts the reduced dimensions of a planned job in the order of its positions, and makes those rise.
void gr_order_by_position(gr_job *job);

// Whether one stride takes the operand through the whole space.
bool gr_is_flat(const gr_space *space, int operand);

// Turns a job into a planned `task` with nothing to reduce, from `source`, a dense array with one
// item for each output, to the same outputs.
void gr_turn_to_outputs(gr_job *job, gr_task task, gr_operand source);

// How far apart in memory the steps of a dimension are. A broadcast dimension counts as outermost.
int64_t gr_dim_distance(const gr_dim *dim);

// Whether the innermost dimension of a planned job is reduced (rows) or kept (columns).
bool gr_walks_rows(const gr_job *job);
