// These round a norm, a variance or a deviation with error bounds that are known in advance, in a
// tenth of the operations that enclosures take. They have no branches but on `finalizer` and
// `type`, and leave ties and all that is unusual unproved.
//
// With n elements, S = Σ(x - shift) and Q = Σ(x - shift)², the *spread* is nQ - S². The variance is
// the spread over the *degrees*, n · (n - ddof).
#pragma once

#include "reducers/real_sum.h"

typedef struct {
    gr_enclosure sum, squares; // Σx and Q
    double shift;
} gr_moments_total;

// Rounds to a type narrower than float64, where all that underflows here is zero anyway. S and Q
// are within their error bounds of the true values, apart from their own last rounding.
GR_INLINE gr_result gr_quick_narrow_spread(gr_type type, gr_finalizer finalizer, double s,
                                           double s_error, double q, double q_error, double n,
                                           double ddof) {
    const bool is_norm = finalizer == GR_NORM;
    const double spread = is_norm ? q : fma(n, q, -s * s);
    const double error =
        is_norm ? q_error : fma(n, fma(q, 0x1p-50, q_error), s_error * fma(2.0, fabs(s), s_error));
    const double degrees = is_norm ? 1 : n * (n - ddof);
    const double quotient = is_norm ? spread : spread * (1 / degrees); // outputs share that
    gr_result result =
        gr_round_near(type, finalizer == GR_VARIANCE ? quotient : sqrt(quotient), false);
    result.proved &= (fma(spread, -GR_NEAR, error) <= 0) & (degrees > 0) & (degrees < 0x1p64);
    return result;
}

// Returns the spread, with an error bound that leaves out what underflows.
GR_INLINE gr_enclosure gr_quick_spread(gr_moments_total a, gr_pair64 q, double n) {
    const double offset = n * a.shift;
    const double offset_low = fma(n, a.shift, -offset);
    const gr_pair64 heads = gr_two_sum64(a.sum.head, -offset);
    const gr_pair64 tails = gr_two_sum64(a.sum.tail, -offset_low);
    const gr_pair64 rest = gr_two_sum64(heads.low, tails.high);
    const gr_pair64 s = gr_two_sum64(heads.high, rest.high);
    const double s_error = a.sum.error_bound + fabs(tails.low) + fabs(rest.low);

    const double scaled = n * q.high;
    const double square = s.high * s.high;
    const gr_pair64 spread = gr_two_sum64(scaled, -square);
    const double low = (fma(n, q.high, -scaled) - fma(s.high, s.high, -square)) +
                       fma(-2 * s.high, s.low, n * q.low);
    const gr_pair64 all = gr_two_sum64(spread.high, spread.low + low);
    return gr_enclosure_of(all.high, all.low,
                           fma(n, a.squares.error_bound,
                               fma(scaled, 0x1p-100, s_error * fma(2.0, fabs(s.high), s_error))));
}

GR_INLINE gr_result gr_quick_float64_spread(gr_finalizer finalizer, gr_moments_total a, double n,
                                            double ddof) {
    const gr_pair64 q = gr_two_sum64(a.squares.head, a.squares.tail);
    gr_enclosure value = gr_enclosure_of(q.high, q.low, a.squares.error_bound);
    bool is_usual = true;
    if (finalizer != GR_NORM)
        value = gr_quick_spread(a, q, n);
    const bool is_zero = (q.high == 0) & (a.squares.error_bound == 0);
    const bool is_near =
        (value.head > 0x1p-800) & (fma(value.head, -GR_NEAR_FOR_FLOAT64, value.error_bound) <= 0);
    if (finalizer != GR_NORM) {
        const gr_pair64 freedom = gr_two_sum64(n, -ddof);
        const double degrees = n * freedom.high;
        is_usual = (freedom.low == 0) & (fma(n, freedom.high, -degrees) == 0) & (degrees > 0) &
                   (degrees < 0x1p64);
        const double inverse = 1 / degrees;
        const double quotient = value.head * inverse;
        value.tail = (fma(-quotient, degrees, value.head) + value.tail) * inverse;
        value.head = quotient;
    }
    if (finalizer != GR_VARIANCE) {
        const double root = sqrt(value.head);
        value.tail = (fma(-root, root, value.head) + value.tail) / (2 * root);
        value.head = root;
    }
    const gr_result near = gr_round_near_pair(value.head, value.tail);
    return gr_result_of(is_zero ? 0 : near.bits, is_usual & (is_zero | (is_near & near.proved)));
}

// A NaN or an infinity anywhere in the total proves nothing.
GR_INLINE gr_result gr_quick_moments(gr_type type, gr_finalizer finalizer, gr_moments_total a,
                                     double n, double ddof) {
    const double s = fma(-n, a.shift, a.sum.head) + a.sum.tail;
    const double s_error = fma(fabs(a.sum.tail), 0x1p-52, a.sum.error_bound);
    gr_result result = type == GR_FLOAT64 ? gr_quick_float64_spread(finalizer, a, n, ddof)
                                          : gr_quick_narrow_spread(type, finalizer, s, s_error,
                                                                   a.squares.head + a.squares.tail,
                                                                   a.squares.error_bound, n, ddof);
    result.proved &= gr_is_finite(a.sum.head);
    return result;
}
