// This is the table of all that one instruction of a program can compute. The CPU's vector loops
// and the GPU's interpreter are both made from it, which is why their bits agree.
//
// A row has an operator, the type of the operands `a` and `b`, the type of the result, a weight,
// and the formula. A GPU unrolls a LIGHT row, and loops over a HEAVY one. A signed type
// that has no row for an operator takes that of the unsigned type.
#pragma once

#include "expr/arithmetic.h"
#include "expr/exponentials.h"
#include "expr/logarithms.h"
#include "expr/powers.h"
#include "expr/trigonometry.h"

// clang-format off
#define GR_INSTRUCTIONS_OF_ALL(X, T) \
    X(less, T, u32, LIGHT, a < b) \
    X(less_equal, T, u32, LIGHT, a <= b) \
    X(greater, T, u32, LIGHT, a > b) \
    X(greater_equal, T, u32, LIGHT, a >= b)

#define GR_INSTRUCTIONS_OF_UNSIGNED_AND_FLOATS(X, T) \
    X(add, T, T, LIGHT, a + b) \
    X(subtract, T, T, LIGHT, a - b) \
    X(subtract_from, T, T, LIGHT, b - a) \
    X(multiply, T, T, LIGHT, a * b) \
    X(square, T, T, LIGHT, a * a) \
    X(negative, T, T, LIGHT, -a) \
    X(equal, T, u32, LIGHT, a == b) \
    X(not_equal, T, u32, LIGHT, a != b) \
    X(to_bool, T, u32, LIGHT, a != 0)

