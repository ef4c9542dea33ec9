// Cuts the windows of a job into the tiles of reducers/window.h, for either back end.
#pragma once

#include "plan/window.h"
#include "reducers/window.h"

// `length` is that of a tile, and `middle` that of the part of a middle that totals are to cover.
// Those of neighbouring lines lie side by side if `lines` is not zero.
static inline gr_window_tiles gr_tiles_of(gr_window window, int64_t elements, int64_t results,
                                          int64_t length, int64_t middle, int64_t lines) {
    const int64_t count = (results + length - 1) / length;
    return (gr_window_tiles){.window = (int32_t)window.length,
                             .lead = (int32_t)window.lead,
                             .min_count = (int32_t)window.min_count,
                             .elements = (int32_t)elements,
                             .results = (int32_t)results,
                             .length = (int32_t)length,
                             .count = (int32_t)count,
                             .rest = (int32_t)(middle % length),
                             .between = (int32_t)(middle / length),
                             .line_step = lines ? 1 : count + middle / length,
                             .tile_step = lines ? lines : 1,
                             .huge = 0x1p1020 / (double)window.length};
}

static inline int64_t gr_totals_of_line(const gr_window_tiles *tiles) {
    return tiles->rest + tiles->between > 0 ? tiles->count + tiles->between : 0;
}
