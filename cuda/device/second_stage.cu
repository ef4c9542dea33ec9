// For outputs that several blocks share: merges their partial totals, and redoes those in doubt.
// No block waits for another, and the host never looks at the doubts: the redo kernel is always
// queued, and exits at once when there are none.
#include "device/redo.cuh"

// The first thread of each team ends with its output's total, and returns true.
template <class Total>
GR_INLINE bool merge_partials(const gr_args &args, uint32_t output, Total &total) {
    const Total *partials = reinterpret_cast<const Total *>(args.ledger.partials);
    const uint32_t member = thread_index() & (args.team - 1);
    const bool exists = output < args.kept.size;
    constexpr int AT_ONCE = 4;
    total = Total{};
    wait_for_earlier_kernel();
    for (uint32_t split = member; exists && split < args.splits; split += AT_ONCE * args.team) {
        Total loaded[AT_ONCE] = {};
        GR_UNROLL
        for (int i = 0; i < AT_ONCE; i++)
            if (split + i * args.team < args.splits)
                loaded[i] = partials[(size_t)(split + i * args.team) * args.kept.size + output];
        GR_UNROLL
        for (int i = 0; i < AT_ONCE; i++)
            total.merge(loaded[i]);
    }
    merge_team(total, args.team);
    return exists && member == 0;
}

GR_INLINE uint32_t output_of_team(const gr_args &args) {
    return tile_index() * args.tile_outputs + thread_index() / args.team;
}

GR_KERNEL(gr_combine_wholes, 2) {
    const uint32_t output = output_of_team(args);
    WholeTotal total;
    if (merge_partials(args, output, total))
        store_result(args, output, total.round(args.recipe).bits);
}

GR_KERNEL(gr_combine_reals, 2) {
    let_next_kernel_start();
    const uint32_t output = output_of_team(args);
    RealTotal total;
    if (!merge_partials(args, output, total))
        return;
    gr_result result = total.round(args.recipe);
    if (result.proved) {
        store_result(args, output, result.bits);
        return;
    }
    const gr_ledger &ledger = args.ledger;
    const int words = gr_state_words(&args.recipe);
    for (int word = 0; word < words; word++)
        ledger.states[(size_t)output * words + word] = 0;
    const uint32_t group = output / GR_GROUP;
    if (atomic_or(&ledger.masks[group], 1U << output % GR_GROUP) == 0)
        ledger.listed[atomic_add(ledger.doubtful, 1U)] = group;
}

// Redoes one of `parts` of the outputs `first` + (the bits of `mask`). The block that finishes last
// rounds the sums.
GR_INLINE void redo_part(const gr_args &args, uint32_t first, uint32_t mask, uint32_t *ticket,
                         uint32_t part, uint32_t parts) {
    const uint32_t thread = thread_index();
    const Range range = {(uint32_t)((uint64_t)args.reduced.size * part / parts),
                         (uint32_t)((uint64_t)args.reduced.size * (part + 1) / parts)};
    redo_group(args, first, mask, range);
    fence_device();
    sync_block();
    if (!any_in_block(thread == 0 && atomic_add(ticket, 1U) == parts - 1))
        return;
    fence_device();

    count_redone(args, mask);
    const int words = gr_state_words(&args.recipe);
    const uint32_t lane = thread % GR_WARP;
    const uint32_t output = first + lane;
    const bool in_doubt = mask >> lane & 1;
    int64_t *state = shared_array<int64_t>() + lane;
    for (int word = thread / GR_WARP; in_doubt && word < words; word += GR_BLOCK / GR_WARP)
        state[word * GR_WARP] = load_fresh(&args.ledger.states[(size_t)output * words + word]);
    sync_block();
    if (in_doubt && thread < GR_WARP)
        store_result(args, output, gr_round_state(&args.recipe, state, GR_WARP));
}

// However few the groups in doubt, the whole grid shares them.
GR_KERNEL(gr_redo_listed, 4) {
    wait_for_earlier_kernel();
    const uint32_t groups = *args.ledger.doubtful;
    if (groups == 0)
        return;
    const uint32_t parts = greatest(tile_count() / groups, 1U);
    for (uint32_t task = tile_index(); task < groups * parts; task += tile_count()) {
        uint32_t group = args.ledger.listed[task % groups];
        redo_part(args, group * GR_GROUP, args.ledger.masks[group], &args.ledger.tickets[group],
                  task / groups, parts);
    }
}

// Both of the above in one launch, for a few outputs. Each has a row of the grid, in which every
// block merges all its partials, and so learns of a doubt by itself.
GR_KERNEL(gr_combine_and_redo, 2) {
    const uint32_t output = split_index();
    RealTotal total;
    bool leads = merge_partials(args, output, total) && thread_index() == 0;
    gr_result result = leads ? total.round(args.recipe) : gr_result{0, true};
    if (leads && result.proved && tile_index() == 0)
        store_result(args, output, result.bits);
    if (any_in_block(!result.proved))
        redo_part(args, output, 1, &args.ledger.tickets[output], tile_index(), tile_count());
}
