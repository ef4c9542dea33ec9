// These functions launch the tasks other than a plain reduction, for the table in host/launch.c.
#pragma once

#include "host/launcher.h"
#include "plan/slabs.h"

bool gr_launch_take(const gr_launcher *self);       // GR_TAKE
bool gr_launch_covariance(const gr_launcher *self); // GR_COVARY
bool gr_launch_chunks(const gr_launcher *self);     // GR_ADD_CHUNKS, GR_REDUCE_CHUNKS
bool gr_launch_placing(const gr_launcher *self);    // GR_ADD_TO_GROUPS, if the table has `members`
bool gr_launch_count_scan(const gr_launcher *self); // GR_SCAN_COUNTS
bool gr_launch_segments(const gr_launcher *self);   // GR_REDUCE_SEGMENTS
bool gr_launch_scatter(const gr_launcher *self);    // GR_SCATTER
bool gr_launch_few_labels(const gr_launcher *self); // the same, if gr_few_labels_cost is the less
bool gr_launch_scan(const gr_launcher *self);       // GR_SCAN
bool gr_launch_selection(const gr_launcher *self);  // GR_SELECT, GR_COUNT_KEYS, GR_NARROW_SEARCHES
bool gr_launch_windows(const gr_launcher *self);    // GR_ROLL
bool gr_launch_expansions(const gr_launcher *self); // any task of theirs

double gr_few_labels_cost(const gr_device *device, const gr_job *job);

// The most columns that a thread of the walk over segments can take, whatever the values' sources
// are; or 0 if the walk is the generic one.
int gr_widest_pack_of_members(const gr_job *job);

// These are for the members of gr_backend that have their names.
bool gr_gpu_mark_flag(gr_flag *flag, gr_error *error);
bool gr_gpu_close_flag(gr_flag *flag, gr_error *error);
double gr_gpu_scatter_cost(const gr_device *device, const gr_job *job);
gr_selection_plan gr_gpu_selection_plan(const gr_device *device, const gr_job *job);
