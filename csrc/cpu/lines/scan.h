// Running sums on the CPU (reducers/scan.h).
#pragma once

#include "cpu/backend.h"

int64_t gr_cpu_prefix_part(const gr_backend *backend, const gr_job *job);

// Runs a GR_SUM_PREFIXES job of lines.
bool gr_share_prefixes(gr_cpu_backend *cpu, const gr_job *job, gr_error *error);
