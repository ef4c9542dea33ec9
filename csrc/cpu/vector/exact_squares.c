// Σx² with no rounding at all, as a state needs it. Each square is cut at a few fixed places below
// its lane's largest, and the pieces of one level sum exactly. A lane whose smallest element
// reaches below the last level is left in doubt.
#include "cpu/vector/vector.h"

enum { ROW_COLUMNS = 32 };

typedef struct {
    double sum[GR_LEVELS][GR_LANE_ROOM];
    double slack[GR_LANE_ROOM];
} levels;

#define LARGEST(x, y, ...) (GR_ELEMENT(x, y, 0) << 1)
#define SMALLEST(x, y, ...) (0 - (GR_ELEMENT(x, y, 0) << 1))

GR_DEFINE_TILE_FOLD(range_of_float32, uint32_t, uint32_t, max, 2, LARGEST, SMALLEST)
GR_DEFINE_TILE_FOLD(range_of_float64, uint64_t, uint64_t, max, 2, LARGEST, SMALLEST)

// Takes from `rest` what a sum with `cutter` keeps of it.
GR_INLINE double cut(double *rest, double cutter) {
    const double piece = *rest + cutter - cutter;
    *rest -= piece;
    return piece;
}

GR_INLINE void add_band(levels *restrict all, const gr_tile *tile, bool wide,
                        const double *restrict cutter, double step, int row, int depth) {
    const gr_tile band = *tile;
    GR_SIMD
    for (int i = 0; i < band.width; i++) {
        const double first = cutter[i];
        const double second = first * step;
        const double third = second * step;
        GR_PRAGMA(GCC unroll 4)
        for (int down = row; down < row + depth; down++) {
            const double x =
                wide ? GR_ROW(double, &band, x, down)[i] : GR_ROW(float, &band, x, down)[i];
            double square = x * x;
            double error = wide ? fma(x, x, -square) : 0;
            all->sum[0][i] += cut(&square, first);
            if (wide) {
                all->sum[1][i] += cut(&square, second) + cut(&error, second);
                all->sum[2][i] += cut(&square, third) + cut(&error, third);
                all->sum[3][i] += square + error;
            } else {
                all->sum[1][i] += cut(&square, second);
                all->sum[2][i] += square;
            }
        }
    }
}

GR_INLINE double binade_of(double value) {
    return gr_double_of_bits(gr_bits_of_double(value) >> 52 << 52);
}

GR_INLINE void sum_levels(levels *all, const gr_tile *columns, bool wide) {
    const int count = columns->width;
    union {
        uint32_t narrow[2][GR_LANE_ROOM];
        uint64_t wide[2][GR_LANE_ROOM];
    } range;
    if (wide)
        range_of_float64(columns, range.wide[0], range.wide[1]);
    else
        range_of_float32(columns, range.narrow[0], range.narrow[1]);

    // A level leaves room for the sum of all rows, and holds the rest of a double's bits.
    const double room = (double)((uint64_t)2 << (64 - gr_leading_zeros((uint64_t)columns->rows)));
    const double step = room * 0x1p-52;
    const double depth = step * step * step * (wide ? step : 1);
    const double least_grain = gr_is_real(columns->recipe->x_type) ? 0 : 1;
    double cutter[GR_LANE_ROOM];
    double largest[GR_LANE_ROOM];
    GR_SIMD
    for (int i = 0; i < count; i++) {
        largest[i] = wide ? gr_double_of_bits(range.wide[0][i] / 2)
                          : gr_float_of_bits(range.narrow[0][i] / 2);
        const double smallest = wide ? gr_double_of_bits((0 - range.wide[1][i]) / 2)
                                     : gr_float_of_bits((0 - range.narrow[1][i]) / 2);
        const double top = 4 * binade_of(largest[i]) * binade_of(largest[i]);
        const double grain = binade_of(smallest) * (wide ? 0x1p-52 : 0x1p-23);
        const bool fits = (largest[i] < 0x1p460) & (smallest > 0x1p-460) &
                          ((grain * grain >= top * depth) | (least_grain >= top * depth));
        cutter[i] = 1.5 * top * room;
        all->slack[i] = (fits | (largest[i] == 0)) ? 0 : (double)INFINITY;
        all->sum[0][i] = all->sum[1][i] = all->sum[2][i] = all->sum[3][i] = 0;
    }

    int row = 0;
    for (; row + 4 <= columns->rows; row += 4)
        add_band(all, columns, wide, cutter, step, row, 4);
    for (; row < columns->rows; row++)
        add_band(all, columns, wide, cutter, step, row, 1);
    GR_SIMD
    for (int i = 0; i < count; i++) {
        const double unknown = gr_is_finite(largest[i]) ? 0 : largest[i];
        all->sum[0][i] = all->slack[i] == 0 ? all->sum[0][i] : unknown;
    }
}

// Adds column i to lane i, or all columns to `lane` if that is not negative.
static void add_columns(gr_lanes *lanes, const gr_tile *columns, int lane) {
    levels all;
    if (columns->x_type == GR_FLOAT64)
        sum_levels(&all, columns, true);
    else
        sum_levels(&all, columns, false);
    const int count = columns->width;
    for (int level = 0; level < GR_LEVELS; level++) {
        gr_estimates *sums = &lanes->levels[level];
        if (lane < 0) {
            GR_SIMD
            for (int i = 0; i < count; i++)
                gr_merge_estimate(sums, i, gr_estimate_of(all.sum[level][i], 0, all.slack[i]));
        } else {
            for (int i = 0; i < count; i++)
                gr_merge_estimate(sums, lane, gr_estimate_of(all.sum[level][i], 0, all.slack[i]));
        }
    }
}

void GR_FOR_ISA(gr_add_exact_moments)(gr_lanes *lanes, const gr_tile *tile) {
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
