// A type of under 32 bits is computed in 32. Each of its operators is followed by an instruction
// that wraps or rounds the result, which gives what the narrow type's own arithmetic would.
#include "expr/emit.h"

#include "expr/instructions.h"

// The types that instructions work on, as expr/instructions.h names them.
typedef enum { IN_u32, IN_i32, IN_f32, IN_u64, IN_i64, IN_f64, MACHINE_TYPES } machine_type;

// These operators have instructions, but are in no formula.
// clang-format off
enum {
    GR_OP_same = GR_OPERATORS, GR_OP_canonical, GR_OP_copysign_computed,
    GR_OP_subtract_from, GR_OP_divide_into,
    GR_OP_to_u32, GR_OP_to_i32, GR_OP_to_f32, GR_OP_to_u64, GR_OP_to_i64, GR_OP_to_f64,
    GR_OP_to_bool, GR_OP_to_int8, GR_OP_to_uint8, GR_OP_to_int16, GR_OP_to_uint16,
    GR_OP_to_float16, GR_OP_to_bfloat16,
    GR_OP_pack_float16, GR_OP_pack_bfloat16, GR_OP_unpack_float16, GR_OP_unpack_bfloat16,
    ALL_OPERATORS
};
// clang-format on

_Static_assert(GR_INSTRUCTION_CODES <= UINT8_MAX && GR_INSTRUCTION_LOAD == 0,
               "zero marks a gap in the table");
#define CODE(name, In, ...) [GR_OP_##name][IN_##In] = GR_INSTRUCTION_##name##_##In,
static const uint8_t codes[ALL_OPERATORS][MACHINE_TYPES] = {GR_INSTRUCTION_TABLE(CODE)};

static const uint8_t narrowing[GR_TYPES] = {
    [GR_BOOL] = GR_OP_to_bool,        [GR_INT8] = GR_OP_to_int8,
    [GR_UINT8] = GR_OP_to_uint8,      [GR_INT16] = GR_OP_to_int16,
    [GR_UINT16] = GR_OP_to_uint16,    [GR_FLOAT16] = GR_OP_to_float16,
    [GR_BFLOAT16] = GR_OP_to_bfloat16};

static const gr_instruction_operand no_operand = {GR_FETCH_NOTHING};

static bool is_wide(gr_type type) {
    return gr_type_size(type) == 8;
}

static machine_type machine_type_of(gr_type type) {
    const machine_type kind = gr_is_real(type)             ? IN_f32
                              : gr_is_signed_integer(type) ? IN_i32
                                                           : IN_u32;
    return is_wide(type) ? IN_u64 + kind : kind;
}

static void append(gr_emitter *self, uint32_t word) {
    self->overflowed |= self->program->words == GR_PROGRAM_WORDS;
    if (!self->overflowed)
        self->program->word[self->program->words++] = word;
}

static void emit_instruction(gr_emitter *self, gr_instruction_code code,
                             gr_instruction_operand operand) {
    self->last_instruction = self->program->words;
    append(self, gr_encode_instruction((gr_instruction){code, operand.fetch, operand.swaps,
                                                        (uint32_t)operand.index, 0}));
    if (operand.fetch >= GR_FETCH_CONSTANT_32)
        append(self, (uint32_t)operand.bits);
    if (operand.fetch == GR_FETCH_CONSTANT_64)
        append(self, (uint32_t)(operand.bits >> 32));
}

static void emit(gr_emitter *self, int op, machine_type in, gr_instruction_operand other) {
    const bool is_signed = in == IN_i32 || in == IN_i64;
    const int code = codes[op][in] == 0 && is_signed ? codes[op][in - 1] : codes[op][in];
    self->lacks_instruction |= code == 0;
    emit_instruction(self, (gr_instruction_code)code, other);
}

static void emit_same(gr_emitter *self, gr_type type) {
    emit(self, GR_OP_same, is_wide(type) ? IN_u64 : IN_u32, no_operand);
}

static void emit_narrowing(gr_emitter *self, gr_type type) {
    if (narrowing[type])
        emit(self, narrowing[type], machine_type_of(type), no_operand);
}

