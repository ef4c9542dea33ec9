// Big numbers serve to round the exact pass's sums. Their code is small and plain rather than fast,
// since nvcc compiles it again for every kernel.
#pragma once

#include "numeric/rounding.h"

// The value ±Σ digit[i] · 2^(32i + exponent), with no leading zero digit. The caller's array has
// room for all that is done to it.
typedef struct {
    uint32_t *digit;
    int length;
    int exponent;
    bool negative;
} gr_big;

GR_INLINE void gr_big_trim(gr_big *big) {
    while (big->length > 0 && big->digit[big->length - 1] == 0)
        big->length--;
}

// Limb i is limbs[i · stride]; they need not have been carried. Most of them are zeros. With
// `skips_low`, those below the lowest that is not are left out, and the exponent is raised instead.
GR_NOINLINE gr_big gr_big_of_limbs(uint32_t *__restrict digit, const int64_t *limbs, int count,
                                   ptrdiff_t stride, int exponent, bool skips_low) {
    int lowest = count;
    int end = 0;
    for (int i = 0; i < count; i++) {
        const bool is_used = limbs[i * stride] != 0;
        lowest = is_used && i < lowest ? i : lowest;
        end = is_used ? i + 3 : end; // with room for its carry, and a sign
    }
    lowest = skips_low && end > 0 ? lowest : 0;
    count = (end < count ? end : count) - lowest;
    limbs += lowest * stride;
    exponent += 32 * lowest;

    int64_t carry = 0;
    GR_NO_UNROLL
    for (int i = 0; i < count; i++) {
        const int64_t limb = limbs[i * stride];
        const int64_t low = (uint32_t)limb + carry;
        digit[i] = (uint32_t)low;
        carry = (low >> 32) + (limb >> 32);
    }
    gr_big big = {digit, count, exponent, carry < 0};
    uint64_t negated = 1;
    GR_NO_UNROLL
    for (int i = 0; big.negative && i < count; i++) {
        negated += ~digit[i];
        digit[i] = (uint32_t)negated;
        negated >>= 32;
    }
    gr_big_trim(&big);
    return big;
}

// `big` must not be zero.
GR_INLINE int gr_big_bits(const gr_big *big) {
    return 32 * big->length + 32 - gr_leading_zeros(big->digit[big->length - 1]);
}

GR_INLINE uint32_t gr_big_digit(const gr_big *big, int i) {
    return i < big->length ? big->digit[i] : 0;
}

// Adds `amount` · 2^`bit` to the digits, or takes it from them. Taking too much leaves any value.
GR_NOINLINE void gr_big_add(gr_big *big, uint64_t amount, int bit, bool subtracts) {
    if (amount == 0)
        return;
    GR_NO_UNROLL
    while (big->length < bit >> 5)
        big->digit[big->length++] = 0;
    uint32_t part = (uint32_t)amount << (bit & 31);
    uint64_t rest = amount >> 1 >> (31 - (bit & 31));
    int64_t carry = 0;
    GR_NO_UNROLL
    for (int i = bit >> 5;
         (part != 0 || rest != 0 || carry != 0) && (!subtracts || i < big->length); i++) {
        carry += gr_big_digit(big, i) + (subtracts ? -(int64_t)part : (int64_t)part);
        big->digit[i] = (uint32_t)carry;
        big->length += i == big->length;
        carry >>= 32;
        part = (uint32_t)rest;
        rest >>= 32;
    }
    gr_big_trim(big);
}

// A big number needs room for this many more digits than its terms reach, to take signed ones.
enum { GR_SIGNED_DIGITS = 5 };

