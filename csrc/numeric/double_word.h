// This file holds double-word arithmetic, in which a number is the unevaluated sum of two floats.
// Enclosures are built on it. The elementary functions use it where one rounding too many would
// cost them their last bit.
#pragma once

#include "base/portable.h"

// Each width has these functions:
//
//     gr_two_sum        is exact whichever of the two is larger (Knuth's TwoSum)
//     gr_fast_two_sum   is exact if |a| >= |b|, or if a is a multiple of b's last place, as zero is
//     gr_two_product    is exact unless it overflows or underflows
//     gr_add_pairs      needs high parts that meet the condition of gr_fast_two_sum
#define GR_DEFINE_DOUBLE_WORD(bits, Real, f)                                                       \
    typedef struct {                                                                               \
        Real high, low;                                                                            \
    } gr_pair##bits;                                                                               \
    GR_INLINE gr_pair##bits gr_two_sum##bits(Real a, Real b) {                                     \
        const Real high = a + b;                                                                   \
        const Real from_b = high - a;                                                              \
        const gr_pair##bits sum = {high, (a - (high - from_b)) + (b - from_b)};                    \
        return sum;                                                                                \
    }                                                                                              \
    GR_INLINE gr_pair##bits gr_fast_two_sum##bits(Real a, Real b) {                                \
        const Real high = a + b;                                                                   \
        const gr_pair##bits sum = {high, (a - high) + b};                                          \
        return sum;                                                                                \
    }                                                                                              \
    GR_INLINE gr_pair##bits gr_two_product##bits(Real a, Real b) {                                 \
        const Real high = a * b;                                                                   \
        const gr_pair##bits product = {high, fma##f(a, b, -high)};                                 \
        return product;                                                                            \
    }                                                                                              \
    GR_INLINE gr_pair##bits gr_add_pairs##bits(gr_pair##bits a, gr_pair##bits b) {                 \
        gr_pair##bits sum = gr_fast_two_sum##bits(a.high, b.high);                                 \
        sum.low += a.low + b.low;                                                                  \
        return sum;                                                                                \
    }
GR_DEFINE_DOUBLE_WORD(32, float, f)
GR_DEFINE_DOUBLE_WORD(64, double, )

// The product of the low parts is left out, so each must be within a few last places of its pair.
GR_INLINE gr_pair64 gr_multiply_pairs64(gr_pair64 a, gr_pair64 b) {
    gr_pair64 product = gr_two_product64(a.high, b.high);
    product.low = fma(a.high, b.low, fma(a.low, b.high, product.low));
    return product;
}
