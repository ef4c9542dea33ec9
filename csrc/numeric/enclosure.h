// An enclosure is what the first pass knows of a real number: two doubles whose sum is near it, and
// a bound on the error. If all that it encloses rounds to the same bits, those bits are proved.
#pragma once

#include "numeric/double_word.h"
#include "numeric/rounding.h"

// The true value lies within `error_bound` of head + tail, so no error bound means that they are
// exact. The error bound is itself computed with rounding; doubling it before use covers that many
// times over.
//
// A head that is not finite is the IEEE answer, and comes from a NaN or an infinity in the input.
// It never comes from overflow: finite heads enter below GR_LARGEST_HEAD.
typedef struct {
    double head, tail, error_bound;
} gr_enclosure;

// A result's bits, valid only when `proved`.
typedef struct {
    uint64_t bits;
    bool proved;
} gr_result;

GR_INLINE gr_result gr_result_of(uint64_t bits, bool proved) {
    gr_result result = {bits, proved};
    return result;
}

#define GR_LARGEST_HEAD 0x1p960

GR_INLINE gr_enclosure gr_enclosure_of(double head, double tail, double error_bound) {
    gr_enclosure enclosure = {head, tail, error_bound};
    return enclosure;
}

// A value so large that adding it to others could overflow enters as "unknown".
GR_INLINE gr_enclosure gr_enclosure_of_double(double value) {
    bool huge = (fabs(value) > GR_LARGEST_HEAD) & gr_is_finite(value);
    return gr_enclosure_of(huge ? 0 : value, 0, huge ? (double)INFINITY : 0);
}

// Whether it is a single value, which a NaN or an infinity is too.
GR_INLINE bool gr_enclosure_is_exact(gr_enclosure a) {
    return a.error_bound == 0 || !gr_is_finite(a.head);
}

GR_INLINE gr_enclosure gr_enclosure_add(gr_enclosure a, double b) {
    gr_pair64 heads = gr_two_sum64(a.head, b);
    gr_pair64 tails = gr_two_sum64(a.tail, heads.low);
    return gr_enclosure_of(heads.high, tails.high, a.error_bound + fabs(tails.low));
}

GR_INLINE gr_enclosure gr_enclosure_merge(gr_enclosure a, gr_enclosure b) {
    gr_pair64 tails = gr_two_sum64(a.tail, b.tail);
    double error_bound = a.error_bound + b.error_bound + fabs(tails.low);
    return gr_enclosure_add(gr_enclosure_of(a.head, tails.high, error_bound), b.head);
}

// `count` is an integer from 1 to 2^31, which makes both remainders exact.
GR_INLINE gr_enclosure gr_enclosure_divide(gr_enclosure a, double count) {
    gr_pair64 sum = gr_two_sum64(a.head, a.tail);
    const double inverse = 1 / count;
    double head = sum.high * inverse; // what this misses goes into the tail
    gr_pair64 rest = gr_two_sum64(fma(-head, count, sum.high), sum.low);
    double tail = rest.high / count;
    double missed = fabs(fma(-tail, count, rest.high)) + fabs(rest.low) + a.error_bound;
    // The smallest normal number stands in for a quotient that underflows.
    return gr_enclosure_of(head, tail, missed * inverse + (missed == 0 ? 0 : 0x1p-1022));
}

// head + lower <= the true value <= head + upper.
typedef struct {
    double head, lower, upper;
} gr_ends;

GR_INLINE gr_ends gr_enclosure_ends(gr_enclosure a) {
    gr_pair64 sum = gr_two_sum64(a.head, a.tail);
    double margin = a.error_bound == 0 ? 0 : 2 * a.error_bound + fabs(sum.low) * 0x1p-51;
    // Adding zero turns -0 into +0: an exactly zero result is positive.
    gr_ends ends = {sum.high + 0.0, sum.low - margin, sum.low + margin};
    return ends;
}

// a + b, with its last bit set when inexact, so that rounding it again to fewer bits is safe.
GR_INLINE double gr_sum_to_odd(double a, double b) {
    gr_pair64 sum = gr_two_sum64(a, b);
    uint64_t bits = gr_bits_of_double(sum.high);
    uint64_t toward_zero = bits - ((bits ^ gr_bits_of_double(sum.low)) >> 63);
    return sum.low == 0 ? sum.high : gr_double_of_bits(toward_zero | 1);
}

// Free of branches, so that loops over it vectorise. Proves finite results only.
GR_INLINE gr_result gr_enclosure_round_to_double(gr_enclosure a) {
    gr_ends ends = gr_enclosure_ends(a);
    double lower = ends.head + ends.lower;
    gr_result result = {gr_bits_of_double(lower), lower - (ends.head + ends.upper) == 0};
    return result;
}

// Rounding is monotone: when both ends round to the same bits, so does everything between them.
GR_INLINE gr_result gr_enclosure_round(gr_enclosure a, gr_type type) {
    if (type == GR_FLOAT64)
        return gr_enclosure_round_to_double(a);
    gr_ends ends = gr_enclosure_ends(a);
    double lower = gr_sum_to_odd(ends.head, ends.lower);
    double upper = gr_sum_to_odd(ends.head, ends.upper);
    gr_result result = {0, gr_is_finite(lower) && gr_is_finite(upper)};
    if (type == GR_FLOAT32) {
        result.bits = gr_bits_of_float((float)lower);
        result.proved &= result.bits == gr_bits_of_float((float)upper);
    } else {
        result.bits = gr_round_to(type, gr_unrounded_of_double(lower));
        result.proved &=
            lower == upper || result.bits == gr_round_to(type, gr_unrounded_of_double(upper));
    }
    return result;
}
