// The exact pass over the outputs of one block that the first pass left unsettled.
#ifndef GR_CPU_EXACT_PASS_H
#define GR_CPU_EXACT_PASS_H

#include "cpu/walk.h"

void gr_exact_pass(gr_output_block *block);

#endif
