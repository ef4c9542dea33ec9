// Sums the products of integers modulo 2^64. Factors of unlike types come as 64-bit integers.
#include "cpu/vector/results.h"

GR_INLINE void add_to_lane(gr_lanes *lanes, int lane, int64_t sum) {
    lanes->word[0][lane] += (uint64_t)sum;
}

#define BOTH(x, y, ...) (((x) != 0) & ((y) != 0))
#define SMALL_PRODUCT(x, y, ...) ((int32_t)((x) * (y)))
#define PRODUCT(x, y, ...) ((uint64_t)(x) * (uint64_t)(y))

GR_DEFINE_ADD_INTEGERS(add_bool, uint8_t, uint16_t, BOTH, add_to_lane)
GR_DEFINE_ADD_INTEGERS(add_int8, int8_t, int32_t, SMALL_PRODUCT, add_to_lane)
GR_DEFINE_ADD_INTEGERS(add_uint8, uint8_t, int32_t, SMALL_PRODUCT, add_to_lane)
GR_DEFINE_ADD_INTEGERS(add_int16, int16_t, int64_t, SMALL_PRODUCT, add_to_lane)
GR_DEFINE_ADD_INTEGERS(add_uint16, uint16_t, uint64_t, PRODUCT, add_to_lane)
GR_DEFINE_ADD_INTEGERS(add_int32, int32_t, uint64_t, PRODUCT, add_to_lane)
GR_DEFINE_ADD_INTEGERS(add_uint32, uint32_t, uint64_t, PRODUCT, add_to_lane)
GR_DEFINE_ADD_INTEGERS(add_64bit, uint64_t, uint64_t, PRODUCT, add_to_lane)

static void add(gr_lanes *lanes, const gr_tile *tile) {
    static gr_add_tile *const by_type[GR_TYPES] = {
        [GR_BOOL] = add_bool,     [GR_INT8] = add_int8,     [GR_UINT8] = add_uint8,
        [GR_INT16] = add_int16,   [GR_UINT16] = add_uint16, [GR_INT32] = add_int32,
        [GR_UINT32] = add_uint32, [GR_INT64] = add_64bit,   [GR_UINT64] = add_64bit};
    by_type[tile->x_type](lanes, tile);
}

static int round_lanes(const gr_rounding *wanted, const gr_lanes *lanes) {
    return GR_FOR_ISA(gr_store_integers)(wanted, lanes->word[0]);
}

const gr_accumulator_loops GR_FOR_ISA(gr_integer_dot_loops) = {.add = add,
                                                               .round_lanes = round_lanes};
