// A prefix is the sum of a line's elements up to one of them. A long line is cut into parts, and
// each part starts from its carry-in: the exact state of all that comes before it. Within a part a
// back end keeps an enclosure. If that leaves a prefix unproved, the part is done again as it is
// here.
#pragma once

#include "reducers/state.h"
#include "reducers/two_sums.h"

typedef struct {
    const int64_t *carry_ins; // [part][line][word], or NULL if all are zero
    uint32_t count, length;
} gr_scan_parts;

// Integer results are summed modulo 2^64, so they need no enclosure. A bool tells whether the whole
// sum is zero.
GR_INLINE bool gr_scan_wraps(const gr_recipe *recipe) {
    return !gr_is_real(recipe->result_type) && recipe->result_type != GR_BOOL;
}

GR_INLINE bool gr_scan_needs_states(const gr_recipe *recipe) {
    return recipe->force_exact || recipe->result_type == GR_BOOL;
}

// Returns a state's sum of integers, modulo 2^64.
GR_INLINE uint64_t gr_wrapped_sum(const int64_t *state) {
    return (uint64_t)state[GR_FIRST_LIMB] + ((uint64_t)state[GR_FIRST_LIMB + 1] << 32);
}

// Returns a word that is negative unless `sum`, which is before + x modulo 2^64, is the true sum.
GR_INLINE uint64_t gr_overflow_of_add(bool is_signed, uint64_t before, uint64_t x, uint64_t sum) {
    return is_signed ? (before ^ sum) & (x ^ sum) : (before & x) | ((before | x) & ~sum);
}

// Whether a wrapped sum can start from the carry-in, and still tell of every overflow.
GR_NOINLINE bool gr_carry_in_fits(const gr_recipe *recipe, const int64_t *carry_in) {
    uint32_t digits[GR_MOST_LIMBS];
    const gr_big big = gr_big_of_sum(digits, carry_in, 1, recipe->sum[0], false);
    return gr_big_fits_type(recipe->result_type, &big);
}

// The highest digits go first, so that what is lost is least.
GR_NOINLINE gr_enclosure gr_enclose_state(const gr_recipe *recipe, const int64_t *state) {
    gr_enclosure sum = gr_enclosure_of(gr_special_of(state, 1, recipe->sum[0]), 0, 0);
    if (sum.head != 0)
        return sum;
    uint32_t digits[GR_MOST_LIMBS];
    const gr_big big = gr_big_of_sum(digits, state, 1, recipe->sum[0], true);
    if (big.length > 0 && big.exponent + gr_big_bits(&big) > 960)
        return gr_enclosure_of(0, 0, (double)INFINITY);
    GR_NO_UNROLL
    for (int i = big.length - 1; i >= 0; i--) {
        const gr_unrounded digit = {digits[i], big.exponent + 32 * i, big.negative, false};
        sum = gr_enclosure_add(sum, gr_double_of_bits(gr_round_to(GR_FLOAT64, digit)));
    }
    return sum;
}

// An enclosure runs beside the state, since it still proves most prefixes at far less cost.
typedef struct {
    gr_enclosure near;
    int64_t state[GR_MOST_SUM_WORDS];
} gr_exact_prefix;

// `carry_in` may be NULL. The enclosure starts as unknown, so the state may be added to at first.
GR_INLINE void gr_begin_exact_prefix(const gr_recipe *recipe, gr_exact_prefix *prefix,
                                     const int64_t *carry_in) {
    prefix->near = gr_enclosure_of(0, 0, (double)INFINITY);
    GR_NO_UNROLL
    for (int word = 0; word < recipe->state_words; word++)
        prefix->state[word] = carry_in ? carry_in[word] : 0;
}

GR_INLINE void gr_add_to_prefix(const gr_recipe *recipe, gr_exact_prefix *prefix, uint64_t x) {
    gr_add_term(prefix->state, gr_term_of_factor(gr_factor_of(recipe->x_type, x), recipe->sum[0]));
}

// Adds an element, and returns the bits of the new prefix.
GR_INLINE uint64_t gr_extend_exactly(const gr_recipe *recipe, gr_exact_prefix *prefix, uint64_t x) {
    gr_add_to_prefix(recipe, prefix, x);
    if (gr_is_real(recipe->x_type)) {
        prefix->near = gr_enclosure_merge(prefix->near,
                                          gr_enclosure_of_double(gr_real_value(recipe->x_type, x)));
        const gr_result result =
            gr_round_real_total(GR_TOTAL, recipe->result_type, prefix->near, 1);
        // An enclosure that began as unknown has not seen the NaNs and infinities of the state.
        if (result.proved && gr_is_finite(prefix->near.head) && !recipe->force_exact)
            return result.bits;
        prefix->near = gr_enclose_state(recipe, prefix->state);
    }
    return gr_round_one_sum(recipe, GR_TOTAL, prefix->state, 1);
}
