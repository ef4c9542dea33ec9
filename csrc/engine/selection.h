// These find the quantiles of a job with no more fractions than the back end takes at once.
#pragma once

#include "plan/slabs.h"

gr_driver gr_select_from_lines;

// The job is one pass of the driver of segments.
gr_driver gr_select_from_segments;

// Narrows a job to at most `most` of its fractions, from `first` on.
void gr_take_fractions(gr_job *job, int64_t first, int64_t most);
