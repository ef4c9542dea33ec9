// The kernels of a job of segments leave work for one another in two lists: the groups that are too
// long for one warp, and the outputs that are unproved. The host never learns what they hold.
#pragma once

#include "device/walk/merge.cuh"
#include "reducers/in_place.h"

GR_INLINE uint32_t ceil_div(uint32_t a, uint32_t b) {
    return (a + b - 1) / b;
}

GR_INLINE uint32_t parts_of(const gr_segment_args &segments, Range entries) {
    return ceil_div(entries.end - entries.begin, segments.part_length);
}

// One atomic numbers both the group and its parts, so the list is in the order of the parts. The
// lists have room for any groups that do not overlap.
GR_NOINLINE void list_long_group(const gr_segment_args &segments, uint32_t group, Range entries) {
    const uint32_t parts = parts_of(segments, entries);
    const uint64_t before = atomic_fetch_add(&segments.counts->listed, (uint64_t)1 << 32 | parts);
    const bool has_states = entries.end - entries.begin > segments.longest_stateless;
    const uint32_t states =
        has_states ? atomic_add(&segments.counts->with_states, 1U) : GR_NO_STATES;
    if (before >> 32 < segments.most_long && (before & 0xFFFFFFFF) + parts <= segments.most_parts &&
        (!has_states || states < segments.most_with_states))
        segments.long_groups[before >> 32] = {group, (uint32_t)before, entries, states};
    else
        atomic_or(&segments.counts->overflowed, 1);
}

// After an overflow there are none, and the long groups are taken as the others were.
GR_INLINE uint32_t listed_parts(const gr_segment_args &segments) {
    return segments.counts->overflowed ? 0 : (uint32_t)segments.counts->listed;
}

struct Part {
    gr_long_group of;
    uint32_t number; // within its group
    Range entries;
};

GR_INLINE Part find_part(const gr_segment_args &segments, uint32_t part) {
    uint32_t first = 0;
    GR_NO_UNROLL
    for (uint32_t last = (uint32_t)(segments.counts->listed >> 32) - 1; first < last;) {
        const uint32_t middle = last - (last - first) / 2;
        const bool is_before = part < segments.long_groups[middle].first_part;
        first = is_before ? first : middle;
        last = is_before ? middle - 1 : last;
    }
    const gr_long_group group = segments.long_groups[first];
    const uint32_t number = part - group.first_part;
    const uint32_t begin = group.entries.begin + number * segments.part_length;
    return {group, number, {begin, begin + least(segments.part_length, group.entries.end - begin)}};
}

GR_NOINLINE void list_unproved_output(const gr_segment_args &segments, uint32_t output) {
    const uint32_t bunch = output / GR_BUNCH;
    if (atomic_or(&segments.masks[bunch], 1U << output % GR_BUNCH) == 0)
        segments.bunches[atomic_add(&segments.counts->bunches, 1U)] = bunch;
}

// Only a sum counts its elements. Any other total is all zeros if it has none.
template <class Total>
GR_INLINE bool is_empty(const Total &total) {
    if constexpr (Total::SUMS > 0) {
        return total.count == 0;
    } else {
        uint64_t words[2];
        memcpy(words, &total.value, sizeof words);
        return (words[0] | words[1]) == 0;
    }
}

// The totals that the walk can add to their results' cells are those of sums and of products.
template <class Total>
constexpr bool CAN_ADD_TO_OUT = Total::ENCLOSES && !Total::HAS_SHIFT;

template <class Total>
GR_INLINE gr_enclosure sum_of(const Total &total) {
    if constexpr (Total::WEIGHS)
        return total.value.products;
    else
        return total.value;
}

template <class Total>
GR_INLINE bool add_to_cell(const gr_args &args, uint32_t output, const Total &total) {
    // The NaN of a product may only stand for an integer that no double holds.
    const gr_enclosure sum = sum_of(total);
    return !gr_has_false_nan(&args.recipe, sum, sum) && !is_distrusted<Total>(args) &&
           store_results<1>(args, output, [&](gr_finalizer) {
               return gr_round_sum_onto(args.recipe.result_type, sum,
                                        initial_at(args, origin_of(args, GR_OUT, output)));
           });
}

// Stores an output's total, or adds it to its state. Returns false if it is unproved.
template <class Total>
GR_NOINLINE bool end_output(const gr_args &args, uint32_t output, Total total, bool adds_to_out) {
    if (args.ending == GR_TO_STATES)
        return is_empty(total) || add_to_state(args, output, total);
    if constexpr (CAN_ADD_TO_OUT<Total>)
        if (adds_to_out)
            return is_empty(total) || add_to_cell(args, output, total);
    if (!is_empty(total))
        return store_total(args, output, total);
    store_element(origin_of(args, GR_OUT, output), args.slab.operand[GR_OUT].size,
                  args.segments.nothing);
    return true;
}
