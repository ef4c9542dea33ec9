// These are the ends of the loops that round many lanes at once. Such a loop works on 64-bit words
// throughout, since narrower ones would stretch its vectors, and its results are narrowed after it.
#pragma once

#include "cpu/vector/vector.h"

// The words are in a part of the scratch that leaves a loop its first arrays.
GR_INLINE uint64_t *gr_result_words(const gr_rounding *wanted) {
    return wanted->scratch->any + (ptrdiff_t)8 * GR_LANE_ROOM;
}

// No float result has all of these bits set.
#define GR_UNPROVED_WORD UINT64_MAX

// Sets each lane's word from `result`, which is an expression of the lane `i`.
// NOLINTBEGIN(bugprone-macro-parentheses): `i` is declared here
#define GR_ROUND_EACH(wanted, i, result)                                                           \
    do {                                                                                           \
        uint64_t *words = gr_result_words(wanted);                                                 \
        const int lanes_to_round = (wanted)->count;                                                \
        GR_SIMD                                                                                    \
        for (int i = 0; i < lanes_to_round; i++)                                                   \
            words[i] = gr_word_of_result(result);                                                  \
    } while (0)
// NOLINTEND(bugprone-macro-parentheses)

// The same for a float result narrower than float64, whose type `result` knows as the constant
// `type`.
#define GR_ROUND_EACH_NARROW(wanted, type, i, result)                                              \
    do {                                                                                           \
        GR_ROUND_EACH_IF(GR_FLOAT32, wanted, type, i, result)                                      \
        GR_ROUND_EACH_IF(GR_FLOAT16, wanted, type, i, result)                                      \
        GR_ROUND_EACH_IF(GR_BFLOAT16, wanted, type, i, result)                                     \
    } while (0)
#define GR_ROUND_EACH_IF(constant, wanted, type, i, result)                                        \
    if ((wanted)->recipe->result_type == (constant)) {                                             \
        const gr_type type = (constant);                                                           \
        GR_ROUND_EACH(wanted, i, result);                                                          \
    }

GR_INLINE uint64_t gr_word_of_result(gr_result result) {
    return result.proved ? result.bits : GR_UNPROVED_WORD;
}

// These store the words as results, and return as a gr_round_lanes does. All integers are proved.
int GR_FOR_ISA(gr_store_integers)(const gr_rounding *wanted, const uint64_t *words);
int GR_FOR_ISA(gr_store_reals)(const gr_rounding *wanted);
