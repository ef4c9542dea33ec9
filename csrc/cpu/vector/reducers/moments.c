// This is the first pass of Σx and Σ(x - shift)², over tiles of float32, float64 and 64-bit
// integers. A masked tile's y is not zero where an element is left out, and its x is zero there.
#include "base/bytes.h"
#include "cpu/vector/enclosures.h"
#include "cpu/vector/results.h"
#include "numeric/float_mode.h"
#include "numeric/squares.h"

typedef struct {
    double head[GR_LANE_ROOM], tail[GR_LANE_ROOM];
    uint64_t bits[GR_LANE_ROOM], smallest[GR_LANE_ROOM];
} running_squares;

GR_INLINE void add_square(running_squares *running, int i, double x, double y, double shift) {
    gr_squares sum = gr_squares_add((gr_squares){running->head[i], running->tail[i]},
                                    gr_two_sum64(y == 0 ? x : shift, -shift));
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

typedef struct {
    double head[GR_LANE_ROOM], tail[GR_LANE_ROOM];
    uint64_t marks; // the bits of y that leave an element out
} running_integers;

GR_INLINE void add_integer(running_integers *running, int i, bool is_signed, uint64_t x, uint64_t y,
                           double shift) {
    const gr_squares sum =
        gr_squares_add((gr_squares){running->head[i], running->tail[i]},
                       gr_distance_of_halves(gr_halves_of_integer(is_signed, x),
                                             (y & running->marks) == 0 ? shift : 0));
    running->head[i] = sum.head;
    running->tail[i] = sum.tail;
}

#define ADD_SIGNED(running, i, ...) add_integer(running, i, true, __VA_ARGS__)
#define ADD_UNSIGNED(running, i, ...) add_integer(running, i, false, __VA_ARGS__)
GR_DEFINE_COLUMN_STEPS(run_int64, running_integers, uint64_t, ADD_SIGNED)
GR_DEFINE_COLUMN_STEPS(run_uint64, running_integers, uint64_t, ADD_UNSIGNED)

static void add_integer_squares(gr_enclosures *sums, const gr_tile *columns, const double *shift) {
    const int count = columns->width;
    GR_SCRATCH(running_integers, running, columns);
    memset(running->head, 0, (size_t)count * sizeof *running->head);
    memset(running->tail, 0, (size_t)count * sizeof *running->tail);
    running->marks = columns->masked ? UINT64_MAX : 0;
    (columns->x_type == GR_INT64 ? run_int64 : run_uint64)(running, columns, shift);
    const double steps = columns->rows;
    GR_SIMD
    for (int i = 0; i < count; i++)
        gr_merge_enclosure(
            sums, i,
            gr_squares_enclosure((gr_squares){running->head[i], running->tail[i]}, steps, 1));
}

#define HALVES(x, y, tile) gr_halves_of_integer((tile).x_type == GR_INT64, GR_ELEMENT(x, y, 0))
#define UPPER_HALF(x, y, tile, ...) HALVES(x, y, tile).high
#define LOWER_HALF(x, y, tile, ...) HALVES(x, y, tile).low
GR_DEFINE_TILE_REDUCTION(sum_halves, uint64_t, double, sum, 2, UPPER_HALF, LOWER_HALF)

static void add_long_integers(gr_lanes *lanes, const gr_tile *tile) {
    GR_FOR_ISA(gr_add_enclosures)(&lanes->second, tile, lanes->shift, add_integer_squares);
    GR_SCRATCH(double, upper, tile);
    double *lower = upper + GR_LANE_ROOM;
    sum_halves(tile, upper, lower);
    const int count = gr_tile_lanes(tile);
    GR_SIMD
    for (int i = 0; i < count; i++)
        gr_merge_enclosure(&lanes->first, i, gr_enclosure_of_sum(upper[i], lower[i], 0));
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
    if (rounded && (tile->recipe->result_type == GR_FLOAT64 || tile->is_careful))
        return false;
    const double error = rounded ? (gr_tile_steps(tile) + 3) * 0x1p-53 : 0;
    const int count = gr_tile_lanes(tile);
    GR_SIMD
    for (int i = 0; i < count; i++)
        gr_merge_enclosure(&lanes->second, i, gr_enclosure_of(sums[i], 0, sums[i] * error));
    return true;
}

GR_INLINE double shift_of(gr_type type, const char *element) {
    const uint64_t bits = gr_load_bits(element, gr_type_size(type));
    const gr_pair64 halves = gr_halves_of_integer(type == GR_INT64, bits);
    return gr_is_real(type) ? gr_real_value(type, bits) : halves.high + halves.low;
}

GR_INLINE void take_first_of_type(double *restrict shift, const gr_tile *tile, gr_type type) {
    const char *x = tile->x;
    const int count = gr_tile_lanes(tile);
    if (tile->by_rows) {
        for (int i = 0; i < count; i++)
            shift[i] = shift_of(type, x + i * tile->x_pitch);
    } else {
        GR_SIMD
        for (int i = 0; i < count; i++)
            shift[i] = shift_of(type, x + (ptrdiff_t)i * gr_type_size(type));
    }
}

static void take_first_elements(double *shift, const gr_tile *tile) {
    switch (tile->x_type) {
    case GR_FLOAT32: take_first_of_type(shift, tile, GR_FLOAT32); break;
    case GR_FLOAT64: take_first_of_type(shift, tile, GR_FLOAT64); break;
    case GR_INT64: take_first_of_type(shift, tile, GR_INT64); break;
    default: take_first_of_type(shift, tile, GR_UINT64); break;
    }
}

// A lane's shift is the first element that it keeps.
static void choose_shifts(gr_lanes *lanes, const gr_tile *tile) {
    // With no mask, the first tile starts all lanes.
    if (!tile->masked && lanes->count[0] == 0)
        take_first_elements(lanes->shift, tile);
    const int size = gr_type_size(tile->x_type);
    for (int lane = 0; tile->masked && lane < gr_tile_lanes(tile); lane++) {
        for (int step = 0; lanes->count[lane] == 0 && step < gr_tile_steps(tile); step++) {
            int row = tile->by_rows ? lane : step;
            ptrdiff_t along = (ptrdiff_t)(tile->by_rows ? step : lane) * size;
            if (GR_ROW(char, tile, y, row)[along] == 0) {
                lanes->shift[lane] = shift_of(tile->x_type, GR_ROW(char, tile, x, row) + along);
                break;
            }
        }
    }
}

static gr_tile times_itself(const gr_tile *tile) {
    gr_tile squared = *tile;
    squared.y = tile->x;
    squared.y_pitch = tile->x_pitch;
    return squared;
}

// A norm needs Σx only to tell that some element is NaN or infinite, as a sum of products does too.
static void add_to_norms(gr_lanes *lanes, const gr_tile *tile) {
    const gr_tile squared = times_itself(tile);
    GR_FOR_ISA(gr_add_products)(&lanes->second, &squared, lanes->shift);
    const int count = gr_tile_lanes(tile);
    GR_SIMD
    for (int i = 0; i < count; i++)
        lanes->first.head[i] = lanes->second.head[i] - lanes->second.head[i];
}

static void add(gr_lanes *lanes, const gr_tile *tile) {
    if (gr_shifts(tile->recipe))
        choose_shifts(lanes, tile);
    if (!gr_is_real(tile->x_type)) {
        add_long_integers(lanes, tile);
    } else if (!gr_shifts(tile->recipe) && !tile->is_careful) {
        add_to_norms(lanes, tile);
    } else {
        if (tile->x_type != GR_FLOAT32 || !add_narrow_squares(lanes, tile))
            GR_FOR_ISA(gr_add_enclosures)(&lanes->second, tile, lanes->shift, add_squares);
        GR_FOR_ISA(gr_add_reals)(lanes, tile);
    }
}

GR_INLINE gr_moments_total total_of(const gr_lanes *lanes, int i) {
    return (gr_moments_total){gr_get_enclosure(&lanes->first, i),
                              gr_get_enclosure(&lanes->second, i), lanes->shift[i]};
}

GR_INLINE void round_spreads(const gr_rounding *wanted, gr_finalizer finalizer,
                             const gr_lanes *lanes) {
    const gr_type type = wanted->recipe->result_type;
    const double ddof = wanted->recipe->ddof;
    if (type == GR_FLOAT64)
        GR_ROUND_EACH(
            wanted, i,
            gr_quick_moments(GR_FLOAT64, finalizer, total_of(lanes, i), lanes->count[i], ddof));
    else
        GR_ROUND_EACH_NARROW(
            wanted, narrow, i,
            gr_quick_moments(narrow, finalizer, total_of(lanes, i), lanes->count[i], ddof));
}

static int round_lanes(const gr_rounding *wanted, const gr_lanes *lanes) {
    switch (wanted->finalizer) {
    case GR_NORM: round_spreads(wanted, GR_NORM, lanes); break;
    case GR_VARIANCE: round_spreads(wanted, GR_VARIANCE, lanes); break;
    case GR_DEVIATION: round_spreads(wanted, GR_DEVIATION, lanes); break;
    default: return GR_FOR_ISA(gr_round_sums)(wanted, &lanes->first, lanes->count);
    }
    return GR_FOR_ISA(gr_store_reals)(wanted);
}

// A NaN or an infinity leaves a NaN in the tail, which proves nothing.
GR_INLINE gr_enclosure distance_of(double a, double b) {
    return gr_enclosure_of_sum(a > b ? a : b, a > b ? -b : -a, 0);
}

static int round_half_distances(const gr_rounding *wanted, const gr_tile *tile) {
    GR_SCRATCH(double, first, tile);
    double *second = first + GR_LANE_ROOM;
    gr_tile rest = *tile;
    rest.x += tile->by_rows ? gr_type_size(tile->x_type) : tile->x_pitch;
    take_first_elements(first, tile);
    take_first_elements(second, &rest);
    const gr_type type = wanted->recipe->result_type;
    if (type == GR_FLOAT64)
        GR_ROUND_EACH(wanted, i, gr_quick_float64(GR_MEAN, distance_of(first[i], second[i]), 2));
    else
        GR_ROUND_EACH_NARROW(wanted, narrow, i,
                             gr_quick_narrow(narrow, GR_MEAN, distance_of(first[i], second[i]), 2));
    return GR_FOR_ISA(gr_store_reals)(wanted);
}

#define DISTANCE(x, y, tile, lane, ...)                                                            \
    (GR_ELEMENT(x, y, 0) - ((const double *)(tile).of_lanes)[lane])
#define SQUARED_DISTANCE(...) (DISTANCE(__VA_ARGS__) * DISTANCE(__VA_ARGS__))
GR_DEFINE_TILE_REDUCTION(sum_distances, float, double, sum, 2, DISTANCE, SQUARED_DISTANCE)

// Plain sums are near enough for a narrow result of few elements. Since S² is at most nQ, a larger
// error bound for Q covers that of S too.
static int round_narrow_spreads(const gr_rounding *wanted, const gr_tile *tile) {
    GR_SCRATCH(double, shift, tile);
    double *s = shift + GR_LANE_ROOM;
    double *q = s + GR_LANE_ROOM;
    take_first_elements(shift, tile);
    gr_tile shifted = *tile;
    shifted.of_lanes = shift;
    sum_distances(&shifted, s, q);
    const double ddof = wanted->recipe->ddof;
    const double n = gr_tile_steps(tile);
    const double error = (3 * n + 8) * 0x1p-53;
    if (wanted->finalizer == GR_VARIANCE)
        GR_ROUND_EACH_NARROW(
            wanted, narrow, i,
            gr_quick_narrow_spread(narrow, GR_VARIANCE, s[i], 0, q[i], q[i] * error, n, ddof));
    else
        GR_ROUND_EACH_NARROW(
            wanted, narrow, i,
            gr_quick_narrow_spread(narrow, GR_DEVIATION, s[i], 0, q[i], q[i] * error, n, ddof));
    return GR_FOR_ISA(gr_store_reals)(wanted);
}

static int round_tile(const gr_rounding *wanted, const gr_tile *tile) {
    enum { MOST_PLAIN_STEPS = 1024 };
    if (wanted->finalizer == GR_NORM) {
        const gr_tile squared = times_itself(tile);
        return GR_FOR_ISA(gr_round_products)(wanted, &squared);
    }
    if (gr_is_half_distance(wanted->recipe, wanted->finalizer, gr_tile_steps(tile)))
        return round_half_distances(wanted, tile);
    return tile->x_type == GR_FLOAT32 && wanted->recipe->result_type != GR_FLOAT64 &&
                   gr_tile_steps(tile) <= MOST_PLAIN_STEPS
               ? round_narrow_spreads(wanted, tile)
               : 0;
}

const gr_reducer_loops GR_FOR_ISA(gr_moments_loops) = {
    .add = add,
    .add_in_levels = GR_FOR_ISA(gr_add_exact_squares),
    .round_lanes = round_lanes,
    .round_tile = round_tile,
    .heeds_care = true};
