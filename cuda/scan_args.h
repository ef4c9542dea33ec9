// This is the argument of the kernels of running sums (device/scan/).
#pragma once

#include "kernel_args.h"

enum {
    GR_RUN_BYTES = 128, // of the neighbouring elements that one thread adds up
    GR_SCAN_TILE_BYTES = GR_BLOCK * GR_RUN_BYTES,
    GR_MOST_CARRIED_LINES = 32, // of a tile whose lines start from a carry-in
    GR_PUBLISHED_WORDS = 3,     // of the sum of some parts
};

// A thread sums so many lines side by side, if one alone would be too little to load at once.
GR_CONSTANT int gr_lines_side_by_side(int word_bytes) {
    return word_bytes == 8 ? 2 : 4;
}

typedef enum {
    GR_ALONG_ROWS,   // neighbouring threads load neighbouring elements of a tile
    GR_DOWN_COLUMNS, // they load the runs of neighbouring lines
    GR_SHORT_LINES,  // each takes whole lines, and there is no tile
} gr_scan_walk;

// The bits of a stretch's mark.
enum { GR_IS_UNPROVED = 1, GR_IS_ADDED_UP = 2 };

typedef struct {
    uint32_t tiles, stretches; // the tickets that have been taken
    uint32_t is_unproved, unused;
} gr_scan_counts;

typedef struct {
    gr_args job;
    const int64_t *carry_ins; // [line][word], or NULL if all are zero
    int64_t step;             // from one prefix to the next
    gr_scan_walk walk;
    bool loads_packs, stores_packs;

    // A tile has one part of each of its lines, and they start `pitch` elements apart in it.
    uint32_t tile_lines, parts, part_length;
    gr_divisor pitch;
    gr_divisor inner; // tickets count through the parts of a row, but through the tiles of columns

    // The rest is for lines of several parts. All its memory but the states starts as zeros.
    uint32_t late_nodes; // the latest above the parts, which no block waits for
    uint32_t ahead;      // a block asks the cache for the tile that is so many tickets on, or 0
    gr_scan_counts *counts;
    uint64_t *published; // [node of the tree][line][word]
    // The exact pass cuts a line into stretches, each of some whole parts.
    uint32_t stretches, stretch_parts;
    uint32_t *marks; // [line][stretch]
    int64_t *states; // [line][stretch][word]
} gr_scan_args;
