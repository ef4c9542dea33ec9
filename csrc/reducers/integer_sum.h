// This reducer sums integers or bools. Its total has 128 bits, which no slab can overflow.
#pragma once

#include "reducers/real_sum.h"

typedef gr_wide gr_integer_sum_total;

GR_INLINE gr_integer_sum_total gr_integer_sum_merge(gr_integer_sum_total a,
                                                    GR_UNUSED int32_t a_count,
                                                    gr_integer_sum_total b,
                                                    GR_UNUSED int32_t b_count) {
    return gr_wide_add(a, b);
}

// A float result is always proved. A slab's sum is below 2^95, so its mean is either a
// rounding boundary, which the enclosure then holds exactly, or 2^-95 of itself away from one,
// far more than the enclosure's error bound. An integer result is the low bits, which the
// store cuts to its width. Only such a result may have an initial element here.
GR_INLINE gr_result gr_integer_sum_round(const gr_recipe *recipe, gr_finalizer finalizer,
                                         gr_integer_sum_total sum, int32_t count) {
    const gr_type type = recipe->result_type;
    if (type == GR_FLOAT64 && finalizer == GR_MEAN && gr_fits_double(sum) && count > 0)
        return gr_result_of(gr_bits_of_double((double)(int64_t)sum.low / count), true);
    if (gr_is_real(type))
        return gr_result_of(
            gr_round_real_total(finalizer, type, gr_enclosure_of_wide(sum), count).bits, true);
    if (recipe->has_initial)
        sum = gr_wide_add(sum, gr_wide_of_integer(type, recipe->initial));
    if (recipe->overflow && !gr_wide_fits(type, sum))
        gr_note_overflow(recipe);
    return gr_result_of(type == GR_BOOL ? (sum.low | (uint64_t)sum.high) != 0 : sum.low, true);
}

GR_INLINE gr_deposit gr_integer_sum_deposit(const gr_recipe *recipe, gr_integer_sum_total sum,
                                            GR_UNUSED int32_t count) {
    return gr_deposit_of_one(gr_terms_of_wide(sum, recipe->sum[0]), true);
}
