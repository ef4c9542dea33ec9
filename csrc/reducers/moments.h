// This reducer sums x and (x - shift)², for variances and norms. For a variance the shift is
// one of the elements, or the double nearest to one, so that an offset common to all of them does
// not drown the result. For a norm it is zero.
#pragma once

#include "reducers/quick_moments.h"
#include "reducers/two_sums.h"

GR_INLINE bool gr_shifts(const gr_recipe *recipe) {
    return recipe->finalizer[0] != GR_NORM;
}

// Returns Σ(x - shift).
GR_INLINE gr_enclosure gr_shifted_sum(gr_enclosure sum, double count, double shift) {
    return gr_enclosure_merge(sum, gr_enclosure_of_product(-count, shift));
}

// Returns Σ(x - to)², which is Σ(x - shift)² + (shift - to) · (Σ(x - shift) + Σ(x - to))
GR_NOINLINE gr_enclosure gr_squares_about(gr_moments_total a, double count, double to) {
    // Plain arithmetic will do where it adds little to the error bound that there already is.
    const double step = a.shift - to;
    const double s = fma(-count, a.shift, a.sum.head) + a.sum.tail;
    const double size = fma(count, fabs(step), 2 * (fabs(s) + fabs(a.sum.tail)));
    const double added = fma(fabs(step), fma(size, 0x1p-50, 2 * a.sum.error_bound), GR_UNDERFLOW);
    if (added < 16 * a.squares.error_bound) {
        a.squares.error_bound += added;
        return gr_enclosure_add(a.squares, step * fma(count, step, 2 * s));
    }
    gr_enclosure both =
        gr_enclosure_merge(gr_shifted_sum(a.sum, count, a.shift), gr_shifted_sum(a.sum, count, to));
    return gr_enclosure_add_product(a.squares, gr_enclosure_of_sum(a.shift, -to, 0), both);
}

GR_NOINLINE gr_moments_total gr_moments_merge(gr_moments_total a, int32_t a_count,
                                              gr_moments_total b, int32_t b_count) {
    const double shift = a_count != 0 ? a.shift : b.shift;
    if (b_count != 0 && b.shift != shift)
        b.squares = gr_squares_about(b, b_count, shift);
    gr_moments_total merged = {gr_enclosure_merge(a.sum, b.sum),
                               gr_enclosure_merge(a.squares, b.squares), shift};
    return merged;
}

// Merging totals of unlike shifts is slow, so many that are about to merge first move to one shift.
// Each proposes its own, as bits of which zero means none, and any proposal will do.
GR_INLINE uint64_t gr_propose_shift(gr_moments_total a, int32_t count) {
    return count != 0 ? ~gr_bits_of_double(a.shift) : 0;
}

GR_INLINE gr_moments_total gr_follow_shift(gr_moments_total a, int32_t count, uint64_t proposed) {
    const double shift = gr_double_of_bits(~proposed);
    if (proposed != 0 && count != 0 && shift != a.shift) {
        a.squares = gr_squares_about(a, count, shift);
        a.shift = shift;
    }
    return a;
}

// The variance is (n · Σ(x - shift)² - (Σ(x - shift))²) / (n · (n - ddof))
GR_INLINE gr_enclosure gr_enclose_variance(gr_moments_total a, double count, double ddof) {
    gr_enclosure n = gr_enclosure_of(count, 0, 0);
    gr_enclosure sum = gr_shifted_sum(a.sum, count, a.shift);
    gr_enclosure spread = gr_enclosure_add_product(gr_enclosure_multiply(n, a.squares),
                                                   gr_enclosure_negate(sum), sum);
    return gr_enclosure_quotient(spread,
                                 gr_enclosure_multiply(n, gr_enclosure_of_sum(count, -ddof, 0)));
}

GR_INLINE gr_enclosure gr_enclose_spread(gr_finalizer finalizer, gr_moments_total a, int32_t count,
                                         double ddof) {
    // Only the first sum tells a true NaN or infinity from an overflow.
    if (!gr_is_finite(a.sum.head))
        return gr_enclosure_of_special(finalizer == GR_NORM ? a.squares.head : (double)NAN);
    if (finalizer != GR_NORM && (count == 0 || count <= ddof))
        return gr_enclosure_of_special((double)NAN);
    gr_enclosure value = finalizer == GR_NORM ? a.squares : gr_enclose_variance(a, count, ddof);
    return gr_enclosure_of_finite(finalizer == GR_VARIANCE ? value : gr_enclosure_root(value));
}

