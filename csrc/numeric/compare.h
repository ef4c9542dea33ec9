// Compares two elements exactly, whatever their types.
#pragma once

#include "numeric/enclosure.h"

// A comparison is the set of relations that satisfy it: "at most" is GR_LESS | GR_EQUAL.
enum { GR_LESS = 1, GR_EQUAL = 2, GR_GREATER = 4, GR_UNORDERED = 8, GR_ANY_RELATION = 15 };

// For two values of one C type.
#define GR_RELATION(x, y)                                                                          \
    ((x) < (y) ? GR_LESS : (x) == (y) ? GR_EQUAL : (x) > (y) ? GR_GREATER : GR_UNORDERED)

// The nearest double and the exact remainder, which only 64-bit integers have.
GR_INLINE gr_pair64 gr_pair_of_element(gr_type type, uint64_t bits) {
    if (gr_is_real(type)) {
        gr_pair64 real = {gr_real_value(type, bits), 0};
        return real;
    }
    int64_t value = gr_integer_value(type, bits);
    int64_t upper = type == GR_UINT64 ? (int64_t)(bits >> 32) : value >> 32;
    return gr_two_sum64((double)upper * 0x1p32, (double)(uint32_t)value);
}

GR_INLINE int gr_relation(gr_type x_type, uint64_t x_bits, gr_type y_type, uint64_t y_bits) {
    gr_pair64 x = gr_pair_of_element(x_type, x_bits);
    gr_pair64 y = gr_pair_of_element(y_type, y_bits);
    return x.high == y.high ? GR_RELATION(x.low, y.low) : GR_RELATION(x.high, y.high);
}
