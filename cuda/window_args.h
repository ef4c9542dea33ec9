// This is the argument of the kernels of rolling windows (device/windows/).
#pragma once

#include "kernel_args.h"
#include "reducers/window.h"

// The most windows that a thread takes at a time, as it holds a total for each in its registers.
// Both are odd, which puts the threads' runs on different banks of shared memory.
enum { GR_NARROW_WINDOW_ITEMS = 15, GR_WIDE_WINDOW_ITEMS = 9 };

typedef struct {
    gr_args reduction;
    gr_window_tiles tiles;
    int64_t step; // between the results of a line
    bool along_rows;
    gr_divisor lines;

    gr_window_divisor full; // of a window that lacks no element
    double quick_ddof;
    gr_precision of_doubles, of_pairs; // of the variances in the kernel that is launched

    // A block takes `span` results of some lines, with 2^line_bits threads for each line. A crew of
    // 2^crew_bits threads takes a tile in each round, `items` results for each thread.
    uint32_t line_bits, crew_bits;
    int32_t items, rounds, span;
    // Shared memory has `pitch` cells for each line. Those that enter come after `halo` others.
    int32_t halo, pitch;
    int64_t ahead; // the bytes to the elements of a block that runs a little later, or zero
    // Blocks go across the strips of lines in a band, then along the spans, and then to the next
    // band.
    gr_divisor band_strips, spans;

    uint32_t total_bits;  // 2^this threads make the total of a tile
    uint32_t middle_bits; // and 2^this complete a stretch of middles

    // A unit of the exact pass is `length` results of as many lines as a block has crews.
    struct {
        uint32_t crew_bits, length, cuts, units;
        uint8_t *is_needed; // for each unit
        int64_t *states;    // word by word, of each thread
    } exact;
} gr_window_args;
