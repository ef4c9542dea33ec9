// This is a short way to the rolling minima and maxima of the most usual arrays.
#pragma once

#include "plan/job.h"

// Takes any GR_ROLL job. Unless it `is_done`, its results are still to be made.
bool gr_try_plain_extremes(const gr_job *job, bool *is_done, gr_error *error);
