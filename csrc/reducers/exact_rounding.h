// Rounds the exact sums of a state to a result, in integer arithmetic that is the same on every
// device. Word i of a state is state[i · stride].
#pragma once

#include "numeric/big.h"
#include "numeric/compare.h"
#include "reducers/recipe.h"

// The NaN or infinity that IEEE 754 makes of a sum, or zero if it is finite.
GR_INLINE double gr_special_of(const int64_t *state, ptrdiff_t stride, gr_sum_layout layout) {
    state += layout.start * stride;
    return (state[GR_NAN_WORD * stride] != 0 ? (double)NAN : 0) +
           (state[GR_PLUS_INFINITY_WORD * stride] != 0 ? (double)INFINITY : 0) -
           (state[GR_MINUS_INFINITY_WORD * stride] != 0 ? (double)INFINITY : 0);
}

GR_INLINE gr_big gr_big_of_sum(uint32_t *digits, const int64_t *state, ptrdiff_t stride,
                               gr_sum_layout layout, bool skips_low) {
    return gr_big_of_limbs(digits, state + (layout.start + GR_FIRST_LIMB) * stride,
                           layout.words - GR_FIRST_LIMB, stride, layout.lowest, skips_low);
}

// Both the number and the type must be integers.
GR_INLINE bool gr_big_fits_type(gr_type type, const gr_big *big) {
    const uint64_t size = (uint64_t)gr_big_digit(big, 1) << 32 | gr_big_digit(big, 0);
    const bool is_negative = big->negative && size != 0;
    return big->length <= 2 &&
           gr_wide_fits(type, gr_wide_of(is_negative ? 0 - size : size, -(int64_t)is_negative));
}

// An integer result is the low bits.
GR_INLINE uint64_t gr_round_big(const gr_recipe *recipe, const gr_big *sum, uint64_t divisor) {
    const gr_type type = recipe->result_type;
    if (gr_is_real(type))
        return gr_round_to(type, gr_big_divide_by_count(sum, divisor));
    if (recipe->overflow && !gr_big_fits_type(type, sum))
        gr_note_overflow(recipe);
    uint64_t low = (uint64_t)gr_big_digit(sum, 1) << 32 | gr_big_digit(sum, 0);
    return type == GR_BOOL ? sum->length != 0 : sum->negative ? 0 - low : low;
}

// `digits` has room for the sum's limbs.
GR_INLINE uint64_t gr_round_sum(const gr_recipe *recipe, gr_finalizer finalizer,
                                const int64_t *state, ptrdiff_t stride, gr_sum_layout layout,
                                uint32_t *digits) {
    const gr_type type = recipe->result_type;
    int64_t divisor = finalizer == GR_MEAN ? state[GR_COUNT_WORD * stride] : 1;
    double special = divisor == 0 ? (double)NAN : gr_special_of(state, stride, layout);
    if (special != 0)
        return gr_round_double_to(type, special);
    gr_big sum = gr_big_of_sum(digits, state, stride, layout, gr_is_real(type));
    if (finalizer == GR_ANY || finalizer == GR_NONE)
        return gr_convert_element(type, GR_BOOL, (sum.length != 0) == (finalizer == GR_ANY));
    return gr_round_big(recipe, &sum, (uint64_t)divisor);
}

// The initial element may have lower bits than the state, so there is room for those of any double.
GR_NOINLINE uint64_t gr_round_with_initial(const gr_recipe *recipe, const int64_t *state,
                                           ptrdiff_t stride, gr_sum_layout layout, uint64_t bits,
                                           uint32_t *digits) {
    const gr_type type = recipe->result_type;
    const gr_factor initial = gr_factor_of(type, bits);
    const double special = gr_special_of(state, stride, layout) + initial.rough;
    if (!gr_is_finite(special))
        return gr_round_double_to(type, special);
    const int room =
        gr_is_real(type) && layout.lowest > -1074 ? (layout.lowest + 1074 + 31) / 32 : 0;
    gr_big sum = gr_big_of_sum(digits + room, state, stride, layout, false);
    if (recipe->adds_to_out && sum.length == 0)
        return bits;
    memset(digits, 0, (size_t)room * sizeof *digits);
    sum.digit = digits;
    sum.exponent -= 32 * room;
    sum.length += sum.length > 0 ? room : 0;
    gr_big_add_signed(&sum, initial.value);
    return gr_round_big(recipe, &sum, 1);
}

