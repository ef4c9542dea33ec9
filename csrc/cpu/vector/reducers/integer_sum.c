// Sums tiles of integers, each type in the narrowest vector elements that one tile cannot overflow.
#include "cpu/vector/enclosures.h"
#include "cpu/vector/results.h"
#include "numeric/squares.h"

GR_INLINE void add_wide(gr_lanes *lanes, int lane, gr_wide value) {
    const gr_wide sum =
        gr_wide_add(gr_wide_of(lanes->word[0][lane], (int64_t)lanes->word[1][lane]), value);
    lanes->word[0][lane] = sum.low;
    lanes->word[1][lane] = (uint64_t)sum.high;
}

GR_INLINE void add_integer(gr_lanes *lanes, int lane, int64_t value) {
    add_wide(lanes, lane, gr_wide_shifted(value, 0));
}

GR_DEFINE_ADD_INTEGERS(add_bool, uint8_t, uint16_t, GR_TRUTH, add_integer)
GR_DEFINE_ADD_INTEGERS(add_int8, int8_t, int32_t, GR_ELEMENT, add_integer)
GR_DEFINE_ADD_INTEGERS(add_uint8, uint8_t, int32_t, GR_ELEMENT, add_integer)
GR_DEFINE_ADD_INTEGERS(add_int16, int16_t, int32_t, GR_ELEMENT, add_integer)
GR_DEFINE_ADD_INTEGERS(add_uint16, uint16_t, int32_t, GR_ELEMENT, add_integer)
GR_DEFINE_ADD_INTEGERS(add_int32, int32_t, int64_t, GR_ELEMENT, add_integer)
GR_DEFINE_ADD_INTEGERS(add_uint32, uint32_t, int64_t, GR_ELEMENT, add_integer)

#define UPPER_HALF(x, y, ...) (int64_t)(GR_ELEMENT(x, y, 0) >> 32)
#define LOWER_HALF(x, y, ...) (int64_t)(GR_ELEMENT(x, y, 0) & 0xFFFFFFFF)

GR_DEFINE_TILE_REDUCTION(sum_int64, int64_t, int64_t, sum, 2, UPPER_HALF, LOWER_HALF)
GR_DEFINE_TILE_REDUCTION(sum_uint64, uint64_t, int64_t, sum, 2, UPPER_HALF, LOWER_HALF)

static void add_halves(gr_lanes *lanes, const gr_tile *tile) {
    GR_SCRATCH(int64_t, upper, tile);
    int64_t *lower = upper + GR_LANE_ROOM;
    if (tile->x_type == GR_INT64)
        sum_int64(tile, upper, lower);
    else
        sum_uint64(tile, upper, lower);
    const int count = gr_tile_lanes(tile);
    GR_SIMD
    for (int i = 0; i < count; i++)
        add_wide(lanes, i,
                 gr_wide_add(gr_wide_shifted(upper[i], 32), gr_wide_shifted(lower[i], 0)));
}

static void add(gr_lanes *lanes, const gr_tile *tile) {
    static gr_add_tile *const by_type[GR_TYPES] = {
        [GR_BOOL] = add_bool,     [GR_INT8] = add_int8,     [GR_UINT8] = add_uint8,
        [GR_INT16] = add_int16,   [GR_UINT16] = add_uint16, [GR_INT32] = add_int32,
        [GR_UINT32] = add_uint32, [GR_INT64] = add_halves,  [GR_UINT64] = add_halves};
    by_type[tile->x_type](lanes, tile);
}

// Not all vector units convert 64-bit integers, so the sum goes into the bits of a large double.
GR_INLINE gr_result round_quotient(gr_wide sum, double divisor) {
    const double value = gr_double_of_bits(gr_bits_of_double(0x1.8p52) + sum.low) - 0x1.8p52;
    return gr_result_of(gr_bits_of_double(value / divisor), gr_fits_double(sum) & (divisor != 0));
}

GR_INLINE gr_wide sum_of(const gr_lanes *lanes, int lane) {
    return gr_wide_of(lanes->word[0][lane], (int64_t)lanes->word[1][lane]);
}

// A slab's sum is below 2^95, so its high word fits 32 bits.
GR_INLINE gr_enclosure enclose(gr_wide sum) {
    const gr_pair64 halves = gr_halves_of_integer(false, sum.low);
    const double high = gr_halves_of_integer(true, (uint64_t)sum.high << 32).high * 0x1p32;
    return gr_enclosure_add(gr_enclosure_of_sum(high, halves.high, 0), halves.low);
}

static bool all_fit(gr_type type, const gr_lanes *lanes, int count) {
    uint64_t misfits = 0;
    for (int i = 0; i < count; i++)
        misfits |= !gr_wide_fits(type, sum_of(lanes, i));
    return misfits == 0;
}

static int round_lanes(const gr_rounding *wanted, const gr_lanes *lanes) {
    const gr_type type = wanted->recipe->result_type;
    if (type == GR_BOOL || wanted->recipe->has_initial ||
        (wanted->recipe->overflow && !all_fit(type, lanes, wanted->count)))
        return 0;
    if (!gr_is_real(type))
        return GR_FOR_ISA(gr_store_integers)(wanted, lanes->word[0]);
    if (type == GR_FLOAT64 && wanted->finalizer == GR_MEAN && gr_fits_double(sum_of(lanes, 0))) {
        GR_ROUND_EACH(wanted, i, round_quotient(sum_of(lanes, i), lanes->count[i]));
        if (GR_FOR_ISA(gr_store_reals)(wanted) == wanted->count)
            return wanted->count;
    }
    GR_SCRATCH(gr_enclosures, sums, wanted);
    const int count = wanted->count;
    GR_SIMD
    for (int i = 0; i < count; i++)
        gr_set_enclosure(sums, i, enclose(sum_of(lanes, i)));
    return GR_FOR_ISA(gr_round_sums)(wanted, sums, lanes->count);
}

const gr_reducer_loops GR_FOR_ISA(gr_integer_sum_loops) = {.add = add, .round_lanes = round_lanes};
