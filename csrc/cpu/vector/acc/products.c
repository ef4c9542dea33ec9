// This is the first pass of Σy and Σxy, over float32 and float64 tiles.
#include "cpu/vector/enclosures.h"
#include "numeric/algebra.h"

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

static void add(gr_lanes *lanes, const gr_tile *tile) {
    GR_FOR_ISA(gr_add_enclosures)(&lanes->second, tile, lanes->shift,
                                  tile->x_type == GR_FLOAT32 ? add_float32 : add_float64);
    if (tile->recipe->finish[0] != GR_DOT) {
        gr_tile weights = *tile;
        weights.x = tile->y;
        weights.x_pitch = tile->y_pitch;
        GR_FOR_ISA(gr_add_reals)(lanes, &weights);
    }
}

const gr_accumulator_loops GR_FOR_ISA(gr_products_loops) = {.add = add};
