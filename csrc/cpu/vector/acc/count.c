// Counts the pairs in a tile that satisfy a comparison.
#include "cpu/vector/vector.h"
#include "numeric/compare.h"

// Selects among values of the lanes' own width, which compiles to compares and blends.
#define HIT(Sum, x, y, relations)                                                                  \
    ((x) < (y)    ? (Sum)((relations) & 1)                                                         \
     : (x) == (y) ? (Sum)((relations) >> 1 & 1)                                                    \
     : (x) > (y)  ? (Sum)((relations) >> 2 & 1)                                                    \
                  : (Sum)((relations) >> 3 & 1))
#define HIT16(x, y, tile, ...) HIT(uint16_t, x, y, (tile).relations)
#define HIT32(x, y, tile, ...) HIT(uint32_t, x, y, (tile).relations)
#define HIT64(x, y, tile, ...) HIT(uint64_t, x, y, (tile).relations)

GR_INLINE void add_hits(gr_lanes *lanes, int lane, int64_t hits) {
    lanes->word[0][lane] += (uint64_t)hits;
}

GR_DEFINE_ADD_INTEGERS(count_int8, int8_t, uint16_t, HIT16, add_hits)
GR_DEFINE_ADD_INTEGERS(count_uint8, uint8_t, uint16_t, HIT16, add_hits)
GR_DEFINE_ADD_INTEGERS(count_int16, int16_t, uint16_t, HIT16, add_hits)
GR_DEFINE_ADD_INTEGERS(count_uint16, uint16_t, uint16_t, HIT16, add_hits)
GR_DEFINE_ADD_INTEGERS(count_int32, int32_t, uint32_t, HIT32, add_hits)
GR_DEFINE_ADD_INTEGERS(count_uint32, uint32_t, uint32_t, HIT32, add_hits)
GR_DEFINE_ADD_INTEGERS(count_int64, int64_t, uint64_t, HIT64, add_hits)
GR_DEFINE_ADD_INTEGERS(count_uint64, uint64_t, uint64_t, HIT64, add_hits)
GR_DEFINE_ADD_INTEGERS(count_float32, float, uint32_t, HIT32, add_hits)
GR_DEFINE_ADD_INTEGERS(count_float64, double, uint64_t, HIT64, add_hits)

// This is for two 64-bit types, neither of which holds all values of the other.
static void count_unlike(gr_lanes *lanes, const gr_tile *tile) {
    for (int row = 0; row < tile->rows; row++) {
        const uint64_t *x = GR_ROW(uint64_t, tile, x, row);
        const uint64_t *y = GR_ROW(uint64_t, tile, y, row);
        for (int i = 0; i < tile->width; i++)
            lanes->word[0][tile->by_rows ? row : i] +=
                (gr_relation(tile->x_type, x[i], tile->y_type, y[i]) & tile->relations) != 0;
    }
}

static void add(gr_lanes *lanes, const gr_tile *tile) {
    static gr_add_tile *const by_type[GR_TYPES] = {
        [GR_INT8] = count_int8,       [GR_UINT8] = count_uint8,   [GR_INT16] = count_int16,
        [GR_UINT16] = count_uint16,   [GR_INT32] = count_int32,   [GR_UINT32] = count_uint32,
        [GR_INT64] = count_int64,     [GR_UINT64] = count_uint64, [GR_FLOAT32] = count_float32,
        [GR_FLOAT64] = count_float64,
    };
    (tile->x_type == tile->y_type ? by_type[tile->x_type] : count_unlike)(lanes, tile);
}

const gr_accumulator_loops GR_FOR_ISA(gr_count_loops) = {.add = add};
