// Loads the ordered keys of a line, or of one column of a group. A key lies at the top of its word.
#pragma once

#include "device/lines/team.cuh"
#include "reducers/quantile.h"

struct Line {
    uint32_t number; // in the kept space
    Range entries;
    const char *x;
    char *out;

    GR_METHOD uint32_t length() const {
        return entries.end - entries.begin;
    }
};

// The outputs count through the kept space, and then through the groups if there are any. One
// beyond them all has no entries and no `out`.
GR_INLINE Line line_of(const gr_args &args, uint32_t output) {
    const gr_selection_args &plan = args.selection;
    if (output >= plan.outputs)
        return {};
    const uint32_t group = divide(output, plan.lines);
    const uint32_t number = output - group * plan.lines.value;
    Range entries = {0, args.slab.reduced.size};
    if (plan.lists.groups > 0)
        entries = gr_segment_of(&plan.lists, group);
    return {number, entries, origin_of(args, GR_VALUES, number),
            origin_of(args, GR_OUT, number) + group * plan.group_step};
}

template <class Word>
constexpr int KEY_SHIFT = 64 - 8 * sizeof(Word); // from a word to a key of 64 bits

// Loads the elements at `first` and every `step` entries after it, and returns a bit for each that
// exists and is not masked.
template <class Word, int COUNT>
GR_INLINE uint32_t load_bits(const gr_args &args, const Line &line, uint32_t first, uint32_t step,
                             Word *x) {
    const gr_selection_args &plan = args.selection;
    const int64_t stride = args.slab.reduced.step[0][GR_VALUES];
    uint32_t kept = 0;
    if (plan.is_plain) {
        const char *address = line.x + first * stride;
        if (first + (COUNT - 1) * step < line.entries.end) {
            GR_UNROLL
            for (int i = 0; i < COUNT; i++, address += step * stride)
                x[i] = load_element<Word>(address);
            return (1U << COUNT) - 1;
        }
        GR_UNROLL
        for (int i = 0; i < COUNT; i++, address += step * stride) {
            const bool exists = first + i * step < line.entries.end;
            x[i] = exists ? load_element<Word>(address) : 0;
            kept |= (uint32_t)exists << i;
        }
        return kept;
    }
    uint32_t row[COUNT];
    GR_UNROLL
    for (int i = 0; i < COUNT; i++) {
        const uint32_t entry = first + i * step;
        const uint64_t found =
            entry < line.entries.end ? gr_row_of(&plan.lists, entry) : UINT64_MAX;
        row[i] = (uint32_t)found;
        kept |= (uint32_t)(found < args.slab.reduced.size) << i;
    }
    kept = apply_masks<COUNT>(args, line.number, kept, [&](int i) { return row[i]; });
    const int size = sizeof(Word) == 8 ? 8 : least<int>(args.slab.operand[GR_VALUES].size, 4);
    with_word_of_size(size, [&](auto stored) {
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            x[i] =
                kept >> i & 1 ? (Word)load_element<decltype(stored)>(line.x + row[i] * stride) : 0;
    });
    GR_UNROLL
    for (int i = 0; size < 4 && i < COUNT; i++)
        x[i] = least(x[i], (Word)args.slab.keys.largest) << (-8 * size & 31);
    return kept;
}

// The same for keys. NaNs are left out too, and noted. What is left out gets the greatest key, and
// so comes after every rank.
template <class Word, int COUNT>
GR_INLINE uint32_t load_keys(const gr_args &args, const Line &line, uint32_t first, uint32_t step,
                             Word *key, bool &has_nan) {
    const uint32_t kept = load_bits<Word, COUNT>(args, line, first, step, key);
    const Word bias = (Word)(args.slab.keys.bias >> KEY_SHIFT<Word>);
    const Word infinity = (Word)(args.slab.keys.infinity >> KEY_SHIFT<Word>);
    Word largest = 0;
    GR_UNROLL
    for (int i = 0; i < COUNT; i++)
        largest = greatest<Word>(largest, key[i] & ~bias);
    uint32_t nans = 0;
    if (largest > infinity) {
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            nans |= (uint32_t)((key[i] & ~bias) > infinity) << i;
        has_nan = true;
    }
    GR_UNROLL
    for (int i = 0; i < COUNT; i++) {
        const Word negative = (Word)0 - (key[i] >> (8 * sizeof(Word) - 1));
        key[i] ^= (negative & (Word)args.slab.keys.of_real) | bias;
    }
    const uint32_t left = kept & ~nans;
    if (left != (1U << COUNT) - 1) {
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            key[i] = left >> i & 1 ? key[i] : ~(Word)0;
    }
    return left;
}

GR_INLINE void store_quantile(const gr_args &args, char *out, uint32_t which, gr_neighbours found) {
    store_element(out + which * args.selection.step, args.slab.operand[GR_OUT].size,
                  gr_round_quantile(&args.recipe, found));
}
