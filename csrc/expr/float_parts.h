// This file moves between floats, integers and exponents for the elementary functions. It uses
// additions and shifts, because AVX2 cannot convert 64-bit integers and GPUs convert slowly.
#pragma once

#include "base/portable.h"

// The last place of these numbers is 1. Adding one of them rounds a small float to an integer, and
// leaves that integer in the low bits of the sum.
#define GR_SHIFTER_F32 0x1.8p23F
#define GR_SHIFTER_F64 0x1.8p52

// An integer in both forms. `bits` is in two's complement, and unsigned so that it may be shifted.
typedef struct {
    float value;
    uint32_t bits;
} gr_integer32;

typedef struct {
    double value;
    uint64_t bits;
} gr_integer64;

// Returns the integer nearest to a b, which must be under 2^22 in magnitude.
GR_INLINE gr_integer32 gr_round_product32(float a, float b) {
    const float shifted = fmaf(a, b, GR_SHIFTER_F32);
    const gr_integer32 nearest = {shifted - GR_SHIFTER_F32,
                                  gr_bits_of_float(shifted) - gr_bits_of_float(GR_SHIFTER_F32)};
    return nearest;
}

// Here the product must be under 2^51.
GR_INLINE gr_integer64 gr_round_product64(double a, double b) {
    const double shifted = fma(a, b, GR_SHIFTER_F64);
    const gr_integer64 nearest = {shifted - GR_SHIFTER_F64,
                                  gr_bits_of_double(shifted) - gr_bits_of_double(GR_SHIFTER_F64)};
    return nearest;
}

// Returns x 2^k. Both x and the result must be normal numbers.
GR_INLINE float gr_add_to_exponent32(float x, uint32_t k) {
    return gr_float_of_bits(gr_bits_of_float(x) + (k << 23));
}

GR_INLINE double gr_add_to_exponent64(double x, uint64_t k) {
    return gr_double_of_bits(gr_bits_of_double(x) + (k << 52));
}

// Returns x 2^k, which may overflow or underflow. 2^k itself may be out of range, so it is applied
// in two halves, of which only the second can round.
GR_INLINE float gr_scale32(float x, uint32_t k) {
    const uint32_t exponents = k + 2 * 127;
    const uint32_t first = exponents << 22 & 0x7F800000U;
    return x * gr_float_of_bits(first) * gr_float_of_bits((exponents << 23) - first);
}

GR_INLINE double gr_scale64(double x, uint64_t k) {
    const uint64_t exponents = k + 2 * UINT64_C(1023);
    const uint64_t first = exponents << 51 & 0x7FF0000000000000U;
    return x * gr_double_of_bits(first) * gr_double_of_bits((exponents << 52) - first);
}

// A NaN becomes `least`. In this form each bound is one instruction on every device.
GR_INLINE float gr_clamp32(float x, float least, float most) {
    x = x > least ? x : least;
    return x < most ? x : most;
}

GR_INLINE double gr_clamp64(double x, double least, double most) {
    x = x > least ? x : least;
    return x < most ? x : most;
}

// Devices differ in the NaN that arithmetic gives, so every NaN result is selected from these.
GR_INLINE float gr_nan32(void) {
    return gr_float_of_bits(0x7FC00000U);
}

GR_INLINE double gr_nan64(void) {
    return gr_double_of_bits(0x7FF8000000000000U);
}
