// These signed 128-bit integers are wide enough for any sum of 64-bit ones.
#pragma once

#include "numeric/enclosure.h"

typedef struct {
    uint64_t low;
    int64_t high;
} gr_wide;

GR_INLINE gr_wide gr_wide_of(uint64_t low, int64_t high) {
    gr_wide wide = {low, high};
    return wide;
}

// value · 2^shift, for a shift from 0 to 63.
GR_INLINE gr_wide gr_wide_shifted(int64_t value, int shift) {
    return gr_wide_of((uint64_t)value << shift, value >> 1 >> (63 - shift));
}

GR_INLINE gr_wide gr_wide_of_integer(gr_type type, uint64_t bits) {
    const int64_t value = gr_integer_value(type, bits);
    return gr_wide_of((uint64_t)value, type == GR_UINT64 ? 0 : value >> 63);
}

// Whether an integer type holds it. The least value of the type is first moved to zero.
GR_INLINE bool gr_wide_fits(gr_type type, gr_wide a) {
    const uint64_t low = a.low + (gr_is_signed_integer(type) ? gr_sign_bit(type) : 0);
    return (a.high + (low < a.low) == 0) & (low <= 2 * gr_sign_bit(type) - 1);
}

GR_INLINE gr_wide gr_wide_add(gr_wide a, gr_wide b) {
    uint64_t low = a.low + b.low;
    return gr_wide_of(low, a.high + b.high + (low < a.low));
}

// Whether it is from -2^51 to below 2^51, where every processor converts quickly and exactly.
GR_INLINE bool gr_fits_double(gr_wide a) {
    return (a.high == (int64_t)a.low >> 63) & ((a.low + ((uint64_t)1 << 51)) >> 52 == 0);
}

// Exact below 2^106, which the sum of one slab never reaches.
GR_INLINE gr_enclosure gr_enclosure_of_wide(gr_wide a) {
    int64_t upper = (int64_t)((uint64_t)a.high << 11 | a.low >> 53);
    int64_t lower = (int64_t)(a.low & (((uint64_t)1 << 53) - 1));
    return gr_enclosure_of((double)upper * 0x1p53, (double)lower, 0);
}
