// This file holds exp, expm1 and tanh, by the rules of docs/elementary.md. Each writes its argument
// as k log 2 + r with |r| <= (log 2) / 2, so that the exponential is 2^k times a polynomial in r.
// Arguments are first clamped to where the result has stopped changing, which keeps k small.
#pragma once

#include "expr/coefficients.h"
#include "expr/float_parts.h"
#include "numeric/double_word.h"

// Returns exp(x - k log 2) - 1, with a few more bits than one float holds.
GR_INLINE gr_pair32 gr_reduced_expm1_32(float x, float k) {
    // The leading bits cancel, so r is exact. The rest of the reduced argument is in r_low.
    const float r = fmaf(k, -GR_LN2_HIGH_F32, x);
    const float r_low = k * -GR_LN2_LOW_F32;
    const float high = fmaf(0.5F * r, r, r);
    const float error = fmaf(0.5F * r, r, r - high);
    const float low = fmaf(r * r * r, gr_expm1_polynomial32(r), error);
    const gr_pair32 result = {high, fmaf(r_low, 1 + (high + low), low)};
    return result;
}

// Here the argument is x + x_low, for the sake of pow.
GR_INLINE gr_pair64 gr_reduced_expm1_64(double x, double x_low, double k) {
    const double r = fma(k, -GR_LN2_HIGH_F64, x);
    const double r_low = fma(k, -GR_LN2_LOW_F64, x_low);
    const double high = fma(0.5 * r, r, r);
    const double error = fma(0.5 * r, r, r - high);
    const double low = fma(r * r * r, gr_expm1_polynomial64(r), error);
    const gr_pair64 result = {high, fma(r_low, 1 + (high + low), low)};
    return result;
}

// Returns exp(r) for a reduced argument.
GR_INLINE float gr_reduced_exp32(float r) {
    return fmaf(fmaf(gr_exp_polynomial32(r), r, 1), r, 1);
}

GR_INLINE float gr_exp32(float x) {
    const float clamped = gr_clamp32(x, -104, 89);
    const gr_integer32 k = gr_round_product32(clamped, GR_LOG2_E_F32);
    const float r = fmaf(k.value, -GR_LN2_LOW_F32, fmaf(k.value, -GR_LN2_HIGH_F32, clamped));
    const float result = gr_scale32(gr_reduced_exp32(r), k.bits);
    return x == x ? result : gr_nan32();
}

// Returns exp(x + x_low), where x_low is far below 1. A NaN in x gives zero.
GR_INLINE double gr_exp_of_sum64(double x, double x_low) {
    const double clamped = gr_clamp64(x, -746, 710);
    const gr_integer64 k = gr_round_product64(clamped, GR_LOG2_E_F64);
    const gr_pair64 reduced = gr_reduced_expm1_64(clamped, x_low, k.value);
    const gr_pair64 sum = gr_fast_two_sum64(1, reduced.high);
    return gr_scale64(sum.high + (sum.low + reduced.low), k.bits);
}

GR_INLINE double gr_exp64(double x) {
    const double result = gr_exp_of_sum64(x, 0);
    return x == x ? result : gr_nan64();
}

// These make the terms of logsumexp: 2^GR_GAP_SCALE · exp(x - top), for a `top` that is no less
// than x. What the difference rounds off is kept, as it may be all that a tiny `top` leaves in it,
// and the scale keeps every term that matters from being subnormal. A NaN gives zero.
enum { GR_GAP_SCALE = 40 };

GR_INLINE float gr_exp_of_gap32(float x, float top) {
    const float gap = x - top;
    const float clamped = gr_clamp32(gap, -132, 0);
    const gr_integer32 k = gr_round_product32(clamped, GR_LOG2_E_F32);
    const float r = fmaf(k.value, -GR_LN2_LOW_F32, fmaf(k.value, -GR_LN2_HIGH_F32, clamped));
    const float missed = gap == clamped ? (x - gap) - top : 0;
    return gr_scale32(gr_reduced_exp32(r + missed), k.bits + GR_GAP_SCALE);
}

