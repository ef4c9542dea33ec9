// Plans and queues the kernels of running sums and of quantiles (device/lines/).
#pragma once

#include "host/launcher.h"
#include "plan/slabs.h"

int64_t gr_gpu_scan_part(const gr_device *device, const gr_job *job);
bool gr_launch_scan(const gr_launcher *self);

gr_selection_plan gr_gpu_selection_plan(const gr_device *device, const gr_job *job);

// Takes a GR_SELECT, GR_COUNT_KEYS or GR_NARROW_SEARCHES job.
bool gr_launch_selection(const gr_launcher *self);
