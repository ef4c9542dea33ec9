// Queues the kernels of one slab, whose memory is all within the GPU's reach.
#pragma once

#include "host/forms.h"
#include "host/launcher.h"

bool gr_launch_slab(const gr_launcher *launcher);

// The plan has its kernel.
bool gr_launch_compiled(const gr_launcher *self, gr_compiled_plan *plan);
