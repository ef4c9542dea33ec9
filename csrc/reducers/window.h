// This is the arithmetic of rolling windows, which both devices share.
//
// The results of a line are cut into *tiles*, none longer than a window. From one result of a tile
// to the next, one element enters the window and one leaves it. So each window is a suffix of the
// tile's leaving elements, a *middle* that all its windows share, and a prefix of the entering
// ones:
//
//     leaving   middle      entering
//     a b c d | . . . . . | e f g h         the tile's second window is b c d . . . . . e f
//
// One pass backwards and one forwards give every window's total. Nothing is subtracted, so an
// element outside a window cannot cost it any precision. A short window has no middle. That of a
// long one is made in the same way, from the totals of whole tiles.
//
// A window that its total does not prove is marked. The exact pass then slides a state over the
// line, which can subtract, because it loses nothing.
#pragma once

#include "reducers/state.h"
#include "reducers/window_moments.h"

// All ones is a NaN that is neither a staged element nor a result, in a float of any width.
#define GR_NO_ELEMENT (~(uint64_t)0)
#define GR_UNPROVED (~(uint64_t)0)

// All that is kept of a tile's elements, or of a middle's. All zeros is the total of none.
typedef struct {
    gr_enclosure sum, squares; // for a variance, S and Q in the frame of the survey
    union {
        gr_survey survey;
        uint64_t key; // of an extreme: the greatest ordered key, at the top of the word
    };
    int32_t count;
    int32_t is_spoilt; // by an element that the first pass cannot take
} __attribute__((aligned(16))) gr_window_total;

typedef struct {
    int32_t window, lead, min_count; // as in gr_window
    int32_t elements, results;       // of a line
    int32_t length, count;           // of its tiles
    // A middle is the last `rest` elements of one tile, and the `between` whole tiles after it.
    int32_t rest, between;
    // Each line has count + between of both, or they are NULL if no window has a middle. Total i is
    // of what enters in tile i - between - 1. Middle i starts as the rest of that, and ends as the
    // middle of tile i.
    gr_window_total *totals, *middles;
    ptrdiff_t line_step, tile_step; // in both
    double huge;                    // a sum of elements below this cannot overflow
} gr_window_tiles;

GR_INLINE ptrdiff_t gr_total_at(const gr_window_tiles *tiles, int64_t line, int64_t number) {
    return line * tiles->line_step + number * tiles->tile_step;
}

// The first pass reads elements as floats, which are *staged*: a NaN is the positive one, unless it
// is skipped, and those of a minimum are negated, so that the greatest ordered key always wins.
GR_INLINE uint64_t gr_staged_nan(const gr_recipe *recipe, gr_type type) {
    return recipe->skips_nan ? GR_NO_ELEMENT : gr_nan_bits(type);
}

GR_INLINE uint64_t gr_staged_sign(const gr_recipe *recipe, gr_type type) {
    return recipe->finalizer[0] == GR_LEAST ? gr_sign_bit(type) : 0;
}

// An integer that no double holds becomes huge, which spoils its windows. An extreme can take it
// rounded as its result will be, since rounding is monotone.
GR_INLINE double gr_window_value(const gr_recipe *recipe, gr_type type, uint64_t bits) {
    const double value = gr_double_of_element(type, bits);
    if (!gr_is_long_integer(type) || value == value)
        return value;
    const gr_type result = recipe->result_type;
    return recipe->traits.selects ? gr_real_value(result, gr_convert_element(result, type, bits))
                                  : 0x1p1023;
}

GR_INLINE bool gr_is_huge(double limit, double value) {
    return (fabs(value) > limit) & gr_is_finite(value);
}

// The ties of a type narrower than float64.
typedef struct {
    uint64_t half; // of its last place, in the bits of a double
    double least_normal;
} gr_ties;

GR_INLINE gr_ties gr_ties_of(gr_type type) {
    const gr_ties ties = {(uint64_t)1 << 51 >> gr_fraction_bits(type),
                          type == GR_FLOAT16 ? 0x1p-14 : 0x1p-126};
    return ties;
}

// Whether a rounded result cannot be rounded again. Below the normal numbers this errs towards yes.
GR_INLINE bool gr_may_be_tie(gr_ties ties, double value) {
    const uint64_t bits = gr_bits_of_double(value);
    const uint64_t tested = (ties.half - 1) | (fabs(value) < ties.least_normal ? 0 : ties.half);
    const uint64_t of_zero = ((bits << 1 >> 1) - 1) >> 63;
    return (((bits ^ ties.half) & tested) | of_zero) == 0;
}

