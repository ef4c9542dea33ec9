// From an exact state to a result: the one rounding routine of the exact pass, on every device.
#ifndef GR_ACC_EXACT_H
#define GR_ACC_EXACT_H

#include "acc/state.h"
#include "acc/total.h"

// The magnitude Σ digit[i] · 2^(32i + exponent), with no leading zero digit.
typedef struct {
    uint32_t digit[GR_MOST_LIMBS];
    int length;
    int exponent;
    bool negative;
} gr_big;

// Limb i is limbs[i · stride]; they need not have been carried.
GR_INLINE void gr_big_of_limbs(gr_big *big, const int64_t *limbs, int count, ptrdiff_t stride) {
    int64_t carry = 0;
    for (int i = 0; i < count; i++) {
        int64_t low = (uint32_t)limbs[i * stride] + carry;
        big->digit[i] = (uint32_t)low;
        carry = (low >> 32) + (limbs[i * stride] >> 32);
    }
    big->negative = carry < 0;
    big->length = 0;
    uint64_t negated = 1;
    for (int i = 0; i < count; i++) {
        if (big->negative) {
            negated += ~big->digit[i];
            big->digit[i] = (uint32_t)negated;
            negated >>= 32;
        }
        if (big->digit[i] != 0)
            big->length = i + 1;
    }
}

// The top 56 bits of big / divisor, by long division. The divisor is from 1 to 2^63.
GR_INLINE gr_unrounded gr_big_divide(const gr_big *big, uint64_t divisor) {
    gr_unrounded value = {0, 0, big->negative, false};
    if (big->length == 0)
        return value;
    int bit = 32 * big->length + 32 - gr_leading_zeros(big->digit[big->length - 1]);
    uint64_t remainder = 0;
    while (value.significand >> 55 == 0) {
        bit--;
        remainder = 2 * remainder + (bit >= 0 ? big->digit[bit >> 5] >> (bit & 31) & 1 : 0);
        bool fits = remainder >= divisor;
        remainder -= fits ? divisor : 0;
        value.significand = 2 * value.significand + fits;
    }
    for (int i = 0; 32 * i < bit; i++)
        remainder |= bit - 32 * i >= 32 ? big->digit[i] : big->digit[i] << (32 - (bit & 31));
    value.exponent = big->exponent + bit;
    value.inexact = remainder != 0;
    return value;
}

// Word i of the state is state[i · stride].
GR_OUTLINE uint64_t gr_round_state(const gr_recipe *recipe, const int64_t *state,
                                   ptrdiff_t stride) {
    gr_type type = recipe->result_type;
    int64_t divisor = recipe->finish == GR_MEAN ? state[GR_COUNT_WORD * stride] : 1;
    bool plus_infinity = state[GR_PLUS_INFINITY_WORD * stride] != 0;
    bool minus_infinity = state[GR_MINUS_INFINITY_WORD * stride] != 0;
    if (state[GR_NAN_WORD * stride] != 0 || (plus_infinity && minus_infinity) || divisor == 0)
        return gr_nan_bits(type);
    if (plus_infinity || minus_infinity)
        return gr_infinity_bits(type) | (minus_infinity ? gr_sign_bit(type) : 0);

    gr_big sum;
    sum.exponent = gr_lowest_exponent(recipe);
    gr_big_of_limbs(&sum, state + GR_FIRST_LIMB * stride, gr_state_words(recipe) - GR_FIRST_LIMB,
                    stride);
    if (gr_is_real(type))
        return gr_round_to(type, gr_big_divide(&sum, (uint64_t)divisor));
    uint64_t low = (uint64_t)sum.digit[1] << 32 | sum.digit[0];
    return type == GR_BOOL ? sum.length != 0 : sum.negative ? 0 - low : low;
}

#endif
