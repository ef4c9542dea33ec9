// An emitter appends instructions to a program. It knows which instructions each operator takes for
// each type.
#pragma once

#include "expr/formula.h"
#include "expr/program.h"

typedef struct {
    gr_fetch fetch;
    int index;
    uint64_t bits; // of a constant
    bool swaps;    // it is the operator's first operand
} gr_instruction_operand;

typedef struct {
    gr_program *program;
    int last_instruction; // its word
    // Once either is set, the program has no meaning.
    bool overflowed, lacks_instruction;
} gr_emitter;

gr_instruction_operand gr_constant_operand(gr_type type, uint64_t bits);

void gr_emit_load(gr_emitter *self, gr_instruction_operand operand);

// The rest work on the running value, which has the type that they are given.
void gr_emit_operator(gr_emitter *self, int op, gr_type type, gr_instruction_operand other);
void gr_emit_copysign(gr_emitter *self, gr_type type, gr_instruction_operand other,
                      bool sign_is_computed);
void gr_emit_cast(gr_emitter *self, gr_type from, gr_type to);
void gr_emit_where(gr_emitter *self, gr_type type, gr_instruction_operand chosen,
                   gr_instruction_operand other);

// These go from the bits of an element in an array to its value, and back. The second ends the
// program.
void gr_emit_unpack(gr_emitter *self, gr_type type);
void gr_emit_pack(gr_emitter *self, gr_type type);

// Makes the last instruction keep its result.
void gr_emit_keep(gr_emitter *self, int temporary);
