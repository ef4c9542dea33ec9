// Runs the tasks that only move elements, on the host. The GPU's back end needs them too, to fill
// its staging buffers.
#pragma once

#include "base/bytes.h"
#include "plan/job.h"

// The job must be planned, with all its memory on the host.
void gr_move_on_host(const gr_job *job);

// Does the same for one block, whose elements are as those of the job's operands.
void gr_move_block(const gr_job *job, gr_block to, gr_block from, int64_t rows, int64_t width);
