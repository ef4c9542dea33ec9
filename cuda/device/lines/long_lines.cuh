// Among many groups, the host cannot know which are too long for one block. The block that meets
// such a line lists it, and one more launch shares all listed lines among all blocks. That launch
// makes every pass, so it costs little when the list is empty.
#pragma once

#include "device/lines/radix.cuh"

constexpr uint32_t NOT_LISTED = UINT32_MAX;

// Calls visit(output) for the first of each `lines` outputs. Of groups, it takes only those longer
// than `held`. They may be few or all, so the blocks take turns along them, and each thread looks
// at one. The whole block calls this, and the next two.
template <class Visit>
GR_INLINE void for_each_long_line(const gr_args &args, uint32_t lines, uint32_t held, Visit visit) {
    GR_SHARED bool is_long[GR_BLOCK];
    const gr_selection_args &plan = args.selection;
    const bool has_groups = plan.lists.groups > 0;
    const uint32_t step = tile_count() * lines;
    for (uint32_t first = tile_index() * lines; first < plan.outputs; first += GR_BLOCK * step) {
        const uint64_t candidate = first + (uint64_t)thread_index() * step;
        is_long[thread_index()] =
            candidate < plan.outputs &&
            (!has_groups || line_of(args, (uint32_t)candidate).length() > held);
        if (!any_in_block(is_long[thread_index()]))
            continue;
        GR_NO_UNROLL
        for (uint32_t i = 0; i < GR_BLOCK && first + i * step < plan.outputs; i++)
            if (is_long[i])
                visit(first + i * step);
        sync_block();
    }
}

// Returns the line's first part, or NOT_LISTED if it is short, or if groups overlap and have filled
// the list.
GR_INLINE uint32_t list_parts(const gr_long_lines &list, const Line &line) {
    GR_SHARED uint64_t asked;
    const uint32_t parts = list.counts ? line.length() / list.part_length : 0;
    if (parts < 2)
        return NOT_LISTED;
    if (thread_index() == 0)
        asked = atomic_fetch_add(&list.counts->asked, parts);
    sync_block();
    const uint64_t first = asked;
    sync_block();
    if (first + parts > list.most_parts)
        return NOT_LISTED;
    for (uint32_t part = thread_index(); part < parts; part += GR_BLOCK)
        list.first_parts[first + part] = (uint32_t)first;
    if (thread_index() == 0)
        atomic_add(&list.counts->parts, parts);
    return (uint32_t)first;
}

GR_INLINE bool list_long_line(const gr_args &args, uint32_t output) {
    const gr_long_lines &list = args.selection.shared;
    const uint32_t first = list.counts ? list_parts(list, line_of(args, output)) : NOT_LISTED;
    if (first == NOT_LISTED)
        return false;
    gr_long_line &line = list.lines[first / 2];
    clear_cells(line.cells, 1 << GR_CELL_BITS_OF_BLOCK);
    if (thread_index() == 0) {
        line.search = {};
        line.nans = line.count = 0;
        line.output = output;
        line.steps = 0;
    }
    return true;
}

// Only one thread calls this. Returns the steps that are done.
GR_INLINE uint32_t wait_for_steps(uint32_t *steps, uint32_t awaited) {
    uint32_t done = 0;
    while ((done = atomic_add(steps, 0)) < awaited) {
    }
    fence_device();
    return done;
}

GR_INLINE gr_search load_search(const gr_search &search) {
    int64_t words[sizeof search / sizeof(int64_t)];
    GR_UNROLL
    for (uint32_t i = 0; i < sizeof search / sizeof(int64_t); i++)
        words[i] = load_fresh(reinterpret_cast<const int64_t *>(&search) + i);
    gr_search loaded;
    memcpy(&loaded, words, sizeof loaded);
    return loaded;
}

// Shows the block's writes to other blocks, and then counts a step. Returns whether that was step
// number `awaited`.
GR_INLINE bool end_step(uint32_t *steps, uint32_t awaited) {
    fence_device();
    sync_block();
    return any_in_block(thread_index() == 0 && atomic_add(steps, 1) == awaited);
}

// The block that counts the last part of a pass takes over all the counts, and clears them.
GR_INLINE void narrow_long_line(const gr_args &args, gr_long_line &shared, char *out,
                                gr_radix_pass pass, uint32_t *cells) {
    fence_device();
    int64_t *pairs = reinterpret_cast<int64_t *>(shared.cells);
    for (uint32_t pair = thread_index(); pair < 1U << pass.bits >> 1; pair += GR_BLOCK) {
        reinterpret_cast<int64_t *>(cells)[pair] = load_fresh(pairs + pair);
        pairs[pair] = 0;
    }
    sync_block();
    if (thread_index() >= GR_WARP)
        return;
    gr_search search = load_search(shared.search);
    int64_t count = load_fresh(&shared.count);
    const auto find = [&](auto rank_of) { return find_cell(cells, 1U << pass.bits, rank_of); };
    gr_neighbours found = narrow(args, pass, find, 0, search, count);
    sync_warp();
    if (thread_index() != 0)
        return;
    shared.search = search;
    shared.count = count;
    found.has_nan = load_fresh(&shared.nans) != 0;
    if (pass.is_last)
        store_quantile(args, out, 0, found);
}

// A ticket is one part in one pass. A block waits for its line's pass before, whose tickets are all
// lower than its own. Blocks that are running hold those, so the wait ends however few blocks run.
template <class Word>
GR_INLINE void select_long_lines(const gr_args &args) {
    GR_SHARED gr_search search;
    GR_SHARED uint32_t ticket;
    const gr_long_lines &list = args.selection.shared;
    const int width = 8 * args.slab.operand[GR_VALUES].size;
    uint32_t *cells = shared_array<uint32_t>();
    wait_for_earlier_kernel();
    const uint32_t all_parts = list.counts->parts;
    while (tile_index() < all_parts) {
        if (thread_index() == 0)
            ticket = atomic_add(&list.counts->tickets, 1);
        sync_block();
        const uint32_t passes = ticket / all_parts;
        const uint32_t part = ticket % all_parts;
        const int known = (int)passes * GR_CELL_BITS_OF_BLOCK;
        if (known >= width)
            return;
        const gr_radix_pass pass = {known, least<int>(GR_CELL_BITS_OF_BLOCK, width - known), 1,
                                    known + GR_CELL_BITS_OF_BLOCK >= width};
        const uint32_t first = list.first_parts[part];
        gr_long_line &shared = list.lines[first / 2];
        const Line line = line_of(args, shared.output);
        const uint32_t parts = line.length() / list.part_length;
        const uint32_t earlier_steps = passes * (parts + 1);
        clear_cells(cells, 1U << pass.bits);
        if (thread_index() == 0) {
            wait_for_steps(&shared.steps, earlier_steps);
            search = load_search(shared.search);
        }
        sync_block();
        const bool has_nan = count_digits<Word>(args, line, Crew(args.selection), pass, &search,
                                                cells, part - first, parts);
        if (any_in_block(has_nan) && thread_index() == 0)
            atomic_add(&shared.nans, 1);
        if (thread_index() == 0 && search.not_gap != 0)
            atomic_max(&shared.search.not_gap, search.not_gap);
        for (uint32_t cell = thread_index(); cell < 1U << pass.bits; cell += GR_BLOCK)
            if (cells[cell] != 0)
                atomic_add(&shared.cells[cell], cells[cell]);
        if (end_step(&shared.steps, earlier_steps + parts - 1)) {
            narrow_long_line(args, shared, line.out, pass, cells);
            end_step(&shared.steps, 0);
        }
    }
}
