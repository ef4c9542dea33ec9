// These are the last two steps of sorting labels (engine/sort.c). The first, counting them, is an
// ordinary table of groups.
#include "device/load/loader.cuh"

// Returns the sum of the values of the threads before this one, and adds all of them to `total`.
// The whole block must call it.
GR_INLINE uint32_t sum_of_earlier_threads(uint32_t value, uint32_t &total) {
    constexpr uint32_t WARPS = GR_BLOCK / GR_WARP;
    GR_SHARED uint32_t of_warp[WARPS];
    // In each round, the upper half of a set of lanes adds what the lower half has in all.
    uint32_t earlier = 0;
    for (uint32_t distance = 1; distance < GR_WARP; distance *= 2) {
        const uint32_t other = shuffle_xor(value, distance);
        earlier += thread_index() & distance ? other : 0;
        value += other;
    }
    sync_block();
    if (thread_index() % GR_WARP == 0)
        of_warp[thread_index() / GR_WARP] = value;
    sync_block();
    for (uint32_t warp = 0; warp < WARPS; warp++) {
        earlier += warp < thread_index() / GR_WARP ? of_warp[warp] : 0;
        total += of_warp[warp];
    }
    return earlier;
}

GR_INLINE Range range_of_counts(const gr_count_scan_args &args) {
    const uint32_t begin = tile_index() * args.range;
    return {begin, least(begin + args.range, args.size)};
}

// No block may wait for another, so the sum of each block's range is found by a kernel of its own.
GR_KERNEL_OF(gr_count_scan_args, gr_sum_counts, 4) {
    let_next_kernel_start();
    wait_for_earlier_kernel();
    const Range range = range_of_counts(args);
    uint32_t thread_sum = 0;
    for (uint32_t i = range.begin + thread_index(); i < range.end; i += GR_BLOCK)
        thread_sum += (uint32_t)args.counts[i];
    uint32_t total = 0;
    sum_of_earlier_threads(thread_sum, total);
    if (thread_index() == 0)
        args.sums[tile_index()] = total;
}

GR_KERNEL_OF(gr_count_scan_args, gr_scan_counts, 4) {
    constexpr uint32_t EACH = GR_SCANNED_COUNTS / GR_BLOCK;
    // Memory is read and written by neighbours, but a thread sums a run. The padding spreads those
    // runs over the banks.
    GR_SHARED uint32_t tile[GR_SCANNED_COUNTS + GR_SCANNED_COUNTS / GR_WARP];
    const auto place = [](uint32_t i) { return i + i / GR_WARP; };
    let_next_kernel_start();
    wait_for_earlier_kernel();
    uint32_t thread_sum = 0;
    for (uint32_t block = thread_index(); block < tile_index(); block += GR_BLOCK)
        thread_sum += args.sums[block];
    uint32_t total = 0;
    sum_of_earlier_threads(thread_sum, total);

    const Range range = range_of_counts(args);
    for (uint32_t start = range.begin; start < range.end; start += GR_SCANNED_COUNTS) {
        GR_UNROLL
        for (uint32_t turn = 0, i = thread_index(); turn < EACH; turn++, i += GR_BLOCK)
            tile[place(i)] = start + i < range.end ? (uint32_t)args.counts[start + i] : 0;
        sync_block();
        uint32_t *run = tile + place(thread_index() * EACH);
        thread_sum = 0;
        for (uint32_t i = 0; i < EACH; i++)
            thread_sum += run[i];
        uint32_t sum = total;
        sum += sum_of_earlier_threads(thread_sum, total);
        for (uint32_t i = 0; i < EACH; i++) {
            const uint32_t count = run[i];
            run[i] = sum;
            sum += count;
        }
        sync_block();
        GR_UNROLL
        for (uint32_t turn = 0, i = thread_index(); turn < EACH; turn++, i += GR_BLOCK)
            if (start + i < range.end)
                args.counts[start + i] = tile[place(i)];
    }
}

GR_INLINE uint32_t take_places(const gr_table &table, uint32_t group, uint32_t count) {
    return (uint32_t)atomic_fetch_add(reinterpret_cast<uint64_t *>(table.start) + group, count);
}

