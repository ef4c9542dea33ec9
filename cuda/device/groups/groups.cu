// This is the walk for grouped reductions. A block takes a tile of neighbouring outputs (lanes),
// and its layers of lanes take turns down one stretch of the labelled axis.
#include "device/groups/adder.cuh"
#include "device/load/loader.cuh"

template <gr_type TYPE>
struct BitsOf {
    using Word = uint64_t;
};

template <>
struct BitsOf<GR_INT32> {
    using Word = uint32_t;
};

template <>
struct BitsOf<GR_FLOAT32> : BitsOf<GR_INT32> {};

template <gr_type TYPE>
using LoaderOf = ArrayLoader<typename BitsOf<TYPE>::Word, GR_NO_OPERAND, TYPE == GR_TYPES>;

template <gr_type LABEL>
GR_INLINE uint64_t group_of(const gr_groups &groups, uint64_t bits, bool *out_of_range) {
    if constexpr (LABEL == GR_INT32) { // of fewer than 2^31 groups
        *out_of_range = (uint32_t)bits >= (uint32_t)groups.spec.size;
        return (uint32_t)bits - (uint32_t)groups.table.first;
    } else if constexpr (LABEL == GR_TYPES) {
        return gr_group_of_label(&groups, gr_has_edges(&groups.spec.edges), groups.spec.label_type,
                                 bits, out_of_range);
    } else {
        return gr_group_of_label(&groups, gr_is_real(LABEL), LABEL, bits, out_of_range);
    }
}

// Finds the group of a label, and returns whether that takes no closer look. What is in no bin goes
// to the cache's spare cell.
template <gr_type LABEL, bool BY_EDGES>
GR_INLINE bool find_plain_group(const gr_groups &groups, uint64_t bits, uint32_t &group) {
    if constexpr (!gr_is_real(LABEL)) {
        group = (uint32_t)bits;
        return bits < groups.table.window;
    } else if constexpr (BY_EDGES) {
        const int32_t bin = gr_bin_by_nearest_edge(&groups.spec.edges, groups.spec.size,
                                                   gr_real_value(LABEL, bits));
        group = least((uint32_t)bin, groups.table.window);
        return true;
    } else {
        const uint64_t guess = gr_guess_bin(&groups.spec.edges, gr_real_value(LABEL, bits));
        group = guess >> 32 == 0 ? least((uint32_t)guess >> GR_GUESS_BITS, groups.table.window)
                                 : groups.table.window;
        return gr_guess_is_clear(&groups.spec.edges, guess);
    }
}

// Adds the usual batch: in the whole warp it is full and unmasked, its labels plain, its values
// finite. Any other is left untouched, and false is returned.
template <gr_type LABEL, int ITEMS, bool BY_EDGES, class Cache, gr_type VALUE>
GR_INLINE bool add_plain_batch(const gr_args &args, Adder<Cache, VALUE> &adder, Strided<true> items,
                               bool exists) {
    constexpr bool ONLY_LABELS = Cache::KIND == GR_SLOT_COUNT;
    Batch<typename BitsOf<VALUE>::Word, 1, ITEMS> values;
    Batch<typename BitsOf<LABEL>::Word, 1, ITEMS> labels;
    LoaderOf<VALUE>::load_unmasked(args, items, values);
    if constexpr (!ONLY_LABELS)
        LoaderOf<LABEL>::load_labels(args, items, labels);
    uint32_t group[ITEMS];
    bool plain = true;
    values.for_all([&](int i, auto element) {
        plain &= find_plain_group<LABEL, BY_EDGES>(
            args.groups, ONLY_LABELS ? element.x : labels.x[i][0], group[i]);
        if constexpr (!ONLY_LABELS)
            plain &= fabs(real_of<VALUE>(element.x)) < INFINITY;
    });
    if (!all_in_warp(plain))
        return false;
    if (exists && (ONLY_LABELS || adder.counts))
        values.for_all([&](int i, auto) { adder.cache.count(group[i]); });
    if constexpr (!ONLY_LABELS)
        values.for_all([&](int i, auto element) {
            sync_warp();
            if (exists)
                adder.add_finite(args, group[i], element.x);
        });
    return true;
}

