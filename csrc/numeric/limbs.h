// An exact sum is a row of 64-bit integers, laid out alike on every device:
//
//     count, NaNs, +infinities, -infinities, limb 0, limb 1, ...
//
// Its finite terms add up to Σ limb[i] · 2^(32i + lowest exponent). A term puts less than 2^32 into
// a limb, so a limb takes 2^31 of them between carries. Sums merge by adding their words, in any
// order: that is what makes results independent of threads, blocks and chunks.
//
// Every way to cut a number into limbs is in this file.
#pragma once

#include "numeric/rounding.h"
#include "numeric/wide.h"

enum {
    GR_COUNT_WORD,
    GR_NAN_WORD,
    GR_PLUS_INFINITY_WORD,
    GR_MINUS_INFINITY_WORD,
    GR_FIRST_LIMB,
};

// Limbs for 2^63 values whose bits lie from 2^lowest to below 2^highest, and a sign.
#define GR_LIMBS_FOR(lowest, highest) (((highest) - (lowest) + 64 + 31) / 32)

enum {
    GR_MOST_LIMBS = GR_LIMBS_FOR(-1074, 1024),
    GR_MOST_PRODUCT_LIMBS = GR_LIMBS_FOR(2 * -1074, 2 * 1024),
    GR_MOST_SUM_WORDS = GR_FIRST_LIMB + GR_MOST_LIMBS,
};

// Where one sum lies in a row of words that may hold several.
typedef struct {
    int start, words;
    int lowest; // the exponent of limb 0
} gr_sum_layout;

GR_INLINE int gr_lowest_exponent(gr_type type) {
    return type == GR_FLOAT64 ? -1074 : gr_is_real(type) ? -149 : 0;
}

GR_INLINE int gr_highest_exponent(gr_type type) {
    return type == GR_FLOAT64 ? 1024 : gr_is_real(type) ? 128 : 64;
}

// A finite float is ±significand · 2^position, counted from the lowest bit that its type can have.
#define GR_DEFINE_SPLIT(width, fraction_bits)                                                      \
    typedef struct {                                                                               \
        uint##width##_t significand;                                                               \
        uint32_t position;                                                                         \
        bool negative;                                                                             \
    } gr_split##width;                                                                             \
    GR_INLINE gr_split##width gr_split_float##width(uint##width##_t bits) {                        \
        const uint##width##_t magnitude = bits << 1 >> 1;                                          \
        const uint32_t exponent = (uint32_t)(magnitude >> (fraction_bits));                        \
        const uint32_t position = (exponent > 1 ? exponent : 1) - 1;                               \
        gr_split##width split = {magnitude - ((uint##width##_t)position << (fraction_bits)),       \
                                 position, bits != magnitude};                                     \
        return split;                                                                              \
    }

GR_DEFINE_SPLIT(32, 23)
GR_DEFINE_SPLIT(64, 52)

enum { GR_TERM_DIGITS = 3 };

// A term is a number cut into digits, of which digit[i] is added to word + i. Zero digits must be
// skipped, since they may lie past the state's end.
typedef struct {
    int word;
    int64_t digit[GR_TERM_DIGITS];
} gr_term;

// `value` must be a multiple of 2^layout.lowest, the lowest bit of the sum.
GR_INLINE gr_term gr_term_of(gr_unrounded value, gr_sum_layout layout) {
    int position = value.exponent - layout.lowest;
    uint64_t magnitude = value.significand;
    if (position < 0) {
        magnitude >>= -position & 63;
        position = 0;
    }
    int shift = position & 31;
    uint64_t upper = magnitude >> 1 >> (31 - shift);
    int64_t sign = value.negative ? -1 : 1;
    gr_term term = {layout.start + GR_FIRST_LIMB + (position >> 5),
                    {sign * (uint32_t)(magnitude << shift), sign * (uint32_t)upper,
                     sign * (int64_t)(upper >> 32)}};
    return term;
}

GR_INLINE int gr_word_of_special(double value) {
    return value > 0 ? GR_PLUS_INFINITY_WORD : value < 0 ? GR_MINUS_INFINITY_WORD : GR_NAN_WORD;
}

GR_INLINE gr_term gr_term_of_double(double value, gr_sum_layout layout) {
    if (gr_is_finite(value))
        return gr_term_of(gr_unrounded_of_double(value), layout);
    gr_term term = {layout.start + gr_word_of_special(value), {1, 0, 0}};
    return term;
}

// A finite float64 that is left in one piece, for limbs that carry at once. `value` is to be added
// to the limb at `word`.
typedef struct {
    uint32_t word;
    gr_wide value;
} gr_long_digit;

GR_INLINE gr_long_digit gr_long_digit_of_finite(uint64_t bits) {
    const gr_split64 split = gr_split_float64(bits);
    const int64_t significand = (int64_t)split.significand;
    gr_long_digit digit = {
        GR_FIRST_LIMB + split.position / 32,
        gr_wide_shifted(split.negative ? -significand : significand, (int)(split.position % 32))};
    return digit;
}

// Takes the nearest multiple of `unit` from `rest`, and returns how many units that is.
GR_INLINE int64_t gr_take_digit(double *rest, double unit) {
    const double cutter = 0x1.8p52 * unit;
    const double sum = *rest + cutter;
    *rest -= sum - cutter;
    return (int64_t)(gr_bits_of_double(sum) - gr_bits_of_double(cutter));
}

