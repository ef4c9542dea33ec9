// Turns a slot of a table of groups into a result, or into a state. The words of a slot
// lie `stride` apart.
#pragma once

#include "reducers/group_table.h"
#include "reducers/in_place.h"

GR_INLINE gr_extremes_total gr_extremes_of_slot(const gr_recipe *recipe, uint64_t word) {
    const uint64_t key = recipe->finalizer[0] == GR_LEAST ? ~word : word;
    gr_extremes_total extremes = {key, ~key};
    return extremes;
}

// Fills an empty state with what a slot holds.
GR_NOINLINE void gr_state_of_slot(const gr_recipe *recipe, const gr_groups *groups,
                                  const int64_t *slot, int64_t *state) {
    const ptrdiff_t stride = groups->table.word_stride;
    const gr_sum_layout layout = recipe->sum[0];
    if (groups->slot.kind == GR_SLOT_EXTREME) {
        const gr_extremes_total extremes = gr_extremes_of_slot(recipe, (uint64_t)*slot);
        if (*slot != 0)
            memcpy(state, &extremes, sizeof extremes);
    } else if (groups->slot.kind == GR_SLOT_COUNT) {
        state[GR_COUNT_WORD] = *slot;
        gr_add_term(state, gr_term_of(gr_unrounded_of_integer(GR_INT64, (uint64_t)*slot), layout));
    } else {
        const int copied = groups->slot.kind == GR_SLOT_BINS ? GR_FIRST_LIMB : groups->slot.words;
        for (int word = 0; word < copied; word++)
            state[word] = slot[word * stride];
        for (int word = copied; word < groups->slot.words; word++) {
            gr_unrounded sum = gr_unrounded_of_integer(GR_INT64, (uint64_t)slot[word * stride]);
            sum.exponent = layout.lowest + (word - GR_FIRST_LIMB) * (int)groups->slot.spacing;
            gr_add_term(state, gr_term_of(sum, layout));
        }
    }
}

GR_NOINLINE uint64_t gr_round_bins_exactly(const gr_recipe *recipe, const gr_groups *groups,
                                           const int64_t *slot, uint64_t initial) {
    int64_t state[GR_FIRST_LIMB + GR_LIMBS_FOR(-149, 128)] = {0};
    gr_state_of_slot(recipe, groups, slot, state);
    return recipe->adds_to_out ? gr_round_state_onto(recipe, state, 1, initial)
                               : gr_round_one_sum(recipe, recipe->finalizer[0], state, 1);
}

// A few bins hold nearly every sum, and their enclosure nearly always proves it.
GR_INLINE uint64_t gr_round_bins(const gr_recipe *recipe, const gr_groups *groups,
                                 const int64_t *slot, ptrdiff_t stride, uint64_t initial) {
    enum { AT_ONCE = 6 }; // loads that are under way together
    const int64_t count = groups->slot.counts ? slot[GR_COUNT_WORD * stride] : 0;
    const gr_sum_layout header = {0, GR_FIRST_LIMB, 0};
    const uint32_t in_use = groups->table.words_in_use ? *groups->table.words_in_use : ~0U;
    const bool finite = in_use % gr_bit_of_word(GR_FIRST_LIMB) == 0;
    gr_enclosure sum = gr_enclosure_of(finite ? 0 : gr_special_of(slot, stride, header), 0, 0);
    const double step = (double)(1 << groups->slot.spacing);
    double unit = 0x1p-149;
    for (int word = GR_FIRST_LIMB; word < groups->slot.words; word += AT_ONCE) {
        int64_t bins[AT_ONCE];
        for (int i = 0; i < AT_ONCE; i++)
            bins[i] = word + i < groups->slot.words && (in_use & gr_bit_of_word(word + i))
                          ? slot[(word + i) * stride]
                          : 0;
        for (int i = 0; i < AT_ONCE; i++) {
            if (bins[i] != 0)
                sum = gr_enclosure_add_bin(sum, bins[i], unit);
            unit *= step;
        }
    }
    const gr_result result =
        recipe->adds_to_out
            ? gr_round_sum_onto(recipe->result_type, sum, initial)
            : gr_round_real_total(recipe->finalizer[0], recipe->result_type, sum, (int32_t)count);
    return result.proved && count <= INT32_MAX && !recipe->force_exact
               ? result.bits
               : gr_round_bins_exactly(recipe, groups, slot, initial);
}

