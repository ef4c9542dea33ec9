// Runs one task of a GR_ROUND_TALLY or a GR_MERGE_TALLY job.
#ifndef GR_CPU_TALLY_H
#define GR_CPU_TALLY_H

#include "plan/job.h"

void gr_read_tally(const gr_job *job);

#endif
