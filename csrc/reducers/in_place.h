// A grouped sum may be added to what its result's cell holds, with one rounding.
//
// A cell keeps its bits if it holds NaN, or if its sum is exactly zero. So a plan that skips the
// empty groups gives the same bits as one that cannot tell them from the others.
#pragma once

#include "reducers/state.h"

// Rounds a sum or its mean to a float type, by the quickest way that proves it.
GR_INLINE gr_result gr_round_enclosed_sum(gr_type type, gr_finalizer finalizer, gr_enclosure sum,
                                          int32_t count) {
    gr_result quick;
    if (type == GR_FLOAT64)
        quick = gr_quick_float64(finalizer, sum, count);
    else if (sum.tail != 0 || sum.error_bound != 0)
        quick = gr_quick_narrow(type, finalizer, sum, count);
    else if (type == GR_FLOAT32)
        quick = gr_quick_float32(finalizer, sum, count);
    else
        quick = gr_quick_16bit(type, finalizer, sum, count);
    return quick.proved ? quick : gr_round_real_total(finalizer, type, sum, count);
}

GR_INLINE gr_result gr_round_sum_onto(gr_type type, gr_enclosure sum, uint64_t initial) {
    if (gr_is_nan(type, initial) || (sum.head + sum.tail == 0 && sum.error_bound == 0))
        return gr_result_of(initial, true);
    const gr_enclosure first = gr_enclosure_of_double(gr_real_value(type, initial));
    sum.error_bound += first.error_bound;
    return gr_round_enclosed_sum(type, GR_TOTAL, gr_enclosure_add(sum, first.head), 1);
}

// The state's last sum is the one that counts: that of the products, if there are weights.
GR_NOINLINE uint64_t gr_round_state_onto(const gr_recipe *recipe, const int64_t *state,
                                         ptrdiff_t stride, uint64_t initial) {
    uint32_t digits[GR_MOST_PRODUCT_LIMBS + GR_SIGNED_DIGITS];
    return gr_is_nan(recipe->result_type, initial)
               ? initial
               : gr_round_with_initial(recipe, state, stride, recipe->sum[recipe->traits.sums - 1],
                                       initial, digits);
}
