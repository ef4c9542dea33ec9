// This is the first pass of a sum over float32 and float64 tiles.
//
// A tile is first summed with plain double additions. Its terms have at most 27 significant bits (a
// float64 is split in two), so those additions are nearly always exact, and the processor's inexact
// flag proves it. A float32 tile that raised the flag is tried again, with its small terms apart.
// Any other is added element by element into enclosures.
#include "cpu/vector/enclosures.h"
#include "cpu/vector/results.h"
#include "numeric/algebra.h"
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
// than two can. `large` starts as the rounded sums, which say where to part them. Two elements
// stand in for a sum that has cancelled.
static bool sum_in_two_parts(const gr_tile *tile, double *large, double *small, float *limits) {
    const int count = gr_tile_lanes(tile);
    const int64_t across = tile->by_rows ? tile->x_pitch / (int64_t)sizeof(float) : 1;
    const float *first = GR_ROW(float, tile, x, 0);
    const float *second = gr_tile_steps(tile) < 2 ? first
                          : tile->by_rows         ? first + 1
                                                  : GR_ROW(float, tile, x, 1);
    for (int i = 0; i < count; i++) {
        const float sum = (float)fabs(large[i]);
        const float two = fabsf(first[i * across]) + fabsf(second[i * across]);
        limits[i] = (sum > two ? sum : two) * 0x1p-26F;
    }
    gr_tile parted = *tile;
    parted.of_lanes = limits;
    parted.x_ahead = 0;
    gr_clear_inexact();
    sum_by_size(&parted, large, small);
    return !gr_inexact_raised();
}

GR_INLINE gr_enclosure with_float32(gr_enclosure sum, double x, double y) {
    (void)y;
    return gr_enclosure_add(sum, x);
}

GR_INLINE gr_enclosure with_float64(gr_enclosure sum, double x, double y) {
    const gr_enclosure value = gr_enclosure_of_double(x);
    sum.error_bound += value.error_bound;
    return with_float32(sum, value.head, y);
}

#define ADD_TO_COLUMN(with, sums, i, x, y)                                                         \
    gr_set_enclosure(sums, i, with(gr_get_enclosure(sums, i), x, y))
#define ADD_FLOAT32(sums, i, x, y, shift)                                                          \
    ((void)(shift), ADD_TO_COLUMN(with_float32, sums, i, x, y))
#define ADD_FLOAT64(sums, i, x, y, shift)                                                          \
    ((void)(shift), ADD_TO_COLUMN(with_float64, sums, i, x, y))
GR_DEFINE_COLUMN_STEPS(add_columns_of_float32, gr_enclosures, float, ADD_FLOAT32)
GR_DEFINE_COLUMN_STEPS(add_columns_of_float64, gr_enclosures, double, ADD_FLOAT64)
GR_DEFINE_ROW_STEPS(sum_rows_of_float32, float, with_float32, gr_enclosure_merge)
GR_DEFINE_ROW_STEPS(sum_rows_of_float64, double, with_float64, gr_enclosure_merge)

static void add_each(gr_enclosures *sums, const gr_tile *tile, const double *shift) {
    const bool is_wide = tile->x_type == GR_FLOAT64;
    if (!tile->by_rows) {
        (is_wide ? add_columns_of_float64 : add_columns_of_float32)(sums, tile, shift);
        return;
    }
    GR_SCRATCH(gr_enclosures, of_rows, tile);
    (is_wide ? sum_rows_of_float64 : sum_rows_of_float32)(of_rows, tile);
    const int rows = tile->rows;
    GR_SIMD
    for (int i = 0; i < rows; i++)
        gr_merge_enclosure(sums, i, gr_get_enclosure(of_rows, i));
}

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
        add_each(sums, tile, lanes->shift);
    } else if (split) {
        GR_SIMD
        for (int i = 0; i < count; i++) {
            gr_pair64 sum = gr_two_sum64(upper[i], lower[i]);
            gr_merge_enclosure(sums, i, gr_enclosure_of(sum.high, sum.low, 0));
        }
    } else {
        GR_SIMD
        for (int i = 0; i < count; i++)
            gr_set_enclosure(sums, i, gr_enclosure_add(gr_get_enclosure(sums, i), upper[i]));
    }
}

GR_INLINE bool round_to_float32(gr_finalizer finalizer, const double *sums, int count, int steps,
                                float *results) {
    int64_t unproved = 0;
    GR_SIMD_REDUCE(+, unproved)
    for (int i = 0; i < count; i++) {
        gr_result result = gr_quick_float32(finalizer, gr_enclosure_of(sums[i], 0, 0), steps);
        results[i] = gr_float_of_bits((uint32_t)result.bits);
        unproved += !result.proved;
    }
    return unproved == 0;
}

