// Covariances are made from sums of products of variables, which a tile of 32 by 32 of them takes
// together. This file has the arithmetic of those sums, and covariance_rounding.h rounds them.
//
// A survey first finds the range of each variable. That turns its elements into features, which are
// fixed-point numbers of at most 1. Products of features are summed to 2^-90 in four instructions,
// and the sums go to limbs. In the first pass a feature is the whole element, less a shift. In the
// exact pass it is one digit of 45 bits, so the same loop, run for each pair of digits, loses
// nothing.
#pragma once

#include "numeric/edges.h"
#include "numeric/keys.h"
#include "numeric/limbs.h"

enum {
    GR_TILE_SIDE = 32,
    GR_DIGIT_BITS = 45,
    GR_HEAD_BITS = 42, // a running sum's head is a multiple of 2^-42
    GR_TAIL_BITS = 93, // and its tail is counted in units of 2^-93
    GR_RUN_PRODUCTS = 500,  // that one running sum takes in all
    GR_TAIL_PRODUCTS = 31,  // that it takes between carries
    GR_FIRST_PASS_LIMBS = 4, // of which the last holds the whole part
    GR_MOST_SLAB_ROWS = 1 << 30,
    GR_MOST_ROUNDING_THREADS = 4096, // of a GPU, since each needs space for big numbers
};

// Each product adds at most this error to a sum. A rough sum is one that keeps no tail.
#define GR_PRODUCT_ERROR 0x1.8p-92
#define GR_ROUGH_PRODUCT_ERROR 0x1.1p-43

// These are some of the variables. Rows are observations, whichever way they lie in memory.
typedef struct {
    const char *data;
    int64_t variable_step, row_step;
} gr_strided_matrix;

typedef struct {
    gr_strided_matrix values, missing; // the second may have no data
    gr_type type;
} gr_variables;

// What a variable holds besides numbers. A gap is an element that is left out. A NaN that is no
// gap is bad, and so is an infinity.
enum { GR_HAS_GAP = 1, GR_HAS_BAD = 2 };

// Surveys merge by taking the greater of each word, and one of all zeros has seen nothing.
enum { GR_GREATEST_KEY, GR_LEAST_KEY, GR_FINEST_KEY, GR_GAP_SEEN, GR_BAD_SEEN, GR_SURVEY_WORDS };
typedef struct {
    uint64_t word[GR_SURVEY_WORDS];
} gr_survey;

// These are the sums of the entry for the variables x and y. All but the first cover only the rows
// with a gap, so that they are zero for most data. An entry on the diagonal has no use for that,
// and holds the variable's own totals instead: Σx², Σx, and its counts of bad elements and of gaps.
typedef enum {
    GR_SUM_XY,
    GR_SUM_X,    // where y has a gap
    GR_SUM_BAD,  // of one, where the other has a gap
    GR_SUM_GAPS, // of both at once
    GR_SUM_Y,
    GR_SUM_XX,
    GR_SUM_YY,
    GR_PAIR_SUMS
} gr_pair_sum;

typedef struct {
    int start, limbs;
    int lowest; // the exponent of limb 0
} gr_limb_range;

typedef enum {
    GR_SURVEY_VARIABLES,
    GR_MULTIPLY_TILES,
    GR_CARRY_TILES,
    GR_ROUND_TILES
} gr_covariance_step;

// This describes one step, over a slab of the rows and a section of the tiles.
struct gr_covariance_job {
    gr_covariance_step step;
    bool correlates, skips_nan;
    bool is_pairwise; // there may be gaps
    bool is_exact;    // this is the exact pass
    bool is_rough;    // this is a first pass that needs no tails, since its results have few bits
    bool clears;      // rounding leaves zeros in the entries, for the next section
    gr_type result_type;
    int32_t variables, first_variables; // in all, and in the first source
    int32_t rows;
    int32_t first_tile, tiles;
    int64_t all_rows, ddof, least_rows;
    gr_variables source[2];
    gr_survey *surveys;
    // A flag for each tile, which the first pass sets. If this is NULL, all take the exact pass.
    uint32_t *unproved;
    // Word w of a variable's totals is diagonal[w · variables + variable], and that of any other
    // entry is entries[w · pitch + the entry's place in the section].
    gr_limb_range sum[GR_PAIR_SUMS];
    int entry_words;
    int64_t *diagonal, *entries;
    int64_t pitch;
    int64_t *rounding_space; // on a GPU, for the exact pass
    char *results; // dense
};
typedef struct gr_covariance_job gr_covariance_job;

