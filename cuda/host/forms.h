// Chooses the form of the compiled kernel that suits a slab, and the grid that goes with it.
#pragma once

#include "host/reduction_forms.h"

// Returns NULL if a compiled kernel can take the job's slabs, and otherwise why not.
const char *gr_why_not_compiled(const gr_device *device, const gr_job *job);

// The same for one slab, which it plans.
const char *gr_plan_compiled(gr_device *device, const gr_job *slab, gr_compiled_plan *plan);
