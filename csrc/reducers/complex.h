// A complex variance or dot product mixes the parts of its numbers. Each part, or each pair of
// parts, is reduced to a state of its own, and this file joins and rounds those.
#pragma once

#include "reducers/exact_rounding.h"

// The states of one output lie side by side, as [part of x][part of y].
GR_INLINE int gr_joined_states(const gr_recipe *recipe) {
    return (1 + recipe->joins_x) * (1 + recipe->joins_y);
}

GR_INLINE bool gr_joins_parts(const gr_recipe *recipe) {
    return recipe->joins_x || recipe->joins_y;
}

GR_INLINE bool gr_is_complex_dot(const gr_recipe *recipe) {
    return gr_joins_parts(recipe) && recipe->traits.weighs;
}

// Adds a state's sum of products, or takes it away. Returns its NaN or infinity, with that sign.
GR_NOINLINE double gr_big_add_products(const gr_recipe *recipe, gr_big *sum, const int64_t *state,
                                       bool subtracts) {
    const gr_sum_layout layout = recipe->sum[1];
    GR_NO_UNROLL
    for (int i = 0; i < layout.words - GR_FIRST_LIMB; i++) {
        gr_unrounded limb =
            gr_unrounded_of_integer(GR_INT64, (uint64_t)state[layout.start + GR_FIRST_LIMB + i]);
        limb.exponent = layout.lowest + 32 * i;
        limb.negative ^= subtracts;
        gr_big_add_signed(sum, limb);
    }
    return gr_special_of(state, 1, layout) * (subtracts ? -1 : 1);
}

GR_INLINE uint64_t gr_round_complex_dot(const gr_recipe *recipe, const int64_t *states,
                                        gr_big *sum) {
    const int wanted = recipe->finalizer[0] == GR_IMAGINARY_DOT;
    double special = 0;
    GR_NO_UNROLL
    for (int x = 0; x <= recipe->joins_x; x++) {
        const int y = x ^ wanted;
        const ptrdiff_t state = x * (1 + recipe->joins_y) + y;
        // i · i is -1, and conjugating turns the sign of x's imaginary part.
        if (y <= recipe->joins_y)
            special += gr_big_add_products(recipe, sum, states + state * recipe->state_words,
                                           x && y != recipe->conjugates);
    }
    return special != 0 ? gr_round_double_to(recipe->result_type, special)
                        : gr_round_to(recipe->result_type, gr_big_divide_by_count(sum, 1));
}

// The variance is that of the real parts plus that of the imaginary parts.
GR_INLINE uint64_t gr_round_complex_spread(const gr_recipe *recipe, const int64_t *real,
                                           gr_big *squares) {
    const int64_t *imaginary = real + recipe->state_words;
    const uint64_t count = (uint64_t)real[GR_COUNT_WORD];
    double special = gr_big_add_products(recipe, squares, real, false);
    special += gr_big_add_products(recipe, squares, imaginary, false);
    if (special != 0 || !gr_has_degrees(recipe, count))
        return gr_nan_bits(recipe->result_type);
    uint32_t digits[GR_MOST_LIMBS];
    gr_big_scale(squares, count);
    gr_big other = gr_big_of_sum(digits, real, 1, recipe->sum[0], false);
    gr_big_subtract_square(squares, &other);
    other = gr_big_of_sum(digits, imaginary, 1, recipe->sum[0], false);
    gr_big_subtract_square(squares, &other);
    gr_big_set_degrees(&other, count, recipe->ddof);
    return gr_round_to(recipe->result_type,
                       gr_big_divide(squares, &other, recipe->finalizer[0] == GR_DEVIATION));
}

GR_NOINLINE uint64_t gr_round_joined(const gr_recipe *recipe, const int64_t *states) {
    uint32_t digits[GR_MOST_PRODUCT_LIMBS + GR_SIGNED_DIGITS];
    gr_big sum = {digits, 0, recipe->sum[1].lowest, false};
    return recipe->traits.weighs ? gr_round_complex_dot(recipe, states, &sum)
                                 : gr_round_complex_spread(recipe, states, &sum);
}
