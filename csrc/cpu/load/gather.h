// The members of some groups take part in an ordinary job as a matrix that has no memory. Its row i
// has the i-th member of each group in turn, so the groups must be equally long. The job is planned
// and cut as ever, and the loader turns its made-up addresses into true ones.
#pragma once

#include "base/bytes.h"
#include "plan/segments.h"

struct gr_gather {
    const gr_job *source;  // the GR_REDUCE_SEGMENTS job
    const int64_t *origin; // the offset of the first column in each of its operands
    int64_t columns;       // neighbours along its first kept dimension
    int groups;
    const uint32_t *begin; // the first entry of each group
};

// Makes `job`, a new one, reduce the first `length` members of each group to an output for each
// group and column. Its GR_OUT is left to the caller. Unless all indices are known to be in range,
// it gets a mask for those that are not.
void gr_lay_out_gather(const gr_gather *gather, int64_t length, bool are_in_range, gr_job *job);

// Copies a block of one input, whose address and strides are made up, to dense rows.
void gr_gather_tile(const gr_job *job, int input, gr_block place, int rows, int width, char *to);
