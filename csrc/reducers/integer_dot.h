// This reducer sums the products of integers modulo 2^64, which is all that an integer result
// keeps of them. The engine puts it in the place of `products` where nothing more can be asked for.
//
// It cannot see an overflow, but it knows when the factors are too small for one. Otherwise it
// notes an overflow, and the engine asks `products` whether that is true.
#pragma once

#include "reducers/recipe.h"

typedef struct {
    uint64_t sum;
    uint64_t product_bits; // no product is larger than 2 to this power
} gr_integer_dot_total;

// Each argument is the bitwise or of the magnitudes of some factors, or of one less than each.
GR_INLINE uint64_t gr_bits_of_products(uint64_t x_magnitudes, uint64_t y_magnitudes) {
    return (uint64_t)(128 - gr_leading_zeros(x_magnitudes | 1) -
                      gr_leading_zeros(y_magnitudes | 1));
}

GR_INLINE gr_integer_dot_total gr_integer_dot_merge(gr_integer_dot_total a,
                                                    GR_UNUSED int32_t a_count,
                                                    gr_integer_dot_total b,
                                                    GR_UNUSED int32_t b_count) {
    const gr_integer_dot_total merged = {
        a.sum + b.sum, a.product_bits > b.product_bits ? a.product_bits : b.product_bits};
    return merged;
}

GR_INLINE gr_result gr_integer_dot_round(const gr_recipe *recipe, GR_UNUSED gr_finalizer finalizer,
                                         gr_integer_dot_total total, GR_UNUSED int32_t count) {
    if (recipe->overflow && (int)total.product_bits > recipe->product_bits)
        gr_note_overflow(recipe);
    return gr_result_of(total.sum, true);
}