// Adds any batch: the items from `position` on that lie less than `room` further.
template <gr_type LABEL, int ITEMS, class Cache, gr_type VALUE, class Items>
GR_INLINE void add_batch(const gr_args &args, Adder<Cache, VALUE> &adder, const Items &items,
                         uint32_t position, uint32_t room) {
    Batch<typename BitsOf<VALUE>::Word, 1, ITEMS> values;
    Batch<typename BitsOf<LABEL>::Word, 1, ITEMS> labels;
    values.keep_within(args.grid.threads_per_output, room);
    labels.keep_within(args.grid.threads_per_output, room);
    LoaderOf<LABEL>::load_labels(args, items, labels);
    LoaderOf<VALUE>::load(args, items, values);
    values.template for_each<false>([&](int i, auto element) {
        sync_warp();
        if (!element.keep)
            return;
        bool out_of_range = false;
        const uint64_t group = group_of<LABEL>(args.groups, labels.x[i][0], &out_of_range);
        if (group < args.groups.table.window)
            adder.add(args, (uint32_t)group, element.x);
        else if (!gr_is_real(LABEL) && out_of_range && args.groups.spec.raises)
            report_label(args, position + i * args.grid.threads_per_output);
    });
}

// A warp's lanes diverge at the cache, and would stay apart if they did not meet before each
// element. So all of them take every turn of these loops.
//
// With types of its own, a kernel takes only slabs that have one reduced dimension.
template <class Cache, gr_type VALUE, gr_type LABEL, int ITEMS>
GR_INLINE void walk_groups(const gr_args &args) {
    let_next_kernel_start();
    const gr_groups &groups = args.groups;
    const uint32_t output =
        tile_index() * args.grid.tile_outputs + (thread_index() & (args.grid.lanes.value - 1));
    const Origin origin = origin_for(args, least(output, args.slab.kept.size - 1));
    int64_t *slots = reinterpret_cast<int64_t *>(origin_of(args, GR_OUT, origin.output));
    Adder<Cache, VALUE> adder = {{args, slots},
                                 groups.slot.counts &&
                                     (!groups.table.shares_counts || slots == groups.table.start)};

    const bool exists = output < args.slab.kept.size;
    const Range range = range_of_block(args);
    const uint32_t layer = thread_index() >> args.grid.lanes.shift;
    constexpr int AT_ONCE = LABEL == GR_TYPES ? ITEMS : ITEMS / 2; // of a batch that is not plain
    GR_NO_UNROLL
    for (uint32_t start = range.begin; start < range.end;
         start += ITEMS * args.grid.threads_per_output) {
        const uint32_t stop = start + ITEMS * args.grid.threads_per_output;
        const bool is_whole =
            LABEL != GR_TYPES && args.cache.has_plain_batches && stop <= range.end;
        if constexpr (LABEL != GR_TYPES)
            if (is_whole &&
                add_plain_batch<LABEL, ITEMS, false>(
                    args, adder, {origin, start + layer, args.grid.threads_per_output}, exists))
                continue;
        GR_NO_UNROLL
        for (uint32_t part = start; part < least(stop, range.end);
             part += AT_ONCE * args.grid.threads_per_output) {
            const uint32_t at = part + layer;
            if constexpr (gr_is_real(LABEL) && Cache::HOLDS_ALL)
                if (is_whole && gr_guesses_are_near(&groups.spec.edges) &&
                    add_plain_batch<LABEL, AT_ONCE, true>(
                        args, adder, {origin, at, args.grid.threads_per_output}, exists))
                    continue;
            const uint32_t room = exists && at < range.end ? range.end - at : 0;
            if constexpr (LABEL == GR_TYPES)
                add_batch<LABEL, AT_ONCE>(
                    args, adder,
                    Scattered<AT_ONCE>(origin, at, args.grid.threads_per_output, range.end), at,
                    room);
            else
                add_batch<LABEL, AT_ONCE>(args, adder,
                                          Strided<false>{origin, at, args.grid.threads_per_output},
                                          at, room);
        }
    }
    adder.end(args);
}

#define GROUP_KERNEL(name, blocks, KIND, ...)                                                      \
    GR_KERNEL(gr_group_##name, blocks) {                                                           \
        if (args.cache.holds_all)                                                                  \
            walk_groups<Cache<KIND, true>, __VA_ARGS__>(args);                                     \
        else                                                                                       \
            walk_groups<Cache<KIND, false>, __VA_ARGS__>(args);                                    \
    }

