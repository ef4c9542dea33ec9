// These find the quantiles of a job with at most GR_MOST_FRACTIONS fractions.
#pragma once

#include "plan/slabs.h"

gr_driver gr_select_from_lines;

// The job is one pass of the driver of segments.
gr_driver gr_select_from_segments;
