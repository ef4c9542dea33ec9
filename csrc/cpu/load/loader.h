// This is the loader of arrays in memory, and of computed terms.
#pragma once

#include "cpu/load/tiles.h"

gr_loader gr_load_array;
