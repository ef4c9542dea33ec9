// Sums squares with no rounding at all, as a state needs them. Each square is cut at a few fixed
// places below its lane's largest, and the pieces of one level sum exactly. A lane whose smallest
// element reaches below the last level is left unproved.
#include "cpu/vector/enclosures.h"

enum { ROW_COLUMNS = 32, STRIP_COLUMNS = 64 };

typedef struct {
    double sum[GR_LEVELS][GR_LANE_ROOM];
    double error_bound[GR_LANE_ROOM];
} levels;

#define LARGEST(x, y, ...) (GR_ELEMENT(x, y, 0) << 1)
#define SMALLEST(x, y, ...) (0 - (GR_ELEMENT(x, y, 0) << 1))

GR_DEFINE_TILE_REDUCTION(range_of_float32, uint32_t, uint32_t, max, 2, LARGEST, SMALLEST)

typedef struct {
    double largest[GR_LANE_ROOM], below_smallest[GR_LANE_ROOM];
} ranges;

// This works in doubles, since not every vector unit has a maximum of 64-bit integers. Just below a
// zero lies a NaN, which the minimum passes over.
GR_INLINE void widen_range(ranges *all, int i, double x, double y, double shift) {
    (void)y, (void)shift;
    const double magnitude = fabs(x);
    const double below = gr_double_of_bits(gr_bits_of_double(magnitude) - 1);
    const double largest = magnitude > all->largest[i] ? magnitude : all->largest[i];
    all->largest[i] = isnan(magnitude) ? magnitude : largest;
    all->below_smallest[i] = below < all->below_smallest[i] ? below : all->below_smallest[i];
}

GR_DEFINE_COLUMN_STEPS(range_of_float64, ranges, double, widen_range)

// Returns what `sum` has no bits for. A level's sum starts from a bias that fixes its last place.
GR_INLINE double add_and_leave(double *sum, double value) {
    const double before = *sum;
    *sum = before + value;
    return value - (*sum - before);
}

GR_INLINE void add_band(levels *restrict all, const gr_tile *tile, bool wide, int row, int depth,
                        int start) {
    const gr_tile band = *tile;
    const int end = start + STRIP_COLUMNS < band.width ? start + STRIP_COLUMNS : band.width;
    // This tile is in the cache by now, which leaves memory free to bring the next.
    const int64_t size = wide ? sizeof(double) : sizeof(float);
    for (int down = 0; down < depth; down++)
        gr_prefetch(GR_ROW(char, &band, x, row + down) + start * size, band.rows * band.x_pitch,
                    (end - start) * size, false);
    GR_SIMD
    for (int i = start; i < end; i++) {
        GR_PRAGMA(GCC unroll 4)
        for (int down = 0; down < depth; down++) {
            const double x = wide ? GR_ROW(double, &band, x, row + down)[i]
                                  : GR_ROW(float, &band, x, row + down)[i];
            const double square = x * x;
            const double rest =
                add_and_leave(&all->sum[1][i], add_and_leave(&all->sum[0][i], square));
            if (wide) {
                const double error = add_and_leave(&all->sum[1][i], fma(x, x, -square));
                const double last = add_and_leave(&all->sum[2][i], rest);
                all->sum[3][i] += last + add_and_leave(&all->sum[2][i], error);
            } else {
                all->sum[2][i] += rest;
            }
        }
    }
}

GR_INLINE double binade_of(double value) {
    return gr_double_of_bits(gr_bits_of_double(value) >> 52 << 52);
}

typedef struct {
    levels all;
    union {
        uint32_t narrow[2][GR_LANE_ROOM];
        ranges wide;
    } range;
    double bias[GR_LANE_ROOM], largest[GR_LANE_ROOM];
} workings;

