// Queues the kernels of the sorted plan for groups.
#pragma once

#include "host/launcher.h"

// These run a GR_SCAN_COUNTS job, and a slab of GR_ADD_TO_GROUPS whose table has `members`.
bool gr_launch_count_scan(const gr_launcher *self);
bool gr_launch_placing(const gr_launcher *self);

// Runs a GR_REDUCE_SEGMENTS job.
bool gr_launch_segments(const gr_launcher *self);
