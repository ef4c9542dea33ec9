// Runs a GR_TAKE job.
#pragma once

#include "plan/job.h"

void gr_take_on_cpu(const gr_job *job);
