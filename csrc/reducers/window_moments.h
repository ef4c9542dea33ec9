// The variance of a window comes from S = Σd and Q = Σd², where d is an element's distance from a
// shift. All windows of a tile share the shift and a scale, their *frame*, so that their sums merge
// by adding. The error bounds are known in advance, as shares of Q and of √(nQ), which bounds Σ|d|.
// The spread and the degrees are as in reducers/quick_moments.h.
#pragma once

#include "numeric/squares.h"
#include "reducers/moments.h"

// What a first look at some elements finds. It leaves out those that are not finite.
typedef struct {
    double shift;   // one of them, or zero if there is none
    double grain;   // at most the lowest bit that any of them has
    double largest; // of their magnitudes
} gr_survey;

// These return at least half of a magnitude's lowest bit, and no more than all of it. For a zero
// they return infinity.
#define GR_DEFINE_LOWEST_BIT(width, Real, f)                                                       \
    GR_INLINE Real gr_lowest_bit##width(Real size) {                                               \
        const uint##width##_t bits = gr_bits_of_##Real(size);                                      \
        return size == 0 ? (Real)INFINITY : size - gr_##Real##_of_bits(bits & (bits - 1));         \
    }
GR_DEFINE_LOWEST_BIT(32, float, f)
GR_DEFINE_LOWEST_BIT(64, double, )

// The squares of small float64 elements would underflow, so the largest is scaled up to 2^400.
// Returns the inverse of the scale, which is a power of two.
GR_INLINE double gr_unit_for(bool are_float64, double largest) {
    const double binade = gr_double_of_bits(gr_bits_of_double(largest) >> 52 << 52);
    const double least = are_float64 ? 0x1p-600 : 0x1p400;
    return (binade < least ? least : binade < 0x1p400 ? binade : 0x1p400) * 0x1p-400;
}

GR_INLINE double gr_inverse_of_power(double power) {
    return gr_double_of_bits(((uint64_t)2046 << 52) - gr_bits_of_double(power));
}

// The most that S and Q can be off, as shares of √(nQ) and of Q.
typedef struct {
    double sum, squares;
    double inverse; // of `squares`
} gr_precision;

// `steps` is the most additions on the way from any element to a total.
GR_INLINE gr_precision gr_precision_of_pairs(double steps) {
    const double share = (steps + 2) * (steps + 2) * 0x1p-102;
    const gr_precision precision = {share / 4, share, 1 / share};
    return precision;
}

GR_INLINE gr_precision gr_precision_of_doubles(double steps) {
    const double share = (steps + 4) * 0x1p-53;
    const gr_precision precision = {share, share, 1 / share};
    return precision;
}

typedef struct {
    double shift; // not scaled
    double unit;  // the inverse of the scale
    double grain; // scaled, as the rest is
    // These come on top of the precision: what the sums began with, and what underflows.
    double sum_error, squares_error;
} gr_window_frame;

GR_INLINE gr_window_frame gr_window_frame_of(bool are_float64, gr_survey survey) {
    const double unit = gr_unit_for(are_float64, survey.largest);
    const double grain = survey.grain * gr_inverse_of_power(unit);
    const bool may_underflow = grain < 0x1p-450;
    const gr_window_frame frame = {survey.shift, unit, may_underflow ? 0 : grain,
                                   may_underflow ? 0x1p-500 : 0, may_underflow ? 0x1p-900 : 0};
    return frame;
}

typedef struct {
    gr_pair64 sum;
    gr_squares squares;
} gr_deviations;

// `shift` is scaled already.
GR_INLINE gr_deviations gr_deviations_add(gr_deviations a, double x, double scale, double shift) {
    const gr_pair64 distance = gr_two_sum64(x * scale, -shift);
    gr_pair64 sum = gr_two_sum64(a.sum.high, distance.high);
    sum.low = a.sum.low + (sum.low + distance.low);
    const gr_deviations next = {sum, gr_squares_add(a.squares, distance)};
    return next;
}

