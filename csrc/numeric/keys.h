// Minima, maxima and their positions are found on keys: unsigned integers that are in the same
// order as the elements. Types of one width then share their loops.
#pragma once

#include "numeric/types.h"

// What turns the elements of one type into keys of the same width.
typedef struct {
    uint64_t bias;     // the sign bit, if there is one
    uint64_t of_real;  // ones for a float
    uint64_t infinity; // a magnitude above it is a NaN; ones for an integer
    uint64_t flip;     // ones if the least value wins
    uint64_t largest;  // ones, but 1 for a bool
} gr_key_masks;

GR_INLINE gr_key_masks gr_key_masks_of(gr_type type, bool least_wins) {
    const uint64_t ones = ~(uint64_t)0;
    bool real = gr_is_real(type);
    gr_key_masks masks = {real || gr_is_signed_integer(type) ? gr_sign_bit(type) : 0,
                          real ? ones : 0, real ? gr_infinity_bits(type) : ones,
                          least_wins ? ones : 0, type == GR_BOOL ? 1 : ones};
    return masks;
}

// Defines the two kinds of key for unsigned words of one width. In an ordered key -0 is below +0,
// and NaNs lie beyond the infinities. In a ranked key the winner is the greatest, the zeros are
// equal, and every NaN wins.
#define GR_DEFINE_KEYS(width)                                                                      \
    GR_INLINE uint##width##_t gr_ordered_key##width(gr_key_masks masks, uint##width##_t bits) {    \
        uint##width##_t negative = (int##width##_t)bits < 0 ? (uint##width##_t)masks.of_real : 0;  \
        return bits ^ (negative | (uint##width##_t)masks.bias);                                    \
    }                                                                                              \
    GR_INLINE uint##width##_t gr_ranked_key##width(gr_key_masks masks, uint##width##_t bits) {     \
        typedef uint##width##_t word;                                                              \
        if ((width) == 8)                                                                          \
            bits = bits < (word)masks.largest ? bits : (word)masks.largest;                        \
        word negative = (int##width##_t)bits < 0 ? (word)masks.of_real : 0;                        \
        word key = (word)(gr_ordered_key##width(masks, bits) - negative) ^ (word)masks.flip;       \
        return key | (word) - (word)((word)(bits & ~(word)masks.bias) > (word)masks.infinity);     \
    }

GR_DEFINE_KEYS(8)
GR_DEFINE_KEYS(16)
GR_DEFINE_KEYS(32)
GR_DEFINE_KEYS(64)

// Totals keep a key at the top of a 64-bit word, whatever its width.
GR_INLINE int gr_key_shift(gr_type type) {
    return 64 - 8 * gr_type_size(type);
}

GR_INLINE uint64_t gr_key_of_element(gr_type type, uint64_t bits) {
    const uint64_t flip = gr_is_real(type) && (bits & gr_sign_bit(type))
                              ? ~(uint64_t)0
                              : gr_key_masks_of(type, false).bias;
    return (bits ^ flip) << gr_key_shift(type);
}

GR_INLINE uint64_t gr_element_of_key(gr_type type, uint64_t key) {
    uint64_t bits = key >> gr_key_shift(type);
    uint64_t sign = gr_sign_bit(type);
    if (gr_is_real(type) && !(bits & sign))
        return bits ^ (sign | (sign - 1));
    return bits ^ gr_key_masks_of(type, false).bias;
}
