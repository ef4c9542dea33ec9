// This reducer counts the pairs (x, y) that satisfy a comparison. Against a y of zero, it also
// tells whether any or all elements are true.
#pragma once

#include "reducers/integer_sum.h"

typedef uint64_t gr_count_total;

GR_INLINE gr_count_total gr_count_merge(gr_count_total a, GR_UNUSED int32_t a_count,
                                        gr_count_total b, GR_UNUSED int32_t b_count) {
    return a + b;
}

GR_INLINE gr_result gr_count_round(const gr_recipe *recipe, gr_finalizer finalizer,
                                   gr_count_total hits, GR_UNUSED int32_t count) {
    const uint64_t answer = finalizer == GR_ANY    ? hits != 0
                            : finalizer == GR_NONE ? hits == 0
                                                   : hits;
    const gr_type type = recipe->result_type;
    return gr_result_of(gr_is_real(type)  ? gr_convert_to_result(recipe, GR_UINT64, answer)
                        : type == GR_BOOL ? answer != 0
                                          : answer,
                        true);
}

GR_INLINE gr_deposit gr_count_deposit(const gr_recipe *recipe, gr_count_total hits, int32_t count) {
    return gr_integer_sum_deposit(recipe, gr_wide_of(hits, 0), count);
}
