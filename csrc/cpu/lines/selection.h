// Quantiles on the CPU (reducers/quantile.h).
#pragma once

#include "cpu/backend.h"

gr_selection_plan gr_cpu_selection_plan(const gr_backend *backend, const gr_job *job);

// Runs a GR_SELECT job of lines or of segments, or a GR_COUNT_KEYS job.
bool gr_share_selection(gr_cpu_backend *cpu, const gr_job *job, gr_error *error);

// Runs a GR_NARROW_SEARCHES job.
void gr_narrow_searches(const gr_job *job);
