// A feature is what an element becomes before it is multiplied: a double of at most 1 in size.
#pragma once

#include "reducers/covariance/survey.h"

// The first two are powers of the element, and are zero where it is a gap or bad. The others are 1
// there, and 0 elsewhere.
typedef enum { GR_OF_VALUE = 1, GR_OF_SQUARE, GR_OF_GAP, GR_OF_BAD } gr_feature_kind;

// In the first pass, the two digits of a square are its double and what that rounds off.
typedef struct {
    gr_feature_kind kind;
    int digit; // from the top
} gr_feature;

GR_INLINE int gr_feature_width(gr_feature_kind kind, gr_side side) {
    return kind <= GR_OF_SQUARE ? (int)kind * side.width : 0;
}

GR_INLINE int gr_feature_digits(const gr_covariance_job *job, gr_feature_kind kind, gr_side side) {
    if (kind > GR_OF_SQUARE)
        return (side.holds & (kind == GR_OF_GAP ? GR_HAS_GAP : GR_HAS_BAD)) != 0;
    const int width = gr_feature_width(kind, side);
    if (width == 0 || (kind == GR_OF_SQUARE && !job->correlates))
        return 0;
    return job->is_exact ? (width + GR_DIGIT_BITS - 1) / GR_DIGIT_BITS : width > 53 ? (int)kind : 1;
}

// The feature counts for 2^this.
GR_INLINE int gr_feature_exponent(const gr_covariance_job *job, gr_feature feature, int top) {
    return job->is_exact && feature.kind <= GR_OF_SQUARE
               ? (int)feature.kind * top - GR_DIGIT_BITS * feature.digit
               : 0;
}

// This is for exponents from -1074 to 1023.
GR_INLINE double gr_power_of_two(int exponent) {
    return gr_double_of_bits(exponent > -1023 ? (uint64_t)(exponent + 1023) << 52
                                              : (uint64_t)1 << (exponent + 1074));
}

GR_INLINE double gr_finite_or_zero(double value) {
    return gr_is_finite(value) ? value : 0;
}

// Returns the first pass's feature of a finite value, exactly unless it underflows. `factor` is
// 2^-top. What is not finite stays so.
GR_INLINE double gr_scaled(double value, double shift, double factor) {
    return fma(value, factor, -shift * factor);
}

GR_INLINE double gr_part_of_square(double scaled, int digit) {
    const gr_pair64 square = gr_two_product64(scaled, scaled);
    return digit == 0 ? square.high : square.low;
}

// Returns the lowest digit of bits · 2^up.
GR_INLINE uint64_t gr_shift_to_digit(uint64_t bits, int64_t up) {
    const uint64_t raised = (uint64_t)up < 64 ? bits << (up & 63) : 0;
    const uint64_t lowered = (uint64_t)-up < 64 ? bits >> (-up & 63) : 0;
    return (raised | lowered) & (((uint64_t)1 << GR_DIGIT_BITS) - 1);
}

// Returns the feature of a digit, with the sign that is in the top bit of `sign`.
GR_INLINE double gr_feature_of_digit(uint64_t digit, uint64_t sign) {
    const double size = gr_double_of_bits(gr_bits_of_double(0x1p7) | digit) - 0x1p7;
    return gr_double_of_bits(gr_bits_of_double(size) | sign >> 63 << 63);
}

// Returns the exact pass's feature of a value. This has no branch, so that loops over it vectorise.
GR_INLINE double gr_digit_of_double(double value, int exponent) {
    const uint64_t bits = gr_bits_of_double(gr_finite_or_zero(value));
    const int64_t biased = (int64_t)(bits << 1 >> 53);
    const int64_t position = biased > 0 ? biased - 1 : 0;
    const uint64_t significand = (bits << 1 >> 1) - ((uint64_t)position << 52);
    return gr_feature_of_digit(
        gr_shift_to_digit(significand, position - (1074 + exponent - GR_DIGIT_BITS)), bits);
}

// Returns any feature of any element.
GR_INLINE double gr_feature_of(const gr_covariance_job *job, gr_feature feature,
                               const gr_scale *scale, gr_type type, uint64_t bits,
                               bool is_missing) {
    const double value = gr_with_gap(job->skips_nan, gr_nearest_double(type, bits), is_missing);
    if (feature.kind > GR_OF_SQUARE)
        return feature.kind == GR_OF_GAP ? value != value : fabs(value) == (double)INFINITY;
    if (!job->is_exact) {
        const double scaled =
            gr_finite_or_zero(gr_scaled(value, scale->shift, gr_power_of_two(-scale->top)));
        return feature.kind == GR_OF_VALUE ? scaled : gr_part_of_square(scaled, feature.digit);
    }
    if (!gr_is_finite(value))
        return 0;
    const gr_unrounded x =
        gr_is_real(type) ? gr_unrounded_of_double(value) : gr_unrounded_of_integer(type, bits);
    const int up = (int)feature.kind * x.exponent + GR_DIGIT_BITS -
                   gr_feature_exponent(job, feature, scale->top);
    if (feature.kind == GR_OF_VALUE)
        return gr_feature_of_digit(gr_shift_to_digit(x.significand, up),
                                   (uint64_t)x.negative << 63);
    return gr_feature_of_digit(
        gr_shift_to_digit(x.significand * x.significand, up) |
            gr_shift_to_digit(gr_multiply_high(x.significand, x.significand), up + 64),
        0);
}
