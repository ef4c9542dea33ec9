// The arithmetic of a job: all that an accumulator knows about it.
#ifndef GR_ACC_RECIPE_H
#define GR_ACC_RECIPE_H

#include "numeric/types.h"

typedef enum {
    GR_INTEGER_SUM, // integers and bools: 128 bits
    GR_COUNT,       // the pairs (x, y) whose relation is in `relations`
    GR_EXTREMES,    // the least and the greatest x
    GR_POSITION,    // the first position of the least or of the greatest x
    // These keep enclosures, and take the exact pass where those leave doubt.
    GR_REAL_SUM,
    GR_PRODUCTS, // Σy and Σxy
    GR_MOMENTS,  // Σx and Σx²
    GR_ACCUMULATORS
} gr_accumulator;

// What is made of an accumulator's total.
typedef enum {
    GR_NOTHING,
    GR_TOTAL,
    GR_MEAN,
    GR_ANY,  // whether a count is nonzero
    GR_NONE, // whether it is zero
    GR_LEAST,
    GR_GREATEST,
    GR_DOT,
    GR_WEIGHTED_MEAN,
    GR_NORM,
    GR_VARIANCE,
    GR_DEVIATION,
} gr_finish;

enum { GR_MOST_RESULTS = 2 };

typedef struct {
    gr_accumulator accumulator;
    gr_finish finish[GR_MOST_RESULTS];
    gr_type x_type, y_type, result_type; // without a y, its type is x's
    int relations;
    bool skips_nan; // leaves out the elements whose x, a float, is NaN
    bool force_exact;
    double ddof;
} gr_recipe;

GR_INLINE int gr_result_count(const gr_recipe *recipe) {
    return recipe->finish[1] == GR_NOTHING ? 1 : 2;
}

GR_INLINE bool gr_encloses(const gr_recipe *recipe) {
    return recipe->accumulator >= GR_REAL_SUM;
}

GR_INLINE bool gr_has_two_sums(const gr_recipe *recipe) {
    return recipe->accumulator >= GR_PRODUCTS;
}

// The others add.
GR_INLINE bool gr_selects(const gr_recipe *recipe) {
    return recipe->accumulator == GR_EXTREMES || recipe->accumulator == GR_POSITION;
}

#endif
