// Minima, maxima and their positions, on keys: unsigned integers in the order of the values.
#ifndef GR_NUMERIC_KEYS_H
#define GR_NUMERIC_KEYS_H

#include "acc/recipe.h"
#include "numeric/rounding.h"

// In both words the greater wins, so zeros are an empty selection. Keys fill a word from the top.
//     GR_EXTREMES: the greatest key, and the complement of the least
//     GR_POSITION: the best key, and the complement of its first position
typedef struct {
    uint64_t first, second;
} gr_selection;

// What turns the elements of one type into keys of the same width.
typedef struct {
    uint64_t bias;     // the sign bit, if there is one
    uint64_t of_real;  // ones for a float
    uint64_t infinity; // a magnitude above it is a NaN; ones for an integer
    uint64_t flip;     // ones if the least value wins
    uint64_t largest;  // ones, but 1 for a bool
} gr_key_masks;

GR_INLINE gr_key_masks gr_key_masks_of(gr_type type, gr_finish finish) {
    const uint64_t ones = ~(uint64_t)0;
    bool real = gr_is_real(type);
    gr_key_masks masks = {real || gr_is_signed_integer(type) ? gr_sign_bit(type) : 0,
                          real ? ones : 0, real ? gr_infinity_bits(type) : ones,
                          finish == GR_LEAST ? ones : 0, type == GR_BOOL ? 1 : ones};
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

GR_INLINE int gr_key_shift(gr_type type) {
    return 64 - 8 * gr_type_size(type);
}

GR_INLINE gr_selection gr_selection_of(uint64_t first, uint64_t second) {
    gr_selection selection = {first, second};
    return selection;
}

GR_INLINE gr_selection gr_selection_merge(gr_accumulator accumulator, gr_selection a,
                                          gr_selection b) {
    bool apart = accumulator == GR_POSITION && a.first != b.first;
    bool takes_second = apart ? b.first > a.first : b.second > a.second;
    return gr_selection_of(b.first > a.first ? b.first : a.first,
                           takes_second ? b.second : a.second);
}

GR_INLINE uint64_t gr_element_of_key(gr_type type, uint64_t key) {
    uint64_t bits = key >> gr_key_shift(type);
    uint64_t sign = gr_sign_bit(type);
    if (gr_is_real(type) && !(bits & sign))
        return bits ^ (sign | (sign - 1));
    return bits ^ gr_key_masks_of(type, GR_NOTHING).bias;
}

// One element, rounded or wrapped to the type `to`.
GR_INLINE uint64_t gr_convert_element(gr_type to, gr_type from, uint64_t bits) {
    if (gr_is_real(from))
        return to == from ? bits : gr_round_double_to(to, gr_real_value(from, bits));
    if (gr_is_real(to))
        return gr_round_to(to, gr_unrounded_of_integer(from, bits));
    return to == GR_BOOL ? bits != 0 : (uint64_t)gr_integer_value(from, bits);
}

// An empty selection reads as NaN, as an integer type's identity, or as the position -1.
GR_INLINE uint64_t gr_round_selection(const gr_recipe *recipe, gr_finish finish,
                                      gr_selection selection) {
    if (recipe->accumulator == GR_POSITION)
        return recipe->result_type == GR_INT64
                   ? ~selection.second
                   : gr_convert_element(recipe->result_type, GR_INT64, ~selection.second);
    gr_type type = recipe->x_type;
    uint64_t greatest = gr_element_of_key(type, selection.first);
    uint64_t least = gr_element_of_key(type, ~selection.second);
    if (gr_is_nan(type, greatest) || gr_is_nan(type, least))
        return gr_nan_bits(recipe->result_type);
    return gr_convert_element(recipe->result_type, type, finish == GR_LEAST ? least : greatest);
}

#endif