#define GR_INSTRUCTIONS_OF_INTEGERS(X, T) \
    GR_INSTRUCTIONS_OF_ALL(X, T) \
    X(minimum, T, T, LIGHT, a < b ? a : b) \
    X(maximum, T, T, LIGHT, a > b ? a : b) \
    X(power, T, T, HEAVY, gr_power_##T(a, b)) \
    X(to_f32, T, f32, LIGHT, a) \
    X(to_f64, T, f64, LIGHT, a)

#define GR_INSTRUCTIONS_OF_UNSIGNED(X, T, bits) \
    GR_INSTRUCTIONS_OF_INTEGERS(X, T) \
    GR_INSTRUCTIONS_OF_UNSIGNED_AND_FLOATS(X, T) \
    X(same, T, T, LIGHT, a) \
    X(bitwise_and, T, T, LIGHT, a & b) \
    X(bitwise_or, T, T, LIGHT, a | b) \
    X(bitwise_xor, T, T, LIGHT, a ^ b) \
    X(invert, T, T, LIGHT, ~a) \
    X(left_shift, T, T, LIGHT, b < (bits) ? a << b : 0) \
    X(right_shift, T, T, LIGHT, b < (bits) ? a >> b : 0) \
    X(sign, T, T, LIGHT, a != 0) \
    X(floor_divide, T, T, HEAVY, b == 0 ? 0 : a / b) \
    X(remainder, T, T, HEAVY, b == 0 ? 0 : a % b)

#define GR_INSTRUCTIONS_OF_SIGNED(X, T, bits) \
    GR_INSTRUCTIONS_OF_INTEGERS(X, T) \
    X(absolute, T, T, LIGHT, a < 0 ? 0 - (gr_u##bits)a : (gr_u##bits)a) \
    X(right_shift, T, T, LIGHT, a >> ((gr_u##bits)b < (bits) ? b : (bits) - 1)) \
    X(sign, T, T, LIGHT, (a > 0) - (a < 0)) \
    X(floor_divide, T, T, HEAVY, gr_floor_divide_##T(a, b)) \
    X(remainder, T, T, HEAVY, gr_remainder_##T(a, b))

// Devices differ in the sign of a NaN that they compute, so `copysign_computed` does not read it.
// The `chain_` instructions serve derivatives, in which a zero wins against an infinity or a NaN.
// A third unrolled division of float64 would make the GPU's interpreter spill its registers.
#define GR_INSTRUCTIONS_OF_FLOATS(X, T, bits, f, WEIGHT) \
    GR_INSTRUCTIONS_OF_ALL(X, T) \
    GR_INSTRUCTIONS_OF_UNSIGNED_AND_FLOATS(X, T) \
    X(divide, T, T, LIGHT, a / b) \
    X(divide_into, T, T, LIGHT, b / a) \
    X(chain_multiply, T, T, LIGHT, ((a == 0) | (b == 0)) ? 0 : a * b) \
    X(chain_divide, T, T, WEIGHT, a == 0 ? 0 : a / b) \
    X(sqrt, T, T, LIGHT, sqrt##f(a)) \
    X(absolute, T, T, LIGHT, fabs##f(a)) \
    X(sign, T, T, LIGHT, a > 0 ? 1 : a < 0 ? -1 : a == 0 ? 0 : a) \
    X(minimum, T, T, LIGHT, gr_minimum_##T(a, b)) \
    X(maximum, T, T, LIGHT, gr_maximum_##T(a, b)) \
    X(floor, T, T, LIGHT, floor##f(a)) \
    X(ceil, T, T, LIGHT, ceil##f(a)) \
    X(trunc, T, T, LIGHT, trunc##f(a)) \
    X(rint, T, T, LIGHT, rint##f(a)) \
    X(copysign, T, T, LIGHT, copysign##f(a, b)) \
    X(copysign_computed, T, T, LIGHT, b != b ? fabs##f(a) : copysign##f(a, b)) \
    X(canonical, T, T, LIGHT, a != a ? gr_nan##bits() : a) \
    X(floor_divide, T, T, HEAVY, gr_floor_divide_##T(a, b)) \
    X(remainder, T, T, HEAVY, gr_remainder_##T(a, b)) \
    X(power, T, T, HEAVY, gr_pow##bits(a, b)) \
    X(exp, T, T, WEIGHT, gr_exp##bits(a)) \
    X(exp_of_gap, T, T, WEIGHT, gr_exp_of_gap##bits(a, b)) \
    X(log, T, T, WEIGHT, gr_log##bits(a)) \
    X(tanh, T, T, WEIGHT, gr_tanh##bits(a)) \
    X(expm1, T, T, HEAVY, gr_expm1_##bits(a)) \
    X(log1p, T, T, HEAVY, gr_log1p##bits(a)) \
    X(to_i32, T, i32, LIGHT, GR_SATURATE(gr_i32, INT32_MIN, INT32_MAX, gr_##T, a)) \
    X(to_u32, T, u32, HEAVY, GR_SATURATE(gr_u32, 0, UINT32_MAX, gr_##T, a)) \
    X(to_i64, T, i64, LIGHT, GR_SATURATE(gr_i64, INT64_MIN, INT64_MAX, gr_##T, a)) \
    X(to_u64, T, u64, HEAVY, GR_SATURATE(gr_u64, 0, UINT64_MAX, gr_##T, a))

// These change the width of a number. `pack` gives the bits that an array would hold.
#define GR_INSTRUCTIONS_BETWEEN_WIDTHS(X) \
    X(to_u64, u32, u64, LIGHT, a) \
    X(to_u64, i32, u64, LIGHT, a) \
    X(to_u32, u64, u32, LIGHT, a) \
    X(to_f64, f32, f64, LIGHT, a) \
    X(to_f32, f64, f32, LIGHT, a) \
    X(to_int8, u32, i32, LIGHT, (gr_i32)(a << 24) >> 24) \
    X(to_uint8, u32, u32, LIGHT, a & 0xFF) \
    X(to_int16, u32, i32, LIGHT, (gr_i32)(a << 16) >> 16) \
    X(to_uint16, u32, u32, LIGHT, a & 0xFFFF) \
    X(to_float16, f32, f32, LIGHT, gr_float_of_half(gr_half_of_float(a))) \
    X(to_float16, f64, f32, HEAVY, gr_float_of_half((gr_u32)gr_round_double_to(GR_FLOAT16, a))) \
    X(to_bfloat16, f32, f32, LIGHT, gr_float_of_bits(gr_bfloat_of_float(a) << 16)) \
    X(pack_float16, f32, u32, LIGHT, gr_half_of_float(a)) \
    X(pack_bfloat16, f32, u32, LIGHT, gr_bfloat_of_float(a)) \
    X(unpack_float16, u32, f32, LIGHT, gr_float_of_half(a)) \
    X(unpack_bfloat16, u32, f32, LIGHT, gr_float_of_bits(a << 16))

#define GR_PLAIN_STEPS(X) \
    GR_INSTRUCTIONS_OF_UNSIGNED(X, u32, 32) GR_INSTRUCTIONS_OF_UNSIGNED(X, u64, 64) \
    GR_INSTRUCTIONS_OF_SIGNED(X, i32, 32) GR_INSTRUCTIONS_OF_SIGNED(X, i64, 64) \
    GR_INSTRUCTIONS_OF_FLOATS(X, f32, 32, f, LIGHT) GR_INSTRUCTIONS_OF_FLOATS(X, f64, 64, , HEAVY) \
    GR_INSTRUCTIONS_BETWEEN_WIDTHS(X)

// These branch for huge angles, so vector loops treat them apart.
#define GR_TRIGONOMETRIC_INSTRUCTIONS(X) \
    X(sin, f32, f32, HEAVY, gr_sin32(a)) X(sin, f64, f64, HEAVY, gr_sin64(a)) \
    X(cos, f32, f32, HEAVY, gr_cos32(a)) X(cos, f64, f64, HEAVY, gr_cos64(a))
// clang-format on

#define GR_INSTRUCTION_TABLE(X) GR_PLAIN_STEPS(X) GR_TRIGONOMETRIC_INSTRUCTIONS(X)

#define GR_INSTRUCTION_ENUMERATOR(name, In, ...) GR_INSTRUCTION_##name##_##In,
typedef enum {
    GR_INSTRUCTION_LOAD, // the operand becomes the running value
    // `where` takes two instructions. The first sets the running value aside as the condition, and
    // loads the operand. The second takes its own operand wherever that condition is false.
    GR_INSTRUCTION_TEST,
    GR_INSTRUCTION_CHOOSE_32,
    GR_INSTRUCTION_CHOOSE_64,
    GR_INSTRUCTION_TABLE(GR_INSTRUCTION_ENUMERATOR) GR_INSTRUCTION_CODES
} gr_instruction_code;

#define GR_DEFINE_INSTRUCTION(name, In, Out, weight, formula)                                      \
    GR_INLINE gr_##Out gr_instruction_##name##_##In(gr_##In a, GR_UNUSED gr_##In b) {              \
        return (gr_##Out)(formula);                                                                \
    }
GR_INSTRUCTION_TABLE(GR_DEFINE_INSTRUCTION)