// The value's exponent must be at least that of `big`.
GR_NOINLINE void gr_big_add_signed(gr_big *big, gr_unrounded value) {
    const int bit = value.exponent - big->exponent;
    if (value.significand == 0 || big->negative == value.negative) {
        gr_big_add(big, value.significand, bit, false);
        return;
    }
    // A digit above all others shows whether the subtraction borrows.
    const int top = big->length > (bit >> 5) + 3 ? big->length : (bit >> 5) + 3;
    gr_big_add(big, 1, 32 * top, false);
    gr_big_add(big, value.significand, bit, true);
    const bool borrowed = big->length <= top;
    uint64_t negated = 1;
    GR_NO_UNROLL
    for (int i = 0; borrowed && i < top; i++) {
        negated += ~big->digit[i];
        big->digit[i] = (uint32_t)negated;
        negated >>= 32;
    }
    big->length = top;
    gr_big_trim(big);
    big->negative = big->length > 0 && big->negative != borrowed;
}

GR_INLINE void gr_big_scale(gr_big *big, uint64_t factor) {
    GR_NO_UNROLL
    for (int i = big->length - 1; i >= 0; i--) {
        uint64_t digit = big->digit[i];
        if (digit == 0)
            continue;
        big->digit[i] = 0;
        gr_big_add(big, digit * (uint32_t)factor, 32 * i, false);
        gr_big_add(big, digit * (factor >> 32), 32 * i + 32, false);
    }
}

// `big` must be no smaller than the square, and have twice the exponent of `root`.
GR_INLINE void gr_big_subtract_square(gr_big *big, const gr_big *root) {
    int lowest = 0;
    GR_NO_UNROLL
    while (lowest < root->length && root->digit[lowest] == 0)
        lowest++;
    GR_NO_UNROLL
    for (int i = lowest; i < root->length; i++) {
        GR_NO_UNROLL
        for (int j = lowest; root->digit[i] != 0 && j < root->length; j++)
            gr_big_add(big, (uint64_t)root->digit[i] * root->digit[j], 32 * (i + j), true);
    }
}

// The `count` bits from `bit` up, at most 32. Those below the first digit are zeros.
GR_INLINE uint64_t gr_big_field(const gr_big *big, int bit, int count) {
    const int i = bit >> 5;
    uint64_t two = (uint64_t)(i >= -1 ? gr_big_digit(big, i + 1) : 0) << 32 |
                   (i >= 0 ? gr_big_digit(big, i) : 0);
    return two >> (bit & 31) & (((uint64_t)1 << count) - 1);
}

// At least the top 56 bits of big / divisor, by long division. The divisor is from 1 to 2^63.
GR_INLINE gr_unrounded gr_big_divide_by_count(const gr_big *big, uint64_t divisor) {
    gr_unrounded value = {0, 0, big->negative, false};
    if (big->length == 0)
        return value;
    int bit = gr_big_bits(big);
    uint64_t remainder = 0;
    GR_NO_UNROLL
    while (value.significand >> 55 == 0) {
        // As many bits as both the remainder and the quotient have room for.
        const int count = gr_leading_zeros((divisor - 1) | value.significand | 0xFFFFFFFF);
        bit -= count;
        remainder = remainder << count | gr_big_field(big, bit, count);
        const uint64_t digit = divisor == 1 ? remainder : remainder / divisor;
        remainder -= digit * divisor;
        value.significand = value.significand << count | digit;
    }
    GR_NO_UNROLL
    for (int i = 0; 32 * i < bit; i++)
        remainder |= bit - 32 * i >= 32 ? big->digit[i] : big->digit[i] << (32 - (bit & 31));
    value.exponent = big->exponent + bit;
    value.inexact = remainder != 0;
    return value;
}

// Takes `divisor` · `times` · 2^`bit` from the digits of `rest`, in which it must fit.
GR_INLINE void gr_big_take(gr_big *rest, const gr_big *divisor, uint64_t times, int bit) {
    GR_NO_UNROLL
    for (int i = 0; i < divisor->length; i++)
        if (divisor->digit[i] != 0)
            gr_big_add(rest, divisor->digit[i] * times, bit + 32 * i, true);
}