GR_NOINLINE uint64_t gr_round_one_sum(const gr_recipe *recipe, gr_finalizer finalizer,
                                      const int64_t *state, ptrdiff_t stride) {
    uint32_t digits[GR_MOST_LIMBS + GR_SIGNED_DIGITS];
    const gr_sum_layout only = {0, recipe->sum[0].words, recipe->sum[0].lowest};
    if (recipe->has_initial)
        return gr_round_with_initial(recipe, state, stride, only, recipe->initial, digits);
    return gr_round_sum(recipe, finalizer, state, stride, only, digits);
}

GR_INLINE bool gr_has_degrees(const gr_recipe *recipe, uint64_t count) {
    return count > 0 &&
           gr_relation(GR_UINT64, count, GR_FLOAT64, gr_bits_of_double(recipe->ddof)) == GR_GREATER;
}

// Overwrites `big` with count · (count - ddof), which must be positive.
GR_INLINE void gr_big_set_degrees(gr_big *big, uint64_t count, double ddof) {
    gr_unrounded taken = gr_unrounded_of_double(ddof);
    big->length = 0;
    big->negative = false;
    big->exponent = ddof != 0 && taken.exponent < 0 ? taken.exponent : 0;
    gr_big_add(big, count, -big->exponent, false);
    gr_big_add(big, taken.significand, taken.exponent - big->exponent, !taken.negative);
    gr_big_scale(big, count);
}

GR_NOINLINE uint64_t gr_round_two_sums(const gr_recipe *recipe, gr_finalizer finalizer,
                                       const int64_t *state, ptrdiff_t stride) {
    const gr_type type = recipe->result_type;
    const gr_sum_layout layouts[] = {recipe->sum[0], recipe->sum[1]};
    uint32_t first_digits[GR_MOST_LIMBS];
    uint32_t second_digits[GR_MOST_PRODUCT_LIMBS + 2]; // and times a count
    if (finalizer == GR_TOTAL || finalizer == GR_MEAN || finalizer == GR_DOT)
        return gr_round_sum(recipe, finalizer, state, stride,
                            finalizer == GR_DOT ? layouts[1] : layouts[0], second_digits);

    gr_big first = gr_big_of_sum(first_digits, state, stride, layouts[0], false);
    gr_big second = gr_big_of_sum(second_digits, state, stride, layouts[1], false);
    double special = gr_special_of(state, stride, layouts[1]);
    uint64_t count = (uint64_t)state[GR_COUNT_WORD * stride];
    if (finalizer == GR_WEIGHTED_MEAN) {
        if (first.length == 0 || gr_special_of(state, stride, layouts[0]) != 0)
            return gr_nan_bits(type);
        special = first.negative ? -special : special;
    } else if (finalizer == GR_NORM) {
        gr_big_set_degrees(&first, 1, 0);
    } else {
        if (special != 0 || !gr_has_degrees(recipe, count))
            return gr_nan_bits(type);
        gr_big_scale(&second, count);
        gr_big_subtract_square(&second, &first);
        gr_big_set_degrees(&first, count, recipe->ddof);
    }
    if (special != 0)
        return gr_round_double_to(type, special);
    bool takes_root = finalizer == GR_NORM || finalizer == GR_DEVIATION;
    return gr_round_to(type, gr_big_divide(&second, &first, takes_root));
}

GR_INLINE uint64_t gr_round_sums(const gr_recipe *recipe, gr_finalizer finalizer,
                                 const int64_t *state, ptrdiff_t stride) {
    return recipe->traits.sums == 2 ? gr_round_two_sums(recipe, finalizer, state, stride)
                                    : gr_round_one_sum(recipe, finalizer, state, stride);
}
