// Sums of integer tiles, each in the narrowest lanes that one tile cannot overflow.
#include "cpu/vector/vector.h"

#define TRUTH(x, y, ...) (GR_ELEMENT(x, y, 0) != 0)

GR_DEFINE_ADD_INTEGERS(add_bool, uint8_t, uint16_t, TRUTH)
GR_DEFINE_ADD_INTEGERS(add_int8, int8_t, int32_t, GR_ELEMENT)
GR_DEFINE_ADD_INTEGERS(add_uint8, uint8_t, int32_t, GR_ELEMENT)
GR_DEFINE_ADD_INTEGERS(add_int16, int16_t, int32_t, GR_ELEMENT)
GR_DEFINE_ADD_INTEGERS(add_uint16, uint16_t, int32_t, GR_ELEMENT)
GR_DEFINE_ADD_INTEGERS(add_int32, int32_t, int64_t, GR_ELEMENT)
GR_DEFINE_ADD_INTEGERS(add_uint32, uint32_t, int64_t, GR_ELEMENT)

#define UPPER_HALF(x, y, ...) (int64_t)(GR_ELEMENT(x, y, 0) >> 32)
#define LOWER_HALF(x, y, ...) (int64_t)(GR_ELEMENT(x, y, 0) & 0xFFFFFFFF)

GR_DEFINE_TILE_REDUCTION(sum_int64, int64_t, int64_t, sum, 2, UPPER_HALF, LOWER_HALF)
GR_DEFINE_TILE_REDUCTION(sum_uint64, uint64_t, int64_t, sum, 2, UPPER_HALF, LOWER_HALF)

static void add_halves(gr_lanes *lanes, const gr_tile *tile) {
    int64_t upper[GR_LANE_ROOM];
    int64_t lower[GR_LANE_ROOM];
    if (tile->x_type == GR_INT64)
        sum_int64(tile, upper, lower);
    else
        sum_uint64(tile, upper, lower);
    const int count = gr_tile_lanes(tile);
    GR_SIMD
    for (int i = 0; i < count; i++)
        gr_add_to_lane(lanes, i,
                       gr_wide_add(gr_wide_shifted(upper[i], 32), gr_wide_shifted(lower[i], 0)));
}

void GR_FOR_ISA(gr_add_integers)(gr_lanes *lanes, const gr_tile *tile) {
    static gr_add_tile *const by_type[] = {add_bool,  add_int8,   add_uint8,  add_int16, add_uint16,
                                           add_int32, add_uint32, add_halves, add_halves};
    by_type[tile->x_type](lanes, tile);
}

void GR_FOR_ISA(gr_count_kept)(gr_lanes *lanes, const gr_tile *tile) {
    uint16_t kept[GR_LANES];
    add_bool_sum(tile, kept, NULL);
    const int count = gr_tile_lanes(tile);
    GR_SIMD
    for (int i = 0; i < count; i++)
        lanes->count[i] += kept[i];
}
