// Runs a GR_TAKE job.
#ifndef GR_CPU_TAKE_H
#define GR_CPU_TAKE_H

#include "plan/job.h"

void gr_take_on_cpu(const gr_job *job);

#endif
