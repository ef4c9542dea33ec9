// The CPU takes the tiles of rolling windows (reducers/window.h) in batches, one in each lane.
#pragma once

#include "cpu/loops.h"
#include "reducers/window.h"

enum {
    GR_LONGEST_TILE = 248, // not a power of two, or the lanes would read one set of the cache
    GR_BATCH_LANES = 128,
    GR_BATCH_ELEMENTS = 4096,
    // A row has a few more places than lanes, so that rows do not share a set of the cache.
    GR_ROW_PADDING = 4,
    GR_BATCH_ROOM = GR_BATCH_ELEMENTS + GR_ROW_PADDING * GR_LONGEST_TILE + 8,
    GR_LANE_WORDS = 4, // of a running total
};

struct gr_window_batch {
    const gr_recipe *recipe;
    const gr_window_tiles *tiles;
    int lanes, pitch;
    // Step i of a lane is at [i · pitch + lane]. The elements are staged.
    const double *leaving, *entering;
    // The total and the middle of each lane's tile, or NULL.
    gr_window_total *totals, *middles;

    bool is_spoilt, has_unproved;

    // These round to the results' type as the exact values would, unless they are GR_UNPROVED.
    _Alignas(64) double results[GR_BATCH_ROOM];
    _Alignas(64) double staged[2][GR_BATCH_ROOM];
    _Alignas(64) double suffixes[GR_LANE_WORDS][GR_BATCH_ROOM];
    _Alignas(64) double running[GR_LANE_WORDS][GR_BATCH_LANES];
    double count[GR_BATCH_LANES];
    // For a variance, each lane has a frame, and a bound on the error of its spreads.
    double shift[GR_BATCH_LANES], unit[GR_BATCH_LANES], grain[GR_BATCH_LANES];
    double sum_error[GR_BATCH_LANES], squares_error[GR_BATCH_LANES];
    double largest[GR_BATCH_LANES], spread_error[GR_BATCH_LANES];
};
