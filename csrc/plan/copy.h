// Runs the tasks that only move elements, on the host. Both back ends need them: the GPU's packs
// its staging buffers with them.
#ifndef GR_PLAN_COPY_H
#define GR_PLAN_COPY_H

#include "plan/job.h"

// The job must be planned, with all its memory on the host.
void gr_move_on_host(const gr_job *job);

#endif
