// This reducer finds the first position of the least or of the greatest element. Ranked keys
// (numeric/keys.h) make the winner the greatest in both cases.
//
// It also finds the first or the last element. The key is then made of the position, and the
// second word carries the element.
#pragma once

#include "reducers/recipe.h"

// In both words the greater wins, so that zeros are the total of no elements.
typedef struct {
    uint64_t key, not_position; // the second is the complement of the position
} gr_position_total;

GR_INLINE gr_position_total gr_position_merge(gr_position_total a, GR_UNUSED int32_t a_count,
                                              gr_position_total b, GR_UNUSED int32_t b_count) {
    const bool b_wins = a.key != b.key ? b.key > a.key : b.not_position > a.not_position;
    gr_position_total merged = {b.key > a.key ? b.key : a.key,
                                b_wins ? b.not_position : a.not_position};
    return merged;
}

GR_INLINE gr_position_total gr_total_of_end(gr_finalizer finalizer, uint64_t position,
                                            uint64_t bits) {
    gr_position_total total = {finalizer == GR_FIRST ? ~position : position + 1, bits};
    return total;
}

// With no element, the result is NaN, or an integer 0 that the engine refuses.
GR_NOINLINE uint64_t gr_round_end(const gr_recipe *recipe, gr_position_total end) {
    const gr_type type = recipe->result_type;
    if (end.key == 0 || gr_is_nan(recipe->x_type, end.not_position))
        return gr_is_real(type) ? gr_nan_bits(type) : 0;
    return gr_convert_to_result(recipe, recipe->x_type, end.not_position);
}

// With no element, a position is -1.
GR_INLINE gr_result gr_position_round(const gr_recipe *recipe, gr_finalizer finalizer,
                                      gr_position_total best, GR_UNUSED int32_t count) {
    if (gr_takes_an_end(finalizer))
        return gr_result_of(gr_round_end(recipe, best), true);
    const uint64_t position = ~best.not_position;
    return gr_result_of(recipe->result_type == GR_INT64
                            ? position
                            : gr_convert_to_result(recipe, GR_INT64, position),
                        true);
}
