// This is the exact pass of running sums. Each thread of a team adds a range of a line to an exact
// state, learns the state before its range from the others, and reads the range again.
#pragma once

#include "device/lines/team.cuh"
#include "device/scan/prefixes.cuh"

// An element that is left out is a zero.
GR_NOINLINE uint64_t element_of(const gr_args &args, uint32_t line, const char *start,
                                uint32_t at) {
    uint64_t x = 0;
    with_word_of_size(args.slab.operand[GR_VALUES].size, [&](auto stored) {
        x = load_element<decltype(stored)>(start + at * args.slab.reduced.step[0][GR_VALUES]);
    });
    const bool is_skipped = args.recipe.skips_nan && gr_is_nan(args.recipe.x_type, x);
    return apply_masks<1>(args, line, !is_skipped, [&](int) { return at; }) ? x : 0;
}

struct ExactRange {
    uint32_t line;
    Range own;
    gr_exact_prefix prefix;

    // The whole warp calls this, unless `lanes` is 1. If `total` is not NULL, it gets the state of
    // all the range.
    GR_METHOD void find_start(const gr_scan_args &scan, Range range, uint32_t lanes,
                              int64_t *total) {
        const gr_args &args = scan.job;
        const Team team(lanes, true);
        const uint32_t each = (range.end - range.begin + lanes - 1) / lanes;
        own.begin = least(range.begin + team.lane * each, range.end);
        own.end = least(own.begin + each, range.end);
        const char *x = origin_of(args, GR_VALUES, line);
        gr_begin_exact_prefix(&args.recipe, &prefix, nullptr);
        for (uint32_t at = own.begin; lanes > 1 && at < own.end; at++)
            gr_add_to_prefix(&args.recipe, &prefix, element_of(args, line, x, at));
        const int64_t *carry_in = own.begin < own.end ? carry_in_of(scan, line) : nullptr;
        for (int word = 0; word < args.recipe.state_words; word++) {
            int64_t before = carry_in ? carry_in[word] : 0;
            const int64_t all =
                team.scan(prefix.state[word], before, [](int64_t a, int64_t b) { return a + b; });
            prefix.state[word] = before;
            if (total && team.lane == 0)
                total[word] = all;
        }
    }

    GR_METHOD void store_prefixes(const gr_scan_args &scan) {
        const gr_args &args = scan.job;
        const char *x = origin_of(args, GR_VALUES, line);
        char *out = origin_of(args, GR_OUT, line);
        for (uint32_t at = own.begin; at < own.end; at++)
            store_element(out + at * scan.step, args.slab.operand[GR_OUT].size,
                          gr_extend_exactly(&args.recipe, &prefix, element_of(args, line, x, at)));
        if (args.exact.counter && own.end > own.begin)
            atomic_add((int64_t *)args.exact.counter, own.end - own.begin);
    }
};

// `length` is the line's, or zero for a team that has none.
GR_NOINLINE void sum_line_exactly(const gr_scan_args &scan, uint32_t line, uint32_t length,
                                  uint32_t lanes) {
    ExactRange range;
    range.line = line;
    range.find_start(scan, {0, length}, lanes, nullptr);
    range.store_prefixes(scan);
}

// Of lines in parts, a warp takes a stretch by ticket, and publishes its state. Only if the stretch
// is unproved does it wait for those before it, which are so few that it adds them all up.
GR_INLINE void sum_stretches_exactly(const gr_scan_args &scan) {
    const Team warp(GR_WARP, true);
    const int words = scan.job.recipe.state_words;
    const uint32_t length = scan.stretch_parts * scan.part_length;
    for (;;) {
        const uint32_t ticket =
            shuffle(warp.lane == 0 ? atomic_add(&scan.counts->stretches, 1) : 0, 0);
        if (ticket >= scan.job.slab.kept.size * scan.stretches)
            return;
        const uint32_t nth = ticket % scan.stretches;
        const bool is_last = nth + 1 == scan.stretches;
        const bool is_unproved = (load_shared(&scan.marks[ticket]) & GR_IS_UNPROVED) != 0;
        if (is_last && !is_unproved)
            continue;
        ExactRange range;
        range.line = ticket / scan.stretches;
        range.find_start(scan,
                         {nth * length, is_last ? scan.job.slab.reduced.size : (nth + 1) * length},
                         GR_WARP, is_last ? nullptr : scan.states + (size_t)ticket * words);
        fence_device();
        if (warp.lane == 0)
            atomic_or(&scan.marks[ticket], GR_IS_ADDED_UP);
        if (!is_unproved)
            continue;
        for (uint32_t earlier = ticket - nth + warp.lane; earlier < ticket; earlier += GR_WARP)
            while ((load_shared(&scan.marks[earlier]) & GR_IS_ADDED_UP) == 0) {
            }
        fence_device();
        for (int word = 0; word < words; word++) {
            int64_t sum = 0;
            for (uint32_t earlier = ticket - nth + warp.lane; earlier < ticket; earlier += GR_WARP)
                sum += load_fresh(scan.states + (size_t)earlier * words + word);
            range.prefix.state[word] +=
                warp.combine(sum, [](int64_t a, int64_t b) { return a + b; });
        }
        range.store_prefixes(scan);
    }
}
