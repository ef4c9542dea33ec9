// The exact state of one output: a row of 64-bit integers, laid out alike on every device. All
// zeros is an empty one. Each sum has a section, the first of which holds the count:
//
//     count, NaNs, +infinities, -infinities, limb 0, limb 1, ...
//
// The finite terms sum to Σ limb[i] · 2^(32i + lowest exponent). An element puts less than 2^32
// into a limb, so a limb takes 2^31 of them between carries. Sums merge by adding their words,
// in any order: that is what makes results independent of threads, blocks and chunks.
//
// The state of a selection is its two words.
#ifndef GR_ACC_STATE_H
#define GR_ACC_STATE_H

#include "numeric/compare.h"
#include "numeric/keys.h"

enum {
    GR_COUNT_WORD,
    GR_NAN_WORD,
    GR_PLUS_INFINITY_WORD,
    GR_MINUS_INFINITY_WORD,
    GR_FIRST_LIMB,
};

// Limbs for 2^63 values whose bits lie from 2^lowest to below 2^highest, and a sign.
#define GR_LIMBS_FOR(lowest, highest) (((highest) - (lowest) + 64 + 31) / 32)

enum {
    GR_MOST_LIMBS = GR_LIMBS_FOR(-1074, 1024),
    GR_MOST_PRODUCT_LIMBS = GR_LIMBS_FOR(2 * -1074, 2 * 1024),
    GR_MOST_SUM_WORDS = GR_FIRST_LIMB + GR_MOST_LIMBS,
    GR_MOST_WORDS = GR_MOST_SUM_WORDS + GR_FIRST_LIMB + GR_MOST_PRODUCT_LIMBS,
};

typedef struct {
    int start, words;
    int lowest; // the exponent of limb 0
} gr_sum_layout;

GR_INLINE int gr_lowest_exponent(gr_type type) {
    return type == GR_FLOAT64 ? -1074 : gr_is_real(type) ? -149 : 0;
}

GR_INLINE int gr_highest_exponent(gr_type type) {
    return type == GR_FLOAT64 ? 1024 : gr_is_real(type) ? 128 : 64;
}

GR_INLINE gr_sum_layout gr_first_sum(const gr_recipe *recipe) {
    gr_type type = recipe->accumulator == GR_COUNT ? GR_INT64 : recipe->y_type;
    int lowest = gr_lowest_exponent(type);
    gr_sum_layout layout = {0, GR_FIRST_LIMB + GR_LIMBS_FOR(lowest, gr_highest_exponent(type)),
                            lowest};
    return layout;
}

// Of Σxy or Σx², with no shift. It is empty if there is one sum.
GR_INLINE gr_sum_layout gr_second_sum(const gr_recipe *recipe) {
    int lowest = gr_lowest_exponent(recipe->x_type) + gr_lowest_exponent(recipe->y_type);
    int highest = gr_highest_exponent(recipe->x_type) + gr_highest_exponent(recipe->y_type);
    int words = gr_has_two_sums(recipe) ? GR_FIRST_LIMB + GR_LIMBS_FOR(lowest, highest) : 0;
    gr_sum_layout layout = {gr_first_sum(recipe).words, words, lowest};
    return layout;
}

GR_INLINE int gr_state_words(const gr_recipe *recipe) {
    gr_sum_layout last = gr_second_sum(recipe);
    return gr_selects(recipe) ? 2 : last.start + last.words;
}

GR_INLINE gr_selection gr_selection_of_state(const int64_t *state) {
    return gr_selection_of((uint64_t)state[0], (uint64_t)state[1]);
}

GR_INLINE void gr_state_select(const gr_recipe *recipe, int64_t *state, gr_selection other) {
    gr_selection merged =
        gr_selection_merge(recipe->accumulator, gr_selection_of_state(state), other);
    state[0] = (int64_t)merged.first;
    state[1] = (int64_t)merged.second;
}

// Also carries, which leaves every limb but the top one in [0, 2^32).
GR_INLINE void gr_merge_sums(int64_t *state, const int64_t *other, gr_sum_layout layout) {
    const int end = layout.start + layout.words;
    for (int word = layout.start; word < layout.start + GR_FIRST_LIMB; word++)
        state[word] += other[word];
    int64_t carry = 0;
    for (int word = layout.start + GR_FIRST_LIMB; word < end; word++) {
        int64_t low = (int64_t)(uint32_t)state[word] + (uint32_t)other[word] + carry;
        carry = (low >> 32) + (state[word] >> 32) + (other[word] >> 32);
        state[word] = (uint32_t)low;
    }
    state[end - 1] += carry * ((int64_t)1 << 32);
}

GR_INLINE void gr_state_merge(const gr_recipe *recipe, int64_t *state, const int64_t *other) {
    if (gr_selects(recipe)) {
        gr_state_select(recipe, state, gr_selection_of_state(other));
        return;
    }
    gr_merge_sums(state, other, gr_first_sum(recipe));
    if (gr_has_two_sums(recipe))
        gr_merge_sums(state, other, gr_second_sum(recipe));
}

#endif
