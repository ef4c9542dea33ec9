// Queues the kernels of one slab, whose memory is all within the GPU's reach.
#ifndef GR_HOST_LAUNCH_H
#define GR_HOST_LAUNCH_H

#include "host/kernels.h"

typedef struct {
    gr_device *device;
    const gr_job *slab; // if it has a report, the steps are described there and nothing is queued
    gr_error *error;
} gr_launcher;

bool gr_launch_slab(const gr_launcher *launcher);

#endif
