// Launches a GR_ADD_CHUNKS job.
#ifndef GR_HOST_CHUNKS_H
#define GR_HOST_CHUNKS_H

#include "host/launcher.h"

bool gr_launch_chunks(const gr_launcher *self);

#endif