gr_instruction_operand gr_constant_operand(gr_type type, uint64_t bits) {
    if (!gr_is_real(type))
        bits = (uint64_t)gr_integer_value(type, bits);
    else if (type == GR_BFLOAT16)
        bits <<= 16;
    else if (type == GR_FLOAT16 && (bits & 0x7C00) != 0)
        bits = gr_bits_of_float(gr_float_of_half((uint32_t)bits));
    else if (type == GR_FLOAT16) // a subnormal float32 on the way would depend on the caller's mode
        bits = (bits & 0x8000) << 16 | gr_bits_of_float((float)(bits & 0x3FF) * 0x1p-24F);
    return (gr_instruction_operand){
        .fetch = is_wide(type) ? GR_FETCH_CONSTANT_64 : GR_FETCH_CONSTANT_32, .bits = bits};
}

void gr_emit_load(gr_emitter *self, gr_instruction_operand operand) {
    emit_instruction(self, GR_INSTRUCTION_LOAD, operand);
}

// Returns the operator that gives the same with its operands exchanged, or 0 if there is none.
// A GPU is slow to exchange them itself.
static int mirror_of(int op) {
    switch (op) {
    case GR_OP_subtract: return GR_OP_subtract_from;
    case GR_OP_divide: return GR_OP_divide_into;
    case GR_OP_less: return GR_OP_greater;
    case GR_OP_greater: return GR_OP_less;
    case GR_OP_less_equal: return GR_OP_greater_equal;
    case GR_OP_greater_equal: return GR_OP_less_equal;
    case GR_OP_add:
    case GR_OP_multiply:
    case GR_OP_chain_multiply:
    case GR_OP_minimum:
    case GR_OP_maximum:
    case GR_OP_equal:
    case GR_OP_not_equal:
    case GR_OP_bitwise_and:
    case GR_OP_bitwise_or:
    case GR_OP_bitwise_xor: return op;
    default: return 0;
    }
}

// Whether the result is always a value of the operands' own type, or a bool.
static bool needs_no_narrowing(int op) {
    return gr_is_comparison(op) || op == GR_OP_minimum || op == GR_OP_maximum ||
           op == GR_OP_bitwise_and || op == GR_OP_bitwise_or || op == GR_OP_bitwise_xor;
}

// Subtracting a float is adding its negative, and dividing by a power of two is multiplying by
// another. The exact results are the same, and so are the rounded ones. Returns the operator.
static int cheaper_with_constant(int op, gr_type type, gr_instruction_operand *other) {
    if (!gr_is_real(type) || other->swaps || other->fetch < GR_FETCH_CONSTANT_32)
        return op;
    const gr_type held = is_wide(type) ? GR_FLOAT64 : GR_FLOAT32;
    const uint64_t sign = gr_sign_bit(held);
    const uint64_t infinity = gr_infinity_bits(held);
    const uint64_t least_normal = infinity & (0 - infinity);
    const uint64_t size = other->bits & (sign - 1);
    const uint64_t twice_one = infinity - least_normal; // the bits of 1, doubled
    if (op == GR_OP_subtract) {
        other->bits ^= sign;
        return GR_OP_add;
    }
    // The reciprocal must be a value of the type too.
    const uint64_t least = type == GR_FLOAT16 ? gr_bits_of_float(0x1p-15F) : 1;
    if (op != GR_OP_divide || size % least_normal != 0 || size < least || size >= twice_one)
        return op;
    other->bits = (other->bits & sign) | (twice_one - size);
    return GR_OP_multiply;
}

