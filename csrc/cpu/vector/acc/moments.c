// This is the first pass of Σx and Σ(x - shift)², over float32 and float64 tiles. A masked tile's y
// is not zero where an element is left out, and its x is zero there.
#include "base/bytes.h"
#include "cpu/vector/enclosures.h"
#include "numeric/float_mode.h"
#include "numeric/squares.h"

typedef struct {
    double head[GR_LANE_ROOM], tail[GR_LANE_ROOM];
    uint64_t bits[GR_LANE_ROOM], smallest[GR_LANE_ROOM];
} running_squares;

GR_INLINE void add_square(running_squares *running, int i, double x, double y, double shift) {
    gr_squares sum =
        gr_squares_add((gr_squares){running->head[i], running->tail[i]}, y == 0 ? x : shift, shift);
    gr_grain grain =
        gr_grain_merge((gr_grain){running->bits[i], running->smallest[i]}, gr_grain_of(x));
    running->head[i] = sum.head;
    running->tail[i] = sum.tail;
    running->bits[i] = grain.bits;
    running->smallest[i] = grain.smallest;
}

GR_INLINE void add_unmarked_square(running_squares *running, int i, double x, double y,
                                   double shift) {
    (void)y;
    add_square(running, i, x, 0, shift);
}

GR_DEFINE_COLUMN_STEPS(run_float32, running_squares, float, add_unmarked_square)
GR_DEFINE_COLUMN_STEPS(run_marked_float32, running_squares, float, add_square)
GR_DEFINE_COLUMN_STEPS(run_float64, running_squares, double, add_unmarked_square)
GR_DEFINE_COLUMN_STEPS(run_marked_float64, running_squares, double, add_square)

static void add_squares(gr_enclosures *sums, const gr_tile *columns, const double *shift) {
    const int count = columns->width;
    GR_SCRATCH(running_squares, running, columns);
    GR_SIMD
    for (int i = 0; i < count; i++) {
        running->head[i] = running->tail[i] = 0;
        running->bits[i] = gr_grain_of(shift[i]).bits;
        running->smallest[i] = gr_grain_of(shift[i]).smallest;
    }
    if (columns->x_type == GR_FLOAT32)
        (columns->masked ? run_marked_float32 : run_float32)(running, columns, shift);
    else
        (columns->masked ? run_marked_float64 : run_float64)(running, columns, shift);

    const double least_grain = gr_is_real(columns->recipe->x_type) ? 0 : 1;
    const double steps = columns->rows;
    GR_SIMD
    for (int i = 0; i < count; i++) {
        double grain =
            gr_grain_squared((gr_grain){running->bits[i], running->smallest[i]}, least_grain);
        gr_merge_enclosure(
            sums, i,
            gr_squares_enclosure((gr_squares){running->head[i], running->tail[i]}, steps, grain));
    }
}

GR_INLINE double square_of_distance(double x, double y, double shift) {
    double distance = x - shift;
    distance = y == 0 ? distance : 0;
    return distance * distance;
}

#define SQUARE(x, y, tile, lane, step)                                                             \
    square_of_distance(x, y, ((const double *)(tile).of_lanes)[lane])

GR_DEFINE_MARKED_REDUCTION(sum_narrow_squares, float, double, sum, 1, SQUARE, SQUARE)

// One double is plenty for a narrow result, and for any if nothing was rounded. Otherwise this adds
// nothing, and returns false.
static bool add_narrow_squares(gr_lanes *lanes, const gr_tile *tile) {
    gr_tile shifted = *tile;
    shifted.of_lanes = lanes->shift;
    GR_SCRATCH(double, sums, tile);
    gr_clear_inexact();
    sum_narrow_squares(&shifted, sums, NULL);
    const bool rounded = gr_inexact_raised();
    if (rounded && tile->recipe->result_type == GR_FLOAT64)
        return false;
    const double error = rounded ? (gr_tile_steps(tile) + 3) * 0x1p-53 : 0;
    const int count = gr_tile_lanes(tile);
    GR_SIMD
    for (int i = 0; i < count; i++)
        gr_merge_enclosure(&lanes->second, i, gr_enclosure_of(sums[i], 0, sums[i] * error));
    return true;
}

// A lane's shift is the first element that it keeps.
static void choose_shifts(gr_lanes *lanes, const gr_tile *tile) {
    const int size = gr_type_size(tile->x_type);
    for (int lane = 0; lane < gr_tile_lanes(tile); lane++) {
        for (int step = 0; lanes->count[lane] == 0 && step < gr_tile_steps(tile); step++) {
            int row = tile->by_rows ? lane : step;
            ptrdiff_t along = (ptrdiff_t)(tile->by_rows ? step : lane) * size;
            if (!tile->masked || GR_ROW(char, tile, y, row)[along] == 0) {
                lanes->shift[lane] = gr_real_value(
                    tile->x_type, gr_load_bits(GR_ROW(char, tile, x, row) + along, size));
                break;
            }
        }
    }
}

static void add(gr_lanes *lanes, const gr_tile *tile) {
    if (gr_shifts(tile->recipe))
        choose_shifts(lanes, tile);
    if (tile->x_type != GR_FLOAT32 || !add_narrow_squares(lanes, tile))
        GR_FOR_ISA(gr_add_enclosures)(&lanes->second, tile, lanes->shift, add_squares);
    GR_FOR_ISA(gr_add_reals)(lanes, tile);
}

const gr_accumulator_loops GR_FOR_ISA(gr_moments_loops) = {
    .add = add, .add_in_levels = GR_FOR_ISA(gr_add_exact_squares)};