// A tile is the entries of `x_count` variables from `x` on with `y_count` from `y` on.
typedef struct {
    int32_t x, y, x_count, y_count;
    int64_t first_entry; // in the section
} gr_pair_tile;

GR_INLINE int32_t gr_tile_side(const gr_covariance_job *job, int32_t first) {
    return job->variables - first < GR_TILE_SIDE ? job->variables - first : GR_TILE_SIDE;
}

GR_INLINE int32_t gr_tile_entries(const gr_covariance_job *job) {
    return gr_tile_side(job, 0) * gr_tile_side(job, 0);
}

// Tiles cover the lower triangle, row by row. Each row starts with its tile on the diagonal, so the
// totals of both variables are ready when an entry is rounded. This numbers the start of a row.
GR_INLINE int32_t gr_first_tile_of(int32_t row) {
    return (int32_t)((int64_t)row * (row + 1) / 2);
}

GR_INLINE gr_pair_tile gr_pair_tile_at(const gr_covariance_job *job, int32_t in_section) {
    const int32_t number = job->first_tile + in_section;
    const int32_t row = ((int32_t)sqrt(8.0 * number + 1) - 1) / 2;
    const int32_t along = number - gr_first_tile_of(row);
    const int32_t x = row * GR_TILE_SIDE;
    const int32_t y = along == 0 ? x : (along - 1) * GR_TILE_SIDE;
    const gr_pair_tile tile = {x, y, gr_tile_side(job, x), gr_tile_side(job, y),
                               (int64_t)in_section * gr_tile_entries(job)};
    return tile;
}

GR_INLINE bool gr_skips_tile(const gr_covariance_job *job, int32_t in_section) {
    return job->is_exact && job->unproved && !job->unproved[job->first_tile + in_section];
}

// Word w of an entry is words[w · stride].
typedef struct {
    int64_t *words;
    int64_t stride;
} gr_entry;

GR_INLINE gr_entry gr_totals_of(const gr_covariance_job *job, int32_t variable) {
    const gr_entry totals = {job->diagonal + variable, job->variables};
    return totals;
}

GR_INLINE bool gr_tile_has(const gr_pair_tile *tile, int i, int j) {
    return i < tile->x_count && j < tile->y_count && tile->y + j <= tile->x + i;
}

GR_INLINE int64_t gr_outputs_of_tile(const gr_pair_tile *tile) {
    return (int64_t)tile->x_count * tile->y_count * (tile->x == tile->y ? 1 : 2);
}

GR_INLINE gr_entry gr_entry_at(const gr_covariance_job *job, const gr_pair_tile *tile, int i,
                               int j) {
    const gr_entry entry = {job->entries + tile->first_entry + (i * gr_tile_side(job, 0) + j),
                            job->pitch};
    return tile->x + i == tile->y + j ? gr_totals_of(job, tile->x + i) : entry;
}

// One variable's elements, and its mask or NULL.
typedef struct {
    const char *values, *missing;
    int64_t step, missing_step;
    gr_type type;
} gr_variable;

GR_INLINE gr_variable gr_variable_at(const gr_covariance_job *job, int32_t number) {
    const gr_variables *source = &job->source[number >= job->first_variables];
    const int32_t at = number >= job->first_variables ? number - job->first_variables : number;
    const gr_strided_matrix *missing = &source->missing;
    const gr_variable variable = {source->values.data + at * source->values.variable_step,
                                  missing->data ? missing->data + at * missing->variable_step
                                                : NULL,
                                  source->values.row_step, missing->row_step, source->type};
    return variable;
}

// In a pairwise job, gaps are then the only NaNs.
GR_INLINE double gr_with_gap(bool skips_nan, double value, bool is_missing) {
    return is_missing ? (double)NAN : value != value && !skips_nan ? (double)INFINITY : value;
}

