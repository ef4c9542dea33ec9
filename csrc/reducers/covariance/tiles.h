// Covariances are made from sums of products of variables, which a tile of 32 by 32 of them takes
// together. This folder has the arithmetic, and this file says where the sums lie.
//
// A survey first finds the range of each variable. That turns its elements into features, which are
// fixed-point numbers of at most 1. Products of features are summed to 2^-90 in four instructions,
// and the sums go to limbs. In the first pass a feature is the whole element, less a shift. In the
// exact pass it is one digit of 45 bits, so the same loop, run for each pair of digits, loses
// nothing.
#pragma once

#include "numeric/limbs.h"

enum {
    GR_TILE_SIDE = 32,
    GR_DIGIT_BITS = 45,
    GR_HEAD_BITS = 42,       // a running sum's head is a multiple of 2^-42
    GR_TAIL_BITS = 93,       // and its tail is counted in units of 2^-93
    GR_RUN_PRODUCTS = 500,   // that one running sum takes in all
    GR_TAIL_PRODUCTS = 31,   // that it takes between carries
    GR_FIRST_PASS_LIMBS = 4, // of which the last holds the whole part
    GR_MOST_SLAB_ROWS = 1 << 30,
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
