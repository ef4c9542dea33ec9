// Readies the edges of a histogram for the search in numeric/edges.h.
#pragma once

#include "engine/engine.h"

// Listed edges stay the caller's. Options with neither a list nor a spacing give no edges.
gr_edges gr_edges_of(const gr_group_options *bins);
