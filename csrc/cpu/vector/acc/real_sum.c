// This is the first pass of a sum over float32 and float64 tiles.
//
// A tile is first summed with plain double additions. Its terms have at most 27 significant bits (a
// float64 is split in two), so those additions are nearly always exact, and the processor's inexact
// flag proves it. A float32 tile that raised the flag is tried again, with its small terms apart.
// Any other is added element by element into enclosures.
#include "cpu/vector/enclosures.h"
#include "numeric/float_mode.h"

GR_INLINE double upper_half(double x) {
    return gr_double_of_bits(gr_bits_of_double(x) & ~(((uint64_t)1 << 27) - 1));
}

#define UPPER_HALF(x, y, ...) upper_half(GR_ELEMENT(x, y, 0))
#define LOWER_HALF(x, y, ...) (GR_ELEMENT(x, y, 0) - upper_half(x))

GR_DEFINE_TILE_REDUCTION(sum_float32, float, double, sum, 1, GR_ELEMENT, GR_ELEMENT)
GR_DEFINE_TILE_REDUCTION(sum_float64, double, double, sum, 2, UPPER_HALF, LOWER_HALF)

// Returns x if it is on the wanted side of the limit, and otherwise 0. A mask vectorises where a
// choice does not.
GR_INLINE float if_sized(float x, float limit, bool large) {
    const uint32_t is_large = 0 - (uint32_t)(fabsf(x) >= limit);
    return gr_float_of_bits(gr_bits_of_float(x) & (large ? is_large : ~is_large));
}

#define LIMIT(tile, lane) ((const float *)(tile).of_lanes)[lane]
#define IF_LARGE(x, y, tile, lane, ...) if_sized(GR_ELEMENT(x, y, 0), LIMIT(tile, lane), true)
#define IF_SMALL(x, y, tile, lane, ...) if_sized(GR_ELEMENT(x, y, 0), LIMIT(tile, lane), false)
GR_DEFINE_TILE_REDUCTION(sum_by_size, float, double, sum, 2, IF_LARGE, IF_SMALL)

// Squares and other computed terms often span more binades than one exact sum can, but seldom more
// than two can. `large` starts as the rounded sums, which say where to part them.
static bool sum_in_two_parts(const gr_tile *tile, double *large, double *small, float *limits) {
    const int count = gr_tile_lanes(tile);
    GR_SIMD
    for (int i = 0; i < count; i++)
        limits[i] = (float)(fabs(large[i]) * 0x1p-26);
    gr_tile parted = *tile;
    parted.of_lanes = limits;
    parted.x_ahead = 0;
    gr_clear_inexact();
    sum_by_size(&parted, large, small);
    return !gr_inexact_raised();
}

GR_INLINE void add_float32(gr_enclosures *sums, int i, double x, double y, double shift) {
    (void)y, (void)shift;
    gr_set_enclosure(sums, i, gr_enclosure_add(gr_get_enclosure(sums, i), x));
}

GR_INLINE void add_float64(gr_enclosures *sums, int i, double x, double y, double shift) {
    gr_enclosure value = gr_enclosure_of_double(x);
    add_float32(sums, i, value.head, y, shift);
    sums->error_bound[i] += value.error_bound;
}

GR_DEFINE_COLUMN_STEPS(add_each_float32, gr_enclosures, float, add_float32)
GR_DEFINE_COLUMN_STEPS(add_each_float64, gr_enclosures, double, add_float64)

// An infinite upper half may come from a NaN whose payload is all in its lower half.
static bool any_huge(const double *upper, int count) {
    int64_t huge = 0;
    GR_SIMD_REDUCE(+, huge)
    for (int i = 0; i < count; i++)
        huge += fabs(upper[i]) > GR_LARGEST_HEAD;
    return huge != 0;
}

