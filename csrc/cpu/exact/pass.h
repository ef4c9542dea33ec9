// The exact pass sums the outputs that the first pass left unproved again, into exact states.
#pragma once

#include "cpu/walk/output_block.h"

// Takes the outputs of the block that its workspace does not mark as settled.
void gr_exact_pass(gr_output_block *block);

// These two count the outputs that have taken the exact pass in this process.
int64_t gr_cpu_exact_outputs(void);
void gr_count_exact_outputs(int64_t count);
