// These are the operations on single numbers that C lacks, or defines otherwise than NumPy does.
// Each has a result for all operands, and it is the same on every device.
#pragma once

#include "expr/float_parts.h"
#include "numeric/rounding.h"

// Terms are computed in these six types. Narrower ones are widened, and narrowed after each
// instruction.
typedef uint32_t gr_u32;
typedef int32_t gr_i32;
typedef float gr_f32;
typedef uint64_t gr_u64;
typedef int64_t gr_i64;
typedef double gr_f64;

// Division by zero gives zero, and a quotient that overflows wraps around. A negative power is
// truncated, so it is zero unless the base is 1 or -1.
#define GR_DEFINE_INTEGER_ARITHMETIC(bits)                                                         \
    GR_INLINE gr_i##bits gr_floor_divide_i##bits(gr_i##bits a, gr_i##bits b) {                     \
        if (b == 0 || b == -1)                                                                     \
            return (gr_i##bits)((gr_u##bits)a * (gr_u##bits)b);                                    \
        return a / b - (a % b != 0 && (a < 0) != (b < 0));                                         \
    }                                                                                              \
    GR_INLINE gr_i##bits gr_remainder_i##bits(gr_i##bits a, gr_i##bits b) {                        \
        const gr_i##bits rest = b == 0 || b == -1 ? 0 : a % b;                                     \
        return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;                               \
    }                                                                                              \
    GR_INLINE gr_u##bits gr_power_u##bits(gr_u##bits base, gr_u##bits exponent) {                  \
        gr_u##bits power = 1;                                                                      \
        for (; exponent != 0; exponent >>= 1, base *= base)                                        \
            power *= exponent & 1 ? base : 1;                                                      \
        return power;                                                                              \
    }                                                                                              \
    GR_INLINE gr_i##bits gr_power_i##bits(gr_i##bits base, gr_i##bits exponent) {                  \
        if (exponent < 0 && base != 1 && base != -1)                                               \
            return 0;                                                                              \
        return (gr_i##bits)gr_power_u##bits((gr_u##bits)base, (gr_u##bits)exponent);               \
    }
GR_DEFINE_INTEGER_ARITHMETIC(32)
GR_DEFINE_INTEGER_ARITHMETIC(64)

// `f` is the suffix that C's functions have for the type. Division follows Python: fmod is exact,
// and the quotient is then snapped to the integer that it should be. In the extremes NaN wins, and
// of two equal numbers the sign bits decide, so that -0 is below +0.
#define GR_DEFINE_FLOAT_ARITHMETIC(bits, Real, f)                                                  \
    GR_INLINE Real gr_remainder_f##bits(Real a, Real b) {                                          \
        const Real rest = fmod##f(a, b);                                                           \
        return rest == 0 ? copysign##f((Real)0, b) : (rest < 0) != (b < 0) ? rest + b : rest;      \
    }                                                                                              \
    GR_INLINE Real gr_floor_divide_f##bits(Real a, Real b) {                                       \
        if (b == 0)                                                                                \
            return a / b;                                                                          \
        const Real rest = fmod##f(a, b);                                                           \
        const Real near = (a - rest) / b - (Real)(rest != 0 && (rest < 0) != (b < 0));             \
        const Real below = floor##f(near);                                                         \
        return near == 0                  ? copysign##f((Real)0, a / b)                            \
               : near - below > (Real)0.5 ? below + 1                                              \
                                          : below;                                                 \
    }                                                                                              \
    GR_INLINE Real gr_minimum_f##bits(Real a, Real b) {                                            \
        const Real either = gr_##Real##_of_bits(gr_bits_of_##Real(a) | gr_bits_of_##Real(b));      \
        return a < b ? a : b < a ? b : either;                                                     \
    }                                                                                              \
    GR_INLINE Real gr_maximum_f##bits(Real a, Real b) {                                            \
        return -gr_minimum_f##bits(-a, -b);                                                        \
    }
GR_DEFINE_FLOAT_ARITHMETIC(32, float, f)
GR_DEFINE_FLOAT_ARITHMETIC(64, double, )

// Converts a float to an integer type whose values run from `least` to `most`. NaN gives the end
// that is furthest from zero, so that it is never a valid label.
#define GR_SATURATE(Integer, least, most, Real, value)                                             \
    ((value) >= (Real)(most)    ? (Integer)(most)                                                  \
     : (value) > (Real)(least)  ? (Integer)(value)                                                 \
     : (value) <= (Real)(least) ? (Integer)(least)                                                 \
                                : (Integer)((least) < 0 ? (least) : (most)))

// These two round a float32 to the bits of a 16-bit float, to nearest with ties to even.
GR_INLINE uint32_t gr_half_of_float(float value) {
    const uint32_t sign = gr_bits_of_float(value) >> 16 & 0x8000;
    const uint32_t size = gr_bits_of_float(value) & 0x7FFFFFFF;
    // The last place of 0.5 is that of a subnormal float16, so the addition does the rounding.
    const uint32_t subnormal = gr_bits_of_float(fabsf(value) + 0.5F) - gr_bits_of_float(0.5F);
    const uint32_t normal = (size - ((127 - 15) << 23) + 0xFFF + (size >> 13 & 1)) >> 13;
    const uint32_t finite = size < gr_bits_of_float(0x1p-14F) ? subnormal : normal;
    return value != value ? 0x7E00 : sign | (size < gr_bits_of_float(0x1p16F) ? finite : 0x7C00);
}

GR_INLINE uint32_t gr_bfloat_of_float(float value) {
    const uint32_t bits = gr_bits_of_float(value);
    return value != value ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}
