// Launches a GR_TAKE job.
#ifndef GR_HOST_TAKE_H
#define GR_HOST_TAKE_H

#include "host/launcher.h"

bool gr_launch_take(const gr_launcher *self);

#endif
