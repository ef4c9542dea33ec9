// These kernels follow the walk over segments. One merges the partial totals of long groups, and
// the other is the exact pass. Both are always queued, and end at once if they have no work.
#include "device/exact/pass.cuh"
#include "device/segments/lists.cuh"
#include "device/segments/members.cuh"
#include "device/terms/loader.cuh"

GR_INLINE uint32_t bunches_of_group(const gr_segment_args &segments) {
    return ceil_div(segments.columns.value, GR_BUNCH);
}

GR_INLINE int64_t *state_of_column(const gr_args &args, const gr_long_group &group,
                                   uint32_t column) {
    return args.segments.states +
           ((size_t)group.states * args.segments.columns.value + column) * args.recipe.state_words;
}

GR_INLINE void list_unproved_column(const gr_args &args, const gr_long_group &group,
                                    uint32_t column) {
    const gr_segment_args &segments = args.segments;
    if (group.states == GR_NO_STATES) {
        list_unproved_output(segments, group.group * segments.columns.value + column);
        return;
    }
    int64_t *state = state_of_column(args, group, column);
    for (int word = 0; word < args.recipe.state_words; word++)
        state[word] = 0;
    atomic_or(&segments.state_masks[group.states * bunches_of_group(segments) + column / GR_BUNCH],
              1U << column % GR_BUNCH);
    atomic_or(&segments.counts->has_unproved_parts, 1);
}

// Some totals of one group that are merged together.
struct Merger {
    uint32_t first, count, step; // in parts
    uint32_t number;             // of this warp, among those that share the work
    bool ends_group;
};

// The first launch merges each run of a group's parts into the run's first. The second merges
// those.
GR_INLINE Merger merger_of(const gr_segment_args &segments, const Part &part) {
    constexpr uint32_t RUN = GR_RUN_OF_PARTS;
    const uint32_t parts = parts_of(segments, part.of.entries);
    if (segments.takes_runs)
        return {part.of.first_part, parts > RUN ? ceil_div(parts, RUN) : 0, RUN, part.number, true};
    const uint32_t start = part.number / RUN * RUN;
    return {part.of.first_part + start, least(parts - start, RUN), 1, part.number - start,
            parts <= RUN};
}

// There is a warp for each part and bunch of columns. The warps of a merger's parts share out those
// columns, so the more parts there are to merge, the more threads each column has.
template <class Total>
GR_INLINE void combine_parts(const gr_args &args) {
    constexpr uint32_t WARPS = GR_BLOCK / GR_WARP;
    constexpr int AT_ONCE = 4 * GR_TOTAL_BYTES / sizeof(Total);
    const gr_segment_args &segments = args.segments;
    const uint32_t columns = segments.columns.value;
    const uint32_t bunches = bunches_of_group(segments);
    let_next_kernel_start();
    wait_for_earlier_kernel();
    for (uint32_t warp = tile_index() * WARPS + thread_index() / GR_WARP;
         warp < listed_parts(segments) * bunches; warp += tile_count() * WARPS) {
        const Part part = find_part(segments, warp / bunches);
        const Merger merger = merger_of(segments, part);
        uint32_t layers = 1;
        while (2 * layers <= least<uint32_t>(merger.count, GR_WARP))
            layers *= 2;
        const uint32_t lanes = GR_WARP / layers;
        const uint32_t first = warp % bunches * GR_BUNCH + merger.number * lanes;
        if (merger.count == 0 || merger.number >= layers || first >= columns)
            continue;
        const uint32_t column = first + thread_index() % lanes;
        const uint32_t layer = thread_index() % GR_WARP / lanes;
        Total *totals =
            reinterpret_cast<Total *>(segments.totals) + merger.first * columns + column;
        Total total = {};
        for (uint32_t at = layer; column < columns && at < merger.count; at += AT_ONCE * layers) {
            Total loaded[AT_ONCE] = {};
            GR_UNROLL
            for (int i = 0; i < AT_ONCE; i++)
                if (at + i * layers < merger.count)
                    loaded[i] = totals[(at + i * layers) * merger.step * columns];
            GR_UNROLL
            for (int i = 0; i < AT_ONCE; i++)
                total.merge(loaded[i]);
        }
        merge_lanes(total, GR_WARP, lanes);
        if (layer != 0 || column >= columns)
            continue;
        if (!merger.ends_group)
            *totals = total;
        else if (!end_output(args, part.of.group * columns + column, total,
                             args.recipe.adds_to_out))
            list_unproved_column(args, part.of, column);
    }
}

