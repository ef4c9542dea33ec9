// A scatter adds each element straight to its group's slot, as a float atomic would, and loses
// nothing. An addition returns the old value, from which TwoSum finds what it rounded off. So a sum
// is an enclosure: the head takes the element, the tail takes what the head rounds off, and the
// error bound takes what the tail rounds off, which is seldom anything.
//
// A slot has one or two such sums, and perhaps a count. The slots that prove no result are
// numbered, and an exact pass reads their elements again into states.
#pragma once

#include "numeric/edges.h"
#include "reducers/in_place.h"

// The words of a sum are its levels.
enum { GR_HEAD, GR_TAIL, GR_ERROR_BOUND, GR_SLOT_LEVELS };

// In the arithmetic, y is the weight, or for a variance x again. A slot has Σy, Σxy or both.
typedef struct {
    bool has_factors, has_products, counts;
    int sums, words;
    double x_limit, y_limit; // a finite factor of this size is too large, or may have been rounded
} gr_scatter_format;

GR_INLINE gr_scatter_format gr_scatter_format_of(const gr_recipe *recipe) {
    gr_scatter_format format;
    format.has_factors = recipe->finalizer[0] != GR_DOT;
    format.has_products = recipe->traits.sums == 2;
    format.counts = recipe->finalizer[0] == GR_MEAN || recipe->traits.squares || recipe->fills;
    format.sums = format.has_factors + format.has_products;
    format.words = format.sums * GR_SLOT_LEVELS + format.counts;
    format.x_limit = gr_is_long_integer(recipe->x_type) ? 0x1p53 : GR_LARGEST_HEAD;
    format.y_limit = gr_is_long_integer(recipe->y_type) ? 0x1p53 : GR_LARGEST_HEAD;
    return format;
}

// The rounding error of a smaller product may underflow.
#define GR_SMALLEST_PRODUCT 0x1p-960

// These two return what an element adds to a sum. As in any enclosure, only a true NaN or infinity
// makes a head that is not finite. A term that a sum cannot take goes into the error bound.
GR_INLINE gr_enclosure gr_term_of_value(const gr_scatter_format *format, double y) {
    const bool is_unknown = (fabs(y) >= format->y_limit) & gr_is_finite(y);
    return gr_enclosure_of(is_unknown ? 0 : y, 0, is_unknown ? (double)INFINITY : 0);
}

GR_INLINE gr_enclosure gr_term_of_product(const gr_scatter_format *format, double x, double y) {
    const gr_pair64 product = gr_two_product64(x, y);
    const bool is_finite = gr_is_finite(x) & gr_is_finite(y);
    const bool is_unknown =
        is_finite & ((fabs(x) >= format->x_limit) | (fabs(y) >= format->y_limit) |
                     (fabs(product.high) >= GR_LARGEST_HEAD));
    const bool is_tiny = (fabs(product.high) < GR_SMALLEST_PRODUCT) & (x != 0) & (y != 0);
    const bool is_kept = !(is_unknown | is_tiny);
    return gr_enclosure_of(is_kept ? product.high : 0, is_kept && is_finite ? product.low : 0,
                           is_unknown ? (double)INFINITY
                           : is_tiny  ? GR_SMALLEST_PRODUCT
                                      : 0);
}

// Rounds a slot of one sum. `initial` is what the result's cell holds, if the recipe adds to that.
GR_INLINE gr_result gr_round_scattered_sum(const gr_recipe *recipe, gr_type type, gr_enclosure sum,
                                           int32_t count, uint64_t initial) {
    if (recipe->fills && count == 0)
        return gr_result_of(recipe->fill, true);
    const gr_finalizer finalizer = recipe->finalizer[0] == GR_MEAN ? GR_MEAN : GR_TOTAL;
    gr_result result = recipe->adds_to_out ? gr_round_sum_onto(type, sum, initial)
                                           : gr_quick_sum(type, finalizer, sum, count);
    if (!result.proved && !recipe->adds_to_out)
        result = gr_round_real_total(finalizer, type, sum, count);
    result.proved &= !recipe->force_exact;
    return result;
}

// Rounds a slot of two sums, to a weighted mean, a variance or a deviation.
GR_NOINLINE gr_result gr_round_scattered_sums(const gr_recipe *recipe, gr_enclosure factors,
                                              gr_enclosure products, int32_t count) {
    const gr_finalizer finalizer = recipe->finalizer[0];
    if (recipe->fills && count == 0)
        return gr_result_of(recipe->fill, true);
    if (recipe->force_exact)
        return gr_result_of(0, false);
    if (recipe->traits.weighs) {
        const gr_products_total sums = {factors, products};
        const gr_result quick = recipe->result_type == GR_FLOAT64
                                    ? gr_result_of(0, false)
                                    : gr_quick_weighted_mean(recipe->result_type, sums);
        return quick.proved ? quick : gr_products_round(recipe, finalizer, sums, count);
    }
    // The squares have no shift, so only the count shows that one element has no spread.
    if (count == 1 && recipe->ddof < 1 && gr_is_finite(factors.head))
        return gr_result_of(0, true);
    const gr_moments_total sums = {gr_enclosure_normalise(factors),
                                   gr_enclosure_normalise(products), 0};
    const gr_result quick =
        gr_quick_moments(recipe->result_type, finalizer, sums, count, recipe->ddof);
    return quick.proved ? quick : gr_round_moments_in_full(recipe, finalizer, sums, count);
}

// An unproved slot's number takes the place of its first error bound, which is never negative.
GR_INLINE double gr_mark_of_unproved(uint32_t number) {
    return -1.0 - number;
}

// Returns the place of an unproved slot among the `count` that are numbered from `first` on. For
// any other slot it returns `count`.
GR_INLINE uint32_t gr_place_of_unproved(double mark, uint32_t first, uint32_t count) {
    const double place = -1.0 - mark - first;
    return place >= 0 && place < count ? (uint32_t)place : count;
}

// What one element adds to a state in the exact pass, apart from its count.
typedef struct {
    gr_term term[3];
} gr_exact_terms;

GR_INLINE gr_exact_terms gr_exact_terms_of(const gr_recipe *recipe, uint64_t x, uint64_t y) {
    const gr_factor factor = gr_factor_of(recipe->y_type, y);
    gr_exact_terms terms = {{{0, {0, 0, 0}}, {0, {0, 0, 0}}, {0, {0, 0, 0}}}};
    if (recipe->finalizer[0] != GR_DOT)
        terms.term[0] = gr_term_of_factor(factor, recipe->sum[0]);
    if (recipe->traits.sums == 2) {
        const gr_term_pair product =
            gr_terms_of_product(gr_factor_of(recipe->x_type, x), factor, recipe->sum[1]);
        terms.term[1] = product.term[0];
        terms.term[2] = product.term[1];
    }
    return terms;
}

GR_INLINE uint64_t gr_round_unproved(const gr_recipe *recipe, const int64_t *state,
                                     ptrdiff_t stride, uint64_t initial) {
    return recipe->adds_to_out ? gr_round_state_onto(recipe, state, stride, initial)
                               : gr_round_sums(recipe, recipe->finalizer[0], state, stride);
}
