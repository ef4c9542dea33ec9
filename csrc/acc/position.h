// This accumulator finds the first position of the least or of the greatest element. Ranked keys
// (numeric/keys.h) make the winner the greatest in both cases.
#ifndef GR_ACC_POSITION_H
#define GR_ACC_POSITION_H

#include "acc/recipe.h"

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

// With no element, the result is -1.
GR_INLINE gr_result gr_position_round(const gr_recipe *recipe, GR_UNUSED gr_finish finish,
                                      gr_position_total best, GR_UNUSED int32_t count) {
    const uint64_t position = ~best.not_position;
    return gr_result_of(recipe->result_type == GR_INT64
                            ? position
                            : gr_convert_rarely(recipe->result_type, GR_INT64, position),
                        true);
}

#endif
