// Running sums and quantiles are not made from totals, so their kernels take whole lines: the
// elements of one output, one stride apart and at hand. These functions give a job that form.
#pragma once

#include "engine/subjobs.h"

// The most elements of a section, whose packed inputs and results must fit the scratch for them.
int64_t gr_most_line_elements(const gr_backend *backend, const gr_job *job);

// Packs the section's inputs where it must, runs it, and delivers its results. `run` is handed a
// job with one reduced dimension.
bool gr_run_as_lines(gr_backend *backend, gr_job *section, gr_driver *run, gr_error *error);
