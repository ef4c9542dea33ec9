// This is the boundary between the CPU's threads and the vector loops of covariances.
#pragma once

#include "base/integers.h"
#include "cpu/loops.h"
#include "reducers/covariance/rounding.h"

// A thread takes some rows of a tile through a panel, which holds the features of a few hundred.
enum {
    GR_PANEL_ROWS = 480,
    GR_PANEL_PITCH = GR_PANEL_ROWS + 8,
    GR_MOST_PIECE_ROWS = 16 * GR_PANEL_ROWS, // whose runs can be added in fixed point
};

struct gr_panel {
    _Alignas(64) double feature[2][GR_TILE_SIDE + 1][GR_PANEL_PITCH]; // of x, and of y
    gr_fixed_sum products[GR_TILE_SIDE][GR_TILE_SIDE], of_x[GR_TILE_SIDE];
    gr_scale scale[2][GR_TILE_SIDE];
    gr_running_survey survey[GR_TILE_SIDE];
    int64_t work[GR_ROUNDING_WORDS(GR_MOST_ROOM)]; // for rounding
    const gr_covariance_job *job;
    gr_pair_tile tile;
    gr_product product;
    int32_t first_row, end_row;
};
