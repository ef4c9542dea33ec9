// This is the driver of running sums (reducers/scan.h).
#pragma once

#include "plan/slabs.h"

gr_driver gr_drive_scan;
