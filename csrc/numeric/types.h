// The element types, and how their bits are read. An element travels as its bits, zero-extended.
#ifndef GR_NUMERIC_TYPES_H
#define GR_NUMERIC_TYPES_H

#include "numeric/portable.h"

typedef enum {
    GR_BOOL,
    GR_INT8,
    GR_UINT8,
    GR_INT16,
    GR_UINT16,
    GR_INT32,
    GR_UINT32,
    GR_INT64,
    GR_UINT64,
    GR_FLOAT16,
    GR_BFLOAT16,
    GR_FLOAT32,
    GR_FLOAT64,
    GR_TYPES
} gr_type;

GR_INLINE bool gr_is_real(gr_type type) {
    return type >= GR_FLOAT16;
}

GR_INLINE bool gr_is_signed_integer(gr_type type) {
    return type <= GR_INT64 && (type & 1);
}

GR_INLINE int gr_type_size(gr_type type) {
    // One hexadecimal digit a type, GR_BOOL lowest: no table for a kernel to load.
    return (int)(0x8422884422111U >> (4 * type) & 15);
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

// Of a float32 or narrower.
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

#endif