// The term of a finite float64 again, for vector units, not all of which can shift signed 64-bit
// integers. The value is moved down to its first limb and cut in floating point.
GR_INLINE gr_term gr_term_in_vector_lanes(uint64_t bits) {
    const uint64_t exponent = bits << 1 >> 53;
    const uint64_t limb = (exponent - 1 + ((exponent - 1) >> 63)) / 32;
    // The move takes two steps, since a double cannot hold 2^1074.
    const double half_move = gr_double_of_bits((1023 + 1074 / 2 - 16 * limb) << 52);
    double rest = gr_double_of_bits(bits) * half_move * half_move;
    const int64_t top = gr_take_digit(&rest, 0x1p64);
    const int64_t middle = gr_take_digit(&rest, 0x1p32);
    gr_term term = {GR_FIRST_LIMB + (int)limb, {gr_take_digit(&rest, 1), middle, top}};
    return term;
}

// An element of any type, exactly. `rough` has its sign, and is NaN or infinite if it is.
typedef struct {
    gr_unrounded value;
    double rough;
} gr_factor;

GR_INLINE gr_factor gr_factor_of(gr_type type, uint64_t bits) {
    gr_factor factor;
    if (gr_is_real(type)) {
        factor.rough = gr_real_value(type, bits);
        factor.value = gr_unrounded_of_double(factor.rough);
    } else {
        factor.value = gr_unrounded_of_integer(type, bits);
        factor.rough = bits == 0 ? 0 : factor.value.negative ? -1 : 1;
    }
    return factor;
}

GR_INLINE gr_term gr_term_of_factor(gr_factor x, gr_sum_layout layout) {
    return gr_is_finite(x.rough) ? gr_term_of(x.value, layout) : gr_term_of_double(x.rough, layout);
}

// A value of up to 128 bits takes two terms.
typedef struct {
    gr_term term[2];
} gr_term_pair;

GR_INLINE gr_term_pair gr_terms_of_product(gr_factor x, gr_factor y, gr_sum_layout layout) {
    bool finite = gr_is_finite(x.rough) && gr_is_finite(y.rough);
    uint64_t a = finite ? x.value.significand : 0;
    uint64_t b = y.value.significand;
    gr_unrounded low = {a * b, x.value.exponent + y.value.exponent,
                        x.value.negative != y.value.negative, false};
    gr_unrounded high = {gr_multiply_high(a, b), low.exponent + 64, low.negative, false};
    gr_term_pair pair = {
        {finite ? gr_term_of(low, layout) : gr_term_of_double(x.rough * y.rough, layout),
         gr_term_of(high, layout)}};
    return pair;
}

GR_INLINE gr_term_pair gr_terms_of_wide(gr_wide sum, gr_sum_layout layout) {
    gr_unrounded high = gr_unrounded_of_integer(GR_INT64, (uint64_t)sum.high);
    high.exponent = 64;
    gr_term_pair pair = {{gr_term_of(gr_unrounded_of_integer(GR_UINT64, sum.low), layout),
                          gr_term_of(high, layout)}};
    return pair;
}

// The terms are the true value only if the enclosure is exact.
GR_INLINE gr_term_pair gr_terms_of_enclosure(gr_enclosure sum, gr_sum_layout layout) {
    gr_term_pair pair = {{gr_term_of_double(sum.head, layout),
                          gr_term_of_double(gr_is_finite(sum.head) ? sum.tail : 0, layout)}};
    return pair;
}

GR_INLINE void gr_add_term(int64_t *words, gr_term term) {
    for (int i = 0; i < GR_TERM_DIGITS; i++)
        if (term.digit[i] != 0)
            words[term.word + i] += term.digit[i];
}

GR_INLINE void gr_add_terms(int64_t *words, gr_term_pair pair) {
    gr_add_term(words, pair.term[0]);
    gr_add_term(words, pair.term[1]);
}

// Merging also carries, which leaves every limb but the top one in [0, 2^32).
GR_INLINE void gr_merge_sums(int64_t *words, const int64_t *other, gr_sum_layout layout) {
    const int end = layout.start + layout.words;
    for (int word = layout.start; word < layout.start + GR_FIRST_LIMB; word++)
        words[word] += other[word];
    int64_t carry = 0;
    for (int word = layout.start + GR_FIRST_LIMB; word < end; word++) {
        int64_t low = (int64_t)(uint32_t)words[word] + (uint32_t)other[word] + carry;
        carry = (low >> 32) + (words[word] >> 32) + (other[word] >> 32);
        words[word] = (uint32_t)low;
    }
    words[end - 1] += carry * ((int64_t)1 << 32);
}

// Carries in place, which readies the sum for 2^31 more terms. Word i is words[i · stride].
GR_INLINE void gr_carry_sum(int64_t *words, ptrdiff_t stride, gr_sum_layout layout) {
    for (int word = layout.start + GR_FIRST_LIMB; word + 1 < layout.start + layout.words; word++) {
        words[(word + 1) * stride] += words[word * stride] >> 32;
        words[word * stride] = (uint32_t)words[word * stride];
    }
}