// This is a survey under way. `finest` is at most the lowest bit that is set in any element.
typedef struct {
    double greatest, least, finest;
    uint64_t has_nan, has_infinity;
} gr_running_survey;

GR_INLINE gr_running_survey gr_begin_survey(void) {
    const gr_running_survey survey = {-(double)INFINITY, (double)INFINITY, (double)INFINITY, 0, 0};
    return survey;
}

// Clearing the last set bit of a power of two takes half of it or more, which will do.
GR_INLINE gr_running_survey gr_survey_element(gr_running_survey survey, double value) {
    const double size = fabs(value);
    const uint64_t bits = gr_bits_of_double(size);
    const double last_bit = size - gr_double_of_bits(bits & (bits - 1));
    const bool is_finite = size < (double)INFINITY;
    survey.greatest = (is_finite & (value > survey.greatest)) ? value : survey.greatest;
    survey.least = (is_finite & (value < survey.least)) ? value : survey.least;
    survey.finest = ((size > 0) & (last_bit < survey.finest)) ? last_bit : survey.finest;
    survey.has_nan = value != value ? 1 : survey.has_nan;
    survey.has_infinity = size == (double)INFINITY ? 1 : survey.has_infinity;
    return survey;
}

GR_INLINE uint64_t gr_key_of_double(double value) {
    return gr_key_of_element(GR_FLOAT64, gr_bits_of_double(value));
}

GR_INLINE double gr_double_of_key(uint64_t key) {
    return gr_double_of_bits(gr_element_of_key(GR_FLOAT64, key));
}

GR_INLINE gr_survey gr_end_survey(const gr_covariance_job *job, gr_running_survey survey) {
    const gr_survey ended = {{gr_key_of_double(survey.greatest),
                              gr_key_of_double(-survey.least),
                              ~gr_bits_of_double(survey.finest), job->is_pairwise && survey.has_nan,
                              survey.has_infinity || (!job->is_pairwise && survey.has_nan)}};
    return ended;
}

// Each finite element of a variable, less the shift, is below 2^top in size, and is a multiple of
// 2^(top - width). A width of zero means that all are zero.
typedef struct {
    double shift;
    int top, width;
    int holds;       // GR_HAS_GAP and GR_HAS_BAD
    bool is_rounded; // it has integers that no double holds
} gr_scale;

GR_INLINE int gr_exponent_above(double positive) {
    const gr_unrounded value = gr_unrounded_of_double(positive);
    return value.exponent + 64 - gr_leading_zeros(value.significand);
}

// An offset that is common to all elements would drown their covariance. Where they are within a
// factor of two of one another, it is subtracted, and that is exact (Sterbenz's lemma).
GR_NOINLINE gr_scale gr_scale_of(const gr_covariance_job *job, int32_t variable) {
    const uint64_t *word = job->surveys[variable].word;
    const double greatest = gr_double_of_key(word[GR_GREATEST_KEY]);
    const double least = -gr_double_of_key(word[GR_LEAST_KEY]);
    gr_scale scale = {0, 0, 0, 0, false};
    scale.holds = (word[GR_GAP_SEEN] ? GR_HAS_GAP : 0) | (word[GR_BAD_SEEN] ? GR_HAS_BAD : 0);
    if (!(least <= greatest))
        return scale;
    scale.is_rounded = gr_is_long_integer(job->source[variable >= job->first_variables].type) &&
                       (greatest >= 0x1p53 || least <= -0x1p53);
    if (!job->is_exact && least > 0 && greatest <= 2 * least)
        scale.shift = least;
    if (!job->is_exact && greatest < 0 && least >= 2 * greatest)
        scale.shift = greatest;
    const double reach = fmax(greatest - scale.shift, scale.shift - least);
    if (reach == 0)
        return scale;
    scale.top = gr_exponent_above(fmax(reach, 0x1p-1000)); // so that 2^-top is a double
    const double finest = gr_double_of_bits(~word[GR_FINEST_KEY]);
    scale.width = scale.top - (scale.is_rounded ? 0 : gr_exponent_above(finest) - 1);
    return scale;
}

