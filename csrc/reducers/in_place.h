// A grouped sum may be added to what its result's cell holds, with one rounding.
//
// A cell keeps its bits if it holds NaN, or if its sum is exactly zero. So a plan that skips the
// empty groups gives the same bits as one that cannot tell them from the others.
#pragma once

#include "reducers/state.h"

GR_INLINE gr_enclosure gr_sum_with_cell(gr_type type, gr_enclosure sum, uint64_t initial) {
    const gr_enclosure first = gr_enclosure_of_double(gr_real_value(type, initial));
    sum.error_bound += first.error_bound;
    return gr_enclosure_add(sum, first.head);
}

// This proves only the usual cases, and makes no call.
GR_INLINE gr_result gr_quick_sum_onto(gr_type type, gr_enclosure sum, uint64_t initial) {
    if (gr_is_nan(type, initial) || (sum.head + sum.tail == 0 && sum.error_bound == 0))
        return gr_result_of(initial, true);
    return gr_quick_sum(type, GR_TOTAL, gr_sum_with_cell(type, sum, initial), 1);
}

GR_INLINE gr_result gr_round_sum_onto(gr_type type, gr_enclosure sum, uint64_t initial) {
    const gr_result quick = gr_quick_sum_onto(type, sum, initial);
    return quick.proved
               ? quick
               : gr_round_real_total(GR_TOTAL, type, gr_sum_with_cell(type, sum, initial), 1);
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
