// This is the driver of running sums (acc/prefix.h).
#pragma once

#include "plan/slabs.h"

gr_driver gr_drive_prefixes;
