// The walk for grouped reductions. A block takes a tile of neighbouring outputs (lanes), and its
// layers of lanes take turns down one stretch of the labelled axis.
#include "acc/slots.h"
#include "device/batch.cuh"
#include "device/cache.cuh"

// The types of a kernel's operands. GR_TYPES leaves one to the generic loader.
template <class Word, gr_type VALUE, gr_type LABEL, bool HAS_VALUES, int AT_ONCE>
struct Labelled : Inputs<Word, HAS_VALUES, LABEL == GR_TYPES> {
    static constexpr int ITEMS = AT_ONCE;

    GR_INLINE gr_type value_type(const gr_args &args) {
        return VALUE == GR_TYPES ? args.recipe.x_type : VALUE;
    }

    GR_INLINE uint64_t row_of(const gr_args &args, Element<Word> element, bool *stray) {
        if constexpr (LABEL != GR_TYPES)
            return gr_row_of_label(&args.groups, LABEL >= GR_FLOAT16, LABEL,
                                   HAS_VALUES ? element.y : element.x, stray);
        else
            return gr_row_of_label(&args.groups, args.groups.edges.bits != nullptr,
                                   args.groups.label_type,
                                   args.operand[GR_Y].data ? element.y : element.x, stray);
    }
};

GR_OUTLINE void report_stray(const gr_args &args, uint32_t position) {
    uint64_t complement = ~((uintptr_t)address_of(args, GR_INDEX, 0, position) + args.first_rank);
    if (complement > (uint64_t)load_fresh(reinterpret_cast<int64_t *>(args.groups.fault)))
        atomic_max(args.groups.fault, complement);
}

GR_INLINE void add_term(const Cache<GR_SLOT_STATE> &cache, uint32_t row, gr_term term) {
    GR_NO_UNROLL
    for (int i = 0; i < GR_TERM_DIGITS; i++) {
        cache.add(term.word + i, row, term.digit[0]);
        term.digit[0] = term.digit[1];
        term.digit[1] = term.digit[2];
    }
}

// An element that is not kept adds zeros, since the warp must stay together.
template <gr_slot_kind KIND>
GR_INLINE void add_element(const gr_args &args, const Cache<KIND> &cache, uint32_t row,
                           gr_type type, uint64_t bits, bool keep) {
    if constexpr (KIND == GR_SLOT_COUNT) {
        cache.add(0, row, keep);
    } else if constexpr (KIND == GR_SLOT_EXTREME) {
        cache.add(0, row, keep ? (int64_t)gr_extreme_of_element(&args.recipe, bits) : 0);
    } else if constexpr (KIND == GR_SLOT_BINS) {
        gr_digit digit =
            gr_digit_of_float(&args.groups, gr_narrow_value(type, keep ? (uint32_t)bits : 0));
        cache.add(digit.word, row, digit.value);
    } else {
        const gr_factor factor = gr_factor_of(type, keep ? bits : 0);
        add_term(cache, row, gr_term_of_factor(factor, gr_first_section(&args.recipe)));
        if (gr_has_two_sums(&args.recipe)) {
            gr_deposit square =
                gr_deposit_of_product(factor, factor, gr_second_section(&args.recipe));
            add_term(cache, row, square.term[0]);
            add_term(cache, row, square.term[1]);
        }
    }
}

