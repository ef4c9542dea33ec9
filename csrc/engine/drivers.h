// The runner hands a job to the driver of its task. These are the drivers that nothing else calls.
#pragma once

#include "plan/slabs.h"

// Runs a GR_GROUP job by one of two plans. With few groups it adds the elements to a table
// (engine/group_table.h). With many, or with wide rows, it sorts the labels and reduces each
// group's members (engine/segments.h).
gr_driver gr_drive_groups;

// Finds the quantiles (reducers/quantile.h) of lines or of groups.
gr_driver gr_drive_quantiles;

// Writes running sums (reducers/scan.h).
gr_driver gr_drive_scan;
