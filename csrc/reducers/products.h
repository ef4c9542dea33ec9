// This reducer sums the weights y and the products xy, for dot products and weighted means.
#pragma once

#include "reducers/two_sums.h"

typedef struct {
    gr_enclosure weights, products;
} gr_products_total;

GR_INLINE gr_products_total gr_products_merge(gr_products_total a, GR_UNUSED int32_t a_count,
                                              gr_products_total b, GR_UNUSED int32_t b_count) {
    gr_products_total merged = {gr_enclosure_merge(a.weights, b.weights),
                                gr_enclosure_merge(a.products, b.products)};
    return merged;
}

// The double must be a finite integer. The result is that integer modulo 2^64.
GR_INLINE uint64_t gr_low_bits_of(double integer) {
    gr_unrounded value = gr_unrounded_of_double(integer);
    uint64_t magnitude = value.exponent >= 64 || value.exponent <= -64 ? 0
                         : value.exponent >= 0 ? value.significand << value.exponent
                                               : value.significand >> -value.exponent;
    return value.negative ? 0 - magnitude : magnitude;
}

// A sum that is near the end of its type is left to the exact pass, which tells of an overflow.
GR_INLINE gr_result gr_round_integer_enclosure(const gr_recipe *recipe, gr_enclosure sum) {
    const gr_type type = recipe->result_type;
    const uint64_t bits = gr_low_bits_of(sum.head) + gr_low_bits_of(sum.tail);
    const bool fits = !recipe->overflow || fabs(sum.head + sum.tail) < (double)gr_sign_bit(type);
    return gr_result_of(type == GR_BOOL ? sum.head != -sum.tail : bits,
                        sum.error_bound == 0 && fits);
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

// Rounds to a type narrower than float64, if both sums are near their true values.
GR_INLINE gr_result gr_quick_weighted_mean(gr_type type, gr_products_total sums) {
    const double weight = sums.weights.head + sums.weights.tail;
    const double product = sums.products.head + sums.products.tail;
    const double mean = product / weight;
    gr_result result = gr_round_near(type, mean + 0.0, false);
    result.proved &= (sums.weights.error_bound <= fabs(weight) * (GR_NEAR / 4)) &
                     (sums.products.error_bound <= fabs(product) * (GR_NEAR / 4)) &
                     gr_is_finite(weight) & ((mean != 0) | (product == 0));
    return result;
}

GR_NOINLINE gr_result gr_products_round(const gr_recipe *recipe, gr_finalizer finalizer,
                                        gr_products_total sums, int32_t count) {
    if (gr_has_false_nan(recipe, sums.weights, sums.products))
        return gr_result_of(0, false);
    if (!gr_is_real(recipe->result_type))
        return gr_round_integer_enclosure(recipe, sums.products);
    const gr_enclosure value =
        finalizer == GR_DOT ? sums.products : gr_enclose_weighted_mean(sums.weights, sums.products);
    return gr_round_real_total(GR_TOTAL, recipe->result_type, value, count);
}

GR_INLINE gr_deposit gr_products_deposit(const gr_recipe *recipe, gr_products_total sums,
                                         GR_UNUSED int32_t count) {
    const bool finite = gr_is_finite(sums.weights.head) && gr_is_finite(sums.products.head);
    const bool truly_special = gr_trusts_nan(recipe) && !gr_is_finite(sums.products.head);
    return gr_deposit_of(gr_terms_of_enclosure(sums.weights, recipe->sum[0]),
                         gr_terms_of_enclosure(sums.products, recipe->sum[1]),
                         (finite || truly_special) && gr_enclosure_is_exact(sums.weights) &&
                             gr_enclosure_is_exact(sums.products));
}
