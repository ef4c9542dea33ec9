// These find the quantiles (reducers/quantile.h) of lines, and of groups.
#pragma once

#include "plan/slabs.h"

gr_driver gr_select_from_lines;

// The job is one pass of the driver of segments.
gr_driver gr_select_from_segments;