GR_INLINE void sum_levels(workings *restrict work, const gr_tile *columns, bool wide) {
    levels *all = &work->all;
    const int count = columns->width;
    gr_tile cached = *columns;
    cached.x_ahead = cached.y_ahead = 0;
    if (wide) {
        for (int i = 0; i < count; i++) {
            work->range.wide.largest[i] = all->error_bound[i] = 0;
            work->range.wide.below_smallest[i] = GR_LARGEST_HEAD;
        }
        range_of_float64(&work->range.wide, &cached, all->error_bound); // any zeros serve as shifts
    } else {
        range_of_float32(&cached, work->range.narrow[0], work->range.narrow[1]);
    }

    // A level leaves room for the sum of all rows, and holds the rest of a double's bits.
    const double room = (double)((uint64_t)2 << (64 - gr_leading_zeros((uint64_t)columns->rows)));
    const double step = room * 0x1p-52;
    const double depth = step * step * step * (wide ? step : 1);
    const double least_grain = gr_is_real(columns->recipe->x_type) ? 0 : 1;
    double *bias = work->bias;
    double *largest = work->largest;
    GR_SIMD
    for (int i = 0; i < count; i++) {
        largest[i] =
            wide ? work->range.wide.largest[i] : gr_float_of_bits(work->range.narrow[0][i] / 2);
        const double smallest =
            wide ? gr_double_of_bits(gr_bits_of_double(work->range.wide.below_smallest[i]) + 1)
                 : gr_float_of_bits((0 - work->range.narrow[1][i]) / 2);
        const double top = 4 * binade_of(largest[i]) * binade_of(largest[i]);
        const double grain = binade_of(smallest) * (wide ? 0x1p-52 : 0x1p-23);
        const bool fits = (largest[i] < 0x1p460) & (smallest > 0x1p-460) &
                          ((grain * grain >= top * depth) | (least_grain >= top * depth));
        bias[i] = 1.5 * top * room;
        all->error_bound[i] = (fits | (largest[i] == 0)) ? 0 : (double)INFINITY;
        all->sum[0][i] = bias[i];
        all->sum[1][i] = bias[i] * step;
        all->sum[2][i] = wide ? bias[i] * step * step : 0;
        all->sum[3][i] = 0;
    }

    int row = 0;
    for (; row + 4 <= columns->rows; row += 4)
        for (int start = 0; start < count; start += STRIP_COLUMNS)
            add_band(all, columns, wide, row, 4, start);
    for (; row < columns->rows; row++)
        for (int start = 0; start < count; start += STRIP_COLUMNS)
            add_band(all, columns, wide, row, 1, start);
    GR_SIMD
    for (int i = 0; i < count; i++) {
        const double unknown = gr_is_finite(largest[i]) ? 0 : largest[i];
        all->sum[0][i] = all->error_bound[i] == 0 ? all->sum[0][i] - bias[i] : unknown;
        all->sum[1][i] -= bias[i] * step;
        all->sum[2][i] -= wide ? bias[i] * step * step : 0;
    }
}

// Adds column i to lane i, or all columns to `lane` if that is not negative.
static void add_columns(gr_lanes *lanes, const gr_tile *columns, int lane) {
    GR_SCRATCH(workings, work, columns);
    const levels *all = &work->all;
    if (columns->x_type == GR_FLOAT64)
        sum_levels(work, columns, true);
    else
        sum_levels(work, columns, false);
    const int count = columns->width;
    for (int level = 0; level < GR_LEVELS; level++) {
        gr_enclosures *sums = &lanes->levels[level];
        if (lane < 0) {
            GR_SIMD
            for (int i = 0; i < count; i++)
                gr_merge_enclosure(sums, i,
                                   gr_enclosure_of(all->sum[level][i], 0, all->error_bound[i]));
        } else {
            for (int i = 0; i < count; i++)
                gr_merge_enclosure(sums, lane,
                                   gr_enclosure_of(all->sum[level][i], 0, all->error_bound[i]));
        }
    }
}

void GR_FOR_ISA(gr_add_exact_squares)(gr_lanes *lanes, const gr_tile *tile) {
    GR_FOR_ISA(gr_add_reals)(lanes, tile);
    if (!tile->by_rows) {
        add_columns(lanes, tile, -1);
        return;
    }
    for (int row = 0; row < tile->rows; row++) {
        gr_tile parts[2];
        for (int i = 0, count = gr_fold_row(tile, row, ROW_COLUMNS, parts); i < count; i++)
            add_columns(lanes, &parts[i], row);
    }
}
