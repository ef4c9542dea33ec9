// Products, quotients and roots of estimates. Each leaves no slack where it made no error, so that
// exact ties can be proved. An overflow leaves something that is not finite, which proves nothing.
#ifndef GR_ACC_ALGEBRA_H
#define GR_ACC_ALGEBRA_H

#include "acc/estimate.h"

// Stands in for whatever an operation lost to underflow.
#define GR_UNDERFLOW 0x1p-1022

GR_INLINE gr_estimate gr_estimate_of_product(double a, double b) {
    double product = a * b;
    bool underflows = (fabs(product) < 0x1p-960) & (a != 0) & (b != 0);
    return gr_estimate_of(product, fma(a, b, -product), underflows ? GR_UNDERFLOW : 0);
}

GR_INLINE gr_estimate gr_estimate_of_sum(double a, double b, double slack) {
    gr_pair sum = gr_two_sum(a, b);
    return gr_estimate_of(sum.high, sum.low, slack);
}

// Makes the tail small beside the head.
GR_INLINE gr_estimate gr_estimate_normalise(gr_estimate a) {
    return gr_estimate_of_sum(a.head, a.tail, a.slack);
}

GR_INLINE double gr_estimate_magnitude(gr_estimate a) {
    return fabs(a.head) + fabs(a.tail) + a.slack;
}

GR_INLINE double gr_bound_product(double a, double b) {
    return fabs(a * b) + (a != 0 && b != 0 ? GR_UNDERFLOW : 0);
}

GR_INLINE double gr_bound_quotient(double a, double b) {
    return fabs(a / b) + (a != 0 ? GR_UNDERFLOW : 0);
}

// sum + a · b
GR_OUTLINE gr_estimate gr_estimate_add_product(gr_estimate sum, gr_estimate a, gr_estimate b) {
    a = gr_estimate_normalise(a);
    b = gr_estimate_normalise(b);
    sum = gr_estimate_merge(sum, gr_estimate_of_product(a.head, b.head));
    sum = gr_estimate_normalise(sum);
    sum = gr_estimate_merge(sum, gr_estimate_merge(gr_estimate_of_product(a.head, b.tail),
                                                   gr_estimate_of_product(a.tail, b.head)));
    sum.slack += gr_bound_product(a.tail, b.tail) +
                 gr_bound_product(a.slack, gr_estimate_magnitude(b)) +
                 gr_bound_product(b.slack, gr_estimate_magnitude(a));
    return gr_estimate_normalise(sum);
}

GR_INLINE gr_estimate gr_estimate_multiply(gr_estimate a, gr_estimate b) {
    return gr_estimate_add_product(gr_estimate_of(0, 0, 0), a, b);
}

GR_INLINE gr_estimate gr_estimate_negate(gr_estimate a) {
    return gr_estimate_of(-a.head, -a.tail, a.slack);
}

// Whether the true value has the sign of the head, and at least half its size. `a` is normalised.
GR_INLINE bool gr_estimate_is_clear_of_zero(gr_estimate a) {
    return 4 * a.slack < fabs(a.head);
}

// Any guess would do: the slack comes from what it leaves of the dividend.
GR_INLINE gr_estimate gr_estimate_quotient(gr_estimate a, gr_estimate b) {
    a = gr_estimate_normalise(a);
    b = gr_estimate_normalise(b);
    double head = a.head / b.head;
    double tail = (fma(-head, b.head, a.head) + fma(-head, b.tail, a.tail)) / b.head;
    gr_estimate rest = gr_estimate_add_product(a, gr_estimate_of(-head, -tail, 0), b);
    double slack = 2 * gr_bound_quotient(gr_estimate_magnitude(rest), b.head);
    return gr_estimate_of(head, tail, gr_estimate_is_clear_of_zero(b) ? slack : (double)INFINITY);
}

// The true value must not be negative. For any guess t > 0, |√a - t| <= |a - t²| / t.
GR_INLINE gr_estimate gr_estimate_root(gr_estimate a) {
    a = gr_estimate_normalise(a);
    if (gr_estimate_magnitude(a) == 0)
        return a;
    double head = sqrt(a.head);
    gr_estimate guess = gr_estimate_of(head, (fma(-head, head, a.head) + a.tail) / (2 * head), 0);
    gr_estimate rest = gr_estimate_add_product(a, gr_estimate_negate(guess), guess);
    return gr_estimate_of(head, guess.tail, gr_bound_quotient(gr_estimate_magnitude(rest), head));
}

#endif