void GR_FOR_ISA(gr_add_reals)(gr_lanes *lanes, const gr_tile *tile) {
    gr_enclosures *sums = &lanes->first;
    const int count = gr_tile_lanes(tile);
    const bool split = tile->x_type == GR_FLOAT64;
    GR_SCRATCH(double, upper, tile);
    double *lower = upper + GR_LANE_ROOM;

    gr_clear_inexact();
    if (split)
        sum_float64(tile, upper, lower);
    else
        sum_float32(tile, upper, NULL);

    const bool is_exact = !gr_inexact_raised();
    if (!is_exact && !split &&
        sum_in_two_parts(tile, upper, lower, (float *)(lower + GR_LANE_ROOM))) {
        GR_SIMD
        for (int i = 0; i < count; i++)
            gr_set_enclosure(
                sums, i,
                gr_enclosure_add(gr_enclosure_add(gr_get_enclosure(sums, i), upper[i]), lower[i]));
    } else if (!is_exact || (split && any_huge(upper, count))) {
        GR_FOR_ISA(gr_add_enclosures)(sums, tile, lanes->shift,
                                      split ? add_each_float64 : add_each_float32);
    } else if (split) {
        GR_SIMD
        for (int i = 0; i < count; i++) {
            gr_pair sum = gr_two_sum(upper[i], lower[i]);
            gr_merge_enclosure(sums, i, gr_enclosure_of(sum.high, sum.low, 0));
        }
    } else {
        GR_SIMD
        for (int i = 0; i < count; i++)
            gr_set_enclosure(sums, i, gr_enclosure_add(gr_get_enclosure(sums, i), upper[i]));
    }
}

GR_INLINE bool round_sums(gr_finish finish, const double *sums, int count, int steps,
                          float *results) {
    int64_t unproved = 0;
    GR_SIMD_REDUCE(+, unproved)
    for (int i = 0; i < count; i++) {
        gr_result result = gr_quick_float32(finish, gr_enclosure_of(sums[i], 0, 0), steps);
        results[i] = gr_float_of_bits((uint32_t)result.bits);
        unproved += !result.proved;
    }
    return unproved == 0;
}

static bool round_tile(const gr_tile *tile, float *results) {
    const int count = gr_tile_lanes(tile);
    const int steps = gr_tile_steps(tile);
    GR_SCRATCH(double, sums, tile);
    gr_clear_inexact();
    sum_float32(tile, sums, NULL);
    return !gr_inexact_raised() &&
           (tile->recipe->finish[0] == GR_MEAN ? round_sums(GR_MEAN, sums, count, steps, results)
                                               : round_sums(GR_TOTAL, sums, count, steps, results));
}

GR_INLINE int round_lanes(gr_finish finish, gr_type type, const gr_lanes *lanes, int count,
                          void *results, uint8_t *proved) {
    // A mark is as wide as the doubles that it is computed from: bytes would stretch the whole
    // loop's vectors.
    int64_t marks[GR_LANES];
    GR_SIMD
    for (int i = 0; i < count; i++) {
        gr_enclosure sum = gr_get_enclosure(&lanes->first, i);
        gr_result result = type == GR_FLOAT32 ? gr_quick_float32(finish, sum, lanes->count[i])
                                              : gr_quick_float64(finish, sum, lanes->count[i]);
        if (type == GR_FLOAT32)
            ((uint32_t *)results)[i] = (uint32_t)result.bits;
        else
            ((uint64_t *)results)[i] = result.bits;
        marks[i] = result.proved;
    }
    int done = 0;
    GR_SIMD_REDUCE(+, done)
    for (int i = 0; i < count; i++) {
        proved[i] = (uint8_t)marks[i];
        done += (int)marks[i];
    }
    return done;
}

static int round_quickly(const gr_recipe *recipe, const gr_lanes *lanes, int count, void *results,
                         uint8_t *proved) {
    bool mean = recipe->finish[0] == GR_MEAN;
    if (recipe->result_type == GR_FLOAT32)
        return mean ? round_lanes(GR_MEAN, GR_FLOAT32, lanes, count, results, proved)
                    : round_lanes(GR_TOTAL, GR_FLOAT32, lanes, count, results, proved);
    if (recipe->result_type == GR_FLOAT64)
        return mean ? round_lanes(GR_MEAN, GR_FLOAT64, lanes, count, results, proved)
                    : round_lanes(GR_TOTAL, GR_FLOAT64, lanes, count, results, proved);
    memset(proved, 0, (size_t)count);
    return 0;
}

const gr_accumulator_loops GR_FOR_ISA(gr_real_sum_loops) = {
    .add = GR_FOR_ISA(gr_add_reals), .round_lanes = round_quickly, .round_tile = round_tile};
