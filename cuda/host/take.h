// Launches a GR_TAKE job.
#pragma once

#include "host/launcher.h"

bool gr_launch_take(const gr_launcher *self);
