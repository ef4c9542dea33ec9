// Grouped reductions add each element into a table of integers, which has one slot of several words
// for each group and output. Integer additions commute, so any order gives the same table.
#pragma once

#include "numeric/edges.h"
#include "reducers/recipe.h"

// How elements are sorted into groups, as the caller asks for it.
typedef struct {
    int64_t size;
    gr_type label_type;
    bool raises;     // a label that is out of range is an error, and is not just skipped
    bool guards_out; // the results are the caller's array, which such an error must leave as it was
    bool density;    // each result is divided by the total of all bins, and by its bin's width
    gr_edges edges;  // with these, a label is a value to be put in a bin
} gr_grouping;

typedef enum {
    GR_SLOT_COUNT,
    GR_SLOT_EXTREME, // the best key, or for a minimum its complement
    // The slot has the first words of an exact sum, and then a "bin" for every few binades of a
    // float32 or narrower. These are not a histogram's bins. An element takes one addition, and the
    // spacing is chosen so that no bin can overflow.
    GR_SLOT_BINS,
    GR_SLOT_STATE,
    GR_SLOT_KINDS
} gr_slot_kind;

// What each slot holds.
typedef struct {
    gr_slot_kind kind;
    int words;
    bool counts;           // the result needs the number of elements, in the first word
    uint32_t spacing;      // the binades that one bin takes
    uint32_t over_spacing; // 2^16 / spacing, rounded up
} gr_slot_format;

// The table of one pass. It holds a window of the groups.
typedef struct {
    int64_t *start;
    int64_t first;                      // the first group in the window
    uint32_t window;                    // the number of groups in it
    uint32_t word_stride, group_stride; // in words
    bool all_in_one;                    // every bin adds to the first slot
    bool shares_counts;     // all outputs have the same counts, so only the first keeps them
    uint32_t *words_in_use; // NULL, or the gr_bit_of_word of every bin that any slot uses
    uint64_t *fault;        // the complement of the first position whose label is out of range
    uint32_t *flag;         // NULL, or a word of the host's that such a label sets (plan/flag.h)
    const int64_t *total;   // for a density, the slot of all bins together
    // If this is set, the table sorts: each slot holds the next free place in this list, and an
    // element's position goes there.
    int32_t *members;
    uint32_t member_room;
} gr_table;

typedef struct {
    gr_grouping spec;
    gr_slot_format slot;
    gr_table table;
} gr_groups;

GR_INLINE uint32_t gr_bit_of_word(uint32_t word) {
    return 1U << word % 32;
}

enum { GR_FLOAT32_POSITIONS = 254 }; // where a float32's lowest significand bit can lie

// Returns a label's group, counted from the start of the window; at least the window's size if it
// is outside. `out_of_range` tells whether there is no such group at all.
GR_INLINE uint64_t gr_group_of_label(const gr_groups *groups, bool binned, gr_type type,
                                     uint64_t bits, bool *out_of_range) {
    int64_t group = binned ? gr_bin_of(&groups->spec.edges, groups->spec.size, type, bits)
                           : gr_integer_value(type, bits);
    *out_of_range = (uint64_t)group >= (uint64_t)groups->spec.size;
    return binned && groups->table.all_in_one ? (uint64_t)*out_of_range
                                              : (uint64_t)group - (uint64_t)groups->table.first;
}

GR_INLINE uint64_t gr_extreme_of_element(const gr_recipe *recipe, uint64_t bits) {
    const gr_type type = recipe->x_type;
    gr_key_masks masks = gr_key_masks_for(recipe);
    masks.bias <<= gr_key_shift(type);
    uint64_t key = gr_ordered_key64(masks, bits << gr_key_shift(type)) ^ masks.flip;
    return gr_is_nan(type, bits) ? ~(uint64_t)0 : key;
}

// What a narrow float adds to a slot of bins.
typedef struct {
    uint32_t word;
    int64_t value;
} gr_digit;

GR_INLINE gr_digit gr_digit_of_finite(const gr_groups *groups, uint32_t bits) {
    const gr_split32 split = gr_split_float32(bits);
    const uint32_t bin = split.position * groups->slot.over_spacing >> 16;
    const int32_t unit =
        ((int32_t)bits >> 31 | 1) * (1 << (split.position - bin * groups->slot.spacing));
    gr_digit digit = {GR_FIRST_LIMB + bin, (int64_t)(int32_t)split.significand * unit};
    return digit;
}

GR_INLINE gr_digit gr_digit_of_float(const gr_groups *groups, float value) {
    if (fabsf(value) < INFINITY)
        return gr_digit_of_finite(groups, gr_bits_of_float(value));
    gr_digit digit = {(uint32_t)gr_word_of_special(value), 1};
    return digit;
}

// Readies a slot that is a state for 2^31 more elements.
GR_INLINE void gr_carry_slot(const gr_recipe *recipe, int64_t *slot, ptrdiff_t stride) {
    for (int i = 0; i < recipe->traits.sums; i++)
        gr_carry_sum(slot, stride, recipe->sum[i]);
}
