// The first pass's total of two sums, and the results that are made from it.
#ifndef GR_ACC_TWO_SUMS_H
#define GR_ACC_TWO_SUMS_H

#include "acc/real_sum.h"
#include "numeric/algebra.h"

//     GR_PRODUCTS: Σy and Σxy
//     GR_MOMENTS:  Σx and Σ(x - shift)²
// For a variance the shift is one of the elements, so that an offset common to all of them does not
// drown it. Otherwise it is zero.
typedef struct {
    gr_enclosure first, second;
    double shift;
} gr_moments;

GR_INLINE bool gr_shifts(const gr_recipe *recipe) {
    return recipe->finish[0] != GR_NORM;
}

// An element as the first pass takes it. A 64-bit integer that a double may not hold becomes NaN.
GR_INLINE double gr_double_of_element(gr_type type, uint64_t bits) {
    if (gr_is_real(type))
        return gr_real_value(type, bits);
    double value = type == GR_UINT64 ? (double)bits : (double)gr_integer_value(type, bits);
    return fabs(value) < 0x1p53 ? value : (double)NAN;
}

GR_INLINE bool gr_trusts_nan(const gr_recipe *recipe) {
    return recipe->x_type != GR_INT64 && recipe->x_type != GR_UINT64 &&
           recipe->y_type != GR_INT64 && recipe->y_type != GR_UINT64;
}

// Σ(x - shift)
GR_INLINE gr_enclosure gr_shifted_sum(gr_enclosure sum, double count, double shift) {
    return gr_enclosure_merge(sum, gr_enclosure_of_product(-count, shift));
}

// Σ(x - to)² = Σ(x - shift)² + (shift - to) · (Σ(x - shift) + Σ(x - to))
GR_INLINE gr_enclosure gr_squares_about(gr_moments a, double count, double to) {
    gr_enclosure both = gr_enclosure_merge(gr_shifted_sum(a.first, count, a.shift),
                                           gr_shifted_sum(a.first, count, to));
    return gr_enclosure_add_product(a.second, gr_enclosure_of_sum(a.shift, -to, 0), both);
}

GR_INLINE gr_moments gr_moments_merge(gr_moments a, int32_t a_count, gr_moments b,
                                      int32_t b_count) {
    double shift = a_count != 0 ? a.shift : b.shift;
    if (b_count != 0 && b.shift != shift)
        b.second = gr_squares_about(b, b_count, shift);
    gr_moments merged = {gr_enclosure_merge(a.first, b.first),
                         gr_enclosure_merge(a.second, b.second), shift};
    return merged;
}

GR_INLINE gr_result gr_result_of(uint64_t bits, bool proved) {
    gr_result result = {bits, proved};
    return result;
}

// A finite whole number, modulo 2^64.
GR_INLINE uint64_t gr_low_bits_of(double whole) {
    gr_unrounded value = gr_unrounded_of_double(whole);
    uint64_t magnitude = value.exponent >= 64 || value.exponent <= -64 ? 0
                         : value.exponent >= 0 ? value.significand << value.exponent
                                               : value.significand >> -value.exponent;
    return value.negative ? 0 - magnitude : magnitude;
}

GR_INLINE gr_result gr_round_integer_enclosure(gr_type type, gr_enclosure sum) {
    uint64_t bits = gr_low_bits_of(sum.head) + gr_low_bits_of(sum.tail);
    return gr_result_of(type == GR_BOOL ? sum.head != -sum.tail : bits, sum.error_bound == 0);
}

// An enclosure of the result whose head, if not finite, is the answer.
GR_INLINE gr_enclosure gr_enclosure_of_special(double value) {
    return gr_enclosure_of(value, 0, 0);
}

// Keeps an overflow from being taken for a true infinity or NaN.
GR_INLINE gr_enclosure gr_enclosure_of_finite(gr_enclosure a) {
    return gr_is_finite(a.head) ? a : gr_enclosure_of(0, 0, (double)INFINITY);
}

GR_INLINE gr_enclosure gr_enclose_weighted_mean(gr_enclosure weights, gr_enclosure products) {
    if (!gr_is_finite(weights.head) || products.head != products.head)
        return gr_enclosure_of_special((double)NAN);
    weights = gr_enclosure_normalise(weights);
    if (gr_enclosure_magnitude(weights) == 0)
        return gr_enclosure_of_special((double)NAN);
    if (!gr_is_finite(products.head) && gr_enclosure_is_clear_of_zero(weights))
        return gr_enclosure_of_special(products.head / weights.head);
    return gr_enclosure_of_finite(gr_enclosure_quotient(products, weights));
}

// (n · Σ(x - shift)² - (Σ(x - shift))²) / (n · (n - ddof))
GR_INLINE gr_enclosure gr_enclose_variance(gr_moments a, double count, double ddof) {
    gr_enclosure n = gr_enclosure_of(count, 0, 0);
    gr_enclosure sum = gr_shifted_sum(a.first, count, a.shift);
    gr_enclosure spread =
        gr_enclosure_add_product(gr_enclosure_multiply(n, a.second), gr_enclosure_negate(sum), sum);
    return gr_enclosure_quotient(spread,
                                 gr_enclosure_multiply(n, gr_enclosure_of_sum(count, -ddof, 0)));
}

GR_INLINE gr_enclosure gr_enclose_spread(gr_finish finish, gr_moments a, int32_t count,
                                         double ddof) {
    // Only the first sum tells a true NaN or infinity from an overflow.
    if (!gr_is_finite(a.first.head))
        return gr_enclosure_of_special(finish == GR_NORM ? a.second.head : (double)NAN);
    if (finish != GR_NORM && (count == 0 || count <= ddof))
        return gr_enclosure_of_special((double)NAN);
    gr_enclosure value = finish == GR_NORM ? a.second : gr_enclose_variance(a, count, ddof);
    return gr_enclosure_of_finite(finish == GR_VARIANCE ? value : gr_enclosure_root(value));
}

GR_NOINLINE gr_result gr_round_moments(const gr_recipe *recipe, gr_finish finish, gr_moments a,
                                       int32_t count) {
    if (!gr_trusts_nan(recipe) && (a.first.head != a.first.head || a.second.head != a.second.head))
        return gr_result_of(0, false);
    if (!gr_is_real(recipe->result_type))
        return gr_round_integer_enclosure(recipe->result_type, a.second);
    gr_enclosure value = finish == GR_MEAN  ? a.first
                         : finish == GR_DOT ? a.second
                         : finish == GR_WEIGHTED_MEAN
                             ? gr_enclose_weighted_mean(a.first, a.second)
                             : gr_enclose_spread(finish, a, count, recipe->ddof);
    return gr_round_real_total(finish == GR_MEAN ? GR_MEAN : GR_TOTAL, recipe->result_type, value,
                               count);
}

#endif
