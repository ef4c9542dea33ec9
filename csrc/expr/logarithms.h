// This file holds log and log1p, by the rules of docs/elementary.md. Each writes its argument as
// 2^k (1 + f) with 1 + f between sqrt(1/2) and sqrt(2), and adds k log 2 to log(1 + f).
#pragma once

#include "expr/coefficients.h"
#include "expr/float_parts.h"
#include "numeric/double_word.h"

typedef struct {
    float k, f;
} gr_log_argument32;

typedef struct {
    double k, f;
} gr_log_argument64;

// The split is exact. It has no meaning unless x is positive and finite.
GR_INLINE gr_log_argument32 gr_split_for_log32(float x) {
    const bool subnormal = x < 0x1p-126F;
    const uint32_t bits = gr_bits_of_float(subnormal ? x * 0x1p23F : x);
    // With this offset, a significand of sqrt(2) or more carries into the exponent.
    const uint32_t offset = gr_bits_of_float(1) - gr_bits_of_float(GR_SQRT_HALF_F32);
    const uint32_t exponent = (bits + offset) >> 23;
    const float shifted = gr_float_of_bits(gr_bits_of_float(GR_SHIFTER_F32) + exponent);
    const gr_log_argument32 split = {
        shifted - (subnormal ? GR_SHIFTER_F32 + 127 + 23 : GR_SHIFTER_F32 + 127),
        gr_float_of_bits(bits - ((exponent - 127) << 23)) - 1};
    return split;
}

GR_INLINE gr_log_argument64 gr_split_for_log64(double x) {
    const bool subnormal = x < 0x1p-1022;
    const uint64_t bits = gr_bits_of_double(subnormal ? x * 0x1p52 : x);
    const uint64_t offset = gr_bits_of_double(1) - gr_bits_of_double(GR_SQRT_HALF_F64);
    const uint64_t exponent = (bits + offset) >> 52;
    const double shifted = gr_double_of_bits(gr_bits_of_double(GR_SHIFTER_F64) + exponent);
    const gr_log_argument64 split = {
        shifted - (subnormal ? GR_SHIFTER_F64 + 1023 + 52 : GR_SHIFTER_F64 + 1023),
        gr_double_of_bits(bits - ((exponent - 1023) << 52)) - 1};
    return split;
}

// Returns k log 2 + log(1 + f) + correction. The correction must be far below the result.
GR_INLINE float gr_log_of_parts32(float k, float f, float correction) {
    const float high = fmaf(k, GR_LN2_HIGH_F32, f);
    const float error = fmaf(k, GR_LN2_HIGH_F32, -high) + f;
    const float low = fmaf(k, GR_LN2_LOW_F32, error + correction);
    return high + fmaf(f * f, gr_log_polynomial32(f), low);
}

// Returns t = f / (1 + f / 2). Then log(1 + f) is 2 atanh(t / 2), whose series has only odd terms.
// In float64 that saves enough terms to pay for the division.
GR_INLINE gr_pair64 gr_atanh_argument64(double f) {
    const double reciprocal = 1 / fma(0.5, f, 1.0);
    const double high = f * reciprocal;
    const gr_pair64 t = {high, fma(-0.5 * f, high, f - high) * reciprocal};
    return t;
}

GR_INLINE gr_pair64 gr_multiple_of_ln2_64(double k) {
    gr_pair64 product = gr_two_product64(k, GR_LN2_HIGH_F64);
    product.low = fma(k, GR_LN2_LOW_F64, product.low);
    return product;
}

GR_INLINE double gr_log_of_parts64(double k, double f, double correction) {
    const gr_pair64 t = gr_atanh_argument64(f);
    const gr_pair64 sum = gr_add_pairs64(gr_multiple_of_ln2_64(k), t);
    const double square = t.high * t.high;
    return sum.high + fma(t.high * square, gr_log_polynomial64(square), sum.low + correction);
}

// gr_with_log_limits returns `usual` if x is positive and finite, and otherwise the logarithm of x.
// In log, adding -0 changes nothing, so the compiler drops that addition. In log1p, x itself is f
// where k is 0. Elsewhere 1 + x is rounded, and what that loses comes back through the derivative.
// A GPU is slow to divide zero, so that is spared.
#define GR_DEFINE_LOGARITHMS(bits, Real, suffix)                                                   \
    GR_INLINE Real gr_with_log_limits##bits(Real x, Real usual) {                                  \
        const Real outside = x == 0 ? -(Real)INFINITY : gr_nan##bits();                            \
        const Real inside = x < (Real)INFINITY ? usual : x;                                        \
        return x > 0 ? inside : outside;                                                           \
    }                                                                                              \
    GR_INLINE Real gr_log##bits(Real x) {                                                          \
        const gr_log_argument##bits split = gr_split_for_log##bits(x);                             \
        return gr_with_log_limits##bits(x, gr_log_of_parts##bits(split.k, split.f, (Real) - 0.0)); \
    }                                                                                              \
    GR_INLINE Real gr_log1p##bits(Real x) {                                                        \
        const gr_pair##bits sum = gr_fast_two_sum##bits(x > 1 ? x : 1, x > 1 ? 1 : x);             \
        const gr_log_argument##bits split = gr_split_for_log##bits(sum.high);                      \
        const Real f = split.k == 0 ? x : split.f;                                                 \
        const Real lost = split.k == 0 ? 0 : sum.low;                                              \
        const Real share = (lost == 0 ? 1 : lost) / sum.high;                                      \
        const Real correction = share * (lost == 0 ? 0 : (Real)1);                                 \
        const Real usual = copysign##suffix(gr_log_of_parts##bits(split.k, f, correction), x);     \
        return gr_with_log_limits##bits(sum.high, usual);                                          \
    }
GR_DEFINE_LOGARITHMS(32, float, f)
GR_DEFINE_LOGARITHMS(64, double, )
