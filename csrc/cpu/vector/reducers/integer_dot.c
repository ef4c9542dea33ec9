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

// A negative number gives one less than its magnitude.
#define SIGNED_X(x, y, ...) ((x) ^ -(GR_ELEMENT(x, y, 0) < 0))
#define SIGNED_Y(x, y, ...) SIGNED_X(y, x, 0)
#define UNSIGNED_Y(x, y, ...) GR_ELEMENT(y, x, 0)

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define DEFINE_MEASURE(name, Element, Word, of_x, of_y)                                            \
    GR_DEFINE_TILE_REDUCTION(name##_magnitudes, Element, Word, or, 2, of_x, of_y)                  \
    static void name(gr_lanes *lanes, const gr_tile *tile) {                                       \
        GR_SCRATCH(Word, xs, tile);                                                                \
        Word *ys = xs + GR_LANE_ROOM;                                                              \
        name##_magnitudes(tile, xs, ys);                                                           \
        for (int i = 0, count = gr_tile_lanes(tile); i < count; i++) {                             \
            const uint64_t bits = gr_bits_of_products(xs[i], ys[i]);                               \
            lanes->word[1][i] = bits > lanes->word[1][i] ? bits : lanes->word[1][i];               \
        }                                                                                          \
    }
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_MEASURE(measure_int32, int32_t, uint32_t, SIGNED_X, SIGNED_Y)
DEFINE_MEASURE(measure_uint32, uint32_t, uint32_t, GR_ELEMENT, UNSIGNED_Y)
DEFINE_MEASURE(measure_int64, int64_t, uint64_t, SIGNED_X, SIGNED_Y)
DEFINE_MEASURE(measure_uint64, uint64_t, uint64_t, GR_ELEMENT, UNSIGNED_Y)

static void add(gr_lanes *lanes, const gr_tile *tile) {
    static gr_add_tile *const by_type[GR_TYPES] = {
        [GR_BOOL] = add_bool,     [GR_INT8] = add_int8,     [GR_UINT8] = add_uint8,
        [GR_INT16] = add_int16,   [GR_UINT16] = add_uint16, [GR_INT32] = add_int32,
        [GR_UINT32] = add_uint32, [GR_INT64] = add_64bit,   [GR_UINT64] = add_64bit};
    static gr_add_tile *const measure[GR_TYPES] = {[GR_INT32] = measure_int32,
                                                   [GR_UINT32] = measure_uint32,
                                                   [GR_INT64] = measure_int64,
                                                   [GR_UINT64] = measure_uint64};
    by_type[tile->x_type](lanes, tile);
    if (!tile->recipe->overflow)
        return;
    // The tile is in the cache by now, so its second reading needs no prefetches.
    gr_tile cached = *tile;
    cached.x_ahead = cached.y_ahead = 0;
    measure[tile->x_type](lanes, &cached);
}

static int round_lanes(const gr_rounding *wanted, const gr_lanes *lanes) {
    const gr_recipe *recipe = wanted->recipe;
    for (int i = 0; recipe->overflow && i < wanted->count; i++)
        if ((int)lanes->word[1][i] > recipe->product_bits)
            return 0;
    return GR_FOR_ISA(gr_store_integers)(wanted, lanes->word[0]);
}

const gr_reducer_loops GR_FOR_ISA(gr_integer_dot_loops) = {.add = add, .round_lanes = round_lanes};
