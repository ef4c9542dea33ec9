// This is the table of element types, with the ways to read their bits. An element travels as its
// bits, zero-extended.
#pragma once

#include "base/portable.h"

// Each row has a type, its name, NumPy's letter for its kind, and its size in bytes.
#define GR_TYPE_TABLE(X)                                                                           \
    X(GR_BOOL, "bool", 'b', 1)                                                                     \
    X(GR_INT8, "int8", 'i', 1)                                                                     \
    X(GR_UINT8, "uint8", 'u', 1)                                                                   \
    X(GR_INT16, "int16", 'i', 2)                                                                   \
    X(GR_UINT16, "uint16", 'u', 2)                                                                 \
    X(GR_INT32, "int32", 'i', 4)                                                                   \
    X(GR_UINT32, "uint32", 'u', 4)                                                                 \
    X(GR_INT64, "int64", 'i', 8)                                                                   \
    X(GR_UINT64, "uint64", 'u', 8)                                                                 \
    X(GR_FLOAT16, "float16", 'f', 2)                                                               \
    X(GR_BFLOAT16, "bfloat16", 'f', 2)                                                             \
    X(GR_FLOAT32, "float32", 'f', 4)                                                               \
    X(GR_FLOAT64, "float64", 'f', 8)

#define GR_ENUMERATOR(name, ...) name,
typedef enum { GR_TYPE_TABLE(GR_ENUMERATOR) GR_TYPES } gr_type;

// The columns become expressions, so that a kernel has no table to load.
// NOLINTBEGIN(bugprone-macro-parentheses): each expands to one operand of a chain
#define GR_OR_IS_REAL(row, name, kind, size) || ((kind) == 'f' && type == (row))
#define GR_OR_IS_SIGNED(row, name, kind, size) || ((kind) == 'i' && type == (row))
#define GR_DIGIT_OF_SIZE(type, name, kind, size) | (uint64_t)(size) << 4 * (type)
// NOLINTEND(bugprone-macro-parentheses)

GR_CONSTANT bool gr_is_real(gr_type type) {
    return false GR_TYPE_TABLE(GR_OR_IS_REAL);
}

GR_CONSTANT bool gr_is_signed_integer(gr_type type) {
    return false GR_TYPE_TABLE(GR_OR_IS_SIGNED);
}

GR_CONSTANT int gr_type_size(gr_type type) {
    return (int)((0 GR_TYPE_TABLE(GR_DIGIT_OF_SIZE)) >> 4 * type & 15);
}

// Whether C has the type, as float or double.
GR_CONSTANT bool gr_is_native_real(gr_type type) {
    return type == GR_FLOAT32 || type == GR_FLOAT64;
}

// Whether it has values that no double holds.
GR_CONSTANT bool gr_is_long_integer(gr_type type) {
    return type == GR_INT64 || type == GR_UINT64;
}

GR_INLINE int gr_fraction_bits(gr_type type) {
    return type == GR_FLOAT64 ? 52 : type == GR_FLOAT32 ? 23 : type == GR_FLOAT16 ? 10 : 7;
}

GR_INLINE uint64_t gr_sign_bit(gr_type type) {
    return (uint64_t)1 << (8 * gr_type_size(type) - 1);
}

GR_INLINE uint64_t gr_infinity_bits(gr_type type) {
    return gr_sign_bit(type) - ((uint64_t)1 << gr_fraction_bits(type));
}

// The positive quiet NaN with no payload: the only NaN that a result may hold.
GR_INLINE uint64_t gr_nan_bits(gr_type type) {
    return gr_sign_bit(type) - ((uint64_t)1 << (gr_fraction_bits(type) - 1));
}

GR_INLINE bool gr_is_nan(gr_type type, uint64_t bits) {
    return gr_is_real(type) && (bits & (gr_sign_bit(type) - 1)) > gr_infinity_bits(type);
}

GR_INLINE float gr_float_of_half(uint32_t bits) {
    uint32_t scaled = gr_bits_of_float(gr_float_of_bits((bits & 0x7FFF) << 13) * 0x1p112F);
    uint32_t special = (bits & 0x7C00) == 0x7C00 ? 0x7F800000 : 0;
    return gr_float_of_bits((bits & 0x8000) << 16 | special | scaled);
}

// The type must be float32 or a narrower float.
GR_INLINE float gr_narrow_value(gr_type type, uint32_t bits) {
    return type == GR_FLOAT16 ? gr_float_of_half(bits)
                              : gr_float_of_bits(bits << (type == GR_BFLOAT16 ? 16 : 0));
}

GR_INLINE double gr_real_value(gr_type type, uint64_t bits) {
    return type == GR_FLOAT64 ? gr_double_of_bits(bits) : gr_narrow_value(type, (uint32_t)bits);
}

// The value modulo 2^64. Any nonzero bool byte is 1.
GR_INLINE int64_t gr_integer_value(gr_type type, uint64_t bits) {
    if (type == GR_BOOL)
        return bits != 0;
    uint64_t sign = gr_is_signed_integer(type) ? gr_sign_bit(type) : 0;
    return (int64_t)((bits ^ sign) - sign);
}