GR_INLINE gr_deviations gr_deviations_merge(gr_deviations a, gr_deviations b) {
    const gr_pair64 sum = gr_two_sum64(a.sum.high, b.sum.high);
    const gr_pair64 squares = gr_two_sum64(a.squares.head, b.squares.head);
    const gr_deviations merged = {{sum.high, sum.low + (a.sum.low + b.sum.low)},
                                  {squares.high, squares.low + (a.squares.tail + b.squares.tail)}};
    return merged;
}

// Every error is a multiple of the grain or of its square, so one that is smaller than that is
// none.
GR_INLINE gr_moments_total gr_enclose_deviations(const gr_window_frame *frame, gr_deviations a,
                                                 double count, gr_precision precision) {
    const double of_sum = fma(sqrt(count * a.squares.head), precision.sum, frame->sum_error);
    const double of_squares = fma(a.squares.head, precision.squares, frame->squares_error);
    const gr_moments_total total = {{a.sum.high, a.sum.low, 2 * of_sum < frame->grain ? 0 : of_sum},
                                    {a.squares.head, a.squares.tail,
                                     2 * of_squares < frame->grain * frame->grain ? 0 : of_squares},
                                    0};
    return total;
}

// The spread of at most `count` elements is off by no more than share · nQ + rest.
typedef struct {
    double share, rest;
} gr_spread_error;

// An error e of S adds 2e|S| + e² to that of S², which is at most pS² + 2e² / p for any p < 1.
GR_INLINE gr_spread_error gr_spread_error_of(const gr_window_frame *frame, double count,
                                             gr_precision precision) {
    const double of_sum = frame->sum_error * frame->sum_error * (8 * precision.inverse);
    const gr_spread_error error = {4 * precision.squares,
                                   fma(2 * count, frame->squares_error, of_sum)};
    return error;
}

// Returns ddof if the degrees of every window are exact in a double, and otherwise NaN.
GR_INLINE double gr_ddof_for_exact_degrees(double ddof, int64_t length) {
    return ddof == floor(ddof) && fabs(ddof) < 0x1p20 && length <= 1 << 26 ? ddof : (double)NAN;
}

typedef struct {
    double count;
    double value, inverse; // the count for a mean, and the degrees for a variance
} gr_window_divisor;

GR_INLINE gr_window_divisor gr_window_divisor_of(bool squares, double count, double ddof) {
    const double value = squares ? count * (count - ddof) : count;
    const gr_window_divisor divisor = {count, value, 1 / value};
    return divisor;
}

// It need only be within a few last places.
GR_INLINE double gr_inverse_root(double value) {
#ifdef __CUDACC__
    return rsqrt(value);
#else
    return 1 / sqrt(value);
#endif
}

// Rounds to float64 with no branch but on `takes_root`, and leaves ties and subnormal results
// unproved.
GR_INLINE gr_result gr_quick_deviations(bool takes_root, gr_deviations a, gr_window_divisor degrees,
                                        gr_spread_error error, double unit) {
    const double n = degrees.count;
    const double inverse = degrees.inverse;
    const gr_pair64 scaled = gr_two_product64(n, a.squares.head);
    const gr_pair64 square = gr_two_product64(a.sum.high, a.sum.high);
    const gr_pair64 spread = gr_fast_two_sum64(scaled.high, -square.high);
    const double tails = fma(n, a.squares.tail, -a.sum.low * fma(2.0, a.sum.high, a.sum.low));
    const double doubt = fma(error.share, scaled.high, error.rest);
    double head = spread.high * inverse;
    double tail = (fma(-head, degrees.value, spread.high) +
                   (spread.low + ((scaled.low - square.low) + tails))) *
                  inverse;
    double margin = doubt * inverse;
    if (takes_root) {
        const double variance = head + tail;
        const double over_root = gr_inverse_root(variance);
        const double root = variance * over_root;
        tail = (fma(-root, root, head) + tail) * (0.5 * over_root);
        head = root;
        margin *= over_root;
    }
    const double lower = head + (tail - margin);
    const double again = takes_root ? 1 : unit;
    const double value = lower * unit * again;
    const bool is_normal_or_zero = (value > 0x1p-1022) | (4 * lower * unit * again == 0);
    const bool is_nan = !gr_is_finite(a.sum.high);
    const bool is_zero = doubt == 0;
    return gr_result_of(is_nan    ? gr_nan_bits(GR_FLOAT64)
                        : is_zero ? 0
                                  : gr_bits_of_double(value),
                        is_nan | is_zero |
                            ((lower - (head + (tail + margin)) == 0) & is_normal_or_zero));
}

