// The first pass's total of two sums, and the results that are made from it.
#ifndef GR_ACC_MOMENTS_H
#define GR_ACC_MOMENTS_H

#include "acc/algebra.h"
#include "acc/total.h"

//     GR_PRODUCTS: Σy and Σxy
//     GR_MOMENTS:  Σx and Σ(x - shift)²
// For a variance the shift is one of the elements, so that an offset common to all of them does not
// drown it. Otherwise it is zero.
typedef struct {
    gr_estimate first, second;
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
GR_INLINE gr_estimate gr_shifted_sum(gr_estimate sum, double count, double shift) {
    return gr_estimate_merge(sum, gr_estimate_of_product(-count, shift));
}

// Σ(x - to)² = Σ(x - shift)² + (shift - to) · (Σ(x - shift) + Σ(x - to))
GR_INLINE gr_estimate gr_squares_about(gr_moments a, double count, double to) {
    gr_estimate both = gr_estimate_merge(gr_shifted_sum(a.first, count, a.shift),
                                         gr_shifted_sum(a.first, count, to));
    return gr_estimate_add_product(a.second, gr_estimate_of_sum(a.shift, -to, 0), both);
}

GR_INLINE gr_moments gr_moments_merge(gr_moments a, int32_t a_count, gr_moments b,
                                      int32_t b_count) {
    double shift = a_count != 0 ? a.shift : b.shift;
    if (b_count != 0 && b.shift != shift)
        b.second = gr_squares_about(b, b_count, shift);
    gr_moments merged = {gr_estimate_merge(a.first, b.first), gr_estimate_merge(a.second, b.second),
                         shift};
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

GR_INLINE gr_result gr_round_whole_estimate(gr_type type, gr_estimate sum) {
    uint64_t bits = gr_low_bits_of(sum.head) + gr_low_bits_of(sum.tail);
    return gr_result_of(type == GR_BOOL ? sum.head != -sum.tail : bits, sum.slack == 0);
}

// An estimate of the result whose head, if not finite, is the answer.
GR_INLINE gr_estimate gr_estimate_of_special(double value) {
    return gr_estimate_of(value, 0, 0);
}

// Keeps an overflow from being taken for a true infinity or NaN.
GR_INLINE gr_estimate gr_estimate_of_finite(gr_estimate a) {
    return gr_is_finite(a.head) ? a : gr_estimate_of(0, 0, (double)INFINITY);
}

GR_INLINE gr_estimate gr_estimate_weighted_mean(gr_estimate weights, gr_estimate products) {
    if (!gr_is_finite(weights.head) || products.head != products.head)
        return gr_estimate_of_special((double)NAN);
    weights = gr_estimate_normalise(weights);
    if (gr_estimate_magnitude(weights) == 0)
        return gr_estimate_of_special((double)NAN);
    if (!gr_is_finite(products.head) && gr_estimate_is_clear_of_zero(weights))
        return gr_estimate_of_special(products.head / weights.head);
    return gr_estimate_of_finite(gr_estimate_quotient(products, weights));
}

// (n · Σ(x - shift)² - (Σ(x - shift))²) / (n · (n - ddof))
GR_INLINE gr_estimate gr_estimate_variance(gr_moments a, double count, double ddof) {
    gr_estimate n = gr_estimate_of(count, 0, 0);
    gr_estimate sum = gr_shifted_sum(a.first, count, a.shift);
    gr_estimate spread =
        gr_estimate_add_product(gr_estimate_multiply(n, a.second), gr_estimate_negate(sum), sum);
    return gr_estimate_quotient(spread,
                                gr_estimate_multiply(n, gr_estimate_of_sum(count, -ddof, 0)));
}

GR_INLINE gr_estimate gr_estimate_spread(gr_finish finish, gr_moments a, int32_t count,
                                         double ddof) {
    // Only the first sum tells a true NaN or infinity from an overflow.
    if (!gr_is_finite(a.first.head))
        return gr_estimate_of_special(finish == GR_NORM ? a.second.head : (double)NAN);
    if (finish != GR_NORM && (count == 0 || count <= ddof))
        return gr_estimate_of_special((double)NAN);
    gr_estimate value = finish == GR_NORM ? a.second : gr_estimate_variance(a, count, ddof);
    return gr_estimate_of_finite(finish == GR_VARIANCE ? value : gr_estimate_root(value));
}

GR_OUTLINE gr_result gr_round_moments(const gr_recipe *recipe, gr_finish finish, gr_moments a,
                                      int32_t count) {
    if (!gr_trusts_nan(recipe) && (a.first.head != a.first.head || a.second.head != a.second.head))
        return gr_result_of(0, false);
    if (!gr_is_real(recipe->result_type))
        return gr_round_whole_estimate(recipe->result_type, a.second);
    gr_estimate value = finish == GR_MEAN  ? a.first
                        : finish == GR_DOT ? a.second
                        : finish == GR_WEIGHTED_MEAN
                            ? gr_estimate_weighted_mean(a.first, a.second)
                            : gr_estimate_spread(finish, a, count, recipe->ddof);
    return gr_round_real_total(finish == GR_MEAN ? GR_MEAN : GR_TOTAL, recipe->result_type, value,
                               count);
}

#endif
