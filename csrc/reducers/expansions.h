// A state has room for any sum, which is too much for each pixel of an image. Most sums fit an
// expansion instead: a head, a tail and up to two more levels, which are doubles that add up to the
// sum exactly. Each level takes the rounding error of the one before.
//
// An output whose last level loses anything has *outgrown* its expansion. A first pass only marks
// such outputs, and counts them. The caller then makes room, and a second pass moves all that they
// had and were given to states. Their levels start anew, and their sum is levels plus state.
#pragma once

#include "reducers/state.h"

enum { GR_MOST_LEVELS = 4 };

// No addition gives these bits, which are a signalling NaN. They take the place of a head.
#define GR_OUTGROWN_MARK 0x7FF0000000000001

typedef struct {
    double head, tail, third, fourth;
    double lost; // is not zero if the levels could not hold the sum
} gr_expansion;

typedef enum {
    GR_EXPAND_VALUES,
    GR_EXPAND_SQUARES,      // that one double holds
    GR_EXPAND_LONG_SQUARES, // that take two
} gr_expansion_kind;

typedef struct {
    int sum, squares; // the levels of Σx and of Σx²
    gr_expansion_kind squaring;
} gr_levels;

// Each type has as few levels as nearly always suffice.
GR_INLINE gr_levels gr_levels_for(gr_type type, bool has_squares) {
    const int size = gr_type_size(type);
    gr_levels levels = {1, 1, GR_EXPAND_SQUARES};
    if (gr_is_real(type)) {
        levels.sum = type == GR_FLOAT64 ? 3 : type == GR_FLOAT16 ? 1 : 2;
        levels.squares = size == 2 ? 2 : levels.sum + 1;
    } else if (size >= 4) {
        levels.sum = size / 4;
        levels.squares = levels.sum + 1;
    }
    if (size >= (gr_is_real(type) ? 8 : 4))
        levels.squaring = GR_EXPAND_LONG_SQUARES;
    levels.squares = has_squares ? levels.squares : 0;
    return levels;
}

// These are the sums of all outputs, which are numbered in C order.
typedef struct {
    double *levels;  // [level][output], with those of Σx first; or NULL, for sums of nothing
    int64_t *counts; // [output], or NULL if each output has `count` elements
    int64_t count;
    int64_t *states; // NULL, or [slot][word]. Their counts mean nothing.
    // This is each output's slot plus one, or 0 for none, and then the number of slots in use.
    // Without it, any states are one for each output.
    int64_t *slots;
} gr_expansions;

// A job reads `before`. If it adds elements, or merges `more`, it writes all of `after`.
typedef struct gr_expansion_job {
    gr_expansions before, more, after;
    int64_t outputs;
    gr_levels levels;
    int state_words;
    int64_t *marked;     // counts the outputs that the first pass marks; NULL if there can be none
    bool is_second_pass; // `after` has a copy of the states of `before`, and room for the marked
} gr_expansion_job;

// A mask vectorises where a choice does not.
GR_INLINE double gr_zero_unless(bool keep, double x) {
    return gr_double_of_bits(gr_bits_of_double(x) & -(uint64_t)keep);
}

// Adds a value below the head.
GR_INLINE gr_expansion gr_add_to_tail(gr_expansion a, int levels, double value) {
    const gr_pair64 tail = gr_two_sum64(a.tail, value);
    const gr_pair64 third = gr_two_sum64(a.third, tail.low);
    const gr_pair64 fourth = gr_two_sum64(a.fourth, third.low);
    const double lost = levels == 1   ? value
                        : levels == 2 ? tail.low
                        : levels == 3 ? third.low
                                      : fourth.low;
    // A head that is NaN or infinite is the whole answer.
    const bool is_finite = gr_is_finite(a.head);
    a.tail = levels > 1 ? gr_zero_unless(is_finite, tail.high) : 0;
    a.third = levels > 2 ? gr_zero_unless(is_finite, third.high) : 0;
    a.fourth = levels > 3 ? gr_zero_unless(is_finite, fourth.high) : 0;
    a.lost += gr_zero_unless(is_finite, fabs(lost));
    return a;
}

// 2^63 terms in range cannot overflow, and a square in range has an exact error.
GR_INLINE bool gr_is_out_of_range(gr_expansion_kind kind, double x) {
    const double size = fabs(x);
    return kind == GR_EXPAND_VALUES ? (size > 0x1p890) & gr_is_finite(x)
           : kind == GR_EXPAND_LONG_SQUARES
               ? ((size > 0x1p440) & gr_is_finite(x)) | ((size < 0x1p-480) & (x != 0))
               : false;
}

// Adds x or its square. The levels beyond `levels` stay zero.
GR_INLINE gr_expansion gr_expansion_add(gr_expansion a, int levels, gr_expansion_kind kind,
                                        double x) {
    const gr_pair64 head = gr_two_sum64(a.head, kind == GR_EXPAND_VALUES ? x : x * x);
    a.head = head.high;
    a.lost += gr_zero_unless(gr_is_out_of_range(kind, x), 1);
    a = gr_add_to_tail(a, levels, head.low);
    return kind == GR_EXPAND_LONG_SQUARES ? gr_add_to_tail(a, levels, fma(x, x, -(x * x))) : a;
}

// In these two, the levels lie `pitch` apart.
GR_INLINE gr_expansion gr_load_expansion(const double *head, ptrdiff_t pitch, int levels) {
    const gr_expansion a = {levels > 0 ? head[0] : 0, levels > 1 ? head[pitch] : 0,
                            levels > 2 ? head[2 * pitch] : 0, levels > 3 ? head[3 * pitch] : 0, 0};
    return a;
}