GROUP_KERNEL(counts_any, 4, GR_SLOT_COUNT, GR_TYPES, GR_TYPES, 4)
GROUP_KERNEL(extremes_any, 4, GR_SLOT_EXTREME, GR_TYPES, GR_TYPES, 4)
GROUP_KERNEL(bins_any, 4, GR_SLOT_BINS, GR_TYPES, GR_TYPES, 4)
GROUP_KERNEL(states_any, 3, GR_SLOT_STATE, GR_TYPES, GR_TYPES, 2)
GROUP_KERNEL(counts_32bit, 4, GR_SLOT_COUNT, GR_INT32, GR_INT32, 16)
GROUP_KERNEL(counts_64bit, 4, GR_SLOT_COUNT, GR_INT64, GR_INT64, 8)
GROUP_KERNEL(counts_float32, 4, GR_SLOT_COUNT, GR_FLOAT32, GR_FLOAT32, 16)
GROUP_KERNEL(counts_float64, 4, GR_SLOT_COUNT, GR_FLOAT64, GR_FLOAT64, 8)
GROUP_KERNEL(bins_32bit, 4, GR_SLOT_BINS, GR_FLOAT32, GR_INT32, 8)
GROUP_KERNEL(bins_64bit, 4, GR_SLOT_BINS, GR_FLOAT32, GR_INT64, 6)
GROUP_KERNEL(states_32bit, 4, GR_SLOT_STATE, GR_FLOAT64, GR_INT32, 6)
GROUP_KERNEL(states_64bit, 4, GR_SLOT_STATE, GR_FLOAT64, GR_INT64, 4)

// These have one thread for each slot, which is GR_VALUES.
GR_INLINE int64_t *slot_of_thread(const gr_args &args, uint32_t *output) {
    *output = output_of_thread();
    return *output < args.slab.kept.size ? (int64_t *)origin_of(args, GR_VALUES, *output) : nullptr;
}

GR_KERNEL(gr_round_groups, 4) {
    uint32_t output = 0;
    int64_t *slot = slot_of_thread(args, &output);
    wait_for_earlier_kernel();
    if (!slot || (args.groups.spec.raises && *args.groups.table.fault != 0))
        return;
    // Shared counts are in the first output's slot of the same group.
    const gr_table &table = args.groups.table;
    const uint32_t past_first =
        table.shares_counts ? (uint32_t)(slot - table.start) % table.group_stride : 0;
    if (past_first != 0)
        slot[GR_COUNT_WORD] = (slot - past_first)[GR_COUNT_WORD];
    char *out = origin_of(args, GR_OUT, output);
    if (args.ending == GR_TO_STATES)
        gr_state_of_slot(&args.recipe, &args.groups, slot, reinterpret_cast<int64_t *>(out));
    else
        store_element(out, args.slab.operand[GR_OUT].size,
                      gr_round_slot(&args.recipe, &args.groups, slot, initial_at(args, out)));
}

GR_KERNEL(gr_round_densities, 2) {
    uint32_t output = 0;
    if (const int64_t *slot = slot_of_thread(args, &output))
        store_element(origin_of(args, GR_OUT, output), args.slab.operand[GR_OUT].size,
                      gr_round_density(&args.recipe, &args.groups, slot,
                                       (intptr_t)origin_of(args, GR_POSITIONS, output)));
}

GR_KERNEL(gr_carry_groups, 4) {
    uint32_t output = 0;
    if (int64_t *slot = slot_of_thread(args, &output))
        gr_carry_slot(&args.recipe, slot, args.groups.table.word_stride);
}

GR_KERNEL(gr_write_edges, 4) {
    const uint32_t output = output_of_thread();
    const gr_grouping &bins = args.groups.spec;
    if (output < args.slab.kept.size)
        store_element(origin_of(args, GR_OUT, output), args.slab.operand[GR_OUT].size,
                      gr_bits_of_spaced_edge(&bins.edges.spacing, bins.size,
                                             (intptr_t)origin_of(args, GR_POSITIONS, output)));
}
