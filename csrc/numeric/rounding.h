// Rounds to a float type, to nearest with ties to even, in integer arithmetic.
#pragma once

#include "numeric/types.h"

// The value ±significand · 2^exponent. With `inexact` the true magnitude is larger by less than
// 2^exponent, and the significand must then hold at least 55 bits.
typedef struct {
    uint64_t significand;
    int exponent;
    bool negative;
    bool inexact;
} gr_unrounded;

GR_INLINE gr_unrounded gr_unrounded_of_double(double finite) {
    uint64_t bits = gr_bits_of_double(finite);
    int biased = (int)(bits >> 52 & 0x7FF);
    uint64_t fraction = bits & (((uint64_t)1 << 52) - 1);
    gr_unrounded value = {biased ? fraction | (uint64_t)1 << 52 : fraction,
                          (biased ? biased : 1) - 1075, bits >> 63 != 0, false};
    return value;
}

GR_INLINE gr_unrounded gr_unrounded_of_integer(gr_type type, uint64_t bits) {
    int64_t integer = gr_integer_value(type, bits);
    bool negative = integer < 0 && type != GR_UINT64;
    gr_unrounded value = {negative ? 0 - (uint64_t)integer : (uint64_t)integer, 0, negative, false};
    return value;
}

GR_INLINE uint64_t gr_round_to(gr_type type, gr_unrounded value) {
    uint64_t sign = value.negative ? gr_sign_bit(type) : 0;
    if (value.significand == 0)
        return sign;
    int fraction_bits = gr_fraction_bits(type);
    int infinite_exponent = (int)(gr_infinity_bits(type) >> fraction_bits);
    int shift = gr_leading_zeros(value.significand);
    uint64_t significand = value.significand << shift | (uint64_t)value.inexact;
    int biased = value.exponent - shift + 63 + infinite_exponent / 2;
    if (biased >= infinite_exponent)
        return sign | gr_infinity_bits(type);

    int dropped = 63 - fraction_bits;
    if (biased < 1) {
        dropped += 1 - biased;
        biased = 1;
    }
    if (dropped > 64)
        return sign;
    uint64_t kept = significand >> 1 >> (dropped - 1);
    uint64_t rest = significand << (64 - dropped);
    kept += (rest | (kept & 1)) > (uint64_t)1 << 63;
    // The leading bit of `kept` adds the missing 1 to the exponent, and a carry out of it one more.
    return sign | (((uint64_t)(biased - 1) << fraction_bits) + kept);
}

// Any double, rounded to `type`.
GR_INLINE uint64_t gr_round_double_to(gr_type type, double value) {
    if (value != value)
        return gr_nan_bits(type);
    if (!gr_is_finite(value))
        return gr_infinity_bits(type) | (value < 0 ? gr_sign_bit(type) : 0);
    return gr_round_to(type, gr_unrounded_of_double(value));
}

// Rounds or wraps one element to the type `to`. A float cannot become an integer.
GR_INLINE uint64_t gr_convert_element(gr_type to, gr_type from, uint64_t bits) {
    if (gr_is_real(from))
        return to == from ? bits : gr_round_double_to(to, gr_real_value(from, bits));
    if (gr_is_real(to))
        return gr_round_to(to, gr_unrounded_of_integer(from, bits));
    return to == GR_BOOL ? bits != 0 : (uint64_t)gr_integer_value(from, bits);
}