// Whether `divisor` · 2^`bit` fits in `rest`, which it does fewer than 2^32 times.
GR_INLINE bool gr_big_fits(const gr_big *rest, const gr_big *divisor, int bit) {
    GR_NO_UNROLL
    for (int i = divisor->length; i >= 0; i--) {
        const uint64_t field = gr_big_field(rest, bit + 32 * i, 32);
        if (field != gr_big_digit(divisor, i))
            return field > gr_big_digit(divisor, i);
    }
    return true;
}

enum {
    GR_QUOTIENT_STEP = 30, // the bits that one step of long division finds
    // A dividend needs room for this many more digits than its divisor has.
    GR_QUOTIENT_DIGITS = 5,
};

// One such step takes `divisor` · 2^`bit` from `rest` as often as it fits, and returns how often.
// The top digits give a guess that is right, or one too few.
GR_NOINLINE uint64_t gr_big_divide_step(gr_big *rest, const gr_big *divisor, int bit) {
    const int top = gr_big_bits(divisor) - 32;
    uint64_t times =
        (gr_big_field(rest, bit + top + 32, 32) << 32 | gr_big_field(rest, bit + top, 32)) /
        (gr_big_field(divisor, top, 32) + 1);
    gr_big_take(rest, divisor, times, bit);
    for (; gr_big_fits(rest, divisor, bit); times++)
        gr_big_take(rest, divisor, 1, bit);
    return times;
}

// Returns the integer root of high · 2^60 + low, which is below 2^112, and says if it is inexact.
GR_INLINE uint64_t gr_integer_root(uint64_t high, uint64_t low, bool *inexact) {
    // The guess is off by a few units, so 64 bits hold what it leaves.
    int64_t root = (int64_t)sqrt((double)high * 0x1p60 + (double)low);
    int64_t left = (int64_t)((high << 60 | low) - (uint64_t)root * (uint64_t)root);
    GR_NO_UNROLL
    for (; left < 0; root--)
        left += 2 * root - 1;
    GR_NO_UNROLL
    for (; left > 2 * root; root++)
        left -= 2 * root + 1;
    *inexact = left != 0;
    return (uint64_t)root;
}

// At least the top 55 bits of dividend / divisor or of its root, or zero if either is. This uses up
// the dividend.
GR_INLINE gr_unrounded gr_big_divide(gr_big *dividend, const gr_big *divisor, bool takes_root) {
    gr_unrounded value = {0, 0, false, false};
    if (dividend->length <= 0 || divisor->length <= 0)
        return value;
    int lift = divisor->length + GR_QUOTIENT_DIGITS - dividend->length;
    lift = lift > 0 ? lift : 0;
    GR_NO_UNROLL
    for (int i = dividend->length + lift - 1; lift > 0 && i >= 0; i--)
        dividend->digit[i] = i >= lift ? dividend->digit[i - lift] : 0;
    dividend->length += lift;

    // A root needs twice the bits of the quotient, and the last of them at an even exponent.
    const int exponent = dividend->exponent - 32 * lift - divisor->exponent;
    int bit = gr_big_bits(dividend) - gr_big_bits(divisor) - (takes_root ? 110 : 56);
    bit -= (bit + exponent) & 1;
    uint64_t high = 0;
    uint64_t low = 0;
    GR_NO_UNROLL
    for (int step = takes_root ? 3 : 1; step >= 0; step--) {
        const uint64_t digit = gr_big_divide_step(dividend, divisor, bit + step * GR_QUOTIENT_STEP);
        if (step >= 2)
            high = high << GR_QUOTIENT_STEP | digit;
        else
            low = low << GR_QUOTIENT_STEP | digit;
    }
    value.significand = takes_root ? gr_integer_root(high, low, &value.inexact) : low;
    value.exponent = (exponent + bit) / (takes_root ? 2 : 1);
    value.negative = dividend->negative != divisor->negative;
    value.inexact |= dividend->length != 0;
    return value;
}