// This is the loader of the exact pass, to which the positions of an output are its group's
// entries. It interprets the values that a compiled kernel has computed.
template <class Arrays>
struct MemberLoader {
    static constexpr bool READS_ARRAYS = false;

    template <int COUNT>
    GR_INLINE void load(const gr_args &args, const Scattered<COUNT> &entries,
                        Batch<uint64_t, 1, COUNT> &batch) {
        static_assert(COUNT == 2,
                      "an entry past the end repeats the last, so only a pair has one step");
        const Gathered<COUNT> members(args, entries.origin, entries.position[0],
                                      entries.position[1] - entries.position[0],
                                      entries.position[COUNT - 1] + 1);
        const uint32_t within_range = batch.keep[0];
        batch.keep[0] = 0;
        members.keep_members(args, batch);
        batch.keep[0] &= within_range;
        const gr_formula_args &formula = reinterpret_cast<const gr_fused_args &>(args).formula;
        if (!has_program(formula, GR_VALUES))
            return Arrays::load(args, members, batch);
        const uint32_t column = column_of(args, entries.origin.output);
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            batch.x[i].fill(batch.kept_elements(i)
                                ? compute_term(formula, GR_VALUES, column, members.row[i])
                                : 0);
        Arrays::load_second(args, members, batch);
        Arrays::apply_masks(args, members, batch);
    }
};

// Sums the outputs `first` + (the bits of `mask`): each over its whole group, or over one part. The
// sums of a part go to the states in scratch, unless the job has states of its own.
template <class Total, class Loader>
GR_NOINLINE void exact_pass_over_members(const gr_args &args, uint32_t first, uint32_t mask,
                                         const Part *part) {
    const gr_segment_args &segments = args.segments;
    sum_and_end<Total, Loader, false, true>(
        args, {first}, mask,
        [&](uint32_t output) {
            return part ? part->entries
                        : gr_segment_of(&segments.lists, divide(output, segments.columns));
        },
        [&](uint32_t output) {
            return part && args.ending == GR_TO_RESULTS
                       ? state_of_column(args, part->of,
                                         output - part->of.group * segments.columns.value)
                       : state_at_out(args, output);
        });
}

template <class Total, class Loader>
GR_INLINE void exact_segments(const gr_args &args) {
    const gr_segment_args &segments = args.segments;
    wait_for_earlier_kernel();
    for (uint32_t task = tile_index(); task < segments.counts->bunches; task += tile_count()) {
        const uint32_t bunch = segments.bunches[task];
        count_exact_outputs(args, segments.masks[bunch]);
        exact_pass_over_members<Total, Loader>(args, bunch * GR_BUNCH, segments.masks[bunch],
                                               nullptr);
    }

    const uint32_t bunches = bunches_of_group(segments);
    const uint32_t tasks =
        segments.counts->has_unproved_parts ? listed_parts(segments) * bunches : 0;
    for (uint32_t task = tile_index(); task < tasks; task += tile_count()) {
        const Part part = find_part(segments, task / bunches);
        const uint32_t bunch = part.of.states * bunches + task % bunches;
        const uint32_t mask = part.of.states == GR_NO_STATES ? 0 : segments.state_masks[bunch];
        if (mask == 0)
            continue;
        const uint32_t column = task % bunches * GR_BUNCH;
        const uint32_t first = part.of.group * segments.columns.value + column;
        exact_pass_over_members<Total, Loader>(args, first, mask, &part);
        if (!is_last_to_finish(&segments.tickets[bunch], parts_of(segments, part.of.entries)))
            continue;
        count_exact_outputs(args, mask);
        if (args.ending == GR_TO_RESULTS)
            store_states<Total, true>(args, first, mask, state_of_column(args, part.of, column));
    }
}

#define COMBINING_KERNEL(NAME, name, ...)                                                          \
    GR_KERNEL(gr_combine_parts_##name, 2) {                                                        \
        combine_parts<Total<NAME>>(args);                                                          \
    }

#define EXACT_KERNEL(NAME, name, ...)                                                              \
    GR_KERNEL_OF(gr_fused_args, gr_exact_segments_##name, 3) {                                     \
        exact_segments<Total<NAME>, MemberLoader<ArraysFor<NAME, uint64_t, true>>>(                \
            args.reduction);                                                                       \
    }

GR_REDUCER_TABLE(COMBINING_KERNEL)
GR_ENCLOSING_REDUCERS(EXACT_KERNEL)
