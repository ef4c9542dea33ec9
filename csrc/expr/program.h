// A program computes one term from the elements of some arrays, its sources. It is for a machine
// with one running value: each instruction may fetch an operand, combines the two, and may keep a
// copy of the result in a numbered temporary. Every device runs an instruction on many terms at
// once.
#pragma once

#include "numeric/types.h"

enum {
    GR_MOST_SOURCES = 12,
    GR_MOST_TEMPORARIES = 200,
    // A program is part of a kernel's argument, which has 4 KiB.
    GR_PROGRAM_WORDS = 832,
};

// Where an instruction's operand comes from. The bits of a constant follow the instruction, in one
// word or two.
typedef enum {
    GR_FETCH_NOTHING,
    GR_FETCH_SOURCE, // its bits, zero-extended
    GR_FETCH_TEMPORARY,
    GR_FETCH_CONSTANT_32,
    GR_FETCH_CONSTANT_64,
} gr_fetch;

// An instruction is one word of a program.
typedef struct {
    uint32_t code;  // a gr_instruction_code, which expr/instructions.h defines
    uint32_t fetch; // a gr_fetch
    uint32_t swaps; // the operand comes first, and the running value second
    uint32_t index; // of the source or the temporary
    uint32_t keep;  // one more than the temporary that takes the result, or 0
} gr_instruction;

GR_INLINE uint32_t gr_encode_instruction(gr_instruction instruction) {
    return instruction.code | instruction.fetch << 8 | instruction.swaps << 15 |
           instruction.index << 16 | instruction.keep << 24;
}

GR_INLINE gr_instruction gr_decode_instruction(uint32_t word) {
    const gr_instruction instruction = {word & 0xFF, word >> 8 & 7, word >> 15 & 1,
                                        word >> 16 & 0xFF, word >> 24};
    return instruction;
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
