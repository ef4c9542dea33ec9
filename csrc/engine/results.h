// Gets a job's results to where the caller wants them. That may take further jobs: a copy from a
// temporary, a check of positions, or a fill of imaginary parts.
#pragma once

#include "engine/runner.h"

// Returns the size of the temporary that the results pass through, or 0 if there is none.
int64_t gr_temporary_bytes(const gr_job *job, int device);

// Runs a planned job. If `out_is_given`, a call that is refused leaves `out` as it was.
bool gr_compute_results(const gr_runner *runner, const gr_job *job, bool out_is_given,
                        gr_error *error);

// Zeroes the imaginary parts of the complex results whose real parts the job has filled.
bool gr_clear_imaginary_parts(const gr_runner *runner, const gr_job *job, gr_error *error);
