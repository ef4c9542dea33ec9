// Running sums on the CPU (reducers/scan.h).
#pragma once

#include "cpu/backend.h"

int64_t gr_cpu_scan_part(const gr_backend *backend, const gr_job *job);

// Runs a GR_SCAN job of lines.
bool gr_share_scan(gr_cpu_backend *cpu, const gr_job *job, gr_error *error);
