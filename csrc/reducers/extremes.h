// This reducer finds the least and the greatest element together, on ordered keys (numeric/keys.h).
#pragma once

#include "reducers/recipe.h"

// In both words the greater wins, so that zeros are the total of no elements.
typedef struct {
    uint64_t greatest, not_least; // the second is the complement of the least key
} gr_extremes_total;

GR_INLINE gr_extremes_total gr_extremes_merge(gr_extremes_total a, GR_UNUSED int32_t a_count,
                                              gr_extremes_total b, GR_UNUSED int32_t b_count) {
    gr_extremes_total merged = {b.greatest > a.greatest ? b.greatest : a.greatest,
                                b.not_least > a.not_least ? b.not_least : a.not_least};
    return merged;
}

// With no element, the result is NaN. An integer is its type's identity, which the engine refuses.
GR_INLINE gr_result gr_extremes_round(const gr_recipe *recipe, gr_finalizer finalizer,
                                      gr_extremes_total keys, GR_UNUSED int32_t count) {
    const gr_type type = recipe->x_type;
    if (recipe->has_initial) {
        const uint64_t key = gr_key_of_element(type, recipe->initial);
        const gr_extremes_total initial = {key, ~key};
        keys = gr_extremes_merge(keys, 0, initial, 0);
    }
    const uint64_t greatest = gr_element_of_key(type, keys.greatest);
    const uint64_t least = gr_element_of_key(type, ~keys.not_least);
    const bool is_empty = (keys.greatest | keys.not_least) == 0;
    if (gr_is_nan(type, greatest) || gr_is_nan(type, least) ||
        (is_empty && gr_is_real(recipe->result_type)))
        return gr_result_of(gr_nan_bits(recipe->result_type), true);
    const uint64_t chosen = finalizer == GR_LEAST ? least : greatest;
    return gr_result_of(recipe->result_type == type && type != GR_BOOL
                            ? chosen
                            : gr_convert_to_result(recipe, type, chosen),
                        true);
}
