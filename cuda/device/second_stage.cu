// For outputs that several blocks share: merges their partial totals, and redoes those in doubt.
// No block waits for another, and the host never looks at the doubts: the redo kernel is always
// queued, and exits at once when there are none.
#include "device/redo.cuh"

struct Merged {
    uint32_t output;
    bool leads; // this thread holds the output's total
};

template <class Total>
GR_INLINE Merged merge_partials(const gr_args &args, uint32_t tile, Total &total) {
    const Total *partials = reinterpret_cast<const Total *>(args.ledger.partials);
    const uint32_t member = thread_index() & (args.team - 1);
    const uint32_t output = tile * args.tile_outputs + thread_index() / args.team;
    const bool exists = output < args.kept.size;
    constexpr int AT_ONCE = 4;
    total = Total{};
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
    return {output, exists && member == 0};
}

GR_KERNEL(gr_combine_wholes, 2) {
    WholeTotal total;
    Merged merged = merge_partials(args, tile_index(), total);
    if (merged.leads)
        store_result(args, merged.output, total.round(args.recipe).bits);
}

GR_KERNEL(gr_combine_reals, 2) {
    RealTotal total;
    Merged merged = merge_partials(args, tile_index(), total);
    if (!merged.leads)
        return;
    gr_result result = total.round(args.recipe);
    if (result.proved) {
        store_result(args, merged.output, result.bits);
        return;
    }
    const gr_ledger &ledger = args.ledger;
    const int words = gr_state_words(&args.recipe);
    for (int word = 0; word < words; word++)
        ledger.states[(size_t)merged.output * words + word] = 0;
    const uint32_t group = merged.output / GR_GROUP;
    if (atomic_or(&ledger.masks[group], 1U << merged.output % GR_GROUP) == 0)
        ledger.listed[atomic_add(ledger.doubtful, 1U)] = group;
}

// Redoes one of `parts` of a group's elements. The block that finishes last rounds the sums.
GR_INLINE void redo_part(const gr_args &args, uint32_t group, uint32_t mask, uint32_t part,
                         uint32_t parts) {
    const uint32_t thread = thread_index();
    const Range range = {(uint32_t)((uint64_t)args.reduced.size * part / parts),
                         (uint32_t)((uint64_t)args.reduced.size * (part + 1) / parts)};
    redo_group(args, group * GR_GROUP, mask, range);
    fence_device();
    sync_block();
    if (!any_in_block(thread == 0 && atomic_add(&args.ledger.tickets[group], 1U) == parts - 1))
        return;
    fence_device();

    count_redone(args, mask);
    const int words = gr_state_words(&args.recipe);
    const uint32_t lane = thread % GR_WARP;
    const uint32_t output = group * GR_GROUP + lane;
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
    const uint32_t groups = *args.ledger.doubtful;
    if (groups == 0)
        return;
    const uint32_t parts = greatest(tile_count() / groups, 1U);
    for (uint32_t task = tile_index(); task < groups * parts; task += tile_count()) {
        uint32_t group = args.ledger.listed[task % groups];
        redo_part(args, group, args.ledger.masks[group], task / groups, parts);
    }
}

// Both of the above in one launch, for one group with few partials: every block merges them all,
// and so learns of the doubts by itself.
GR_KERNEL(gr_combine_and_redo, 2) {
    RealTotal total;
    Merged merged = merge_partials(args, 0, total);
    gr_result result = merged.leads ? total.round(args.recipe) : gr_result{0, true};
    if (merged.leads && result.proved && tile_index() == 0)
        store_result(args, merged.output, result.bits);
    if (any_in_block(!result.proved))
        redo_part(args, 0, *collect_doubts(!result.proved, merged.output, 0), tile_index(),
                  tile_count());
}
