// Adds one thread's elements to a table of groups, by way of its block's cache.
#pragma once

#include "device/groups/cache.cuh"
#include "device/load/values.cuh"
#include "reducers/group_rounding.h"

GR_INLINE int64_t plus(int64_t a, int64_t b) {
    return a + b;
}

GR_INLINE gr_wide plus(gr_wide a, gr_wide b) {
    return gr_wide_add(a, b);
}

// A thread sums a run of elements that fall in one cell by itself, which keeps sorted or skewed
// labels from queueing at the cache.
template <class Cache, class Sum>
struct Run {
    static constexpr uint32_t NO_CELL = ~0U;
    uint32_t cell = NO_CELL;
    Sum sum = {};

    GR_METHOD void end(const Cache &cache) const {
        if (cell != NO_CELL)
            cache.add(cell, sum);
    }

    GR_METHOD void add(const gr_args &args, const Cache &cache, uint32_t word, uint32_t group,
                       Sum more) {
        const uint32_t next = word * args.groups.table.window + group;
        if (next != cell)
            end(cache);
        sum = next != cell ? more : plus(sum, more);
        cell = next;
    }
};

// Makes one thread's additions. If TYPE is GR_TYPES, the recipe gives the type, and may also
// ask for squares.
template <class Cache, gr_type TYPE>
struct Adder {
    static constexpr gr_slot_kind KIND = Cache::KIND;
    Cache cache;
    bool counts;
    Run<Cache, int64_t> bin = {};
    Run<Cache, gr_wide> limbs[KIND == GR_SLOT_STATE && TYPE == GR_TYPES ? 3 : 1] = {};
    uint32_t words = 0; // for gr_table.words_in_use

    GR_METHOD void add_digit(const gr_args &args, uint32_t group, gr_digit digit) {
        words |= gr_bit_of_word(digit.word);
        bin.add(args, cache, digit.word, group, digit.value);
    }

    GR_METHOD void add_term(const gr_args &args, int run, uint32_t group, const gr_term &term) {
        if (!is_zero(term))
            limbs[run].add(args, cache, term.word, group, value_of(term));
    }

    GR_METHOD void add_to_state(const gr_args &args, uint32_t group, gr_type type, uint64_t bits) {
        const gr_factor factor = gr_factor_of(type, bits);
        add_term(args, 0, group, gr_term_of_factor(factor, {0, 0, args.recipe.sum[0].lowest}));
        if constexpr (TYPE == GR_TYPES) {
            if (!args.recipe.traits.squares)
                return;
            const gr_term_pair square = gr_terms_of_product(factor, factor, args.recipe.sum[1]);
            add_term(args, 1, group, square.term[0]);
            add_term(args, 2, group, square.term[1]);
        }
    }

    GR_METHOD void add(const gr_args &args, uint32_t group, uint64_t bits) {
        const gr_type type = TYPE == GR_TYPES ? args.recipe.x_type : TYPE;
        if (KIND == GR_SLOT_COUNT || (KIND != GR_SLOT_EXTREME && counts))
            cache.count(group);
        if constexpr (KIND == GR_SLOT_EXTREME)
            cache.select(group, gr_extreme_of_element(&args.recipe, bits));
        else if constexpr (KIND == GR_SLOT_BINS)
            add_digit(args, group,
                      gr_digit_of_float(&args.groups, gr_narrow_value(type, (uint32_t)bits)));
        else if constexpr (KIND == GR_SLOT_STATE)
            add_to_state(args, group, type, bits);
    }

    // Adds a finite float of the kernel's own type, without counting it.
    GR_METHOD void add_finite(const gr_args &args, uint32_t group, uint64_t bits) {
        if constexpr (KIND == GR_SLOT_BINS) {
            add_digit(args, group, gr_digit_of_finite(&args.groups, (uint32_t)bits));
        } else {
            const gr_long_digit digit = gr_long_digit_of_finite(bits);
            limbs[0].add(args, cache, digit.word, group, digit.value);
        }
    }

    // The whole block must call it.
    GR_METHOD void end(const gr_args &args) const {
        if constexpr (KIND == GR_SLOT_BINS)
            bin.end(cache);
        if constexpr (KIND == GR_SLOT_STATE)
            for (const auto &run : limbs)
                run.end(cache);
        cache.flush();
        if (KIND != GR_SLOT_BINS || !args.groups.table.words_in_use)
            return;
        uint32_t of_warp = words;
        for (uint32_t distance = 1; distance < GR_WARP; distance *= 2)
            of_warp |= shuffle_xor(of_warp, distance);
        if (thread_index() % GR_WARP == 0)
            atomic_or(args.groups.table.words_in_use, of_warp);
    }
};

GR_NOINLINE void report_label(const gr_args &args, uint32_t position) {
    uint64_t complement =
        ~((uintptr_t)address_of(args, GR_POSITIONS, 0, position) + args.slab.first_rank);
    const gr_table &table = args.groups.table;
    if (complement <= (uint64_t)load_fresh(reinterpret_cast<int64_t *>(table.fault)))
        return;
    atomic_max(table.fault, complement);
    if (table.flag)
        *table.flag = 1;
}