template <gr_slot_kind KIND, class In>
GR_INLINE void walk_groups(const gr_args &args) {
    const gr_groups &groups = args.groups;
    const uint32_t lane = thread_index() & (args.lanes.value - 1);
    const uint32_t layer = thread_index() >> args.lanes.shift;
    const uint32_t output = tile_index() * args.tile_outputs + lane;
    const bool exists = output < args.kept.size;
    Origins<1> origins = {{exists ? output : 0}, {0}};
    origins.place(args);
    char *slots = origin_of(args, GR_OUT, origins.output[0]);
    const bool counts = !groups.shares_counts || (char *)groups.table == slots;
    const bool any_counts = KIND >= GR_SLOT_BINS && groups.counts && vote(counts) != 0;
    const Cache<KIND> cache(args, lane, reinterpret_cast<int64_t *>(slots));

    const Range range = range_of_block(args);
    GR_NO_UNROLL
    for (uint32_t at = range.begin; at < range.end; at += In::ITEMS * args.team) {
        Scattered<In::ITEMS, 1> items = {origins, {}};
        Batch<In, 1, In::ITEMS> batch;
        GR_UNROLL
        for (int i = 0; i < In::ITEMS; i++) {
            items.position[i] = least(at + layer + i * args.team, range.end - 1);
            batch.keep_elements(i, exists && at + layer + i * args.team < range.end);
        }
        batch.load(args, items);
        uint32_t strays = 0;
        batch.template for_each<false>([&](int i, auto element) {
            bool stray = false;
            const uint64_t row = In::row_of(args, element, &stray);
            strays |= (uint32_t)(stray && element.keep) << i;
            const bool keep = element.keep && row < groups.window;
            add_element(args, cache, (uint32_t)row, In::value_type(args), element.x, keep);
            if (any_counts)
                cache.add(GR_COUNT_WORD, (uint32_t)row, keep && counts);
        });
        for (uint32_t i = 0; groups.raises && strays >> i != 0; i++)
            if (strays >> i & 1)
                report_stray(args, at + layer + i * args.team);
    }
    cache.flush();
}

#define GROUP_KERNEL(name, KIND, ...)                                                              \
    GR_KERNEL(gr_group_##name, 4) {                                                                \
        walk_groups<KIND, Labelled<__VA_ARGS__>>(args);                                            \
    }

GROUP_KERNEL(counts_any, GR_SLOT_COUNT, uint64_t, GR_TYPES, GR_TYPES, true, 4)
GROUP_KERNEL(extremes_any, GR_SLOT_EXTREME, uint64_t, GR_TYPES, GR_TYPES, true, 4)
GROUP_KERNEL(bins_any, GR_SLOT_BINS, uint64_t, GR_TYPES, GR_TYPES, true, 4)
GROUP_KERNEL(states_any, GR_SLOT_STATE, uint64_t, GR_TYPES, GR_TYPES, true, 4)
GROUP_KERNEL(counts_int32, GR_SLOT_COUNT, uint32_t, GR_INT32, GR_INT32, false, 12)
GROUP_KERNEL(counts_int64, GR_SLOT_COUNT, uint64_t, GR_INT64, GR_INT64, false, 8)
GROUP_KERNEL(counts_float32, GR_SLOT_COUNT, uint32_t, GR_FLOAT32, GR_FLOAT32, false, 12)
GROUP_KERNEL(bins_float32, GR_SLOT_BINS, uint32_t, GR_FLOAT32, GR_INT32, true, 8)

// These have one thread for each slot, which is GR_X. With counts shared, GR_Y has them.
GR_INLINE int64_t *slot_of_thread(const gr_args &args, uint32_t *output) {
    *output = tile_index() * GR_BLOCK + thread_index();
    return *output < args.kept.size ? (int64_t *)origin_of(args, GR_X, *output) : nullptr;
}

GR_KERNEL(gr_round_groups, 4) {
    uint32_t output = 0;
    int64_t *slot = slot_of_thread(args, &output);
    if (!slot)
        return;
    const int64_t *counter =
        args.groups.shares_counts ? (int64_t *)origin_of(args, GR_Y, output) : slot;
    if (counter != slot)
        slot[GR_COUNT_WORD] = counter[GR_COUNT_WORD];
    store_element(origin_of(args, GR_OUT, output), args.operand[GR_OUT].size,
                  gr_round_slot(&args.recipe, &args.groups, slot));
}

GR_KERNEL(gr_round_densities, 2) {
    uint32_t output = 0;
    if (const int64_t *slot = slot_of_thread(args, &output))
        store_element(origin_of(args, GR_OUT, output), args.operand[GR_OUT].size,
                      gr_round_density(&args.recipe, &args.groups, slot,
                                       (intptr_t)origin_of(args, GR_INDEX, output)));
}

GR_KERNEL(gr_carry_groups, 4) {
    uint32_t output = 0;
    if (int64_t *slot = slot_of_thread(args, &output))
        gr_carry_state(&args.recipe, slot, args.groups.word_stride);
}