// The first two elements need no running sum. An overflow leaves something that is not finite.
#define DEFINE_SUM_FEW(name, Element)                                                              \
    static void name(gr_enclosures *restrict sums, const gr_tile *given) {                         \
        const gr_tile tile = *given;                                                               \
        GR_SIMD                                                                                    \
        for (int i = 0; i < tile.width; i++)                                                       \
            gr_set_enclosure(sums, i,                                                              \
                             gr_enclosure_of_sum(GR_ROW(Element, &tile, x, 0)[i],                  \
                                                 GR_ROW(Element, &tile, x, 1)[i], 0));             \
        for (int row = 2; row < tile.rows; row++) {                                                \
            GR_SIMD                                                                                \
            for (int i = 0; i < tile.width; i++)                                                   \
                ADD_TO_COLUMN(with_float32, sums, i, GR_ROW(Element, &tile, x, row)[i], 0);        \
        }                                                                                          \
    }

DEFINE_SUM_FEW(sum_few_float32, float)
DEFINE_SUM_FEW(sum_few_float64, double)

GR_INLINE int round_equal_sums(const gr_rounding *wanted, gr_finalizer finalizer,
                               const gr_enclosures *sums, int steps) {
    if (wanted->recipe->result_type == GR_FLOAT64)
        GR_ROUND_EACH(wanted, i, gr_quick_float64(finalizer, gr_get_enclosure(sums, i), steps));
    else
        GR_ROUND_EACH_NARROW(wanted, narrow, i,
                             gr_quick_narrow(narrow, finalizer, gr_get_enclosure(sums, i), steps));
    return GR_FOR_ISA(gr_store_reals)(wanted);
}

// Columns of very few rows are enclosed at less cost than trying anything else first.
static int round_few_rows(const gr_rounding *wanted, const gr_tile *tile) {
    const bool is_wide = tile->x_type == GR_FLOAT64;
    if (tile->by_rows || tile->rows < 2 || tile->rows > (is_wide ? 5 : 8))
        return 0;
    GR_SCRATCH(gr_enclosures, sums, tile);
    (is_wide ? sum_few_float64 : sum_few_float32)(sums, tile);
    return wanted->finalizer == GR_MEAN ? round_equal_sums(wanted, GR_MEAN, sums, tile->rows)
                                        : round_equal_sums(wanted, GR_TOTAL, sums, tile->rows);
}

static int round_tile(const gr_rounding *wanted, const gr_tile *tile) {
    const gr_type type = wanted->recipe->result_type;
    if (wanted->recipe->has_initial)
        return 0;
    if (tile->x_type != GR_FLOAT32 || type == GR_FLOAT64)
        return round_few_rows(wanted, tile);
    const int count = wanted->count;
    const int steps = gr_tile_steps(tile);
    const bool is_mean = wanted->finalizer == GR_MEAN;
    GR_SCRATCH(double, sums, tile);
    gr_clear_inexact();
    sum_float32(tile, sums, NULL);
    if (gr_inexact_raised())
        return round_few_rows(wanted, tile);
    if (type == GR_FLOAT32)
        return count * (is_mean ? round_to_float32(GR_MEAN, sums, count, steps, wanted->results)
                                : round_to_float32(GR_TOTAL, sums, count, steps, wanted->results));
    if (is_mean)
        GR_ROUND_EACH_NARROW(wanted, narrow, i,
                             gr_round_near(narrow, (sums[i] + 0.0) / steps, true));
    else
        GR_ROUND_EACH_NARROW(wanted, narrow, i, gr_round_near(narrow, sums[i] + 0.0, true));
    return GR_FOR_ISA(gr_store_reals)(wanted);
}

enum { MOST_DISTILLED_STEPS = 64, DISTILLED_LANES = 64, MOST_DISTILLATIONS = 8 };

typedef struct {
    gr_enclosures sums;
    double parts[MOST_DISTILLED_STEPS][DISTILLED_LANES];
} distillation;

// Moves the sum of each lane into its last part, and leaves the rounding errors in the others. So
// the exact sum stays the same, and the parts that cancel shrink by some 50 bits.
static void distil(distillation *self, int steps) {
    for (int step = 1; step < steps; step++) {
        GR_SIMD
        for (int i = 0; i < DISTILLED_LANES; i++) {
            const gr_pair64 pair = gr_two_sum64(self->parts[step - 1][i], self->parts[step][i]);
            self->parts[step - 1][i] = pair.low;
            self->parts[step][i] = pair.high;
        }
    }
}

