// This file holds pow, by the rules of docs/elementary.md. It computes exp(y log |x|). The error of
// that product becomes the relative error of the result, so the logarithm needs about 12 more bits
// than the result has. For float32 they come from float64, and for float64 from pairs.
#pragma once

#include "expr/exponentials.h"
#include "expr/logarithms.h"

// Infinity counts as an integer, as the special cases of pow need, and NaN does not.
GR_INLINE bool gr_is_integer64(double x) {
    // From 2^52 on, every float64 is an integer.
    const double size = fabs(x) > 0x1p52 ? 0 : fabs(x);
    return (size + 0x1p52) - 0x1p52 == size;
}

// Turns |x|^y into pow(x, y). The value given may be anything where y log |x| is NaN.
GR_INLINE double gr_with_pow_cases64(double x, double y, double magnitude) {
    magnitude = fabs(x) == 1 ? 1 : magnitude;
    const double of_integer = gr_is_integer64(0.5 * y) ? magnitude : copysign(magnitude, x);
    const double of_negative = x == -(double)INFINITY ? magnitude : gr_nan64();
    const double of_fraction = x < 0 ? of_negative : magnitude;
    double result = gr_is_integer64(y) ? of_integer : of_fraction;
    result = x == x ? result : gr_nan64();
    result = y == y ? result : gr_nan64();
    result = x == 1 ? 1 : result;
    return y == 0 ? 1 : result;
}

// Returns log(x), for a positive finite x, with more bits than one float64 holds.
GR_INLINE gr_pair64 gr_long_log64(double x) {
    const gr_log_argument64 split = gr_split_for_log64(x);
    const gr_pair64 t = gr_atanh_argument64(split.f);
    const gr_pair64 square = gr_multiply_pairs64(t, t);

    // The series is t + t^3 (1/12 + t^2 (1/80 + ...)). Only its first three terms need pairs.
    const gr_pair64 twelfth = {GR_TWELFTH_HIGH_F64, GR_TWELFTH_LOW_F64};
    const double rest =
        fma(square.high, gr_long_log_polynomial64(square.high), GR_EIGHTIETH_LOW_F64);
    gr_pair64 series = gr_fast_two_sum64(GR_EIGHTIETH_HIGH_F64, rest);
    series = gr_add_pairs64(twelfth, gr_multiply_pairs64(square, series));
    series = gr_add_pairs64(t, gr_multiply_pairs64(gr_multiply_pairs64(t, square), series));
    return gr_add_pairs64(gr_multiple_of_ln2_64(split.k), series);
}

GR_INLINE double gr_pow64(double x, double y) {
    const gr_pair64 logarithm = gr_long_log64(fabs(x));
    const gr_pair64 product = gr_two_product64(y, gr_with_log_limits64(fabs(x), logarithm.high));
    // Far beyond the range of exp, the low part could be large or NaN.
    const double low = fabs(product.high) < 1000 ? fma(y, logarithm.low, product.low) : 0;
    return gr_with_pow_cases64(x, y, gr_exp_of_sum64(product.high, low));
}

GR_INLINE float gr_pow32(float x, float y) {
    const double size = fabs((double)x);
    const gr_log_argument64 split = gr_split_for_log64(size);
    const double t = split.f / fma(0.5, split.f, 1.0);
    const double series = fma(t * t * t, gr_short_log_polynomial64(t * t), t);
    const double logarithm = gr_with_log_limits64(size, fma(split.k, GR_LN2_HIGH_F64, series));

    const double product = gr_clamp64(y * logarithm, -105, 89);
    const gr_integer64 k = gr_round_product64(product, GR_LOG2_E_F64);
    const double r = fma(k.value, -GR_LN2_HIGH_F64, product);
    const double reduced = fma(fma(gr_short_exp_polynomial64(r), r, 1.0), r, 1.0);

    // Devices differ in the NaN that a conversion gives, too.
    const float result = (float)gr_with_pow_cases64(x, y, gr_add_to_exponent64(reduced, k.bits));
    return result == result ? result : gr_nan32();
}
