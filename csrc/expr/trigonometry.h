// This file holds sin and cos, by the rules of docs/elementary.md. Each writes |x| as k pi/2 + r
// with |r| <= pi/4, and k modulo 4 chooses between the sine and the cosine of r, and the sign.
//
// gr_sin32 and its like take any argument, but they branch. A vector loop calls gr_usual_sin32 on
// every element, and then gr_sin32 on the few for which gr_is_huge_angle32 holds.
#pragma once

#include "expr/coefficients.h"
#include "expr/float_parts.h"
#include "numeric/double_word.h"

// This is the angle quadrant pi/2 + r. Only the two lowest bits of the quadrant count.
typedef struct {
    gr_pair32 r;
    uint32_t quadrant;
} gr_angle32;

typedef struct {
    gr_pair64 r;
    uint64_t quadrant;
} gr_angle64;

// From these sizes on, three floats no longer hold enough of pi/2. Infinity and NaN are not huge.
GR_INLINE bool gr_is_huge_angle32(float x) {
    return (fabsf(x) >= 0x1p17F) & (fabsf(x) < INFINITY);
}

GR_INLINE bool gr_is_huge_angle64(double x) {
    return (fabs(x) >= 0x1p40) & (fabs(x) < (double)INFINITY);
}

// This is Cody and Waite's reduction. Only the last and smallest of its three steps rounds.
GR_INLINE gr_angle32 gr_reduce_usual_angle32(float size) {
    const gr_integer32 k = gr_round_product32(size, GR_TWO_OVER_PI_F32);
    const float first = fmaf(k.value, -GR_HALF_PI_HIGH_F32, size);
    const gr_pair32 second = gr_two_product32(k.value, -GR_HALF_PI_MIDDLE_F32);
    gr_angle32 angle = {gr_fast_two_sum32(first, second.high), k.bits};
    angle.r.low += fmaf(k.value, -GR_HALF_PI_LOW_F32, second.low);
    return angle;
}

GR_INLINE gr_angle64 gr_reduce_usual_angle64(double size) {
    const gr_integer64 k = gr_round_product64(size, GR_TWO_OVER_PI_F64);
    const double first = fma(k.value, -GR_HALF_PI_HIGH_F64, size);
    const gr_pair64 second = gr_two_product64(k.value, -GR_HALF_PI_MIDDLE_F64);
    gr_angle64 angle = {gr_fast_two_sum64(first, second.high), k.bits};
    angle.r.low += fma(k.value, -GR_HALF_PI_LOW_F64, second.low);
    return angle;
}

// Returns 64 bits of the 128 in high and low, after skipping the first 0 to 63.
GR_INLINE uint64_t gr_funnel_shift(uint64_t high, uint64_t low, int skipped) {
    return high << skipped | low >> 1 >> (63 - skipped);
}

// Returns 64 bits of 2/pi. The first bit after its point is at position 64.
GR_INLINE uint64_t gr_two_over_pi_window(int position) {
    return gr_funnel_shift(gr_two_over_pi_word(position / 64),
                           gr_two_over_pi_word(position / 64 + 1), position % 64);
}

// This is Payne and Hanek's reduction, for finite sizes of 1 and more. It multiplies the
// significand by 192 bits of 2/pi. The bits before those would only add whole turns, and the bits
// after them are too small to matter.
GR_NOINLINE gr_angle64 gr_reduce_huge_angle64(double size) {
    const uint64_t bits = gr_bits_of_double(size);
    const uint64_t significand = (bits & 0x000FFFFFFFFFFFFFU) | 0x0010000000000000U;
    const int last_place = (int)(bits >> 52) - 1075;
    const uint64_t first = gr_two_over_pi_window(last_place + 62);
    const uint64_t second = gr_two_over_pi_window(last_place + 126);
    const uint64_t third = gr_two_over_pi_window(last_place + 190);

    // The product counts quadrants, with 2 bits before its point and 126 after it.
    const uint64_t from_third = gr_multiply_high(significand, third);
    const uint64_t low = significand * second + from_third;
    const uint64_t high =
        significand * first + gr_multiply_high(significand, second) + (low < from_third);

    // A fraction of a half or more is measured back from the next quadrant.
    const uint64_t backwards = high >> 61 & 1;
    const uint64_t fraction_high = gr_funnel_shift(high, low, 2) ^ -backwards;
    const uint64_t fraction_low = low << 2 ^ -backwards;

    // No float64 is within 2^-62 quadrants of a multiple of pi/2, so the high word is not zero.
    const int zeros = gr_leading_zeros(fraction_high);
    const uint64_t radians =
        gr_multiply_high(gr_funnel_shift(fraction_high, fraction_low, zeros), GR_HALF_PI_FIXED);
    const double unit = gr_add_to_exponent64(backwards ? -0x1p-63 : 0x1p-63, -(uint64_t)zeros);
    const gr_angle64 angle = {gr_fast_two_sum64((double)(int64_t)(radians >> 11) * 0x1p11 * unit,
                                                (double)(int64_t)(radians & 0x7FF) * unit),
                              (high >> 62) + backwards};
    return angle;
}

