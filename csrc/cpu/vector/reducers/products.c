// This is the first pass of Σy and Σxy, over float32 and float64 tiles.
//
// A careful tile keeps every rounding error. Any other is summed with a third of the operations or
// fewer, under a bound that is known in advance: each addition is off by at most 2^-53 of the sum
// of its terms' magnitudes.
#include "cpu/vector/enclosures.h"
#include "cpu/vector/results.h"
#include "numeric/algebra.h"
#include "numeric/float_mode.h"

// The product is exact, and cannot overflow.
GR_INLINE void add_exact_product(gr_enclosures *sums, int i, double x, double y, double shift) {
    (void)shift;
    gr_set_enclosure(sums, i, gr_enclosure_add(gr_get_enclosure(sums, i), x * y));
}

typedef struct {
    gr_enclosures sums;
    double special[GR_LANE_ROOM]; // the sum of the products that have a NaN or an infinite factor
} running_products;

GR_INLINE void add_product(running_products *running, int i, double x, double y, double shift) {
    (void)shift;
    gr_merge_enclosure(&running->sums, i, gr_enclosure_of_product(x, y));
    running->special[i] += (gr_is_finite(x) & gr_is_finite(y)) ? 0 : x * y;
}

GR_DEFINE_COLUMN_STEPS(add_float32, gr_enclosures, float, add_exact_product)
GR_DEFINE_COLUMN_STEPS(run_float64, running_products, double, add_product)

static void add_float64(gr_enclosures *sums, const gr_tile *columns, const double *shift) {
    const int count = columns->width;
    GR_SCRATCH(running_products, running, columns);
    gr_clear_enclosures(&running->sums, count);
    memset(running->special, 0, (size_t)count * sizeof *running->special);
    run_float64(running, columns, shift);
    GR_SIMD
    for (int i = 0; i < count; i++) {
        gr_enclosure sum = gr_get_enclosure(&running->sums, i);
        bool known = fabs(sum.head) <= GR_LARGEST_HEAD;
        gr_merge_enclosure(sums, i,
                           gr_enclosure_of((known ? sum.head : 0) + running->special[i],
                                           known ? sum.tail : 0,
                                           known ? sum.error_bound : (double)INFINITY));
    }
}

#define PRODUCT(x, y, ...) ((double)(x) * (y))
#define MAGNITUDE(x, y, ...) fabs(PRODUCT(x, y, 0))
GR_DEFINE_TILE_REDUCTION(sum_short_products, float, double, sum, 2, PRODUCT, MAGNITUDE)

// A long row is summed this many ways, which hides the additions' latency and shortens their chain.
enum { NARROW_WAYS = 16, SHORTEST_WAY = 16 };

GR_INLINE void sum_long_row(const gr_tile *tile, int row, bool squares, double *sum,
                            double *magnitude) {
    const float *x = GR_ROW(float, tile, x, row);
    const float *y = squares ? x : GR_ROW(float, tile, y, row);
    double sums[NARROW_WAYS] = {0};
    double magnitudes[NARROW_WAYS] = {0};
    int i = 0;
    for (const int width = tile->width; i + NARROW_WAYS <= width; i += NARROW_WAYS) {
        gr_read_ahead(tile, row, i * sizeof *x, NARROW_WAYS * sizeof *x);
        GR_SIMD
        for (int way = 0; way < NARROW_WAYS; way++) {
            sums[way] += PRODUCT(x[i + way], y[i + way], 0);
            if (!squares)
                magnitudes[way] += MAGNITUDE(x[i + way], y[i + way], 0);
        }
    }
    double total = 0;
    double size = 0;
    GR_SIMD_REDUCE(+, total, size)
    for (int way = 0; way < NARROW_WAYS; way++) {
        total += sums[way];
        size += magnitudes[way];
    }
    for (; i < tile->width; i++) {
        total += PRODUCT(x[i], y[i], 0);
        size += MAGNITUDE(x[i], y[i], 0);
    }
    *sum = total;
    *magnitude = squares ? total : size;
}

// Returns the share of a lane's magnitude that bounds the error of its sum.
static double sum_narrow_products(const gr_tile *given, double *sums, double *magnitudes) {
    const gr_tile tile = *given;
    const bool has_long_rows = tile.by_rows && tile.width >= NARROW_WAYS * SHORTEST_WAY;
    gr_clear_inexact();
    if (!has_long_rows)
        sum_short_products(&tile, sums, magnitudes);
    for (int row = 0; has_long_rows && row < tile.rows; row++) {
        if (GR_ROW(float, &tile, x, row) == GR_ROW(float, &tile, y, row))
            sum_long_row(&tile, row, true, &sums[row], &magnitudes[row]);
        else
            sum_long_row(&tile, row, false, &sums[row], &magnitudes[row]);
    }
    const int chain =
        has_long_rows ? tile.width / NARROW_WAYS + 2 * NARROW_WAYS : gr_tile_steps(&tile);
    return gr_inexact_raised() ? chain * 0x1p-53 : 0;
}

// Returns false, and adds nothing, if the sums are too rough for the result.
static bool add_narrow_plainly(gr_enclosures *sums, const gr_tile *tile) {
    GR_SCRATCH(double, plain, tile);
    double *magnitudes = plain + GR_LANE_ROOM;
    const double error = sum_narrow_products(tile, plain, magnitudes);
    const gr_type type = tile->recipe->result_type;
    if (error != 0 && (type == GR_FLOAT64 || !gr_is_real(type)))
        return false;
    const int count = gr_tile_lanes(tile);
    GR_SIMD
    for (int i = 0; i < count; i++) {
        gr_set_enclosure(sums, i, gr_enclosure_add(gr_get_enclosure(sums, i), plain[i]));
        sums->error_bound[i] += magnitudes[i] * error;
    }
    return true;
}