// What the variables on one side of a tile hold between them.
typedef struct {
    int width, holds;
} gr_side;

GR_INLINE gr_side gr_side_of(const gr_scale *scales, int count) {
    gr_side side = {0, 0};
    for (int i = 0; i < count; i++) {
        side.width = scales[i].width > side.width ? scales[i].width : side.width;
        side.holds |= scales[i].holds;
    }
    return side;
}

// The first two are powers of the element, and are zero where it is a gap or bad. The others are 1
// there, and 0 elsewhere.
typedef enum { GR_OF_VALUE = 1, GR_OF_SQUARE, GR_OF_GAP, GR_OF_BAD } gr_feature_kind;

// In the first pass, the two digits of a square are its double and what that rounds off.
typedef struct {
    gr_feature_kind kind;
    int digit; // from the top
} gr_feature;

GR_INLINE int gr_feature_width(gr_feature_kind kind, gr_side side) {
    return kind <= GR_OF_SQUARE ? (int)kind * side.width : 0;
}

GR_INLINE int gr_feature_digits(const gr_covariance_job *job, gr_feature_kind kind, gr_side side) {
    if (kind > GR_OF_SQUARE)
        return (side.holds & (kind == GR_OF_GAP ? GR_HAS_GAP : GR_HAS_BAD)) != 0;
    const int width = gr_feature_width(kind, side);
    if (width == 0 || (kind == GR_OF_SQUARE && !job->correlates))
        return 0;
    return job->is_exact ? (width + GR_DIGIT_BITS - 1) / GR_DIGIT_BITS : width > 53 ? (int)kind : 1;
}

// The feature counts for 2^this.
GR_INLINE int gr_feature_exponent(const gr_covariance_job *job, gr_feature feature, int top) {
    return job->is_exact && feature.kind <= GR_OF_SQUARE
               ? (int)feature.kind * top - GR_DIGIT_BITS * feature.digit
               : 0;
}

// This is for exponents from -1074 to 1023.
GR_INLINE double gr_power_of_two(int exponent) {
    return gr_double_of_bits(exponent > -1023 ? (uint64_t)(exponent + 1023) << 52
                                              : (uint64_t)1 << (exponent + 1074));
}

// Returns the first pass's feature of a value. `factor` is 2^-top.
GR_INLINE double gr_scaled(double value, double shift, double factor) {
    const double scaled = (value - shift) * factor;
    return gr_is_finite(value) ? scaled : 0;
}

GR_INLINE double gr_part_of_square(double scaled, int digit) {
    const gr_pair64 square = gr_two_product64(scaled, scaled);
    return digit == 0 ? square.high : square.low;
}

// Returns the lowest digit of bits · 2^up.
GR_INLINE uint64_t gr_shift_to_digit(uint64_t bits, int64_t up) {
    const uint64_t raised = (uint64_t)up < 64 ? bits << (up & 63) : 0;
    const uint64_t lowered = (uint64_t)-up < 64 ? bits >> (-up & 63) : 0;
    return (raised | lowered) & (((uint64_t)1 << GR_DIGIT_BITS) - 1);
}

// Returns the feature of a digit, with the sign that is in the top bit of `sign`.
GR_INLINE double gr_feature_of_digit(uint64_t digit, uint64_t sign) {
    const double size = gr_double_of_bits(gr_bits_of_double(0x1p7) | digit) - 0x1p7;
    return gr_double_of_bits(gr_bits_of_double(size) | sign >> 63 << 63);
}

// Returns the exact pass's feature of a value. This has no branch, so that loops over it vectorise.
GR_INLINE double gr_digit_of_double(double value, int exponent) {
    const uint64_t bits = gr_bits_of_double(gr_is_finite(value) ? value : 0);
    const int64_t biased = (int64_t)(bits << 1 >> 53);
    const int64_t position = biased > 0 ? biased - 1 : 0;
    const uint64_t significand = (bits << 1 >> 1) - ((uint64_t)position << 52);
    return gr_feature_of_digit(
        gr_shift_to_digit(significand, position - (1074 + exponent - GR_DIGIT_BITS)), bits);
}