GR_INLINE void gr_store_expansion(double *head, ptrdiff_t pitch, int levels, gr_expansion a) {
    if (levels > 0)
        head[0] = a.head;
    if (levels > 1)
        head[pitch] = a.tail;
    if (levels > 2)
        head[2 * pitch] = a.third;
    if (levels > 3)
        head[3 * pitch] = a.fourth;
}

GR_INLINE int gr_level_count(const gr_expansion_job *job) {
    return job->levels.sum + job->levels.squares;
}

GR_INLINE int64_t gr_count_in(const gr_expansions *sums, int64_t output) {
    return sums->counts ? sums->counts[output] : sums->count;
}

// Returns NULL for an output that has no state.
GR_INLINE int64_t *gr_state_in(const gr_expansion_job *job, const gr_expansions *sums,
                               int64_t output) {
    const int64_t slot = sums->slots ? sums->slots[output] - 1 : output;
    return slot < 0 || !sums->states ? NULL : sums->states + slot * job->state_words;
}

GR_INLINE void gr_mark_outgrown(const gr_expansion_job *job, int64_t output) {
    ((int64_t *)job->after.levels)[output] = GR_OUTGROWN_MARK;
}

GR_INLINE bool gr_is_outgrown(const gr_expansion_job *job, int64_t output) {
    return ((const int64_t *)job->after.levels)[output] == GR_OUTGROWN_MARK;
}

// A recipe with no squares leaves out the levels of those.
GR_INLINE void gr_add_levels(const gr_recipe *recipe, const gr_expansion_job *job,
                             const gr_expansions *sums, int64_t output, int64_t *state) {
    const int levels = recipe->traits.squares ? gr_level_count(job) : job->levels.sum;
    GR_NO_UNROLL
    for (int k = 0; sums->levels && k < levels; k++)
        gr_add_term(state, gr_term_of_double(sums->levels[k * job->outputs + output],
                                             recipe->sum[k >= job->levels.sum]));
}

// Adds all of an output's sums, and its count, to a state of the recipe.
GR_NOINLINE void gr_widen(const gr_recipe *recipe, const gr_expansion_job *job,
                          const gr_expansions *sums, int64_t output, int64_t *state) {
    const int64_t count = state[GR_COUNT_WORD] + gr_count_in(sums, output);
    const int64_t *held = gr_state_in(job, sums, output);
    GR_NO_UNROLL
    for (int i = 0; held && i < recipe->traits.sums; i++)
        gr_merge_sums(state, held, recipe->sum[i]);
    gr_add_levels(recipe, job, sums, output, state);
    state[GR_COUNT_WORD] = count;
}

// The second pass moves what a marked output had, and what it is merged with, to its state.
GR_INLINE void gr_outgrow(const gr_recipe *recipe, const gr_expansion_job *job, int64_t output,
                          int64_t *state) {
    GR_NO_UNROLL
    for (int i = 0; i < recipe->traits.sums; i++)
        gr_carry_sum(state, 1, recipe->sum[i]);
    gr_add_levels(recipe, job, &job->before, output, state);
    state[GR_COUNT_WORD] = 0;
    gr_widen(recipe, job, &job->more, output, state);
    for (int k = 0; k < gr_level_count(job); k++)
        job->after.levels[k * job->outputs + output] = 0;
}

GR_INLINE void gr_add_element_to_state(const gr_recipe *recipe, gr_type type, uint64_t bits,
                                       int64_t *state) {
    const gr_factor x = gr_factor_of(type, bits);
    gr_add_term(state, gr_term_of_factor(x, recipe->sum[0]));
    if (recipe->traits.squares)
        gr_add_terms(state, gr_terms_of_product(x, x, recipe->sum[1]));
}

// Whether an output's enclosure can stand for it.
GR_INLINE bool gr_can_enclose(const gr_recipe *recipe, const gr_expansion_job *job,
                              int64_t output) {
    return gr_is_real(recipe->result_type) && !recipe->force_exact &&
           gr_count_in(&job->before, output) <= INT32_MAX &&
           !gr_state_in(job, &job->before, output);
}

GR_INLINE bool gr_needs_squares(gr_finalizer finalizer) {
    return finalizer != GR_TOTAL && finalizer != GR_MEAN;
}

// The total's shift is zero, and no element, which gr_moments_round would need it to be.
GR_INLINE gr_result gr_round_enclosed(const gr_recipe *recipe, gr_finalizer finalizer,
                                      gr_moments_total total, int32_t count) {
    return gr_needs_squares(finalizer) ? gr_round_moments_in_full(recipe, finalizer, total, count)
                                       : gr_real_sum_round(recipe, finalizer, total.sum, count);
}

// `state` is scratch, which an integer that is all in its head does not need.
GR_INLINE uint64_t gr_round_widened(const gr_recipe *recipe, gr_finalizer finalizer,
                                    const gr_expansion_job *job, int64_t output, int64_t *state) {
    const double head = job->before.levels[output];
    if (!gr_is_real(recipe->result_type) && job->levels.sum == 1 && fabs(head) < 0x1p63 &&
        !recipe->force_exact && !gr_state_in(job, &job->before, output))
        return gr_convert_to_result(recipe, GR_INT64, (uint64_t)(int64_t)head);
    for (int word = 0; word < recipe->state_words; word++)
        state[word] = 0;
    gr_widen(recipe, job, &job->before, output, state);
    return gr_round_sums(recipe, finalizer, state, 1);
}
