// What an element, or a first-pass total, adds to an exact state.
#ifndef GR_NUMERIC_LIMBS_H
#define GR_NUMERIC_LIMBS_H

#include "acc/state.h"
#include "acc/two_sums.h"

enum { GR_TERM_DIGITS = 3 };

// digit[i] goes to word + i. Zero digits must be skipped, since they may lie past the state's end.
typedef struct {
    int word;
    int64_t digit[GR_TERM_DIGITS];
} gr_term;

// `value` must be a multiple of the section's lowest bit.
GR_INLINE gr_term gr_term_of(gr_unrounded value, gr_sum_layout layout) {
    int position = value.exponent - layout.lowest;
    uint64_t magnitude = value.significand;
    if (position < 0) {
        magnitude >>= -position & 63;
        position = 0;
    }
    int shift = position & 31;
    uint64_t upper = magnitude >> 1 >> (31 - shift);
    int64_t sign = value.negative ? -1 : 1;
    gr_term term = {layout.start + GR_FIRST_LIMB + (position >> 5),
                    {sign * (uint32_t)(magnitude << shift), sign * (uint32_t)upper,
                     sign * (int64_t)(upper >> 32)}};
    return term;
}

GR_INLINE int gr_word_of_special(double value) {
    return value > 0 ? GR_PLUS_INFINITY_WORD : value < 0 ? GR_MINUS_INFINITY_WORD : GR_NAN_WORD;
}

GR_INLINE gr_term gr_term_of_double(double value, gr_sum_layout layout) {
    if (gr_is_finite(value))
        return gr_term_of(gr_unrounded_of_double(value), layout);
    gr_term term = {layout.start + gr_word_of_special(value), {1, 0, 0}};
    return term;
}

// A finite float64 as a sum's limbs take it: `value` belongs to the one at `word`.
typedef struct {
    uint32_t word;
    gr_wide value;
} gr_long_digit;

GR_INLINE gr_long_digit gr_long_digit_of_finite(uint64_t bits) {
    const uint64_t magnitude = bits << 1 >> 1;
    const uint32_t exponent = (uint32_t)(magnitude >> 52);
    const uint32_t position = (exponent > 1 ? exponent : 1) - 1;
    const int64_t significand = (int64_t)(magnitude - ((uint64_t)position << 52));
    gr_long_digit digit = {
        GR_FIRST_LIMB + position / 32,
        gr_wide_shifted((int64_t)bits < 0 ? -significand : significand, (int)(position % 32))};
    return digit;
}

// An element of any type, exactly. `rough` has its sign, and is NaN or infinite if it is.
typedef struct {
    gr_unrounded value;
    double rough;
} gr_factor;

GR_INLINE gr_factor gr_factor_of(gr_type type, uint64_t bits) {
    gr_factor factor;
    if (gr_is_real(type)) {
        factor.rough = gr_real_value(type, bits);
        factor.value = gr_unrounded_of_double(factor.rough);
    } else {
        factor.value = gr_unrounded_of_integer(type, bits);
        factor.rough = bits == 0 ? 0 : factor.value.negative ? -1 : 1;
    }
    return factor;
}

GR_INLINE gr_term gr_term_of_factor(gr_factor x, gr_sum_layout layout) {
    return gr_is_finite(x.rough) ? gr_term_of(x.value, layout) : gr_term_of_double(x.rough, layout);
}

// For the accumulators with one sum.
GR_INLINE gr_term gr_term_of_element(const gr_recipe *recipe, uint64_t x, uint64_t y) {
    if (recipe->accumulator != GR_COUNT)
        return gr_term_of_factor(gr_factor_of(recipe->x_type, x), gr_first_sum(recipe));
    int relation = gr_relation(recipe->x_type, x, recipe->y_type, y);
    gr_term term = {GR_FIRST_LIMB, {(relation & recipe->relations) != 0, 0, 0}};
    return term;
}

// A value in two terms. An enclosure cannot be redone once its chunk is gone, so it may enter a
// state only when it is `exact`.
typedef struct {
    gr_term term[2];
    bool exact;
} gr_deposit;

GR_INLINE gr_deposit gr_deposit_of_product(gr_factor x, gr_factor y, gr_sum_layout layout) {
    bool finite = gr_is_finite(x.rough) && gr_is_finite(y.rough);
    uint64_t a = finite ? x.value.significand : 0;
    uint64_t b = y.value.significand;
    gr_unrounded low = {a * b, x.value.exponent + y.value.exponent,
                        x.value.negative != y.value.negative, false};
    gr_unrounded high = {gr_multiply_high(a, b), low.exponent + 64, low.negative, false};
    gr_deposit deposit = {
        {finite ? gr_term_of(low, layout) : gr_term_of_double(x.rough * y.rough, layout),
         gr_term_of(high, layout)},
        true};
    return deposit;
}

GR_INLINE gr_deposit gr_deposit_of_enclosure(gr_enclosure sum, gr_sum_layout layout) {
    bool special = !gr_is_finite(sum.head);
    gr_deposit deposit = {
        {gr_term_of_double(sum.head, layout), gr_term_of_double(special ? 0 : sum.tail, layout)},
        special || sum.error_bound == 0};
    return deposit;
}

GR_INLINE gr_deposit gr_deposit_of_wide(gr_wide sum, gr_sum_layout layout) {
    gr_unrounded high = gr_unrounded_of_integer(GR_INT64, (uint64_t)sum.high);
    high.exponent = 64;
    gr_deposit deposit = {
        {gr_term_of(gr_unrounded_of_integer(GR_UINT64, sum.low), layout), gr_term_of(high, layout)},
        true};
    return deposit;
}

// A total's two sums as a state holds them, with no shift. Returns whether both are exact.
GR_INLINE bool gr_unshift_moments(const gr_recipe *recipe, gr_moments *a, int32_t count) {
    bool finite = gr_is_finite(a->first.head) && gr_is_finite(a->second.head);
    if (!finite)
        return recipe->accumulator == GR_PRODUCTS && gr_trusts_nan(recipe) &&
               (a->first.error_bound == 0 || !gr_is_finite(a->first.head)) &&
               !gr_is_finite(a->second.head);
    if (a->shift != 0)
        a->second = gr_squares_about(*a, count, 0);
    return a->first.error_bound == 0 && a->second.error_bound == 0 && gr_is_finite(a->second.head);
}

GR_INLINE void gr_state_add(int64_t *state, gr_term term) {
    for (int i = 0; i < GR_TERM_DIGITS; i++)
        if (term.digit[i] != 0)
            state[term.word + i] += term.digit[i];
}

#endif