// Returns any feature of any element.
GR_INLINE double gr_feature_of(const gr_covariance_job *job, gr_feature feature,
                               const gr_scale *scale, gr_type type, uint64_t bits,
                               bool is_missing) {
    const double value = gr_with_gap(job->skips_nan, gr_nearest_double(type, bits), is_missing);
    if (feature.kind > GR_OF_SQUARE)
        return feature.kind == GR_OF_GAP ? value != value : fabs(value) == (double)INFINITY;
    if (!job->is_exact) {
        const double scaled = gr_scaled(value, scale->shift, gr_power_of_two(-scale->top));
        return feature.kind == GR_OF_VALUE ? scaled : gr_part_of_square(scaled, feature.digit);
    }
    if (!gr_is_finite(value))
        return 0;
    const gr_unrounded x =
        gr_is_real(type) ? gr_unrounded_of_double(value) : gr_unrounded_of_integer(type, bits);
    const int up = (int)feature.kind * x.exponent + GR_DIGIT_BITS -
                   gr_feature_exponent(job, feature, scale->top);
    if (feature.kind == GR_OF_VALUE)
        return gr_feature_of_digit(gr_shift_to_digit(x.significand, up), (uint64_t)x.negative << 63);
    return gr_feature_of_digit(
        gr_shift_to_digit(x.significand * x.significand, up) |
            gr_shift_to_digit(gr_multiply_high(x.significand, x.significand), up + 64),
        0);
}

// Adding one product to limbs (covariance_terms.h) takes about as long as this many pairs of digits.
enum { GR_MOST_DIGIT_PAIRS = 36 };

GR_INLINE bool gr_adds_terms(const gr_covariance_job *job, gr_side x, gr_side y) {
    return gr_feature_digits(job, GR_OF_VALUE, x) * gr_feature_digits(job, GR_OF_VALUE, y) >
           GR_MOST_DIGIT_PAIRS;
}

// A product is one reading of a tile's rows: it multiplies a feature of each x by one of each y.
typedef struct {
    gr_pair_sum sum;
    gr_feature x, y;
    bool is_symmetric; // the two sides have the same features
    bool sums_x;       // the features of x are also added up, for the variables' totals
    bool needs_tails;
} gr_product;

// Gives the product with this number, or returns false if the tile needs no more.
GR_NOINLINE bool gr_find_product(const gr_covariance_job *job, bool on_diagonal, gr_side x,
                                 gr_side y, int number, gr_product *found) {
    // Each row has a sum, and the kinds of its two features. The last is only for the diagonal.
#define GR_KINDS(sum, x, y) ((sum) << 6 | (x) << 3 | (y))
    const uint16_t rows[] = {GR_KINDS(GR_SUM_XY, GR_OF_VALUE, GR_OF_VALUE),
                             GR_KINDS(GR_SUM_X, GR_OF_VALUE, GR_OF_GAP),
                             GR_KINDS(GR_SUM_Y, GR_OF_GAP, GR_OF_VALUE),
                             GR_KINDS(GR_SUM_GAPS, GR_OF_GAP, GR_OF_GAP),
                             GR_KINDS(GR_SUM_XX, GR_OF_SQUARE, GR_OF_GAP),
                             GR_KINDS(GR_SUM_YY, GR_OF_GAP, GR_OF_SQUARE),
                             GR_KINDS(GR_SUM_BAD, GR_OF_BAD, GR_OF_GAP),
                             GR_KINDS(GR_SUM_BAD, GR_OF_GAP, GR_OF_BAD),
                             GR_KINDS(GR_SUM_BAD, GR_OF_BAD, GR_OF_BAD)};
#undef GR_KINDS
    GR_NO_UNROLL
    for (int row = gr_adds_terms(job, x, y); row < (int)(sizeof rows / sizeof *rows) - !on_diagonal; row++) {
        const gr_feature_kind x_kind = (gr_feature_kind)(rows[row] >> 3 & 7);
        const gr_feature_kind y_kind = (gr_feature_kind)(rows[row] & 7);
        const int y_digits = gr_feature_digits(job, y_kind, y);
        const int products = gr_feature_digits(job, x_kind, x) * y_digits;
        if (number >= products) {
            number -= products;
            continue;
        }
        const gr_feature of_x = {x_kind, number / y_digits};
        const gr_feature of_y = {y_kind, number % y_digits};
        const int width = gr_feature_width(x_kind, x) + gr_feature_width(y_kind, y);
        const gr_product product = {(gr_pair_sum)(rows[row] >> 6),
                                    of_x,
                                    of_y,
                                    on_diagonal && x_kind == y_kind && of_x.digit == of_y.digit,
                                    on_diagonal && row == 0 && of_y.digit == 0,
                                    !job->is_rough && width > GR_HEAD_BITS};
        *found = product;
        return true;
    }
    return false;
}