GR_INLINE double gr_exp_of_gap64(double x, double top) {
    const double gap = x - top;
    const double clamped = gr_clamp64(gap, -774, 0);
    const gr_integer64 k = gr_round_product64(clamped, GR_LOG2_E_F64);
    const gr_pair64 reduced =
        gr_reduced_expm1_64(clamped, gap == clamped ? (x - gap) - top : 0, k.value);
    const gr_pair64 sum = gr_fast_two_sum64(1, reduced.high);
    return gr_scale64(sum.high + (sum.low + reduced.low), k.bits + GR_GAP_SCALE);
}

// expm1(x) is 2^k ((1 - 2^-k) + expm1(r)). That sum may cancel, so its terms are pairs.
GR_INLINE float gr_expm1_32(float x) {
    const float clamped = gr_clamp32(x, -18, 89);
    const gr_integer32 k = gr_round_product32(clamped, GR_LOG2_E_F32);
    // For the largest k, 2^-k is not a normal number, and it is too small to matter.
    const float inverse = k.value < 64 ? gr_add_to_exponent32(1, -k.bits) : 0;
    const gr_pair32 sum =
        gr_add_pairs32(gr_two_sum32(1, -inverse), gr_reduced_expm1_32(clamped, k.value));
    const float result = copysignf(gr_scale32(sum.high + sum.low, k.bits), x);
    return x == x ? result : gr_nan32();
}

GR_INLINE double gr_expm1_64(double x) {
    const double clamped = gr_clamp64(x, -38, 710);
    const gr_integer64 k = gr_round_product64(clamped, GR_LOG2_E_F64);
    const double inverse = k.value < 128 ? gr_add_to_exponent64(1, -k.bits) : 0;
    const gr_pair64 sum =
        gr_add_pairs64(gr_two_sum64(1, -inverse), gr_reduced_expm1_64(clamped, 0, k.value));
    const double result = copysign(gr_scale64(sum.high + sum.low, k.bits), x);
    return x == x ? result : gr_nan64();
}

// Below 1 this is a polynomial in x, and above it one in exp(-2 |x|). On a GPU the two together
// cost less than a quotient that is accurate enough.
GR_INLINE float gr_tanh32(float x) {
    const float a = fabsf(x) < 10 ? fabsf(x) : 10;
    const float square = a * a;
    const float near = fmaf(a, square * gr_near_tanh_polynomial32(square), a);

    // The low part of log 2 is not needed, because u shrinks faster than its error grows with k.
    const gr_integer32 k = gr_round_product32(a, -2 * GR_LOG2_E_F32);
    const float r = fmaf(k.value, -GR_LN2_HIGH_F32, -2 * a);
    const float u = gr_add_to_exponent32(gr_reduced_exp32(r), k.bits);
    const float far = fmaf(u, gr_far_tanh_polynomial32(u), 1);

    const float result = copysignf(a < 1 ? near : far, x);
    return x == x ? result : gr_nan32();
}

// With 2 |x| = k log 2 + r, tanh |x| is (expm1(r) + 1 - 2^-k) / (expm1(r) + 1 + 2^-k).
GR_INLINE double gr_tanh64(double x) {
    const double twice = 2 * (fabs(x) < 20 ? fabs(x) : 20);
    const gr_integer64 k = gr_round_product64(twice, GR_LOG2_E_F64);
    const double inverse = gr_add_to_exponent64(1, -k.bits);
    const gr_pair64 reduced = gr_reduced_expm1_64(twice, 0, k.value);
    const gr_pair64 above = gr_add_pairs64(gr_fast_two_sum64(1, -inverse), reduced);
    const gr_pair64 below = gr_add_pairs64(gr_fast_two_sum64(1, inverse), reduced);

    // A first quotient is corrected by its remainder.
    const double reciprocal = 1 / (below.high + below.low);
    const double quotient = (above.high + above.low) * reciprocal;
    const double remainder =
        fma(-quotient, below.high, above.high) + fma(-quotient, below.low, above.low);
    const double result = copysign(fma(remainder, reciprocal, quotient), x);
    return x == x ? result : gr_nan64();
}
