// Adds the elements of a scatter to its table of slots (reducers/scatter.h).
#pragma once

#include "device/scatter/fixed_sums.cuh"

constexpr int ITEMS = GR_SCATTER_ITEMS;

// Adds terms to one sum of their slots, and returns the levels that they reached. A level's atomics
// are all under way together. Beside a NaN or an infinity every loss is NaN, and so goes nowhere.
template <bool HAS_TAIL, int COUNT>
GR_INLINE uint32_t add_to_slots(const gr_scatter_args &args, int sum, const uint32_t (&slot)[COUNT],
                                gr_enclosure (&term)[COUNT]) {
    double *heads = plane_of(args, sum * GR_SLOT_LEVELS);
    double before[COUNT];
    uint32_t levels = 0;
    GR_UNROLL
    for (int i = 0; i < COUNT; i++)
        before[i] = term[i].head != 0 ? atomic_add(heads + slot[i], term[i].head) : 0;
    GR_UNROLL
    for (int i = 0; i < COUNT; i++) {
        const double lost = gr_two_sum64(before[i], term[i].head).low;
        const gr_pair64 rest = HAS_TAIL ? gr_two_sum64(lost, term[i].tail) : gr_pair64{lost, 0};
        const bool has_rest = fabs(rest.high) > 0;
        term[i].tail = has_rest ? rest.high : 0;
        if (HAS_TAIL && has_rest)
            term[i].error_bound += fabs(rest.low);
        before[i] = has_rest ? atomic_add(heads + args.plane + slot[i], rest.high) : 0;
        levels |= has_rest << GR_TAIL | (term[i].error_bound != 0) << GR_ERROR_BOUND;
    }
    if (levels == 0)
        return 0;
    GR_UNROLL
    for (int i = 0; i < COUNT; i++) {
        const double lost = term[i].error_bound + fabs(gr_two_sum64(before[i], term[i].tail).low);
        if (lost > 0)
            atomic_add(heads + 2 * (size_t)args.plane + slot[i], lost);
        levels |= (lost > 0) << GR_ERROR_BOUND;
    }
    return levels;
}

GR_INLINE void count_in_slot(const gr_scatter_args &args, uint32_t slot, int64_t count) {
    atomic_add(reinterpret_cast<int64_t *>(plane_of(args, args.format.words - 1)) + slot, count);
}

// Each thread offers one element, from its own share of the block's.
template <bool HAS_PRODUCTS, class Loader>
GR_INLINE void take_sample(const gr_scatter_args &args, const FixedSums &sums, Range range) {
    const uint32_t jitter = (thread_index() * 0x9E3779B1U) >> 10;
    const uint32_t at = multiply_high(thread_index() << 22 | jitter, range.end - range.begin);
    Elements<1, Loader> sample(args, range.begin + at, 0, range.end);
    sample.template load_factors<HAS_PRODUCTS>(args.reduction);
    sample.apply_masks(args.reduction);
    if (!HAS_PRODUCTS || args.format.has_factors)
        sums.offer_sample(0, sample.template term<false>(args, 0).head);
    if (HAS_PRODUCTS)
        sums.offer_sample(args.format.sums - 1, sample.template term<true>(args, 0).head);
    sync_block();
}

template <bool IS_PRODUCT, class Loader>
GR_INLINE uint32_t add_terms(const gr_scatter_args &args, const FixedSums &sums,
                             const Elements<ITEMS, Loader> &elements,
                             const uint32_t (&entry)[ITEMS]) {
    constexpr bool HAS_TAIL = IS_PRODUCT && !IS_NARROW<Loader>;
    const int sum = IS_PRODUCT ? args.format.sums - 1 : 0;
    gr_enclosure term[ITEMS];
    bool leaves_some = false;
    GR_UNROLL
    for (int i = 0; i < ITEMS; i++) {
        term[i] = elements.template term<IS_PRODUCT>(args, i);
        if (entry[i] != FixedSums::NO_ENTRY)
            term[i] = sums.add<HAS_TAIL>(sum, entry[i], term[i]);
        leaves_some |= term[i].head != 0 || term[i].error_bound != 0;
        sync_warp();
    }
    return leaves_some ? add_to_slots<HAS_TAIL>(args, sum, elements.slot, term) : 0;
}

