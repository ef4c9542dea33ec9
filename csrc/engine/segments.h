// This plan for a GR_GROUP job reduces the members of each group (plan/segments.h), after sorting
// the labels if the job has labels.
#pragma once

#include "plan/slabs.h"

gr_driver gr_drive_segments;
