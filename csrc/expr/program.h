// A program computes one term from the elements of some arrays, its sources. It is for a machine
// with one running value: each step may fetch an operand, combines the two, and may keep a copy of
// the result in a numbered temporary. Every device runs a step on many terms at once.
#pragma once

#include "numeric/types.h"

enum {
    GR_MOST_SOURCES = 12,
    GR_MOST_TEMPORARIES = 200,
    // A program is part of a kernel's argument, which has 4 KiB.
    GR_PROGRAM_WORDS = 832,
};

// Where a step's operand comes from. The bits of a constant follow the step, in one word or two.
typedef enum {
    GR_FETCH_NOTHING,
    GR_FETCH_SOURCE, // its bits, zero-extended
    GR_FETCH_TEMPORARY,
    GR_FETCH_CONSTANT_32,
    GR_FETCH_CONSTANT_64,
} gr_fetch;

// A step is one word of a program.
typedef struct {
    uint32_t code;  // a gr_step_code, which expr/instructions.h defines
    uint32_t fetch; // a gr_fetch
    uint32_t swaps; // the operand comes first, and the running value second
    uint32_t index; // of the source or the temporary
    uint32_t keep;  // one more than the temporary that takes the result, or 0
} gr_step;

GR_INLINE uint32_t gr_encode_step(gr_step step) {
    return step.code | step.fetch << 8 | step.swaps << 15 | step.index << 16 | step.keep << 24;
}

GR_INLINE gr_step gr_decode_step(uint32_t word) {
    const gr_step step = {word & 0xFF, word >> 8 & 7, word >> 15 & 1, word >> 16 & 0xFF,
                          word >> 24};
    return step;
}

typedef struct {
    gr_type type; // of the terms
    bool is_wide; // some value has 64 bits
    int temporaries;
    // All the words leave the bits that an array would hold. A reduction need not have every NaN
    // alike, so it may stop sooner.
    int words, words_to_reduce;
    uint32_t word[GR_PROGRAM_WORDS];
} gr_program;
