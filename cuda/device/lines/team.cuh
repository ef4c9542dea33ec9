// The kernels of running sums and of quantiles share this: who reads a line, and how.
#pragma once

#include "device/walk/merge.cuh"

// Clears bit i of `kept` if a mask leaves out the element at position_of(i). Only the elements
// whose bits are set need exist.
template <int COUNT, class Position>
GR_INLINE uint32_t apply_masks(const gr_args &args, uint32_t line, uint32_t kept,
                               Position position_of) {
    GR_NO_UNROLL
    for (int mask = GR_FIRST_LISTED; mask < args.slab.operands; mask++) {
        const char *start = origin_of(args, mask, line);
        const int64_t stride = args.slab.reduced.step[0][mask];
        uint32_t marked = 0;
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            if ((kept >> i & 1) && load_element<uint8_t>(start + position_of(i) * stride) != 0)
                marked |= 1U << i;
        kept &= args.slab.operand[mask].is_missing ? ~marked : marked;
    }
    return kept;
}

// Calls `function` with an unsigned word of that size, whose type it is to use.
template <class Function>
GR_INLINE void with_word_of_size(int size, Function function) {
    // NOLINTBEGIN(bugprone-branch-clone): the types differ
    if (size == 4)
        function(uint32_t{});
    else if (size == 8)
        function(uint64_t{});
    else if (size == 2)
        function(uint16_t{});
    else
        function(uint8_t{});
    // NOLINTEND(bugprone-branch-clone)
}

// A team is the threads of a warp that share a line. Along rows they are neighbours. Down columns
// they lie apart, so that neighbours read neighbouring lines.
struct Team {
    uint32_t number, lane;
    uint32_t spacing, span; // from one of its threads to the next, and over all of them

    GR_METHOD Team(uint32_t lanes, bool along_rows) {
        const uint32_t teams = GR_WARP / lanes;
        const uint32_t in_warp = thread_index() % GR_WARP;
        number =
            output_of_thread() / GR_WARP * teams + (along_rows ? in_warp / lanes : in_warp % teams);
        lane = along_rows ? in_warp % lanes : in_warp / teams;
        spacing = along_rows ? 1 : teams;
        span = spacing * lanes;
    }

    template <class T, class Combine>
    GR_METHOD T combine(T value, Combine combined) const {
        GR_NO_UNROLL
        for (uint32_t distance = spacing; distance < span; distance *= 2)
            value = combined(value, shuffle_words<sizeof(T) / 4>(value, distance));
        return value;
    }

    // Adds the totals of the lanes before this one to `before`, and returns the sum of all.
    template <class T, class Add>
    GR_METHOD T scan(T total, T &before, Add added) const {
        GR_NO_UNROLL
        for (uint32_t distance = spacing; distance < span; distance *= 2) {
            const T other = shuffle_words<sizeof(T) / 4>(total, distance);
            if (thread_index() & distance)
                before = added(before, other);
            total = added(total, other);
        }
        return total;
    }
};
