// A state is all that is known of one output, with nothing rounded: a row of 64-bit words, of which
// all zeros is the empty one. States merge in any order, which is how slabs, chunks and workers
// combine. For most reducers a state is one or two exact sums (numeric/limbs.h), the first of
// which holds the count. For the others it is their total.
#pragma once

#include "reducers/exact_rounding.h"
#include "reducers/table.h"

enum { GR_MOST_WORDS = GR_MOST_SUM_WORDS + GR_FIRST_LIMB + GR_MOST_PRODUCT_LIMBS };

GR_INLINE gr_sum_layout gr_lay_out_sum(int start, int lowest, int highest) {
    gr_sum_layout layout = {start, GR_FIRST_LIMB + GR_LIMBS_FOR(lowest, highest), lowest};
    return layout;
}

// Sets the reducer of a recipe whose types are set, and all that follows from it. The first sum
// is of y, or of a comparison's hits. The second is of the products xy.
GR_INLINE void gr_set_reducer(gr_recipe *recipe, gr_reducer reducer) {
    const gr_traits traits = gr_traits_of(reducer);
    const gr_type x = recipe->x_type;
    const gr_type y = traits.compares ? GR_INT64 : recipe->y_type;
    recipe->reducer = reducer;
    recipe->traits = traits;
    recipe->state_words = traits.sums == 0 ? traits.total_words : 0;
    for (int i = 0; i < traits.sums; i++) {
        recipe->sum[i] =
            gr_lay_out_sum(recipe->state_words, gr_lowest_exponent(y) + i * gr_lowest_exponent(x),
                           gr_highest_exponent(y) + i * gr_highest_exponent(x));
        recipe->state_words += recipe->sum[i].words;
    }
}

// What one element adds to the state of a reducer with one sum.
GR_INLINE gr_term gr_term_of_element(const gr_recipe *recipe, uint64_t x, uint64_t y) {
    if (!recipe->traits.compares)
        return gr_term_of_factor(gr_factor_of(recipe->x_type, x), recipe->sum[0]);
    int relation = gr_relation(recipe->x_type, x, recipe->y_type, y);
    gr_term term = {GR_FIRST_LIMB, {(relation & recipe->relations) != 0, 0, 0}};
    return term;
}

#define GR_MERGE_STATE_CASE(NAME, name, ...)                                                       \
    case NAME: {                                                                                   \
        gr_##name##_total total, more;                                                             \
        memcpy(&total, state, sizeof total);                                                       \
        memcpy(&more, other, sizeof more);                                                         \
        total = gr_##name##_merge(total, 0, more, 0);                                              \
        memcpy(state, &total, sizeof total);                                                       \
        break;                                                                                     \
    }
#define GR_ROUND_STATE_CASE(NAME, name, ...)                                                       \
    case NAME: {                                                                                   \
        gr_##name##_total total;                                                                   \
        memcpy(&total, state, sizeof total);                                                       \
        return gr_##name##_round(recipe, finalizer, total, 0).bits;                                \
    }

GR_INLINE void gr_merge_state(const gr_recipe *recipe, int64_t *state, const int64_t *other) {
    switch (recipe->reducer) {
        GR_MERGING_REDUCERS(GR_MERGE_STATE_CASE)
    default:
        for (int i = 0; i < recipe->traits.sums; i++)
            gr_merge_sums(state, other, recipe->sum[i]);
    }
}

GR_INLINE bool gr_state_is_empty(const gr_recipe *recipe, const int64_t *state) {
    int64_t any = state[GR_COUNT_WORD];
    for (int word = 1; recipe->traits.sums == 0 && word < recipe->state_words; word++)
        any |= state[word];
    return any == 0;
}

// The reducer must have no sums.
GR_INLINE uint64_t gr_round_merged_state(const gr_recipe *recipe, gr_finalizer finalizer,
                                         const int64_t *state) {
    switch (recipe->reducer) {
        GR_MERGING_REDUCERS(GR_ROUND_STATE_CASE)
    default: __builtin_unreachable();
    }
}

GR_INLINE uint64_t gr_round_state(const gr_recipe *recipe, gr_finalizer finalizer,
                                  const int64_t *state) {
    if (recipe->fills && gr_state_is_empty(recipe, state))
        return recipe->fill;
    return recipe->traits.sums == 0 ? gr_round_merged_state(recipe, finalizer, state)
                                    : gr_round_sums(recipe, finalizer, state, 1);
}

// Returns the result of a group that has no element.
GR_INLINE uint64_t gr_round_nothing(const gr_recipe *recipe) {
    const gr_finalizer finalizer = recipe->finalizer[0];
    const int64_t zeros[GR_FIRST_LIMB] = {0};
    if (recipe->fills)
        return recipe->fill;
    if (recipe->traits.sums == 0)
        return gr_round_merged_state(recipe, finalizer, zeros);
    return finalizer == GR_TOTAL || finalizer == GR_DOT ? 0 : gr_nan_bits(recipe->result_type);
}