// Rounds what the quick ways left of a sum or a mean. A tiny sum is scaled, so that it can be
// divided.
GR_NOINLINE gr_result gr_round_window_sum(const gr_recipe *recipe, gr_enclosure sum,
                                          int32_t count) {
    if (recipe->finalizer[0] != GR_MEAN || !(gr_enclosure_magnitude(sum) < 0x1p-800))
        return gr_round_real_total(recipe->finalizer[0], recipe->result_type, sum, count);
    sum = gr_enclosure_of(sum.head * 0x1p600, sum.tail * 0x1p600, sum.error_bound * 0x1p600);
    return gr_round_scaled(recipe->result_type, gr_enclosure_divide(sum, count), -600);
}

GR_INLINE gr_enclosure gr_enclosure_scaled(gr_enclosure a, double power) {
    return gr_enclosure_of(a.head * power, a.tail * power, a.error_bound * power);
}

// The shift is that of `first`.
GR_INLINE gr_survey gr_survey_merge(gr_survey first, gr_survey second) {
    const gr_survey merged = {first.shift, fmin(first.grain, second.grain),
                              fmax(first.largest, second.largest)};
    return merged;
}

// Moves a total's sums to a unit that is no smaller. The frames allow for what underflows here.
GR_INLINE void gr_rescale_total(const gr_recipe *recipe, gr_window_total *total, double unit) {
    const double power = gr_unit_for(recipe->x_type == GR_FLOAT64, total->survey.largest) *
                         gr_inverse_of_power(unit);
    total->sum = gr_enclosure_scaled(total->sum, power);
    total->squares = gr_enclosure_scaled(gr_enclosure_scaled(total->squares, power), power);
}

// Returns the frame of a tile, whose own elements have the survey, and the sums of its middle
// there. A middle that has any element gives the shift, since it is in every window.
GR_INLINE gr_window_frame gr_frame_of_middle(const gr_recipe *recipe, gr_window_total middle,
                                             gr_survey survey, gr_deviations *sums) {
    gr_window_frame frame =
        gr_window_frame_of(recipe->x_type == GR_FLOAT64, gr_survey_merge(middle.survey, survey));
    gr_rescale_total(recipe, &middle, frame.unit);
    frame.sum_error += middle.sum.error_bound;
    frame.squares_error += middle.squares.error_bound;
    const gr_pair64 squares = gr_two_sum64(middle.squares.head, middle.squares.tail);
    const gr_pair64 sum = gr_two_sum64(middle.sum.head, middle.sum.tail);
    const gr_deviations found = {sum, {squares.high, squares.low}};
    *sums = found;
    return frame;
}

GR_NOINLINE void gr_share_frame(const gr_recipe *recipe, gr_window_total *a, gr_window_total *b) {
    const gr_survey survey = gr_survey_merge(a->survey, b->survey);
    const double unit = gr_unit_for(recipe->x_type == GR_FLOAT64, survey.largest);
    gr_rescale_total(recipe, a, unit);
    gr_rescale_total(recipe, b, unit);
    a->survey = survey;
    if (b->survey.shift == survey.shift)
        return;
    // With the step between the shifts, S grows by n · step, and Q by step times both values of S.
    const double scale = gr_inverse_of_power(unit);
    const gr_enclosure step =
        gr_enclosure_of_sum(b->survey.shift * scale, -survey.shift * scale, 0);
    const gr_enclosure before = b->sum;
    b->sum = gr_enclosure_add_product(before, gr_enclosure_of(b->count, 0, 0), step);
    b->squares = gr_enclosure_add_product(b->squares, step, gr_enclosure_merge(before, b->sum));
}

GR_INLINE gr_window_total gr_window_merge(const gr_recipe *recipe, gr_window_total a,
                                          gr_window_total b) {
    if (a.count == 0 || b.count == 0)
        return a.count == 0 ? b : a;
    if (recipe->traits.squares) {
        // Only these copies need lie in memory.
        gr_window_total both[] = {a, b};
        gr_share_frame(recipe, &both[0], &both[1]);
        a = both[0];
        b.sum = both[1].sum;
        a.squares = gr_enclosure_merge(a.squares, both[1].squares);
    }
    a.sum = gr_enclosure_merge(a.sum, b.sum);
    if (recipe->traits.selects)
        a.key = b.key > a.key ? b.key : a.key;
    a.count += b.count;
    a.is_spoilt |= b.is_spoilt;
    return a;
}