// The deviation of two floats is half their distance. That is often a tie, which no root proves.
GR_INLINE bool gr_is_half_distance(const gr_recipe *recipe, gr_finalizer finalizer, int32_t count) {
    return count == 2 && finalizer == GR_DEVIATION && recipe->ddof == 0 &&
           gr_is_real(recipe->x_type);
}

// The shift is one of the two, so their distance is what is left of their sum.
GR_INLINE gr_enclosure gr_enclose_distance(gr_moments_total a) {
    const gr_enclosure distance =
        gr_enclosure_normalise(gr_enclosure_add(gr_enclosure_add(a.sum, -a.shift), -a.shift));
    const double sign = copysign(1.0, distance.head);
    return gr_enclosure_of(sign * distance.head, sign * distance.tail, distance.error_bound);
}

// Ties are common among elements of few bits, and then no step of the plain formula rounds.
GR_INLINE gr_result gr_round_exact_spread(gr_type type, gr_finalizer finalizer, gr_moments_total a,
                                          double n, double ddof) {
    const gr_pair64 s = gr_two_sum64(a.sum.head, -n * a.shift);
    const double q = a.squares.head;
    const gr_pair64 spread = gr_two_sum64(n * q, -s.high * s.high);
    const double degrees = n * n;
    const double variance = spread.high / degrees;
    const double root = sqrt(variance);
    const double inherited =
        fabs(a.sum.tail) + a.sum.error_bound + fabs(a.squares.tail) + a.squares.error_bound;
    const double rounded = fabs(fma(n, a.shift, -n * a.shift)) + fabs(s.low) +
                           fabs(fma(n, q, -n * q)) + fabs(fma(s.high, s.high, -s.high * s.high)) +
                           fabs(spread.low) + fabs(fma(variance, degrees, -spread.high)) +
                           (finalizer == GR_VARIANCE ? 0 : fabs(fma(root, root, -variance)));
    gr_result result = gr_round_near(type, finalizer == GR_VARIANCE ? variance : root, true);
    // The last test rules out an error that is too small to show.
    result.proved &= inherited + rounded == 0 && ddof == 0 && n < 0x1p26 &&
                     (s.high == 0 || fabs(s.high) > 0x1p-400);
    return result;
}

GR_NOINLINE gr_result gr_round_moments_in_full(const gr_recipe *recipe, gr_finalizer finalizer,
                                               gr_moments_total a, int32_t count) {
    if (gr_has_false_nan(recipe, a.sum, a.squares))
        return gr_result_of(0, false);
    if (recipe->result_type != GR_FLOAT64 &&
        (finalizer == GR_VARIANCE || finalizer == GR_DEVIATION)) {
        const gr_result tie =
            gr_round_exact_spread(recipe->result_type, finalizer, a, count, recipe->ddof);
        if (tie.proved)
            return tie;
    }
    const gr_enclosure value =
        finalizer == GR_MEAN ? a.sum : gr_enclose_spread(finalizer, a, count, recipe->ddof);
    return gr_round_real_total(finalizer == GR_MEAN ? GR_MEAN : GR_TOTAL, recipe->result_type,
                               value, count);
}

GR_NOINLINE gr_result gr_moments_round(const gr_recipe *recipe, gr_finalizer finalizer,
                                       gr_moments_total a, int32_t count) {
    if (gr_is_half_distance(recipe, finalizer, count) && gr_is_finite(a.sum.head))
        return gr_round_real_total(GR_MEAN, recipe->result_type,
                                   gr_enclosure_of_finite(gr_enclose_distance(a)), 2);
    if (finalizer != GR_MEAN) {
        const gr_result quick =
            gr_quick_moments(recipe->result_type, finalizer, a, count, recipe->ddof);
        if (quick.proved)
            return quick;
    }
    return gr_round_moments_in_full(recipe, finalizer, a, count);
}

// A state holds Σx², with no shift.
GR_INLINE gr_deposit gr_moments_deposit(const gr_recipe *recipe, gr_moments_total a,
                                        int32_t count) {
    const bool finite = gr_is_finite(a.sum.head) && gr_is_finite(a.squares.head);
    const gr_enclosure squares = finite && a.shift != 0 ? gr_squares_about(a, count, 0) : a.squares;
    return gr_deposit_of(gr_terms_of_enclosure(a.sum, recipe->sum[0]),
                         gr_terms_of_enclosure(squares, recipe->sum[1]),
                         finite && gr_is_finite(squares.head) && a.sum.error_bound == 0 &&
                             squares.error_bound == 0);
}
