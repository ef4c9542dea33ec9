// Rounds the sums of reducers/covariance/. All rests on the comoment Σxy - Σx · Σy / n. Pairs of
// doubles prove most entries of the first pass, and sums that are exact are rounded as big numbers.
#pragma once

#include "numeric/big.h"
#include "reducers/covariance/products.h"

// This is one entry, and the totals of its two variables.
typedef struct {
    const gr_covariance_job *job;
    gr_entry entry, x, y;
    bool has_gap_sums; // the entry has more than Σxy
    int64_t rows;      // in which neither has a gap
} gr_covariance;

// A sum over the rows with no gap is the limbs of `whole`, less any of `gaps`.
typedef struct {
    gr_entry whole, gaps;
} gr_difference;

GR_INLINE gr_difference gr_limbs_of(const gr_covariance *self, gr_pair_sum sum) {
    const gr_limb_range *range = self->job->sum;
    gr_difference limbs = {self->entry, {NULL, self->entry.stride}};
    if (sum == GR_SUM_XY)
        return limbs;
    limbs.whole = sum == GR_SUM_X || sum == GR_SUM_XX ? self->x : self->y;
    limbs.whole.words += range[sum >= GR_SUM_XX ? GR_SUM_XY : GR_SUM_X].start * limbs.whole.stride;
    if (self->has_gap_sums)
        limbs.gaps.words = self->entry.words + range[sum].start * self->entry.stride;
    return limbs;
}

GR_INLINE int64_t gr_limb_at(gr_difference limbs, int i) {
    return limbs.whole.words[i * limbs.whole.stride] -
           (limbs.gaps.words ? limbs.gaps.words[i * limbs.gaps.stride] : 0);
}

GR_INLINE int64_t gr_read_count(gr_entry entry, gr_limb_range range) {
    const int64_t *words = entry.words + range.start * entry.stride;
    return words[0] + words[entry.stride] * ((int64_t)1 << 32);
}

// Returns the sum of a count for the two variables, less the entry's own.
GR_INLINE int64_t gr_count_of(const gr_covariance *self, gr_pair_sum sum) {
    const gr_limb_range range = self->job->sum[sum];
    const int64_t of_x = gr_read_count(self->x, range);
    return self->x.words == self->y.words
               ? of_x
               : of_x + gr_read_count(self->y, range) -
                     (self->has_gap_sums ? gr_read_count(self->entry, range) : 0);
}

// This is only for the first pass.
GR_INLINE gr_pair64 gr_pair_of_sum(const gr_covariance *self, gr_pair_sum sum) {
    const gr_difference limbs = gr_limbs_of(self, sum);
    const int64_t lowest = gr_limb_at(limbs, 0);
    const int64_t low = gr_limb_at(limbs, 1) + (lowest >> 32);
    const int64_t high = gr_limb_at(limbs, 2) + (low >> 32);
    const int64_t whole = gr_limb_at(limbs, 3) + (high >> 32);
    const gr_pair64 upper = gr_two_sum64((double)whole, (uint32_t)high * 0x1p-32);
    const gr_pair64 lower = gr_two_sum64((uint32_t)low * 0x1p-64, (uint32_t)lowest * 0x1p-96);
    const gr_pair64 both = gr_two_sum64(upper.high, lower.high);
    return gr_two_sum64(both.high, both.low + (upper.low + lower.low));
}

GR_INLINE gr_pair64 gr_divide_pairs(gr_pair64 a, gr_pair64 b) {
    const double inverse = 1 / b.high;
    const double high = a.high * inverse;
    const gr_pair64 quotient = {high,
                                (fma(-high, b.high, a.high) + fma(-high, b.low, a.low)) * inverse};
    return quotient;
}

// No sum is larger than the count of all rows, so the error of the pairs' arithmetic is small
// beside `sum_error`, the most by which a sum may be off.
GR_INLINE gr_enclosure gr_enclose_comoment(gr_pair64 xy, gr_pair64 x, gr_pair64 y, double rows,
                                           double sum_error) {
    const gr_pair64 count = {rows, 0};
    const gr_pair64 product = gr_multiply_pairs64(x, gr_divide_pairs(y, count));
    const gr_pair64 rough = gr_two_sum64(xy.high, -product.high);
    const gr_pair64 comoment = gr_two_sum64(rough.high, rough.low + (xy.low - product.low));
    return gr_enclosure_of(comoment.high, comoment.low,
                           sum_error * (1 + (fabs(x.high) + fabs(y.high)) / rows));
}

