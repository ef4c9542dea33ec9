// This is one thread's reduction of a slab: the first pass, then the exact pass for the outputs
// that it leaves unproved.
#pragma once

#include "cpu/walk/output_block.h"

// This reorders the job's dimensions.
void gr_walk(gr_job *job, const gr_reader *reader, const gr_walk_options *options);
