// This is the loader of arrays in memory, and of computed terms.
#ifndef GR_CPU_LOADER_H
#define GR_CPU_LOADER_H

#include "cpu/tiles.h"

gr_loader gr_load_array;

#endif
