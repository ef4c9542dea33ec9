// Merges and rounds the cells of a tally, whose layout is in the header that users include. The
// recipe is that of a sum of the tally's type.
#pragma once

#include <gpureduce/tally.h>

#include "reducers/exact_rounding.h"
#include "reducers/real_sum.h"
#include "reducers/tally_planes.h"

enum { GR_BINS_AT_ONCE = 10 }; // loads that are under way together

GR_INLINE int gr_bins_of_cell(gr_type type) {
    return type == GR_FLOAT32 ? GR_TALLY_BINS32 : GR_TALLY_BINS64;
}

GR_INLINE int gr_exponent_of_bin(gr_type type, int bin) {
    return gr_lowest_exponent(type) + bin * (type == GR_FLOAT32 ? 16 : 32);
}

// Returns whether any of the bins is in use.
GR_INLINE bool gr_load_bins(gr_type type, const int64_t *cell, int64_t stride, int first,
                            int64_t bins[GR_BINS_AT_ONCE]) {
    int64_t any = 0;
    for (int i = 0; i < GR_BINS_AT_ONCE; i++) {
        bins[i] = first + i < gr_bins_of_cell(type) ? cell[(1 + first + i) * stride] : 0;
        any |= bins[i];
    }
    return any != 0;
}

GR_INLINE void gr_merge_cell(gr_type type, const gr_tally_planes *planes, int64_t *into,
                             const int64_t *cell) {
    if (*cell != 0)
        gr_tally_set_flags(into, *cell);
    for (int first = 0; first < gr_bins_of_cell(type); first += GR_BINS_AT_ONCE) {
        int64_t bins[GR_BINS_AT_ONCE];
        if (gr_load_bins(type, cell, planes->stride, first, bins))
            for (int i = 0; i < GR_BINS_AT_ONCE; i++)
                gr_tally_add_to_bin(into, planes->out_stride, 8 * gr_type_size(type), first + i,
                                    bins[i], planes->faults);
    }
}

GR_NOINLINE uint64_t gr_round_cell_exactly(const gr_recipe *recipe, const int64_t *cell,
                                           int64_t stride) {
    const gr_type type = recipe->x_type;
    const int lowest = gr_lowest_exponent(type);
    const int top = gr_exponent_of_bin(type, gr_bins_of_cell(type) - 1) + 64;
    const gr_sum_layout layout = {0, GR_FIRST_LIMB + (top - lowest + 31) / 32, lowest};
    int64_t state[GR_MOST_SUM_WORDS];
    uint32_t digits[GR_MOST_LIMBS];
    for (int word = 0; word < layout.words; word++)
        state[word] = 0;
    for (int bin = 0; bin < gr_bins_of_cell(type); bin++) {
        gr_unrounded sum = gr_unrounded_of_integer(GR_INT64, (uint64_t)cell[(1 + bin) * stride]);
        sum.exponent = gr_exponent_of_bin(type, bin);
        gr_add_term(state, gr_term_of(sum, layout));
    }
    return gr_round_sum(recipe, GR_TOTAL, state, 1, layout, digits);
}

// A graph cannot raise an exception, so after a fault every result is NaN.
GR_INLINE uint64_t gr_round_cell(const gr_recipe *recipe, const gr_tally_planes *planes,
                                 const int64_t *cell) {
    enum { WIDEST_EXPONENT = 900 }; // of a bin that an enclosure can take
    const gr_type type = recipe->x_type;
    const int64_t flags = *cell;
    if (planes->head[GR_TALLY_TAG] != GR_TALLY_THIS_LAYOUT || planes->head[GR_TALLY_FAULTS] != 0 ||
        (flags != 0 && flags != GR_TALLY_PLUS_INFINITY && flags != GR_TALLY_MINUS_INFINITY))
        return gr_nan_bits(recipe->result_type);
    if (flags != 0)
        return gr_round_double_to(recipe->result_type,
                                  flags == GR_TALLY_PLUS_INFINITY ? INFINITY : -INFINITY);

    gr_enclosure sum = gr_enclosure_of(0, 0, 0);
    bool encloses = !recipe->force_exact;
    for (int first = 0; first < gr_bins_of_cell(type); first += GR_BINS_AT_ONCE) {
        int64_t bins[GR_BINS_AT_ONCE];
        if (!gr_load_bins(type, cell, planes->stride, first, bins))
            continue;
        for (int i = 0; i < GR_BINS_AT_ONCE; i++) {
            const int exponent = gr_exponent_of_bin(type, first + i);
            if (bins[i] != 0 && exponent > -WIDEST_EXPONENT && exponent < WIDEST_EXPONENT)
                sum = gr_enclosure_add_bin(sum, bins[i],
                                           gr_double_of_bits((uint64_t)(1023 + exponent) << 52));
            else
                encloses &= bins[i] == 0;
        }
    }
    const gr_result result = gr_real_sum_round(recipe, GR_TOTAL, sum, 1);
    return encloses && result.proved ? result.bits
                                     : gr_round_cell_exactly(recipe, cell, planes->stride);
}