GR_INLINE gr_enclosure gr_enclose_correlation(gr_enclosure xy, gr_enclosure xx, gr_enclosure yy) {
    if (!(xx.head > 0x1p10 * xx.error_bound && yy.head > 0x1p10 * yy.error_bound))
        return gr_enclosure_of(0, 0, (double)INFINITY);
    const gr_pair64 pairs[] = {{xy.head, xy.tail}, {xx.head, xx.tail}, {yy.head, yy.tail}};
    const gr_pair64 square = gr_multiply_pairs64(pairs[1], pairs[2]);
    const double guess = sqrt(square.high);
    const gr_pair64 root = {guess, (fma(-guess, guess, square.high) + square.low) / (2 * guess)};
    const gr_pair64 ratio = gr_divide_pairs(pairs[0], root);
    const double share = xx.error_bound / xx.head + yy.error_bound / yy.head;
    return gr_enclosure_of(ratio.high, ratio.low,
                           fma(fabs(ratio.high), share, xy.error_bound / guess));
}

// `exponent` undoes the scales of the two variables.
GR_INLINE gr_result gr_round_first_pass(const gr_covariance *self, int exponent) {
    const gr_covariance_job *job = self->job;
    const double rows = (double)self->rows;
    // With gaps, a sum is the difference of up to three.
    const double error = (double)job->all_rows * (self->rows < job->all_rows ? 3 : 1) *
                         (job->is_rough ? GR_ROUGH_PRODUCT_ERROR : GR_PRODUCT_ERROR);
    const gr_pair64 x = gr_pair_of_sum(self, GR_SUM_X);
    const gr_pair64 y = gr_pair_of_sum(self, GR_SUM_Y);
    const gr_enclosure xy = gr_enclose_comoment(gr_pair_of_sum(self, GR_SUM_XY), x, y, rows, error);
    if (job->correlates)
        return gr_enclosure_round(
            gr_enclose_correlation(
                xy, gr_enclose_comoment(gr_pair_of_sum(self, GR_SUM_XX), x, x, rows, error),
                gr_enclose_comoment(gr_pair_of_sum(self, GR_SUM_YY), y, y, rows, error)),
            job->result_type);
    if (exponent < -800 || exponent > 800)
        return gr_result_of(0, false);
    const gr_pair64 pairs[] = {{xy.head, xy.tail}, {(double)(self->rows - job->ddof), 0}};
    const gr_pair64 ratio = gr_divide_pairs(pairs[0], pairs[1]);
    const double factor = gr_power_of_two(exponent);
    return gr_enclosure_round(gr_enclosure_of(ratio.high * factor, ratio.low * factor,
                                              xy.error_bound / pairs[1].high * factor),
                              job->result_type);
}

// Exact rounding has room for numbers of so many digits. The first serves all but variables of a
// very wide range, and the second serves all.
enum { GR_USUAL_ROOM = 20, GR_MOST_ROOM = GR_MOST_PRODUCT_LIMBS + 12 };

// Its work space holds limbs for a product of two comoments, and the digits of three sums, three
// comoments and two such products.
#define GR_ROUNDING_WORDS(room) (7 * (room))

typedef struct {
    int64_t *limbs;
    ptrdiff_t room;
    bool is_short; // some number did not fit
} gr_rounding_space;

// Returns where number i keeps its digits.
GR_INLINE uint32_t *gr_digits_in(const gr_rounding_space *space, int i) {
    return (uint32_t *)(space->limbs + 2 * space->room) + i * space->room;
}

// A sum or a comoment leaves a few digits spare, which dividing their products needs.
GR_INLINE bool gr_has_room_for(gr_rounding_space *space, int digits) {
    space->is_short |= digits > space->room - 3;
    return !space->is_short;
}

