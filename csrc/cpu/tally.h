// Runs one task of a GR_ROUND_TALLY or a GR_MERGE_TALLY job.
#pragma once

#include "plan/job.h"

void gr_read_tally(const gr_job *job);