// Encloses the parts as the sums from `first` on. Returns whether all of those are tight enough
// for a float64, or else for a float32.
static bool enclose_parts(distillation *self, int steps, int first, bool is_wide) {
    gr_enclosures *sums = &self->sums;
    for (int i = 0; i < DISTILLED_LANES; i++)
        gr_set_enclosure(sums, first + i, gr_enclosure_of(self->parts[0][i], 0, 0));
    for (int step = 1; step < steps; step++) {
        GR_SIMD
        for (int i = 0; i < DISTILLED_LANES; i++)
            ADD_TO_COLUMN(with_float32, sums, first + i, self->parts[step][i], 0);
    }
    int64_t loose = 0;
    GR_SIMD_REDUCE(+, loose)
    for (int i = first; i < first + DISTILLED_LANES; i++) {
        const gr_enclosure sum = gr_get_enclosure(sums, i);
        const gr_result result = is_wide ? gr_quick_float64(GR_TOTAL, sum, steps)
                                         : gr_quick_narrow(GR_FLOAT32, GR_TOTAL, sum, steps);
        loose += (sum.error_bound > 0) & !result.proved;
    }
    return loose == 0;
}

// Short sums that cancel are distilled side by side, at far less cost than the exact pass. An
// overflow leaves something that is not finite, which proves nothing.
static int round_cancelled(const gr_rounding *wanted, const gr_tile *tile) {
    const int steps = gr_tile_steps(tile);
    if (steps > MOST_DISTILLED_STEPS || wanted->recipe->has_initial)
        return 0;
    GR_SCRATCH(distillation, self, tile);
    const int size = gr_type_size(tile->x_type);
    const int64_t across = tile->by_rows ? tile->x_pitch : size;
    const int64_t along = tile->by_rows ? size : tile->x_pitch;
    for (int first = 0; first < wanted->count; first += DISTILLED_LANES) {
        const int lanes = (int)gr_min(DISTILLED_LANES, wanted->count - first);
        if (lanes < DISTILLED_LANES)
            memset(self->parts, 0, (size_t)steps * sizeof *self->parts);
        for (int step = 0; step < steps; step++) {
            const char *x = tile->x + first * across + step * along;
            for (int i = 0; i < lanes; i++, x += across)
                self->parts[step][i] = size == 4 ? *(const float *)x : *(const double *)x;
        }
        for (int done = 0; done < MOST_DISTILLATIONS; done += 2) {
            distil(self, steps);
            distil(self, steps);
            if (enclose_parts(self, steps, first, wanted->recipe->result_type == GR_FLOAT64))
                break;
        }
    }
    return wanted->finalizer == GR_MEAN ? round_equal_sums(wanted, GR_MEAN, &self->sums, steps)
                                        : round_equal_sums(wanted, GR_TOTAL, &self->sums, steps);
}

GR_INLINE int round_sums(const gr_rounding *wanted, gr_finalizer finalizer,
                         const gr_enclosures *sums, const int32_t *counts) {
    const gr_type type = wanted->recipe->result_type;
    if (type == GR_FLOAT64)
        GR_ROUND_EACH(wanted, i, gr_quick_float64(finalizer, gr_get_enclosure(sums, i), counts[i]));
    else
        GR_ROUND_EACH_NARROW(
            wanted, narrow, i,
            gr_quick_narrow(narrow, finalizer, gr_get_enclosure(sums, i), counts[i]));
    return GR_FOR_ISA(gr_store_reals)(wanted);
}

int GR_FOR_ISA(gr_round_sums)(const gr_rounding *wanted, const gr_enclosures *sums,
                              const int32_t *counts) {
    return wanted->finalizer == GR_MEAN ? round_sums(wanted, GR_MEAN, sums, counts)
                                        : round_sums(wanted, GR_TOTAL, sums, counts);
}

static int round_lanes(const gr_rounding *wanted, const gr_lanes *lanes) {
    if (!wanted->recipe->has_initial)
        return GR_FOR_ISA(gr_round_sums)(wanted, &lanes->first, lanes->count);
    const gr_enclosure initial =
        gr_enclosure_with_initial(wanted->recipe, gr_enclosure_of(0, 0, 0));
    GR_SCRATCH(gr_enclosures, sums, wanted);
    const int count = wanted->count;
    GR_SIMD
    for (int i = 0; i < count; i++)
        gr_set_enclosure(sums, i, gr_enclosure_merge(gr_get_enclosure(&lanes->first, i), initial));
    return GR_FOR_ISA(gr_round_sums)(wanted, sums, lanes->count);
}

const gr_reducer_loops GR_FOR_ISA(gr_real_sum_loops) = {.add = GR_FOR_ISA(gr_add_reals),
                                                        .round_lanes = round_lanes,
                                                        .round_tile = round_tile,
                                                        .round_cancelled = round_cancelled};