// Adds a · b to limbs that start at 2^lowest, or takes it away.
GR_INLINE void gr_add_big_product(int64_t *limbs, int lowest, const gr_big *a, const gr_big *b,
                                  bool subtracts) {
    const int64_t sign = (a->negative != b->negative) != subtracts ? -1 : 1;
    const int first = (a->exponent + b->exponent - lowest) / 32;
    GR_NO_UNROLL
    for (int i = 0; i < a->length; i++) {
        GR_NO_UNROLL
        for (int j = 0; a->digit[i] != 0 && j < b->length; j++) {
            const uint64_t product = (uint64_t)a->digit[i] * b->digit[j];
            limbs[first + i + j] += sign * (uint32_t)product;
            limbs[first + i + j + 1] += sign * (int64_t)(product >> 32);
        }
    }
}

// Returns the product of the first two factors, less that of the next two if there are `count` = 4.
// The exponents of the products must differ by a multiple of 32.
GR_NOINLINE gr_big gr_big_of_products(uint32_t *digits, gr_rounding_space *space,
                                      const gr_big *factor, int count) {
    int lowest = INT32_MAX;
    int highest = INT32_MIN;
    for (const gr_big *a = factor; a < factor + count; a += 2) {
        const int low = a[0].exponent + a[1].exponent;
        const int high = low + 32 * (a[0].length + a[1].length + 1);
        lowest = a[0].length > 0 && a[1].length > 0 && low < lowest ? low : lowest;
        highest = a[0].length > 0 && a[1].length > 0 && high > highest ? high : highest;
    }
    const gr_big zero = {digits, 0, 0, false};
    if (lowest > highest || (count == 4 && !gr_has_room_for(space, (highest - lowest) / 32)))
        return zero;
    int64_t *limbs = space->limbs;
    GR_NO_UNROLL
    for (int i = 0; i < (highest - lowest) / 32; i++)
        limbs[i] = 0;
    GR_NO_UNROLL
    for (int i = 0; i < count; i += 2)
        gr_add_big_product(limbs, lowest, &factor[i], &factor[i + 1], i > 0);
    return gr_big_of_limbs(digits, limbs, (highest - lowest) / 32, 1, lowest, true);
}

GR_NOINLINE gr_big gr_big_of_pair_sum(const gr_covariance *given, gr_pair_sum sum, uint32_t *digits,
                                      gr_rounding_space *space) {
    const gr_covariance self = *given;
    const gr_limb_range range = self.job->sum[sum];
    const gr_difference limbs = gr_limbs_of(&self, sum);
    int lowest = range.limbs;
    int end = 0;
    for (int i = 0; i < range.limbs; i++) {
        const bool is_used = gr_limb_at(limbs, i) != 0;
        lowest = is_used && i < lowest ? i : lowest;
        end = is_used ? i + 3 : end; // with room for its carry, and a sign
    }
    const int count = (end < range.limbs ? end : range.limbs) - lowest;
    const gr_big zero = {digits, 0, 0, false};
    if (count <= 0 || !gr_has_room_for(space, count))
        return zero;
    for (int i = 0; i < count; i++)
        space->limbs[i] = gr_limb_at(limbs, lowest + i);
    return gr_big_of_limbs(digits, space->limbs, count, 1, range.lowest + 32 * lowest, true);
}

