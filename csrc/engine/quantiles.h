// This is the driver of quantiles (reducers/quantile.h), of lines and of groups.
#pragma once

#include "plan/slabs.h"

gr_driver gr_drive_quantiles;