// Middles are rolling windows over totals, `between` long, so they are cut into stretches of that
// length. This completes those from `begin` to `end` of one stretch. They all have `later`, which
// is the total of the tiles from `end` to before begin + between.
GR_INLINE void gr_complete_middles(const gr_recipe *recipe, const gr_window_tiles *tiles,
                                   int64_t line, int32_t begin, int32_t end,
                                   gr_window_total later) {
    for (int32_t i = end - 1; i >= begin; i--) {
        const ptrdiff_t at = gr_total_at(tiles, line, i);
        if (i < tiles->count && later.count > 0)
            tiles->middles[at] = gr_window_merge(recipe, tiles->middles[at], later);
        if (i > begin)
            later = gr_window_merge(recipe, tiles->totals[at], later);
    }
    gr_window_total earlier;
    memset(&earlier, 0, sizeof earlier);
    for (int32_t i = begin; i < end && i < tiles->count; i++) {
        const ptrdiff_t at = gr_total_at(tiles, line, i);
        earlier =
            gr_window_merge(recipe, earlier, tiles->totals[at + tiles->between * tiles->tile_step]);
        tiles->middles[at] = gr_window_merge(recipe, tiles->middles[at], earlier);
    }
}

// Neighbouring elements mostly reach the same limbs, so their terms are added up outside the state.
// All zeros is none. Word i of the state is state[i · stride].
typedef struct {
    gr_term sum, low, high; // the last two are of the squares
    int64_t count;
} gr_pending_terms;

GR_INLINE void gr_settle_term(gr_term term, int64_t *state, ptrdiff_t stride) {
    for (int i = 0; i < GR_TERM_DIGITS; i++)
        if (term.digit[i] != 0)
            state[(term.word + i) * stride] += term.digit[i];
}

GR_INLINE void gr_settle_terms(const gr_pending_terms *pending, int64_t *state, ptrdiff_t stride) {
    state[GR_COUNT_WORD * stride] += pending->count;
    gr_settle_term(pending->sum, state, stride);
    gr_settle_term(pending->low, state, stride);
    gr_settle_term(pending->high, state, stride);
}

GR_INLINE void gr_hold_term(gr_term *held, int64_t *state, ptrdiff_t stride, gr_term term,
                            int64_t sign) {
    const bool moves = term.word != held->word;
    if (moves)
        gr_settle_term(*held, state, stride);
    held->word = term.word;
    for (int i = 0; i < GR_TERM_DIGITS; i++)
        held->digit[i] = (moves ? 0 : held->digit[i]) + (sign < 0 ? -term.digit[i] : term.digit[i]);
}

// Adds an element to a state and its pending terms, or with a sign of -1 takes it out.
GR_INLINE void gr_hold_element(const gr_recipe *recipe, gr_pending_terms *pending, int64_t *state,
                               ptrdiff_t stride, uint64_t bits, int64_t sign) {
    if (recipe->skips_nan && gr_is_nan(recipe->x_type, bits))
        return;
    const gr_factor x = gr_factor_of(recipe->x_type, bits);
    pending->count += sign;
    gr_hold_term(&pending->sum, state, stride, gr_term_of_factor(x, recipe->sum[0]), sign);
    if (recipe->traits.squares) {
        const gr_term_pair square = gr_terms_of_product(x, x, recipe->sum[1]);
        gr_hold_term(&pending->low, state, stride, square.term[0], sign);
        gr_hold_term(&pending->high, state, stride, square.term[1], sign);
    }
}

GR_INLINE uint64_t gr_round_window_state(const gr_recipe *recipe, const gr_window_tiles *tiles,
                                         const int64_t *state, ptrdiff_t stride) {
    return state[GR_COUNT_WORD * stride] < tiles->min_count
               ? gr_nan_bits(recipe->result_type)
               : gr_round_sums(recipe, recipe->finalizer[0], state, stride);
}

GR_INLINE bool gr_is_unproved(uint64_t bits, int size) {
    return bits == GR_UNPROVED >> (64 - 8 * size);
}