// `initial` is what the result's cell holds, if the recipe adds to that.
GR_INLINE uint64_t gr_round_slot(const gr_recipe *recipe, const gr_groups *groups,
                                 const int64_t *slot, uint64_t initial) {
    const ptrdiff_t stride = groups->table.word_stride;
    const gr_finalizer finalizer = recipe->finalizer[0];
    // The first word is a count, or the key of a float, which is never zero.
    if (recipe->fills && *slot == 0)
        return recipe->fill;
    if (groups->slot.kind == GR_SLOT_BINS)
        return gr_round_bins(recipe, groups, slot, stride, initial);
    if (groups->slot.kind == GR_SLOT_STATE)
        return recipe->adds_to_out ? gr_round_state_onto(recipe, slot, stride, initial)
                                   : gr_round_sums(recipe, finalizer, slot, stride);
    const uint64_t word = (uint64_t)*slot;
    if (groups->slot.kind == GR_SLOT_COUNT)
        return recipe->result_type == GR_INT64 ? word
                                               : gr_convert_to_result(recipe, GR_INT64, word);
    return gr_extremes_round(recipe, finalizer, gr_extremes_of_slot(recipe, word), 0).bits;
}

// The sum in a slot that is a count or a state. `rough` has its sign, or is its NaN or infinity.
GR_INLINE gr_big gr_big_of_slot(const gr_recipe *recipe, gr_slot_kind kind, const int64_t *slot,
                                ptrdiff_t stride, uint32_t *digits, double *rough) {
    gr_big sum = {digits, 0, 0, false};
    *rough = 0;
    if (kind == GR_SLOT_COUNT) {
        gr_big_add(&sum, (uint64_t)*slot, 0, false);
    } else {
        sum = gr_big_of_sum(digits, slot, stride, recipe->sum[0], false);
        *rough = gr_special_of(slot, stride, recipe->sum[0]);
    }
    *rough += sum.length == 0 ? 0 : sum.negative ? -1 : 1;
    return sum;
}

// Adds |factor| · |big| to `product`, or takes it away.
GR_INLINE void gr_big_add_multiple(gr_big *product, const gr_big *big, gr_unrounded factor,
                                   bool subtracts) {
    const int shift = big->exponent + factor.exponent - product->exponent;
    for (int i = 0; i < big->length; i++) {
        gr_big_add(product, big->digit[i] * (factor.significand & 0xFFFFFFFF), shift + 32 * i,
                   subtracts);
        gr_big_add(product, big->digit[i] * (factor.significand >> 32), shift + 32 * i + 32,
                   subtracts);
    }
}

// A bin's sum, over the total and over its width. Zeros and infinities divide as in IEEE 754.
GR_NOINLINE uint64_t gr_round_density(const gr_recipe *recipe, const gr_groups *groups,
                                      const int64_t *slot, int64_t bin) {
    const gr_edges *edges = &groups->spec.edges;
    const uint64_t low_bits = gr_edge_at(edges, groups->spec.size, bin);
    const uint64_t high_bits = gr_edge_at(edges, groups->spec.size, bin + 1);
    const gr_factor low = gr_factor_of(edges->type, low_bits);
    const gr_factor high = gr_factor_of(edges->type, high_bits);
    const bool empty = gr_relation(edges->type, low_bits, edges->type, high_bits) == GR_EQUAL;
    const double width =
        gr_is_finite(low.rough) && gr_is_finite(high.rough) ? !empty : high.rough - low.rough;
    uint32_t digits[2 * GR_MOST_LIMBS + GR_QUOTIENT_DIGITS];
    uint32_t divisor_digits[2 * GR_MOST_LIMBS];
    double rough_total = 0;
    gr_big total =
        gr_big_of_slot(recipe, groups->slot.kind, groups->table.total, 1, digits, &rough_total);

    int lowest =
        low.value.exponent < high.value.exponent ? low.value.exponent : high.value.exponent;
    gr_big divisor = {divisor_digits, 0, total.exponent + lowest, total.negative};
    // Additions first, so that the product is never below zero.
    for (int subtracts = 0; width == 1 && subtracts < 2; subtracts++) {
        if (high.value.negative == subtracts)
            gr_big_add_multiple(&divisor, &total, high.value, subtracts);
        if (low.value.negative != subtracts)
            gr_big_add_multiple(&divisor, &total, low.value, subtracts);
    }
    double rough_sum = 0;
    gr_big sum = gr_big_of_slot(recipe, groups->slot.kind, slot, groups->table.word_stride, digits,
                                &rough_sum);
    double rough = rough_sum / width / rough_total;
    if (rough == 0 || !gr_is_finite(rough))
        return gr_round_double_to(recipe->result_type, rough + 0.0);
    return gr_round_to(recipe->result_type, gr_big_divide(&sum, &divisor, false));
}