// A label may have changed since it was counted, so the list may be full.
GR_INLINE void put_member(const gr_args &args, uint32_t place, uint32_t label) {
    if (place < args.groups.table.member_room)
        args.groups.table.members[place] =
            (int32_t)((uintptr_t)address_of(args, GR_POSITIONS, 0, label) + args.slab.first_rank);
}

// Atomics on one address take turns, so a block asks only once for the places of each popular
// group. The first group to want an entry in shared memory gets it, and counts its labels there.
// Any other asks for one place at a time.
GR_KERNEL(gr_place_members, 4) {
    constexpr int AT_ONCE = GR_LABELS_AT_ONCE;
    constexpr uint32_t NONE = ~0U;
    using Loader = ArrayLoader<uint64_t, GR_NO_OPERAND, true>;
    const gr_table &table = args.groups.table;
    const uint32_t length = args.grid.split_length; // the block's labels, a power of two
    const uint32_t entries = least(table.window, length);
    uint32_t *owner = shared_array<uint32_t>();
    uint32_t *count = owner + length;
    uint32_t *ticket = count + length; // of each label: its entry, and its number within that
    let_next_kernel_start();
    for (uint32_t entry = thread_index(); entry < entries; entry += GR_BLOCK) {
        owner[entry] = NONE;
        count[entry] = 0;
    }
    sync_block();
    wait_for_earlier_kernel();

    const Origin origin = origin_for(args, 0);
    const uint32_t first = tile_index() * length;
    const uint32_t end = args.slab.reduced.size;
    GR_NO_UNROLL
    for (uint32_t at = first + thread_index(); at < first + length; at += AT_ONCE * GR_BLOCK) {
        Batch<uint64_t, 1, AT_ONCE> labels;
        labels.keep_within(GR_BLOCK, at < end ? end - at : 0);
        Loader::load(args, Scattered<AT_ONCE>(origin, at, GR_BLOCK, end), labels);
        uint32_t alone[AT_ONCE]; // the group of a label that has no entry, and then its place
        labels.template for_each<false>([&](int i, Element<uint64_t> label) {
            bool out_of_range = false;
            const uint64_t group =
                gr_group_of_label(&args.groups, gr_has_edges(&args.groups.spec.edges),
                                  args.groups.spec.label_type, label.x, &out_of_range);
            const bool counts = label.keep && group < table.window;
            const uint32_t entry = counts ? (uint32_t)group & (length - 1) : 0;
            uint32_t holder = load_shared(&owner[entry]);
            if (counts && holder == NONE)
                holder = atomic_compare_exchange(&owner[entry], NONE, (uint32_t)group);
            const bool has_entry = counts && (holder == NONE || holder == group);
            ticket[at - first + i * GR_BLOCK] =
                has_entry ? entry << 16 | atomic_add(&count[entry], 1U) : NONE;
            alone[i] = counts && !has_entry ? (uint32_t)group : NONE;
        });
        GR_UNROLL
        for (uint32_t &slot : alone)
            slot = slot == NONE ? NONE : take_places(table, slot, 1);
        GR_UNROLL
        for (int i = 0; i < AT_ONCE; i++)
            put_member(args, alone[i], at + i * GR_BLOCK);
    }
    sync_block();
    GR_NO_UNROLL
    for (uint32_t start = thread_index(); start < entries; start += AT_ONCE * GR_BLOCK) {
        uint32_t taken[AT_ONCE];
        GR_UNROLL
        for (uint32_t i = 0, entry = start; i < AT_ONCE; i++, entry += GR_BLOCK)
            taken[i] = entry < entries && count[entry] != 0
                           ? take_places(table, owner[entry], count[entry])
                           : 0;
        GR_UNROLL
        for (int i = 0; i < AT_ONCE; i++)
            count[start + i * GR_BLOCK] = taken[i];
    }
    sync_block();
    GR_NO_UNROLL
    for (uint32_t i = thread_index(); i < length; i += GR_BLOCK)
        if (ticket[i] != NONE)
            put_member(args, count[ticket[i] >> 16] + (ticket[i] & 0xFFFF), first + i);
}