// The tail is the plain sum of the errors, and the third number that of their magnitudes.
GR_INLINE gr_enclosure add_with_errors(gr_enclosure sum, double high, double low) {
    const gr_pair64 heads = gr_two_sum64(sum.head, high);
    const double error = heads.low + low;
    return gr_enclosure_of(heads.high, sum.tail + error, sum.error_bound + fabs(error));
}

GR_INLINE gr_enclosure with_product(gr_enclosure sum, double x, double y) {
    return add_with_errors(sum, x * y, fma(x, y, -(x * y)));
}

GR_INLINE gr_enclosure with_sum(gr_enclosure sum, gr_enclosure other) {
    sum.error_bound += other.error_bound;
    return add_with_errors(sum, other.head, other.tail);
}

GR_INLINE void add_wide_product(gr_enclosures *sums, int i, double x, double y, double shift) {
    (void)shift;
    gr_set_enclosure(sums, i, with_product(gr_get_enclosure(sums, i), x, y));
}

GR_DEFINE_COLUMN_STEPS(sum_wide_columns, gr_enclosures, double, add_wide_product)
GR_DEFINE_ROW_STEPS(sum_wide_rows, double, with_product, with_sum)

// Returns false, and adds nothing, if some sum is huge or is not finite.
static bool add_wide_plainly(gr_enclosures *sums, const gr_tile *tile, const double *shift) {
    const int count = gr_tile_lanes(tile);
    GR_SCRATCH(gr_enclosures, plain, tile);
    gr_clear_inexact();
    if (tile->by_rows) {
        sum_wide_rows(plain, tile);
    } else {
        gr_clear_enclosures(plain, count);
        sum_wide_columns(plain, tile, shift);
    }
    const double underflow = gr_underflow_raised() ? GR_UNDERFLOW : 0;
    int64_t usual = 0;
    for (int i = 0; i < count; i++)
        usual += fabs(plain->head[i]) + plain->error_bound[i] <= GR_LARGEST_HEAD;
    if (usual < count)
        return false;
    const int chain = tile->by_rows ? tile->width / GR_WAYS + 2 * GR_WAYS : tile->rows + 1;
    GR_SIMD
    for (int i = 0; i < count; i++) {
        // An error bound that underflows is of errors so small that their sum is exact.
        plain->error_bound[i] = plain->error_bound[i] * (chain * 0x1p-53) + underflow;
        gr_merge_enclosure(sums, i, gr_get_enclosure(plain, i));
    }
    return true;
}

void GR_FOR_ISA(gr_add_products)(gr_enclosures *sums, const gr_tile *tile, const double *shift) {
    const bool is_narrow = tile->x_type == GR_FLOAT32;
    if (tile->is_careful ||
        !(is_narrow ? add_narrow_plainly(sums, tile) : add_wide_plainly(sums, tile, shift)))
        GR_FOR_ISA(gr_add_enclosures)(sums, tile, shift, is_narrow ? add_float32 : add_float64);
}

GR_INLINE gr_result round_plain_sum(gr_type type, double sum, double error_bound) {
    gr_result result = gr_round_near(type, sum + 0.0, error_bound == 0);
    result.proved &= error_bound <= fabs(sum) * GR_NEAR;
    return result;
}

int GR_FOR_ISA(gr_round_products)(const gr_rounding *wanted, const gr_tile *tile) {
    const gr_type type = wanted->recipe->result_type;
    if (tile->x_type != GR_FLOAT32 || type == GR_FLOAT64 || !gr_is_real(type) ||
        wanted->finalizer == GR_WEIGHTED_MEAN)
        return 0;
    GR_SCRATCH(double, sums, tile);
    double *magnitudes = sums + GR_LANE_ROOM;
    const double error = sum_narrow_products(tile, sums, magnitudes);
    // Squares do not cancel, and no tile has a chain so long that their sum is not near.
    _Static_assert(GR_TILE_ELEMENTS < 1 << 15, "a plain sum of squares may not be near");
    if (wanted->finalizer == GR_NORM)
        GR_ROUND_EACH_NARROW(wanted, narrow, i, gr_round_near(narrow, sqrt(sums[i]), false));
    else
        GR_ROUND_EACH_NARROW(wanted, narrow, i,
                             round_plain_sum(narrow, sums[i], magnitudes[i] * error));
    return GR_FOR_ISA(gr_store_reals)(wanted);
}

static int round_lanes(const gr_rounding *wanted, const gr_lanes *lanes) {
    return wanted->finalizer == GR_DOT && gr_is_real(wanted->recipe->result_type)
               ? GR_FOR_ISA(gr_round_sums)(wanted, &lanes->second, lanes->count)
               : 0;
}

static void add(gr_lanes *lanes, const gr_tile *tile) {
    GR_FOR_ISA(gr_add_products)(&lanes->second, tile, lanes->shift);
    if (tile->recipe->finalizer[0] != GR_DOT) {
        gr_tile weights = *tile;
        weights.x = tile->y;
        weights.x_pitch = tile->y_pitch;
        GR_FOR_ISA(gr_add_reals)(lanes, &weights);
    }
}

const gr_reducer_loops GR_FOR_ISA(gr_products_loops) = {.add = add,
                                                        .round_lanes = round_lanes,
                                                        .round_tile = GR_FOR_ISA(gr_round_products),
                                                        .heeds_care = true};
