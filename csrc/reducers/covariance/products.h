// This file lists the products of features that a tile needs, and sums each of them in fixed point.
#pragma once

#include "reducers/covariance/features.h"

// Adding one product to limbs (terms.h) takes about as long as this many pairs of
// digits.
enum { GR_MOST_DIGIT_PAIRS = 36 };

GR_INLINE bool gr_adds_terms(const gr_covariance_job *job, gr_side x, gr_side y) {
    return gr_feature_digits(job, GR_OF_VALUE, x) * gr_feature_digits(job, GR_OF_VALUE, y) >
           GR_MOST_DIGIT_PAIRS;
}

// A product is one reading of a tile's rows: it multiplies a feature of each x by one of each y.
typedef struct {
    gr_pair_sum sum;
    gr_feature x, y;
    bool is_symmetric; // the two sides have the same features
    bool sums_x;       // the features of x are also added up, for the variables' totals
    bool needs_tails;
} gr_product;

// Gives the product with this number, or returns false if the tile needs no more.
GR_NOINLINE bool gr_find_product(const gr_covariance_job *job, bool on_diagonal, gr_side x,
                                 gr_side y, int number, gr_product *found) {
    // Each row has a sum, and the kinds of its two features. The last is only for the diagonal.
#define GR_KINDS(sum, x, y) ((sum) << 6 | (x) << 3 | (y))
    const uint16_t rows[] = {
        GR_KINDS(GR_SUM_XY, GR_OF_VALUE, GR_OF_VALUE), GR_KINDS(GR_SUM_X, GR_OF_VALUE, GR_OF_GAP),
        GR_KINDS(GR_SUM_Y, GR_OF_GAP, GR_OF_VALUE),    GR_KINDS(GR_SUM_GAPS, GR_OF_GAP, GR_OF_GAP),
        GR_KINDS(GR_SUM_XX, GR_OF_SQUARE, GR_OF_GAP),  GR_KINDS(GR_SUM_YY, GR_OF_GAP, GR_OF_SQUARE),
        GR_KINDS(GR_SUM_BAD, GR_OF_BAD, GR_OF_GAP),    GR_KINDS(GR_SUM_BAD, GR_OF_GAP, GR_OF_BAD),
        GR_KINDS(GR_SUM_BAD, GR_OF_BAD, GR_OF_BAD)};
#undef GR_KINDS
    GR_NO_UNROLL
    for (int row = gr_adds_terms(job, x, y); row < (int)(sizeof rows / sizeof *rows) - !on_diagonal;
         row++) {
        const gr_feature_kind x_kind = (gr_feature_kind)(rows[row] >> 3 & 7);
        const gr_feature_kind y_kind = (gr_feature_kind)(rows[row] & 7);
        const int y_digits = gr_feature_digits(job, y_kind, y);
        const int products = gr_feature_digits(job, x_kind, x) * y_digits;
        if (number >= products) {
            number -= products;
            continue;
        }
        const gr_feature of_x = {x_kind, number / y_digits};
        const gr_feature of_y = {y_kind, number % y_digits};
        const int width = gr_feature_width(x_kind, x) + gr_feature_width(y_kind, y);
        const gr_product product = {(gr_pair_sum)(rows[row] >> 6),
                                    of_x,
                                    of_y,
                                    on_diagonal && x_kind == y_kind && of_x.digit == of_y.digit,
                                    on_diagonal && row == 0 && of_y.digit == 0,
                                    !job->is_rough && width > GR_HEAD_BITS};
        *found = product;
        return true;
    }
    return false;
}

// A running sum is a pair whose high part starts at this bias. Its exponent then never changes, so
// it rounds each product at the same place, and the low part takes what was rounded off.
#define GR_BIAS 0x1.8p10

GR_INLINE gr_pair64 gr_begin_run(void) {
    const gr_pair64 run = {GR_BIAS, 0};
    return run;
}

GR_INLINE gr_pair64 gr_add_to_run(gr_pair64 run, double x, double y, bool needs_tail) {
    const double head = fma(x, y, run.high);
    const gr_pair64 sum = {head, needs_tail ? run.low + fma(x, y, run.high - head) : run.low};
    return sum;
}

GR_INLINE gr_pair64 gr_carry_run(gr_pair64 run) {
    return gr_fast_two_sum64(run.high, run.low);
}

// Up to 2^12 runs can be added in this form.
typedef struct {
    int64_t head, tail;
} gr_fixed_sum;

GR_INLINE gr_fixed_sum gr_end_run(gr_pair64 run) {
    run = gr_carry_run(run);
    const gr_fixed_sum sum = {(int64_t)(gr_bits_of_double(run.high) - gr_bits_of_double(GR_BIAS)),
                              gr_take_digit(&run.low, 0x1p-93)};
    return sum;
}

// Returns the terms that add sum · 2^exponent to some limbs.
GR_INLINE gr_term_pair gr_terms_of_run(gr_fixed_sum sum, int exponent, gr_limb_range limbs) {
    const gr_sum_layout layout = {limbs.start - GR_FIRST_LIMB, 0, limbs.lowest};
    gr_unrounded head = gr_unrounded_of_integer(GR_INT64, (uint64_t)sum.head);
    gr_unrounded tail = gr_unrounded_of_integer(GR_INT64, (uint64_t)sum.tail);
    head.exponent = exponent - GR_HEAD_BITS;
    tail.exponent = exponent - GR_TAIL_BITS;
    const gr_term_pair terms = {{gr_term_of(head, layout), gr_term_of(tail, layout)}};
    return terms;
}

// Whether a product adds to an entry. Bad elements are counted only for the variables' totals.
GR_INLINE bool gr_adds_to(const gr_product *product, const gr_pair_tile *tile, int i, int j) {
    return gr_tile_has(tile, i, j) &&
           (product->x.kind != GR_OF_BAD || product->y.kind != GR_OF_BAD || i == j);
}
