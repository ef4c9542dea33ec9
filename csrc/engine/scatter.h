// This plan for a GR_GROUP job suits many groups of few columns, and weights and variances.
#pragma once

#include "plan/slabs.h"

// Returns the picoseconds that it would take, or infinity if it cannot do the job.
double gr_scatter_cost(const gr_backend *backend, const gr_job *job);

gr_driver gr_drive_scatter;