GR_INLINE gr_angle32 gr_reduce_angle32(float size) {
    if (!gr_is_huge_angle32(size))
        return gr_reduce_usual_angle32(size);
    const gr_angle64 wide = gr_reduce_huge_angle64(size);
    const float high = (float)wide.r.high;
    const gr_angle32 angle = {{high, (float)(wide.r.high - high)}, (uint32_t)wide.quadrant};
    return angle;
}

GR_INLINE gr_angle64 gr_reduce_angle64(double size) {
    return gr_is_huge_angle64(size) ? gr_reduce_huge_angle64(size) : gr_reduce_usual_angle64(size);
}

// Returns the sine of the angle that is `ahead` quadrants further on.
GR_INLINE float gr_sine_of_angle32(gr_angle32 angle, uint32_t ahead) {
    const float r = angle.r.high;
    const float square = r * r;
    // The cosine starts with 1 - r^2 / 2, whose rounding error is kept. The low part of r enters
    // each function through its derivative.
    const float start = fmaf(-0.5F * r, r, 1);
    const float error = fmaf(-r, angle.r.low, fmaf(-0.5F * r, r, 1 - start));
    const float cosine = start + fmaf(square * square, gr_cos_polynomial32(square), error);
    const float sine = r + fmaf(r * square, gr_sin_polynomial32(square), angle.r.low * start);
    const uint32_t quadrant = angle.quadrant + ahead;
    return gr_float_of_bits(gr_bits_of_float(quadrant & 1 ? cosine : sine) ^ (quadrant & 2) << 30);
}

GR_INLINE double gr_sine_of_angle64(gr_angle64 angle, uint64_t ahead) {
    const double r = angle.r.high;
    const double square = r * r;
    const double start = fma(-0.5 * r, r, 1.0);
    const double error = fma(-r, angle.r.low, fma(-0.5 * r, r, 1 - start));
    const double cosine = start + fma(square * square, gr_cos_polynomial64(square), error);
    const double sine = r + fma(r * square, gr_sin_polynomial64(square), angle.r.low * start);
    const uint64_t quadrant = angle.quadrant + ahead;
    return gr_double_of_bits(gr_bits_of_double(quadrant & 1 ? cosine : sine) ^ (quadrant & 2)
                                                                                   << 62);
}

// Defines a function that is the sine of |x|, `ahead` quadrants further on. Its usual form has no
// branch, and no meaning for a huge angle.
#define GR_DEFINE_WAVE(name, bits, Real, f, ahead)                                                 \
    GR_INLINE Real gr_##name##_of_reduced##bits(Real x, gr_angle##bits angle) {                    \
        const Real result = gr_sine_of_angle##bits(angle, ahead);                                  \
        return fabs##f(x) < (Real)INFINITY ? result : gr_nan##bits();                              \
    }                                                                                              \
    GR_INLINE Real gr_usual_##name##bits(Real x) {                                                 \
        return gr_##name##_of_reduced##bits(x, gr_reduce_usual_angle##bits(fabs##f(x)));           \
    }                                                                                              \
    GR_INLINE Real gr_##name##bits(Real x) {                                                       \
        return gr_##name##_of_reduced##bits(x, gr_reduce_angle##bits(fabs##f(x)));                 \
    }
// The sine of a negative x is two quadrants ahead of that of |x|, and any cosine is one ahead.
GR_DEFINE_WAVE(sin, 32, float, f, gr_bits_of_float(x) >> 31 << 1)
GR_DEFINE_WAVE(sin, 64, double, , gr_bits_of_double(x) >> 63 << 1)
GR_DEFINE_WAVE(cos, 32, float, f, 1)
GR_DEFINE_WAVE(cos, 64, double, , 1)
