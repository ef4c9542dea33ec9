// These drivers turn the jobs that no back end runs whole into subjobs. The runner chooses one.
#pragma once

#include "plan/slabs.h"

// Runs a GR_GROUP job by one of three plans. With few groups it adds the elements to a table
// (engine/group_table.h), and with many it scatters them (engine/scatter.h). With wide rows it
// sorts the labels and reduces each group's members.
gr_driver gr_drive_groups;

// This is the sorted plan. It reduces the members of each group (plan/segments.h), after sorting
// the labels if the job has labels.
gr_driver gr_drive_segments;
// Whether each of its passes would see the job's rows, columns and results as they are now.
bool gr_can_fuse_segments(gr_backend *backend, const gr_job *job);

// Finds covariances or correlations (engine/covariance.h).
gr_driver gr_drive_covariance;

// Writes running sums (reducers/scan.h).
gr_driver gr_drive_scan;

// Reduces rolling windows (reducers/window.h).
gr_driver gr_drive_windows;
