// Launches a GR_ADD_CHUNKS job.
#pragma once

#include "host/launcher.h"

bool gr_launch_chunks(const gr_launcher *self);
