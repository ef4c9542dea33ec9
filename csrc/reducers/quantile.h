// A quantile lies between two elements that would be neighbours if their line were sorted. The
// back ends select those by their ordered keys (numeric/keys.h), and this file has the rest.
#pragma once

#include "numeric/big.h"
#include "reducers/two_sums.h"

enum { GR_MOST_FRACTIONS = 8 }; // whose quantiles are found together

// Radix selection finds a key a few bits at a time. Each pass counts the keys that start with the
// bits known so far, into a cell for each value of the next digit.
typedef struct {
    uint64_t prefix;  // the known bits, at the top
    uint64_t rank;    // of the lower neighbour, among the keys that start with them
    double weight;    // of the upper neighbour
    uint64_t not_gap; // the complement of how far beyond all those keys the next one lies
} gr_search;

// In memory, the cells of all its searches follow this.
typedef struct {
    int64_t nans, count;
    gr_search search[GR_MOST_FRACTIONS];
} gr_line_searches;

typedef struct {
    int known, bits; // of the keys, before this pass and in it
    int searches;    // that have cells of their own; in the first pass, all share one row
    bool is_last;
} gr_radix_pass;

// How far above their prefix the keys of a search may lie.
GR_INLINE uint64_t gr_search_span(gr_radix_pass pass) {
    return ~(uint64_t)0 >> pass.known;
}

GR_INLINE int gr_digit_shift(gr_radix_pass pass) {
    return 64 - pass.known - pass.bits;
}

GR_INLINE uint64_t gr_key_beyond(const gr_search *search, gr_radix_pass pass) {
    return search->prefix + gr_search_span(pass) + 1 + ~search->not_gap;
}

// The position is computed in float64. A percentage is divided last, so that 29 of 100 is whole.
GR_INLINE gr_search gr_begin_search(const gr_recipe *recipe, int64_t count, double fraction) {
    const gr_finalizer method = recipe->finalizer[0];
    const double last = (double)(count > 0 ? count - 1 : 0);
    const double position =
        recipe->in_percent ? fmin(last * fraction / 100, last) : last * fraction;
    const double lower = method == GR_HIGHER    ? ceil(position)
                         : method == GR_NEAREST ? rint(position)
                                                : floor(position);
    const double weight = method == GR_LINEAR                          ? position - lower
                          : method == GR_MIDPOINT && position != lower ? 0.5
                                                                       : 0;
    const gr_search search = {0, (uint64_t)lower, weight, 0};
    return search;
}

// Adds weight · x to `sum`, or takes it away.
GR_INLINE void gr_big_add_share(gr_big *sum, gr_unrounded weight, gr_unrounded x, bool subtracts) {
    gr_unrounded part = {weight.significand * x.significand, weight.exponent + x.exponent,
                         x.negative != subtracts, false};
    gr_big_add_signed(sum, part);
    part.significand = gr_multiply_high(weight.significand, x.significand);
    part.exponent += 64;
    gr_big_add_signed(sum, part);
}

GR_NOINLINE uint64_t gr_interpolate_exactly(gr_type type, gr_unrounded a, gr_unrounded b,
                                            double weight) {
    uint32_t digits[GR_LIMBS_FOR(2 * -1074, 1024) + GR_SIGNED_DIGITS];
    const gr_unrounded share = gr_unrounded_of_double(weight);
    gr_big sum = {digits, 0, share.exponent + (a.exponent < b.exponent ? a.exponent : b.exponent),
                  false};
    gr_big_add_signed(&sum, a);
    gr_big_add_share(&sum, share, b, false);
    gr_big_add_share(&sum, share, a, true);
    return gr_round_to(type, gr_big_divide_by_count(&sum, 1));
}

// Returns a + weight · (b - a), rounded once. The weight is between 0 and 1.
GR_INLINE uint64_t gr_interpolate(const gr_recipe *recipe, uint64_t a_bits, uint64_t b_bits,
                                  double weight) {
    const gr_type type = recipe->x_type;
    const double a = gr_double_of_element(type, a_bits);
    const double b = gr_double_of_element(type, b_bits);
    if (gr_is_real(type) && !(gr_is_finite(a) && gr_is_finite(b)))
        return gr_round_double_to(recipe->result_type, a + b);
    const gr_pair64 gap = gr_two_sum64(b, -a);
    const gr_enclosure share = gr_enclosure_merge(gr_enclosure_of_product(weight, gap.high),
                                                  gr_enclosure_of_product(weight, gap.low));
    const gr_result result = gr_enclosure_round(gr_enclosure_add(share, a), recipe->result_type);
    return result.proved && !recipe->force_exact
               ? result.bits
               : gr_interpolate_exactly(recipe->result_type, gr_factor_of(type, a_bits).value,
                                        gr_factor_of(type, b_bits).value, weight);
}

// What a back end has found of one line. The count leaves out NaNs.
typedef struct {
    uint64_t lower, upper; // keys; the second matters only if it has a weight
    double weight;
    bool is_empty, has_nan;
} gr_neighbours;

GR_NOINLINE uint64_t gr_round_quantile(const gr_recipe *recipe, gr_neighbours found) {
    const gr_type type = recipe->result_type;
    if (found.has_nan && !recipe->skips_nan)
        return gr_nan_bits(type);
    if (found.is_empty)
        return recipe->fills ? recipe->fill : gr_is_real(type) ? gr_nan_bits(type) : 0;
    const uint64_t a = gr_element_of_key(recipe->x_type, found.lower);
    const uint64_t b = gr_element_of_key(recipe->x_type, found.upper);
    return found.weight == 0 || a == b ? gr_convert_to_result(recipe, recipe->x_type, a)
                                       : gr_interpolate(recipe, a, b, found.weight);
}
