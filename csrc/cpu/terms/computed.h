// Computes terms on the CPU, a tile at a time.
#pragma once

#include "cpu/workspace.h"
#include "plan/job.h"

// Writes the terms of a computed operand densely to `to`, which has room for a block more.
// `place` has their made-up address and strides.
// Returns memory of the same size that the next tile is likely to read, or NULL.
const char *gr_compute_tile(const gr_job *job, int operand, gr_block place, int rows, int width,
                            const gr_reader *reader, char *to);

// Runs a copy or a cast whose values are computed.
void gr_store_terms(const gr_job *job, const gr_reader *reader);
