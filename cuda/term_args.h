// These are the arguments of the kernels that compute terms. The program travels in them, so a new
// formula needs no upload, and a graph keeps its own copy.
#pragma once

#include "expr/instructions.h"
#include "expr/program.h"
#include "scatter_args.h"

enum {
    GR_TERM_DIMS = 4,
    GR_FUSED_DIMS = GR_TERM_DIMS / 2, // in each of a fused slab's two spaces
    GR_FUSED_WORDS = 128,
    // A thread computes this many bytes of terms at once.
    GR_BATCH_BYTES = 128,
    // This many blocks fit on a multiprocessor. With more the registers spill, which costs more.
    GR_TERM_BLOCKS = 2,
    GR_TEMPORARY_BYTES = GR_BLOCK * GR_BATCH_BYTES, // for a whole block
    GR_FEW_TERMS = 4, // that a thread of the exact pass computes at once, in 64 bits each
    GR_FEW_TEMPORARY_BYTES = GR_BLOCK * GR_FEW_TERMS * 8,
    GR_MOST_INPUTS = GR_MOST_OPERANDS - GR_FIRST_INPUT,
};

// Most constants are added to floats as wide as a lane, or multiply them. The interpreter knows
// those two instructions by their words, and does them at once, without touching its operand.
GR_INLINE uint32_t gr_shortcut(int lane_bytes, bool multiplies) {
    const bool is_wide = lane_bytes == 8;
    const uint32_t add = is_wide ? GR_INSTRUCTION_add_f64 : GR_INSTRUCTION_add_f32;
    const uint32_t multiply = is_wide ? GR_INSTRUCTION_multiply_f64 : GR_INSTRUCTION_multiply_f32;
    const uint32_t fetch = is_wide ? GR_FETCH_CONSTANT_64 : GR_FETCH_CONSTANT_32;
    const gr_instruction instruction = {multiplies ? multiply : add, fetch, 0, 0, 0};
    return gr_encode_instruction(instruction);
}

// The steps are as in a gr_kernel_space. A fused slab has those of its reduced dimensions first,
// and those of its kept ones from GR_FUSED_DIMS on.
typedef struct {
    char *data;
    uint8_t size;
    bool swapped, unaligned;
    bool is_straight; // one stride leads from each position to the next
    // The size again if it is plain, and otherwise 0. A plain array is native and straight, moves
    // from term to term, and has one stride between outputs too.
    uint8_t plain_size;
    int64_t step[GR_TERM_DIMS];
} gr_term_array;

typedef struct {
    gr_term_array source[GR_MOST_SOURCES];
    gr_divisor extent[GR_TERM_DIMS - 1];
    // Each input of the slab has a program, from its start to the next one's. That of an array only
    // loads it, and that of an absent or immediate input is empty.
    uint16_t start[GR_MOST_INPUTS + 1];
} gr_term_sources;

// For storing terms.
typedef struct {
    gr_term_sources terms;
    gr_term_array out;
    uint32_t size;
    // Temporaries that do not fit in shared memory are in scratch, this many for each block.
    uint32_t spilled;
    char *scratch;
    uint32_t word[GR_PROGRAM_WORDS];
} gr_evaluate_args;

// The formulas of a reduction's inputs.
typedef struct {
    gr_term_sources terms;
    uint32_t temporaries_offset; // in shared memory
    uint32_t word[GR_FUSED_WORDS];
} gr_formula_args;

// For reducing terms.
typedef struct {
    gr_args reduction;
    gr_formula_args formula;
    gr_type kernel_type; // whose running values take the terms, or GR_TYPES for the generic ones
    bool prefetches;
    gr_divisor spread; // the packs from one output of a compiled kernel's thread to the next
} gr_fused_args;

// For scattering them.
typedef struct {
    gr_scatter_args scatter;
    gr_formula_args formula;
} gr_fused_scatter_args;
