// The second stage merges the partial totals of outputs that several blocks share, and gives those
// that are unproved the exact pass. No block waits for another, and the host never learns what is
// unproved: the exact pass is always queued, and ends at once when it has no work.
#pragma once

#include "device/exact/pass.cuh"

// The first thread of each output ends with its output's total, and returns true.
template <class Total>
GR_INLINE bool merge_partials(const gr_args &args, uint32_t output, Total &total) {
    const uint32_t member = thread_index() & (args.grid.threads_per_output - 1);
    const bool exists = output < args.slab.kept.size;
    constexpr int AT_ONCE = 4 * GR_TOTAL_BYTES / sizeof(Total);
    total = Total{};
    wait_for_earlier_kernel();
    for (uint32_t split = member; exists && split < args.grid.splits;
         split += AT_ONCE * args.grid.threads_per_output) {
        Total loaded[AT_ONCE] = {};
        GR_UNROLL
        for (int i = 0; i < AT_ONCE; i++)
            if (split + i * args.grid.threads_per_output < args.grid.splits)
                loaded[i] = partial_total<Total>(args.partials, output,
                                                 split + i * args.grid.threads_per_output);
        GR_UNROLL
        for (int i = 0; i < AT_ONCE; i++)
            total.merge(loaded[i]);
    }
    merge_threads_of_output(args, total);
    return exists && member == 0;
}

GR_INLINE void list_unproved(const gr_args &args, uint32_t output) {
    const gr_partials &partials = args.partials;
    const int words = args.recipe.state_words;
    for (int word = 0; word < words; word++)
        partials.states[(size_t)output * words + word] = 0;
    const uint32_t bunch = output / GR_BUNCH;
    if (atomic_or(&partials.masks[bunch], 1U << output % GR_BUNCH) == 0)
        partials.listed[atomic_add(partials.listed_count, 1U)] = bunch;
}

template <class Total>
GR_INLINE void combine(const gr_args &args) {
    let_next_kernel_start();
    const uint32_t output =
        tile_index() * args.grid.tile_outputs + thread_index() / args.grid.threads_per_output;
    Total total;
    if (!merge_partials(args, output, total))
        return;
    if constexpr (!Total::ENCLOSES)
        finalize(args, output, total);
    else if (!store_total(args, output, total))
        list_unproved(args, output);
}

// Sums one of `parts` of the outputs `first` + (the bits of `mask`). The block that finishes last
// rounds the sums.
template <class Total, class Loader>
GR_INLINE void exact_pass_over_part(const gr_args &args, uint32_t first, uint32_t mask,
                                    uint32_t *ticket, uint32_t part, uint32_t parts) {
    const Range range = {(uint32_t)((uint64_t)args.slab.reduced.size * part / parts),
                         (uint32_t)((uint64_t)args.slab.reduced.size * (part + 1) / parts)};
    exact_pass<Total, Loader>(args, {first}, mask, range);
    if (!is_last_to_finish(ticket, parts))
        return;
    count_exact_outputs(args, mask);
    store_states<Total>(args, first, mask,
                        args.partials.states + (size_t)first * args.recipe.state_words);
}

// Gives the exact pass to the listed bunches of outputs. The whole grid shares them, however
// few they are.
template <class Total, class Loader>
GR_INLINE void exact_listed(const gr_args &args) {
    wait_for_earlier_kernel();
    const uint32_t bunches = *args.partials.listed_count;
    if (bunches == 0)
        return;
    const uint32_t parts = greatest(tile_count() / bunches, 1U);
    for (uint32_t task = tile_index(); task < bunches * parts; task += tile_count()) {
        uint32_t bunch = args.partials.listed[task % bunches];
        exact_pass_over_part<Total, Loader>(args, bunch * GR_BUNCH, args.partials.masks[bunch],
                                            &args.partials.tickets[bunch], task / bunches, parts);
    }
}

// Does the work of `combine` and `exact_listed` in one launch, for a few outputs. Each has a
// row of the grid, in which every block merges all its partials, and so learns by itself
// whether it is proved.
template <class Total, class Loader>
GR_INLINE void combine_and_exact(const gr_args &args) {
    const uint32_t output = split_index();
    Total total;
    bool leads = merge_partials(args, output, total) && thread_index() == 0;
    bool is_unproved = leads && !store_total(args, output, total, tile_index() == 0);
    if (any_in_block(is_unproved))
        exact_pass_over_part<Total, Loader>(args, output, 1, &args.partials.tickets[output],
                                            tile_index(), tile_count());
}

// This skips the first pass, for sums that would seldom be exact enough to enter a state.
template <class Total, class Loader>
GR_INLINE void add_all_exactly(const gr_args &args) {
    const uint32_t first = tile_index() * args.grid.tile_outputs;
    const uint32_t outputs = least(args.grid.tile_outputs, args.slab.kept.size - first);
    exact_pass<Total, Loader>(args, {first}, ~0U >> (GR_BUNCH - outputs), range_of_block(args));
}
