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

// Returns a limb of a sum over the rows with no gap: a variable's total, less the entry's own sum.
GR_INLINE int64_t gr_limb_of(const gr_covariance *self, gr_pair_sum sum, int limb) {
    const gr_limb_range *range = self->job->sum;
    const int64_t own = sum == GR_SUM_XY || self->has_gap_sums
                            ? self->entry.words[(range[sum].start + limb) * self->entry.stride]
                            : 0;
    if (sum == GR_SUM_XY)
        return own;
    const gr_entry totals = sum == GR_SUM_X || sum == GR_SUM_XX ? self->x : self->y;
    const int start = range[sum >= GR_SUM_XX ? GR_SUM_XY : GR_SUM_X].start;
    return totals.words[(start + limb) * totals.stride] - own;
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
    const int64_t lowest = gr_limb_of(self, sum, 0);
    const int64_t low = gr_limb_of(self, sum, 1) + (lowest >> 32);
    const int64_t high = gr_limb_of(self, sum, 2) + (low >> 32);
    const int64_t whole = gr_limb_of(self, sum, 3) + (high >> 32);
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

// A comoment has at most this many more digits than Σxy has limbs.
enum { GR_COMOMENT_DIGITS = 12 };

// The 64-bit words of work space that rounding needs: limbs for a product of two comoments, and the
// digits of three sums, three comoments and two such products.
#define GR_ROUNDING_WORDS(limbs) (7 * ((limbs) + GR_COMOMENT_DIGITS))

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
GR_NOINLINE gr_big gr_big_of_products(uint32_t *digits, int64_t *limbs, const gr_big *factor,
                                      int count) {
    int lowest = INT32_MAX;
    int highest = INT32_MIN;
    for (const gr_big *a = factor; a < factor + count; a += 2) {
        const int low = a[0].exponent + a[1].exponent;
        const int high = low + 32 * (a[0].length + a[1].length + 1);
        lowest = a[0].length > 0 && a[1].length > 0 && low < lowest ? low : lowest;
        highest = a[0].length > 0 && a[1].length > 0 && high > highest ? high : highest;
    }
    const gr_big zero = {digits, 0, 0, false};
    if (lowest > highest)
        return zero;
    GR_NO_UNROLL
    for (int i = 0; i < (highest - lowest) / 32; i++)
        limbs[i] = 0;
    GR_NO_UNROLL
    for (int i = 0; i < count; i += 2)
        gr_add_big_product(limbs, lowest, &factor[i], &factor[i + 1], i > 0);
    return gr_big_of_limbs(digits, limbs, (highest - lowest) / 32, 1, lowest, true);
}

GR_NOINLINE gr_big gr_big_of_pair_sum(const gr_covariance *self, gr_pair_sum sum, uint32_t *digits,
                                      int64_t *limbs) {
    const gr_limb_range range = self->job->sum[sum];
    for (int i = 0; i < range.limbs; i++)
        limbs[i] = gr_limb_of(self, sum, i);
    return gr_big_of_limbs(digits, limbs, range.limbs, 1, range.lowest, true);
}

// The sums must be exact. Each comoment here is n times the true one.
GR_NOINLINE uint64_t gr_round_exact_covariance(const gr_covariance *self, int exponent,
                                               int64_t *work) {
    const gr_covariance_job *job = self->job;
    const ptrdiff_t room = job->sum[GR_SUM_XY].limbs + GR_COMOMENT_DIGITS;
    uint32_t *digits = (uint32_t *)(work + 2 * room);
    uint32_t count[] = {(uint32_t)self->rows, (uint32_t)(self->rows >> 32)};
    const gr_big rows = {count, 2, 0, false};
    const gr_big x = gr_big_of_pair_sum(self, GR_SUM_X, digits, work);
    const gr_big y = gr_big_of_pair_sum(self, GR_SUM_Y, digits + room, work);
    gr_big comoment[3];
    GR_NO_UNROLL
    for (int i = 0; i < (job->correlates ? 3 : 1); i++) {
        const gr_pair_sum sum = i == 0 ? GR_SUM_XY : i == 1 ? GR_SUM_XX : GR_SUM_YY;
        const gr_big factors[] = {rows, gr_big_of_pair_sum(self, sum, digits + 2 * room, work),
                                  i == 2 ? y : x, i == 1 ? x : y};
        comoment[i] = gr_big_of_products(digits + (3 + i) * room, work, factors, 4);
        if (i > 0 && comoment[i].length == 0)
            return gr_nan_bits(job->result_type);
    }
    gr_big dividend = comoment[0];
    gr_big divisor = {digits + 6 * room, 0, 0, false};
    if (job->correlates) {
        const gr_big twice[] = {comoment[0], comoment[0]};
        divisor = gr_big_of_products(digits + 6 * room, work, comoment + 1, 2);
        dividend = gr_big_of_products(digits + 8 * room, work, twice, 2);
    } else {
        gr_big_add(&divisor, (uint64_t)(self->rows - job->ddof), 0, false);
        gr_big_scale(&divisor, (uint64_t)self->rows);
        dividend.exponent += exponent;
    }
    gr_unrounded value = gr_big_divide(&dividend, &divisor, job->correlates);
    value.negative = comoment[0].negative;
    return gr_round_to(job->result_type, value);
}

// Rounds the entry at a place in a tile. `work` has GR_ROUNDING_WORDS words. Only the first pass
// reads the scales of the two variables, and only it can fail to prove a result.
GR_INLINE gr_result gr_round_covariance(const gr_covariance_job *job, const gr_pair_tile *tile,
                                        int i, int j, const gr_scale *x, const gr_scale *y,
                                        int64_t *work) {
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
        return gr_result_of(gr_round_exact_covariance(&self, 0, work), true);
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
    return gr_result_of(gr_round_exact_covariance(&self, x->top + y->top, work), true);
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
