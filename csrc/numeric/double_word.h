// This file holds double-word arithmetic, in which a number is the unevaluated sum of two floats.
// Enclosures are built on it. The elementary functions use it where one rounding too many would
// cost them their last bit.
#pragma once

#include "base/portable.h"

typedef struct {
    float high, low;
} gr_pair32;

typedef struct {
    double high, low;
} gr_pair64;

// The sum is exact if |a| >= |b|, or if a is a multiple of the last place of b, as zero is.
GR_INLINE gr_pair32 gr_fast_two_sum32(float a, float b) {
    const float high = a + b;
    const gr_pair32 sum = {high, (a - high) + b};
    return sum;
}

GR_INLINE gr_pair64 gr_fast_two_sum64(double a, double b) {
    const double high = a + b;
    const gr_pair64 sum = {high, (a - high) + b};
    return sum;
}

// The sum is exact whichever of the two is larger (Knuth's TwoSum).
GR_INLINE gr_pair32 gr_two_sum32(float a, float b) {
    const float high = a + b;
    const float from_b = high - a;
    const gr_pair32 sum = {high, (a - (high - from_b)) + (b - from_b)};
    return sum;
}

GR_INLINE gr_pair64 gr_two_sum64(double a, double b) {
    const double high = a + b;
    const double from_b = high - a;
    const gr_pair64 sum = {high, (a - (high - from_b)) + (b - from_b)};
    return sum;
}

// The product is exact unless it overflows or underflows.
GR_INLINE gr_pair32 gr_two_product32(float a, float b) {
    const float high = a * b;
    const gr_pair32 product = {high, fmaf(a, b, -high)};
    return product;
}

GR_INLINE gr_pair64 gr_two_product64(double a, double b) {
    const double high = a * b;
    const gr_pair64 product = {high, fma(a, b, -high)};
    return product;
}

// The high parts must meet the condition of gr_fast_two_sum32.
GR_INLINE gr_pair32 gr_add_pairs32(gr_pair32 a, gr_pair32 b) {
    gr_pair32 sum = gr_fast_two_sum32(a.high, b.high);
    sum.low += a.low + b.low;
    return sum;
}

GR_INLINE gr_pair64 gr_add_pairs64(gr_pair64 a, gr_pair64 b) {
    gr_pair64 sum = gr_fast_two_sum64(a.high, b.high);
    sum.low += a.low + b.low;
    return sum;
}

// The product of the low parts is left out, so each must be within a few last places of its pair.
GR_INLINE gr_pair64 gr_multiply_pairs64(gr_pair64 a, gr_pair64 b) {
    gr_pair64 product = gr_two_product64(a.high, b.high);
    product.low = fma(a.high, b.low, fma(a.low, b.high, product.low));
    return product;
}
