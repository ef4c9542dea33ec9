// Shares the steps of the sorted plan among threads.
#pragma once

#include "cpu/backend.h"

// Runs a GR_SCAN_COUNTS job.
void gr_scan_counts(const gr_job *job);

// Runs a GR_ADD_TO_GROUPS job whose table has `members`.
bool gr_place_members(gr_cpu_backend *cpu, const gr_job *job, gr_error *error);

// Runs or describes a GR_REDUCE_SEGMENTS job.
bool gr_share_segments(gr_cpu_backend *cpu, const gr_job *job, gr_error *error);
