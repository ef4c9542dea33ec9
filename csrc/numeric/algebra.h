// These are the products, quotients and roots of enclosures. Each leaves no error bound where it
// made no error, so that exact ties can be proved. An overflow leaves something that is not finite,
// which proves nothing.
#pragma once

#include "numeric/enclosure.h"

// Stands in for whatever an operation lost to underflow.
#define GR_UNDERFLOW 0x1p-1022

GR_INLINE gr_enclosure gr_enclosure_of_product(double a, double b) {
    double product = a * b;
    bool underflows = (fabs(product) < 0x1p-960) & (a != 0) & (b != 0);
    return gr_enclosure_of(product, fma(a, b, -product), underflows ? GR_UNDERFLOW : 0);
}

GR_INLINE gr_enclosure gr_enclosure_of_sum(double a, double b, double error_bound) {
    gr_pair64 sum = gr_two_sum64(a, b);
    return gr_enclosure_of(sum.high, sum.low, error_bound);
}

// Makes the tail small beside the head.
GR_INLINE gr_enclosure gr_enclosure_normalise(gr_enclosure a) {
    return gr_enclosure_of_sum(a.head, a.tail, a.error_bound);
}

GR_INLINE double gr_enclosure_magnitude(gr_enclosure a) {
    return fabs(a.head) + fabs(a.tail) + a.error_bound;
}

GR_INLINE double gr_bound_product(double a, double b) {
    return fabs(a * b) + (a != 0 && b != 0 ? GR_UNDERFLOW : 0);
}

GR_INLINE double gr_bound_quotient(double a, double b) {
    return fabs(a / b) + (a != 0 ? GR_UNDERFLOW : 0);
}

// sum + a · b
GR_NOINLINE gr_enclosure gr_enclosure_add_product(gr_enclosure sum, gr_enclosure a,
                                                  gr_enclosure b) {
    a = gr_enclosure_normalise(a);
    b = gr_enclosure_normalise(b);
    sum = gr_enclosure_merge(sum, gr_enclosure_of_product(a.head, b.head));
    sum = gr_enclosure_normalise(sum);
    sum = gr_enclosure_merge(sum, gr_enclosure_merge(gr_enclosure_of_product(a.head, b.tail),
                                                     gr_enclosure_of_product(a.tail, b.head)));
    sum.error_bound += gr_bound_product(a.tail, b.tail) +
                       gr_bound_product(a.error_bound, gr_enclosure_magnitude(b)) +
                       gr_bound_product(b.error_bound, gr_enclosure_magnitude(a));
    return gr_enclosure_normalise(sum);
}

GR_INLINE gr_enclosure gr_enclosure_multiply(gr_enclosure a, gr_enclosure b) {
    return gr_enclosure_add_product(gr_enclosure_of(0, 0, 0), a, b);
}

GR_INLINE gr_enclosure gr_enclosure_negate(gr_enclosure a) {
    return gr_enclosure_of(-a.head, -a.tail, a.error_bound);
}

// Whether the true value has the sign of the head, and at least half its size. `a` is normalised.
GR_INLINE bool gr_enclosure_is_clear_of_zero(gr_enclosure a) {
    return 4 * a.error_bound < fabs(a.head);
}

// Any guess would do: the error bound comes from what it leaves of the dividend.
GR_INLINE gr_enclosure gr_enclosure_quotient(gr_enclosure a, gr_enclosure b) {
    a = gr_enclosure_normalise(a);
    b = gr_enclosure_normalise(b);
    double head = a.head / b.head;
    double tail = (fma(-head, b.head, a.head) + fma(-head, b.tail, a.tail)) / b.head;
    gr_enclosure rest = gr_enclosure_add_product(a, gr_enclosure_of(-head, -tail, 0), b);
    double error_bound = 2 * gr_bound_quotient(gr_enclosure_magnitude(rest), b.head);
    return gr_enclosure_of(head, tail,
                           gr_enclosure_is_clear_of_zero(b) ? error_bound : (double)INFINITY);
}

// The true value must not be negative. For any guess t > 0, |√a - t| <= |a - t²| / t.
GR_INLINE gr_enclosure gr_enclosure_root(gr_enclosure a) {
    a = gr_enclosure_normalise(a);
    if (gr_enclosure_magnitude(a) == 0)
        return a;
    double head = sqrt(a.head);
    gr_enclosure guess = gr_enclosure_of(head, (fma(-head, head, a.head) + a.tail) / (2 * head), 0);
    gr_enclosure rest = gr_enclosure_add_product(a, gr_enclosure_negate(guess), guess);
    return gr_enclosure_of(head, guess.tail, gr_bound_quotient(gr_enclosure_magnitude(rest), head));
}
