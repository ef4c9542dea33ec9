// This is the driver of quantiles (acc/quantile.h), of lines and of groups.
#ifndef GR_ENGINE_QUANTILES_H
#define GR_ENGINE_QUANTILES_H

#include "plan/slabs.h"

gr_driver gr_drive_quantiles;

#endif
