// These tell whether strided arrays share bytes. Arrays that are woven into one another, such as
// two columns of a matrix, share none, although their spans meet.
#pragma once

#include "plan/job.h"

// The question is NP-complete, so both functions answer true where a bounded search gives up.
bool gr_operands_may_overlap(const gr_job *first, int first_operand, const gr_job *second,
                             int second_operand);
bool gr_may_overlap_itself(const int64_t *shape, const int64_t *strides, int ndim, int item_size);
