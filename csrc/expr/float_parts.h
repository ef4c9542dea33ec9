// This file moves between floats, integers and exponents for the elementary functions. It uses
// additions and shifts, because AVX2 cannot convert 64-bit integers and GPUs convert slowly.
#pragma once

#include "base/portable.h"

// The last place of these numbers is 1. Adding one of them rounds a small float to an integer, and
// leaves that integer in the low bits of the sum.
#define GR_SHIFTER_F32 0x1.8p23F
#define GR_SHIFTER_F64 0x1.8p52

// A gr_integer is in both forms. Its `bits` are in two's complement, and unsigned so that they may
// be shifted. gr_round_product returns the one nearest to a b, which must be under 2^22 or 2^51.
// gr_clamp turns a NaN into `least`. In its form each bound is one instruction on every device.
#define GR_DEFINE_FLOAT_PARTS(width, Real, f)                                                      \
    typedef struct {                                                                               \
        Real value;                                                                                \
        uint##width##_t bits;                                                                      \
    } gr_integer##width;                                                                           \
    GR_INLINE gr_integer##width gr_round_product##width(Real a, Real b) {                          \
        const Real shifter = GR_SHIFTER_F##width;                                                  \
        const Real shifted = fma##f(a, b, shifter);                                                \
        const gr_integer##width nearest = {shifted - shifter, gr_bits_of_##Real(shifted) -         \
                                                                  gr_bits_of_##Real(shifter)};     \
        return nearest;                                                                            \
    }                                                                                              \
    GR_INLINE Real gr_clamp##width(Real x, Real least, Real most) {                                \
        x = x > least ? x : least;                                                                 \
        return x < most ? x : most;                                                                \
    }
GR_DEFINE_FLOAT_PARTS(32, float, f)
GR_DEFINE_FLOAT_PARTS(64, double, )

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

// Devices differ in the NaN that arithmetic gives, so every NaN result is selected from these.
GR_INLINE float gr_nan32(void) {
    return gr_float_of_bits(0x7FC00000U);
}

GR_INLINE double gr_nan64(void) {
    return gr_double_of_bits(0x7FF8000000000000U);
}
