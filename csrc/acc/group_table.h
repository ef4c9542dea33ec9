// Grouped reductions add each element into a table of integers, which has one slot of several words
// for each group and output. Integer additions commute, so any order gives the same table.
#ifndef GR_ACC_GROUP_TABLE_H
#define GR_ACC_GROUP_TABLE_H

#include "numeric/edges.h"
#include "numeric/limbs.h"

// What a slot holds.
typedef enum {
    GR_SLOT_COUNT,
    GR_SLOT_EXTREME, // the first word of a selection for a maximum, and the second for a minimum
    // A state's first words, then sums of float32s or narrower by their exponent: one for every
    // `spacing` binades. An element is then one addition, and no number of them can overflow.
    GR_SLOT_BINS,
    GR_SLOT_STATE,
    GR_SLOT_KINDS
} gr_slot_kind;

// The labels are the operand GR_Y, or GR_X where there are no values.
typedef struct {
    int64_t size;
    int64_t out_stride; // bytes from one group's result to the next
    gr_type label_type;
    bool raises;       // at a label that is out of range
    bool density;      // results are over the total of all bins, and over their own width
    bool keeps_states; // results are exact states, which start empty
    int64_t origin;    // the position of the first label, for messages
    gr_edges edges;    // with these, a label is a value to be put in a bin

    // The table of one pass, whose slots for the first group are the operand GR_OUT.
    int64_t first;
    uint32_t window; // the groups from `first` on that it holds
    bool all_in_one; // every group has the first one's slot
    gr_slot_kind kind;
    int words;
    uint32_t spacing, over_spacing;     // the second is 2^16 over the first, rounded up
    uint32_t word_stride, group_stride; // in words
    bool counts;                        // whether a slot's count is needed
    int64_t *table;
    bool shares_counts;     // all outputs have the same counts, and the table's first keeps them
    uint32_t *words_in_use; // NULL, or the gr_bit_of_word of every bin that any slot uses
    uint64_t *fault;        // the complement of the first position whose label is out of range
    const int64_t *total;   // for a density: the slot of all bins together
} gr_groups;

GR_INLINE uint32_t gr_bit_of_word(uint32_t word) {
    return 1U << word % 32;
}

enum { GR_FLOAT32_POSITIONS = 254 }; // that the lowest bit of a significand can have

// The group within the table, or at least `window` if it is not there. `stray` tells whether there
// is no such group at all.
GR_INLINE uint64_t gr_group_of_label(const gr_groups *groups, bool binned, gr_type type,
                                     uint64_t bits, bool *stray) {
    int64_t group =
        binned ? gr_bin_of(&groups->edges, groups->size, type, bits) : gr_integer_value(type, bits);
    *stray = (uint64_t)group >= (uint64_t)groups->size;
    return binned && groups->all_in_one ? (uint64_t)*stray
                                        : (uint64_t)group - (uint64_t)groups->first;
}

GR_INLINE uint64_t gr_extreme_of_element(const gr_recipe *recipe, uint64_t bits) {
    const gr_type type = recipe->x_type;
    gr_key_masks masks = gr_key_masks_of(type, recipe->finish[0]);
    masks.bias <<= gr_key_shift(type);
    uint64_t key = gr_ordered_key64(masks, bits << gr_key_shift(type)) ^ masks.flip;
    return gr_is_nan(type, bits) ? ~(uint64_t)0 : key;
}

typedef struct {
    uint32_t word;
    int64_t value;
} gr_digit;

GR_INLINE gr_digit gr_digit_of_finite(const gr_groups *groups, uint32_t bits) {
    const uint32_t magnitude = bits & 0x7FFFFFFF;
    const uint32_t position = (magnitude >> 23 > 1 ? magnitude >> 23 : 1) - 1;
    const int32_t significand = (int32_t)(magnitude - (position << 23));
    const uint32_t bin = position * groups->over_spacing >> 16;
    const int32_t unit = ((int32_t)bits >> 31 | 1) * (1 << (position - bin * groups->spacing));
    gr_digit digit = {GR_FIRST_LIMB + bin, (int64_t)significand * unit};
    return digit;
}

GR_INLINE gr_digit gr_digit_of_float(const gr_groups *groups, float value) {
    if (fabsf(value) < INFINITY)
        return gr_digit_of_finite(groups, gr_bits_of_float(value));
    gr_digit digit = {(uint32_t)gr_word_of_special(value), 1};
    return digit;
}

// Leaves every limb of a state but the top ones in [0, 2^32), ready for 2^31 more elements.
GR_INLINE void gr_carry_state(const gr_recipe *recipe, int64_t *state, ptrdiff_t stride) {
    const gr_sum_layout layouts[] = {gr_first_sum(recipe), gr_second_sum(recipe)};
    for (int i = 0; i < 2; i++) {
        for (int word = layouts[i].start + GR_FIRST_LIMB;
             word + 1 < layouts[i].start + layouts[i].words; word++) {
            state[(word + 1) * stride] += state[word * stride] >> 32;
            state[word * stride] = (uint32_t)state[word * stride];
        }
    }
}

#endif
