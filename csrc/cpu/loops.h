// The boundary between the CPU's walk and its vector loops, which are compiled once per instruction
// set. The walk hands over tiles: dense rows of aligned, native, unmasked elements.
#ifndef GR_CPU_LOOPS_H
#define GR_CPU_LOOPS_H

#include "acc/total.h"

enum {
    GR_LANES = 1024,
    // No lane gets more than this many elements from one tile, and no packed tile holds more.
    GR_TILE_ELEMENTS = 8192,
    // Arrays exactly 4 KiB apart would stall on each other's stores.
    GR_LANE_ROOM = GR_LANES + 16,
};

// The running totals of up to GR_LANES outputs, one array per field.
typedef struct {
    union {
        struct {
            double head[GR_LANE_ROOM], tail[GR_LANE_ROOM], slack[GR_LANE_ROOM];
        };
        struct {
            uint64_t low[GR_LANE_ROOM];
            int64_t high[GR_LANE_ROOM];
        };
    };
    int32_t count[GR_LANE_ROOM];
} gr_lanes;

typedef struct {
    const char *x, *y;
    int64_t x_pitch, y_pitch; // bytes from one row to the next
    int rows, width;
    bool by_rows; // lane i takes row i; otherwise column i
    gr_type x_type, y_type;
    int relations;
} gr_tile;

static inline int gr_tile_lanes(const gr_tile *tile) {
    return tile->by_rows ? tile->rows : tile->width;
}

typedef void gr_add_tile(gr_lanes *lanes, const gr_tile *tile);
// Writes the results that need no general rounding, and marks them proved. Returns how many.
typedef int gr_round_lanes(const gr_recipe *recipe, const gr_lanes *lanes, int count, void *results,
                           uint8_t *proved);
// Exact conversions only; a bool becomes 0 or 1.
typedef void gr_convert(void *to, gr_type to_type, const void *from, gr_type from_type, int count);
// Copies `count` elements, with `neutral` in place of those whose `keep` byte is 0.
typedef void gr_blank(void *to, const void *from, int size, const uint8_t *keep, uint64_t neutral,
                      int count);
// to[i] is whether keep[i] is nonzero and missing[i] is zero. A NULL `keep` keeps all.
typedef void gr_exclude(char *to, const char *keep, const char *missing, int count);

typedef struct {
    const char *name;
    gr_add_tile *add[GR_ACCUMULATORS];
    gr_add_tile *count_kept; // adds the nonzero bytes of a mask to the lanes' counts
    gr_round_lanes *round_real;
    gr_convert *convert;
    gr_blank *blank;
    gr_exclude *exclude;
} gr_loops;

#endif
