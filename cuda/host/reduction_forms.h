// Chooses the form of a compiled reduction, and lays out its threads.
#pragma once

#include "host/form_planner.h"

void gr_plan_reduction(gr_form_planner *self);

// Gives the plan its kernel, and the splits that fill the GPU with that.
void gr_fit_compiled(const gr_job *slab, const gr_kernel *kernel, gr_compiled_plan *plan);
