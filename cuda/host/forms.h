// Chooses the form of the compiled kernel that suits a slab, and the grid that goes with it.
#pragma once

#include "host/generator.h"
#include "host/launch_config.h"

typedef struct {
    gr_kernel_key key;
    gr_launch_config config; // all but its kernel, and how its outputs are split
    int64_t term_bytes;      // that a term costs in reading or in arithmetic
    int64_t sweep;           // the positions that the threads of an output take at once
} gr_compiled_plan;

// Returns NULL if a compiled kernel can take the job's slabs, and otherwise why not.
const char *gr_why_not_compiled(const gr_device *device, const gr_job *job);

// The same for one slab, which it plans.
const char *gr_plan_compiled(gr_device *device, const gr_job *slab, gr_compiled_plan *plan);

// Gives the plan its kernel, and the splits that fill the GPU with that.
void gr_fit_compiled(const gr_job *slab, const gr_kernel *kernel, gr_compiled_plan *plan);
