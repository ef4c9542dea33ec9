// Queues the kernels of one slab, whose memory is all within the GPU's reach.
#pragma once

#include "host/launcher.h"

bool gr_launch_slab(const gr_launcher *launcher);
