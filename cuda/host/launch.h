// Queues the kernels of one slab, whose memory is all within the GPU's reach.
#ifndef GR_HOST_LAUNCH_H
#define GR_HOST_LAUNCH_H

#include "host/launcher.h"

bool gr_launch_slab(const gr_launcher *launcher);

#endif
