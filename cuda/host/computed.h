// Runs a job that has computed operands. Slab by slab, it brings host sources to the GPU, and
// stores in scratch the terms that the job's own kernels cannot compute.
#pragma once

#include "host/device.h"
#include "plan/cut.h"

// Runs the slabs of a job that needs neither, or describes the first of them.
typedef bool gr_slab_runner(gr_device *device, const gr_job *job, const gr_cut *cut,
                            gr_error *error);

bool gr_has_host_source(const gr_terms *terms); // which may be NULL
bool gr_has_host_sources(const gr_job *job);

// Narrows the limits to what the kernels and the scratch can take. `is_fused` is decided once, for
// the whole job.
void gr_limit_computed(const gr_job *job, bool is_fused, gr_limits *limits);

bool gr_run_computed(gr_device *device, const gr_job *job, const gr_cut *cut, bool is_fused,
                     gr_slab_runner *run, gr_error *error);