GR_INLINE uint32_t flush(const gr_scatter_args &args, const FixedSums &sums) {
    uint32_t levels = 0;
    for (uint32_t entry = thread_index(); entry < args.entries; entry += GR_WIDE_BLOCK) {
        const uint32_t slot[1] = {sums.slot_of(entry)};
        if (slot[0] == NO_SLOT)
            continue;
        if (const int64_t count = args.format.counts ? sums.count_of(entry) : 0)
            count_in_slot(args, slot[0], count);
        GR_NO_UNROLL
        for (int sum = 0; sum < args.format.sums; sum++) {
            gr_enclosure term[1] = {sums.sum_of(sum, entry)};
            levels |= add_to_slots<true>(args, sum, slot, term);
        }
        if (!args.holds_all)
            sums.free_entry(entry);
    }
    return levels;
}

// The whole block must call it.
GR_INLINE void report(const gr_scatter_args &args, uint32_t levels, bool has_bad_label) {
    const gr_groups &groups = args.reduction.groups;
    const uint32_t tails = any_in_block(levels >> GR_TAIL & 1);
    const uint32_t bounds = any_in_block(levels >> GR_ERROR_BOUND & 1);
    const bool raises = any_in_block(has_bad_label && groups.spec.raises);
    if (thread_index() != 0)
        return;
    atomic_or(&args.progress->levels_in_use, tails << GR_TAIL | bounds << GR_ERROR_BOUND);
    if (raises && atomic_or(&args.progress->has_bad_label, 1) == 0 && !args.checks_early)
        *groups.table.flag = 1;
}

// A warp's lanes diverge at the fixed sums, so all of them take every turn of the loop.
template <bool HAS_PRODUCTS, class Loader>
GR_INLINE uint32_t add_stretch(const gr_scatter_args &args, const FixedSums &sums, Range stretch,
                               bool &has_bad_label) {
    uint32_t levels = 0;
    GR_NO_UNROLL
    for (uint32_t start = stretch.begin; start < stretch.end; start += ITEMS * GR_WIDE_BLOCK) {
        Elements<ITEMS, Loader> elements(args, start + thread_index(), GR_WIDE_BLOCK, stretch.end);
        elements.template load_factors<HAS_PRODUCTS>(args.reduction);
        has_bad_label |= elements.find_slots(args);
        elements.apply_masks(args.reduction);
        uint32_t entry[ITEMS];
        GR_UNROLL
        for (int i = 0; i < ITEMS; i++) {
            const uint32_t slot = elements.slot[i];
            entry[i] = slot == NO_SLOT ? FixedSums::NO_ENTRY : sums.find(slot);
            if (args.format.counts && entry[i] != FixedSums::NO_ENTRY)
                sums.count(entry[i]);
            else if (args.format.counts && slot != NO_SLOT)
                count_in_slot(args, slot, 1);
            sync_warp();
        }
        if (!HAS_PRODUCTS || args.format.has_factors)
            levels |= add_terms<false>(args, sums, elements, entry);
        if constexpr (HAS_PRODUCTS)
            levels |= add_terms<true>(args, sums, elements, entry);
    }
    return levels;
}

// Which groups are popular may change along the labels, as it does if they are sorted. So a block
// that cannot hold all slots frees its entries after each stretch.
template <bool HAS_PRODUCTS, class Loader>
GR_INLINE void scatter(const gr_scatter_args &args) {
    const uint32_t begin = tile_index() * args.block_elements;
    const uint32_t end = begin + least(args.block_elements, args.elements - begin);
    const uint32_t length = args.holds_all ? args.block_elements : 12 * ITEMS * GR_WIDE_BLOCK;
    const FixedSums sums(args);
    take_sample<HAS_PRODUCTS, Loader>(args, sums, {begin, end});
    wait_for_earlier_kernel();
    let_next_kernel_start();
    uint32_t levels = 0;
    bool has_bad_label = false;
    GR_NO_UNROLL
    for (uint32_t start = begin; start < end; start += length) {
        levels |= add_stretch<HAS_PRODUCTS, Loader>(args, sums, {start, least(start + length, end)},
                                                    has_bad_label);
        sync_block();
        levels |= flush(args, sums);
        sync_block();
    }
    report(args, levels, has_bad_label);
}
