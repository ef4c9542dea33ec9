// The exact state of one output: a row of 64-bit integers, laid out alike on every device.
//
//     count, NaNs, +infinities, -infinities, limb 0, limb 1, ...
//
// The finite elements sum to Σ limb[i] · 2^(32i + lowest exponent). An addition puts less than 2^32
// into a limb, so a limb takes 2^31 of them between carries. States merge by adding their words,
// in any order: that is what makes results independent of threads, blocks and chunks.
#ifndef GR_ACC_STATE_H
#define GR_ACC_STATE_H

#include "acc/compare.h"
#include "acc/recipe.h"
#include "acc/wide.h"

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
    GR_MOST_WORDS = GR_FIRST_LIMB + GR_MOST_LIMBS,
    GR_TERM_DIGITS = 3,
};

GR_INLINE int gr_lowest_exponent(const gr_recipe *recipe) {
    if (recipe->accumulator != GR_REAL_SUM)
        return 0;
    return recipe->x_type == GR_FLOAT64 ? -1074 : -149;
}

GR_INLINE int gr_state_words(const gr_recipe *recipe) {
    if (recipe->accumulator != GR_REAL_SUM)
        return GR_FIRST_LIMB + GR_LIMBS_FOR(0, 64);
    return recipe->x_type == GR_FLOAT64 ? GR_MOST_WORDS : GR_FIRST_LIMB + GR_LIMBS_FOR(-149, 128);
}

// What one value adds to a state: digit[i] goes to word + i. Zero digits must be skipped, since
// they may lie past the state's end.
typedef struct {
    int word;
    int64_t digit[GR_TERM_DIGITS];
} gr_term;

// `value` must be a multiple of 2^lowest.
GR_INLINE gr_term gr_term_of(gr_unrounded value, int lowest) {
    int position = value.exponent - lowest;
    uint64_t magnitude = value.significand;
    if (position < 0) {
        magnitude >>= -position & 63;
        position = 0;
    }
    int shift = position & 31;
    uint64_t upper = magnitude >> 1 >> (31 - shift);
    int64_t sign = value.negative ? -1 : 1;
    gr_term term = {GR_FIRST_LIMB + (position >> 5),
                    {sign * (uint32_t)(magnitude << shift), sign * (uint32_t)upper,
                     sign * (int64_t)(upper >> 32)}};
    return term;
}

GR_INLINE gr_term gr_term_of_double(double value, int lowest) {
    if (gr_is_finite(value))
        return gr_term_of(gr_unrounded_of_double(value), lowest);
    int word = value > 0 ? GR_PLUS_INFINITY_WORD : value < 0 ? GR_MINUS_INFINITY_WORD : GR_NAN_WORD;
    gr_term term = {word, {1, 0, 0}};
    return term;
}

GR_INLINE gr_term gr_term_of_element(const gr_recipe *recipe, uint64_t x, uint64_t y) {
    if (recipe->accumulator == GR_REAL_SUM)
        return gr_term_of_double(gr_real_value(recipe->x_type, x), gr_lowest_exponent(recipe));
    if (recipe->accumulator == GR_WHOLE_SUM)
        return gr_term_of(gr_unrounded_of_integer(recipe->x_type, x), 0);
    int relation = gr_relation(recipe->x_type, x, recipe->y_type, y);
    gr_term term = {GR_FIRST_LIMB, {(relation & recipe->relations) != 0, 0, 0}};
    return term;
}

// A first-pass total on its way into a state. An estimate cannot be redone once its chunk is gone,
// so it may enter only when it is `exact`.
typedef struct {
    gr_term term[2];
    bool exact;
} gr_deposit;

GR_INLINE gr_deposit gr_deposit_of_estimate(const gr_recipe *recipe, gr_estimate sum) {
    bool special = !gr_is_finite(sum.head);
    int lowest = gr_lowest_exponent(recipe);
    gr_deposit deposit = {
        {gr_term_of_double(sum.head, lowest), gr_term_of_double(special ? 0 : sum.tail, lowest)},
        special || sum.slack == 0};
    return deposit;
}

GR_INLINE gr_deposit gr_deposit_of_wide(gr_wide sum) {
    gr_unrounded high = gr_unrounded_of_integer(GR_INT64, (uint64_t)sum.high);
    high.exponent = 64;
    gr_deposit deposit = {
        {gr_term_of(gr_unrounded_of_integer(GR_UINT64, sum.low), 0), gr_term_of(high, 0)}, true};
    return deposit;
}

GR_INLINE void gr_state_add(int64_t *state, gr_term term) {
    for (int i = 0; i < GR_TERM_DIGITS; i++)
        if (term.digit[i] != 0)
            state[term.word + i] += term.digit[i];
}

// Also carries, which leaves every limb but the top one in [0, 2^32).
GR_INLINE void gr_state_merge(int64_t *state, const int64_t *other, int words) {
    for (int word = 0; word < GR_FIRST_LIMB; word++)
        state[word] += other[word];
    int64_t carry = 0;
    for (int word = GR_FIRST_LIMB; word < words; word++) {
        int64_t low = (int64_t)(uint32_t)state[word] + (uint32_t)other[word] + carry;
        carry = (low >> 32) + (state[word] >> 32) + (other[word] >> 32);
        state[word] = (uint32_t)low;
    }
    state[words - 1] += carry * ((int64_t)1 << 32);
}

#endif
