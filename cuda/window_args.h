// This is the argument of the kernels of rolling windows (device/windows/).
#pragma once

#include "kernel_args.h"
#include "reducers/window.h"

// A thread takes one window at a time, a few, or as many as it can hold totals for in its
// registers. All are odd, which puts the threads' runs on different banks of shared memory. It
// stages up to so many cells there in one sweep.
enum {
    GR_FEW_WINDOW_ITEMS = 5,
    GR_NARROW_WINDOW_ITEMS = 13,
    GR_WIDE_WINDOW_ITEMS = 9,
    GR_NARROW_WINDOW_CELLS = 45,
    GR_WIDE_WINDOW_CELLS = 22,
    GR_WINDOW_CELLS_AT_ONCE = 4, // so a sweep may write a few more than it must
};

// The positions of some unproved results. All zeros is none, and both words only grow.
typedef struct {
    uint64_t not_begin, end; // the first is the 32-bit complement of the lowest position
} gr_marked_range;

typedef struct {
    gr_args reduction;
    gr_window_tiles tiles;
    int64_t step; // between the results of a line
    bool along_rows;
    bool needs_all; // of a window's elements, or it is NaN
    gr_divisor lines;

    gr_window_divisor full; // of a window that lacks no element
    double quick_ddof;
    gr_precision of_doubles, of_pairs; // of the variances in the kernel that is launched

    // A block takes `span` results of some lines, with 2^line_bits threads for each line. A crew of
    // 2^crew_bits threads takes a tile in each round, `items` results for each thread.
    uint32_t line_bits, crew_bits;
    int32_t items, rounds, span;
    // Shared memory has `pitch` cells for each line. What enters comes `halo` after what leaves,
    // and from there a tile has `reach` cells that leave or are its middle.
    int32_t pitch, halo, reach;
    int32_t loads[2]; // of a thread, in each sweep
    // Blocks go across the strips of lines in a band, then along the spans, and then to the next
    // band.
    gr_divisor band_strips, spans;

    uint32_t total_bits;  // 2^this threads make the total of a tile
    uint32_t middle_bits; // and 2^this complete a stretch of middles

    // A unit of the exact pass is `length` results of as many lines as a block has crews.
    struct {
        uint32_t crew_bits, length, cuts, units;
        gr_marked_range *marked; // for each unit
        int64_t *states;         // word by word, of each thread
    } exact;
} gr_window_args;