// Rounds (high + low) · 2^exponent to any float type, also where that is subnormal.
GR_INLINE uint64_t gr_round_scaled_pair(gr_type type, double high, double low, int exponent) {
    const gr_pair64 sum = gr_two_sum64(high, low);
    gr_unrounded value = gr_unrounded_of_double(sum.high);
    const double rest = value.negative ? -sum.low : sum.low;
    const double in_last_bits = ldexp(rest, 10 - value.exponent);
    const double whole = in_last_bits == 0 && rest < 0 ? -1 : floor(in_last_bits);
    value.significand = (value.significand << 10) + (uint64_t)(int64_t)whole;
    value.exponent += exponent - 10;
    value.inexact = whole != in_last_bits || (in_last_bits == 0 && rest != 0);
    return gr_round_to(type, value);
}

GR_NOINLINE gr_result gr_round_scaled(gr_type type, gr_enclosure a, int exponent) {
    const gr_ends ends = gr_enclosure_ends(a);
    if (!gr_is_finite(ends.head + ends.lower) || !gr_is_finite(ends.head + ends.upper))
        return gr_result_of(0, false);
    const uint64_t lower = gr_round_scaled_pair(type, ends.head, ends.lower, exponent);
    return gr_result_of(lower,
                        lower == gr_round_scaled_pair(type, ends.head, ends.upper, exponent));
}

// Rounds what the quick ways left. With `holds_shift`, the shift is one of the window's elements.
GR_NOINLINE gr_result gr_round_deviations(const gr_recipe *recipe, const gr_window_frame *frame,
                                          gr_deviations a, int32_t count, gr_precision precision,
                                          bool holds_shift) {
    const gr_finalizer finalizer = recipe->finalizer[0];
    const gr_type type = recipe->result_type;
    if (!gr_is_finite(a.sum.high))
        return gr_result_of(gr_nan_bits(type), true);
    // Elements that lie near the shift have no bit far below its last one.
    gr_window_frame own = *frame;
    const double shift = fabs(frame->shift) * gr_inverse_of_power(frame->unit);
    const int bits = gr_is_real(recipe->x_type) ? gr_fraction_bits(recipe->x_type) : 52;
    if (8 * (a.squares.head + frame->squares_error) < shift * shift)
        own.grain = fmax(own.grain, shift * gr_double_of_bits((uint64_t)(1023 - 2 - bits) << 52));
    const gr_moments_total total = gr_enclose_deviations(&own, a, count, precision);
    const int exponent = (int)(gr_bits_of_double(frame->unit) >> 52) - 1023;
    if (holds_shift && gr_is_half_distance(recipe, finalizer, count))
        return gr_round_scaled(type, a.sum.high < 0 ? gr_enclosure_negate(total.sum) : total.sum,
                               exponent - 1);
    if (exponent == 0)
        return gr_round_moments_in_full(recipe, finalizer, total, count);
    return gr_round_scaled(type, gr_enclose_spread(finalizer, total, count, recipe->ddof),
                           finalizer == GR_VARIANCE ? 2 * exponent : exponent);
}
