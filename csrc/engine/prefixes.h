// This is the driver of running sums (acc/prefix.h).
#ifndef GR_ENGINE_PREFIXES_H
#define GR_ENGINE_PREFIXES_H

#include "plan/slabs.h"

gr_driver gr_drive_prefixes;

#endif