void gr_emit_operator(gr_emitter *self, int op, gr_type type, gr_instruction_operand other) {
    if (op == GR_OP_absolute && !gr_is_real(type) && !gr_is_signed_integer(type)) {
        emit_same(self, type);
        return;
    }
    // These two differ from their twins only in their derivatives.
    op = op == GR_OP_logsumexp_term   ? GR_OP_exp_of_gap
         : op == GR_OP_logsumexp_rest ? GR_OP_chain_multiply
                                      : op;
    if (op == GR_OP_invert && type == GR_BOOL) {
        op = GR_OP_bitwise_xor;
        other = gr_constant_operand(GR_BOOL, 1);
    } else if (other.swaps && mirror_of(op)) {
        op = mirror_of(op);
        other.swaps = false;
    }
    op = cheaper_with_constant(op, type, &other);
    emit(self, op, machine_type_of(type), other);
    if (!needs_no_narrowing(op))
        emit_narrowing(self, type);
}

void gr_emit_copysign(gr_emitter *self, gr_type type, gr_instruction_operand other,
                      bool sign_is_computed) {
    emit(self, sign_is_computed ? GR_OP_copysign_computed : GR_OP_copysign, machine_type_of(type),
         other);
}

static void emit_float_to_small_integer(gr_emitter *self, gr_type from, gr_type to) {
    const uint64_t ones = 2 * gr_sign_bit(to) - 1;
    if (!gr_is_signed_integer(to)) {
        emit(self, GR_OP_to_u32, machine_type_of(from), no_operand);
        emit(self, GR_OP_minimum, IN_u32, gr_constant_operand(to, ones));
        return;
    }
    emit(self, GR_OP_to_i32, machine_type_of(from), no_operand);
    emit(self, GR_OP_maximum, IN_i32, gr_constant_operand(to, gr_sign_bit(to)));
    emit(self, GR_OP_minimum, IN_i32, gr_constant_operand(to, ones >> 1));
}

void gr_emit_cast(gr_emitter *self, gr_type from, gr_type to) {
    const machine_type in = machine_type_of(from);
    const machine_type out = machine_type_of(to);
    const bool of_integers = !gr_is_real(from) && !gr_is_real(to);
    if (to == GR_BOOL || (to == GR_FLOAT16 && from == GR_FLOAT64)) {
        emit(self, narrowing[to], in, no_operand);
    } else if (gr_is_real(from) && !gr_is_real(to) && narrowing[to]) {
        emit_float_to_small_integer(self, from, to);
    } else {
        if (of_integers && is_wide(from) != is_wide(to))
            emit(self, is_wide(to) ? GR_OP_to_u64 : GR_OP_to_u32, in, no_operand);
        else if (!of_integers && in != out)
            emit(self, GR_OP_to_u32 + (int)out, in, no_operand);
        else if (!narrowing[to])
            emit_same(self, to);
        emit_narrowing(self, to);
    }
}

void gr_emit_where(gr_emitter *self, gr_type type, gr_instruction_operand chosen,
                   gr_instruction_operand other) {
    emit_instruction(self, GR_INSTRUCTION_TEST, chosen);
    emit_instruction(self, is_wide(type) ? GR_INSTRUCTION_CHOOSE_64 : GR_INSTRUCTION_CHOOSE_32,
                     other);
}

void gr_emit_unpack(gr_emitter *self, gr_type type) {
    if (gr_is_real(type))
        emit(self, type == GR_FLOAT16 ? GR_OP_unpack_float16 : GR_OP_unpack_bfloat16, IN_u32,
             no_operand);
    else
        emit_narrowing(self, type);
}

void gr_emit_pack(gr_emitter *self, gr_type type) {
    if (type == GR_FLOAT16 || type == GR_BFLOAT16)
        emit(self, type == GR_FLOAT16 ? GR_OP_pack_float16 : GR_OP_pack_bfloat16, IN_f32,
             no_operand);
    else if (type == GR_INT8 || type == GR_INT16)
        emit_narrowing(self, type == GR_INT8 ? GR_UINT8 : GR_UINT16);
    self->program->words_to_reduce = self->program->words;
    if (gr_is_native_real(type))
        emit(self, GR_OP_canonical, machine_type_of(type), no_operand);
}

void gr_emit_keep(gr_emitter *self, int temporary) {
    if (!self->overflowed)
        self->program->word[self->last_instruction] |=
            gr_encode_instruction((gr_instruction){.keep = (uint32_t)temporary + 1});
}