// The sums must be exact, and this fails only if the space is short. Each comoment here is n times
// the true one.
GR_NOINLINE gr_result gr_round_exact_covariance(const gr_covariance *self, int exponent,
                                                gr_rounding_space space) {
    const gr_covariance_job *job = self->job;
    uint32_t count[] = {(uint32_t)self->rows, (uint32_t)(self->rows >> 32)};
    const gr_big rows = {count, 2, 0, false};
    const gr_big x = gr_big_of_pair_sum(self, GR_SUM_X, gr_digits_in(&space, 0), &space);
    const gr_big y = gr_big_of_pair_sum(self, GR_SUM_Y, gr_digits_in(&space, 1), &space);
    gr_big comoment[3];
    GR_NO_UNROLL
    for (int i = 0; i < (job->correlates ? 3 : 1); i++) {
        const gr_pair_sum sum = i == 0 ? GR_SUM_XY : i == 1 ? GR_SUM_XX : GR_SUM_YY;
        const gr_big factors[] = {rows,
                                  gr_big_of_pair_sum(self, sum, gr_digits_in(&space, 2), &space),
                                  i == 2 ? y : x, i == 1 ? x : y};
        comoment[i] = gr_big_of_products(gr_digits_in(&space, 3 + i), &space, factors, 4);
        if (space.is_short || (i > 0 && comoment[i].length == 0))
            return gr_result_of(gr_nan_bits(job->result_type), !space.is_short);
    }
    gr_big dividend = comoment[0];
    gr_big divisor = {gr_digits_in(&space, 6), 0, 0, false};
    if (job->correlates) {
        const gr_big twice[] = {comoment[0], comoment[0]};
        divisor = gr_big_of_products(gr_digits_in(&space, 6), &space, comoment + 1, 2);
        dividend = gr_big_of_products(gr_digits_in(&space, 8), &space, twice, 2);
    } else {
        gr_big_add(&divisor, (uint64_t)(self->rows - job->ddof), 0, false);
        gr_big_scale(&divisor, (uint64_t)self->rows);
        dividend.exponent += exponent;
    }
    gr_unrounded value = gr_big_divide(&dividend, &divisor, job->correlates);
    value.negative = comoment[0].negative;
    return gr_result_of(gr_round_to(job->result_type, value), true);
}

// Rounds the entry at a place in a tile. Only the first pass reads the scales of the two variables.
// The exact pass proves every result that it has the space for.
GR_INLINE gr_result gr_round_covariance(const gr_covariance_job *job, const gr_pair_tile *tile,
                                        int i, int j, const gr_scale *x, const gr_scale *y,
                                        gr_rounding_space space) {
    gr_covariance self = {job,
                          gr_entry_at(job, tile, i, j),
                          gr_totals_of(job, tile->x + i),
                          gr_totals_of(job, tile->y + j),
                          job->is_pairwise && tile->x + i != tile->y + j,
                          0};
    self.rows = job->all_rows - gr_count_of(&self, GR_SUM_GAPS);
    if (gr_count_of(&self, GR_SUM_BAD) > 0 || self.rows < job->least_rows)
        return gr_result_of(gr_nan_bits(job->result_type), true);
    if (job->is_exact)
        return gr_round_exact_covariance(&self, 0, space);
    if (x->is_rounded || y->is_rounded)
        return gr_result_of(0, false);
    if (x->width == 0 || y->width == 0)
        return gr_result_of(job->correlates ? gr_nan_bits(job->result_type) : 0, true);
    const gr_result result = gr_round_first_pass(&self, x->top + y->top);
    // Zeros and ties are common among elements of few bits, whose sums have lost nothing.
    const int wider = x->width > y->width ? x->width : y->width;
    const int width = job->correlates ? 2 * wider : x->width + y->width;
    if (result.proved || width > (job->is_rough ? GR_HEAD_BITS : 2 * GR_DIGIT_BITS))
        return result;
    return gr_round_exact_covariance(&self, x->top + y->top, space);
}

// The exact pass of a tile needs the totals of its variables, which the diagonal's tiles make.
GR_INLINE void gr_mark_unproved(const gr_covariance_job *job, const gr_pair_tile *tile) {
    const int32_t x_row = tile->x / GR_TILE_SIDE;
    const int32_t y_row = tile->y / GR_TILE_SIDE;
    const int32_t tiles[] = {gr_first_tile_of(x_row), gr_first_tile_of(y_row),
                             gr_first_tile_of(x_row) + (x_row == y_row ? 0 : 1 + y_row)};
    for (int i = 0; i < 3; i++) {
#ifdef __CUDACC__
        job->unproved[tiles[i]] = 1;
#else
        __atomic_store_n(&job->unproved[tiles[i]], 1, __ATOMIC_RELAXED);
#endif
    }
}

// The variables' totals stay, since later sections need them.
GR_INLINE void gr_clear_entry(const gr_covariance_job *job, const gr_pair_tile *tile, int i,
                              int j) {
    const gr_entry entry = gr_entry_at(job, tile, i, j);
    for (int word = 0; tile->x + i != tile->y + j && word < job->entry_words; word++)
        entry.words[word * entry.stride] = 0;
}