// A running sum is a pair whose high part starts at this bias. Its exponent then never changes, so
// it rounds each product at the same place, and the low part takes what was rounded off.
#define GR_BIAS 0x1.8p10

GR_INLINE gr_pair64 gr_begin_run(void) {
    const gr_pair64 run = {GR_BIAS, 0};
    return run;
}

GR_INLINE gr_pair64 gr_add_to_run(gr_pair64 run, double x, double y, bool needs_tail) {
    const double head = fma(x, y, run.high);
    const gr_pair64 sum = {head, needs_tail ? run.low + fma(x, y, run.high - head) : run.low};
    return sum;
}

GR_INLINE gr_pair64 gr_carry_run(gr_pair64 run) {
    return gr_fast_two_sum64(run.high, run.low);
}

// Up to 2^12 runs can be added in this form.
typedef struct {
    int64_t head, tail;
} gr_fixed_sum;

GR_INLINE gr_fixed_sum gr_end_run(gr_pair64 run) {
    run = gr_carry_run(run);
    const gr_fixed_sum sum = {(int64_t)(gr_bits_of_double(run.high) - gr_bits_of_double(GR_BIAS)),
                              gr_take_digit(&run.low, 0x1p-93)};
    return sum;
}

// Returns the terms that add sum · 2^exponent to some limbs.
GR_INLINE gr_term_pair gr_terms_of_run(gr_fixed_sum sum, int exponent, gr_limb_range limbs) {
    const gr_sum_layout layout = {limbs.start - GR_FIRST_LIMB, 0, limbs.lowest};
    gr_unrounded head = gr_unrounded_of_integer(GR_INT64, (uint64_t)sum.head);
    gr_unrounded tail = gr_unrounded_of_integer(GR_INT64, (uint64_t)sum.tail);
    head.exponent = exponent - GR_HEAD_BITS;
    tail.exponent = exponent - GR_TAIL_BITS;
    const gr_term_pair terms = {{gr_term_of(head, layout), gr_term_of(tail, layout)}};
    return terms;
}

// Whether a product adds to an entry. Bad elements are counted only for the variables' totals.
GR_INLINE bool gr_adds_to(const gr_product *product, const gr_pair_tile *tile, int i, int j) {
    return gr_tile_has(tile, i, j) &&
           (product->x.kind != GR_OF_BAD || product->y.kind != GR_OF_BAD || i == j);
}

// The totals of a variable have the sums that come before GR_SUM_Y.
GR_INLINE int gr_words_of_totals(const gr_covariance_job *job) {
    return job->sum[GR_SUM_Y].start;
}

// Readies the entry at a place in a tile for the next slab of rows.
GR_INLINE void gr_carry_entry(const gr_covariance_job *job, const gr_pair_tile *tile, int i,
                              int j) {
    const gr_entry entry = gr_entry_at(job, tile, i, j);
    const int words = tile->x + i == tile->y + j ? gr_words_of_totals(job) : job->entry_words;
    GR_NO_UNROLL
    for (int sum = 0; sum < GR_PAIR_SUMS && job->sum[sum].start < words; sum++) {
        const gr_sum_layout layout = {job->sum[sum].start - GR_FIRST_LIMB,
                                      job->sum[sum].limbs + GR_FIRST_LIMB, 0};
        gr_carry_sum(entry.words, entry.stride, layout);
    }
}
