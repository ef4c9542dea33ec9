// Turns the number of an output, and the number of an element within it, into addresses.
#pragma once

#include "device/intrinsics.cuh"

template <class T>
GR_INLINE T least(T a, T b) {
    return a < b ? a : b;
}

template <class T>
GR_INLINE T greatest(T a, T b) {
    return a > b ? a : b;
}

GR_INLINE uint32_t divide(uint32_t dividend, const gr_divisor &divisor) {
    return (multiply_high(dividend, divisor.magic) + dividend) >> divisor.shift;
}

// Finds the byte offsets of several positions. The loop over dimensions is outside, so that the
// common case of one dimension costs one branch, and the loads that follow are issued back to back.
template <int COUNT>
GR_INLINE void locate(const gr_kernel_space &axes, int operand, const uint32_t (&position)[COUNT],
                      int64_t (&offset)[COUNT]) {
    uint32_t rest[COUNT];
    GR_UNROLL
    for (int i = 0; i < COUNT; i++) {
        rest[i] = position[i];
        offset[i] = rest[i] * axes.step[0][operand];
    }
    GR_NO_UNROLL
    for (uint32_t d = 1; d < axes.ndim; d++) {
        GR_UNROLL
        for (int i = 0; i < COUNT; i++) {
            rest[i] = divide(rest[i], axes.extent[d - 1]);
            offset[i] += rest[i] * axes.step[d][operand];
        }
    }
}

// Returns where `operand` starts for one output.
GR_INLINE char *origin_of(const gr_args &args, int operand, uint32_t output) {
    const uint32_t position[1] = {output};
    int64_t offset[1];
    locate(args.slab.kept, operand, position, offset);
    return args.slab.operand[operand].data + offset[0];
}

GR_INLINE const char *address_of(const gr_args &args, int operand, uint32_t output,
                                 uint32_t position) {
    const uint32_t positions[1] = {position};
    int64_t offset[1];
    locate(args.slab.reduced, operand, positions, offset);
    return origin_of(args, operand, output) + offset[0];
}

using Range = gr_range;

// Returns the positions of each output's elements that this block reads.
GR_INLINE Range range_of_block(const gr_args &args) {
    uint32_t begin = split_index() * args.grid.split_step;
    return {begin, begin + least(args.grid.split_length, args.slab.reduced.size - begin)};
}

// This is for kernels that have one thread for each output.
GR_INLINE uint32_t output_of_thread() {
    return tile_index() * GR_BLOCK + thread_index();
}

// An Origin is the output that a thread reads for. Only the start of its values is worth keeping in
// registers between batches.
struct Origin {
    uint32_t output;
    const char *x;

    template <bool IS_X>
    GR_METHOD const char *of(const gr_args &args, int operand) const {
        return IS_X ? x : origin_of(args, operand, output);
    }
};

GR_INLINE Origin origin_for(const gr_args &args, uint32_t output) {
    return {output, origin_of(args, GR_VALUES, output)};
}

// These are COUNT items of one output that lie `step` positions apart. From `end` on they repeat
// the last.
template <int COUNT>
struct Scattered {
    static constexpr bool ALL_VALID = true;
    Origin origin;
    uint32_t position[COUNT];

    GR_METHOD Scattered(Origin origin, uint32_t first, uint32_t step, uint32_t end)
        : origin(origin) {
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            position[i] = least(first + i * step, end - 1);
    }

    template <bool IS_X>
    GR_METHOD void find(const gr_args &args, int operand, const char *(&address)[COUNT]) const {
        const char *start = origin.of<IS_X>(args, operand);
        int64_t offset[COUNT];
        locate(args.slab.reduced, operand, position, offset);
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            address[i] = start + offset[i];
    }

    GR_METHOD void find_ranks(const gr_args &args, uint32_t (&rank)[COUNT]) const {
        int64_t offset[COUNT];
        locate(args.slab.reduced, GR_POSITIONS, position, offset);
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            rank[i] = args.slab.first_rank + (uint32_t)offset[i];
    }
};

// These are the same items as Scattered, for a slab with one reduced dimension, where each address
// costs one addition. Unless they are FULL, the last may lie past the end.
template <bool FULL>
struct Strided {
    static constexpr bool ALL_VALID = FULL;
    Origin origin;
    uint32_t position, step;

    template <bool IS_X, int COUNT>
    GR_METHOD void find(const gr_args &args, int operand, const char *(&address)[COUNT]) const {
        const int64_t stride = args.slab.reduced.step[0][operand];
        address[0] = origin.of<IS_X>(args, operand) + position * stride;
        GR_UNROLL
        for (int i = 1; i < COUNT; i++)
            address[i] = address[i - 1] + step * stride;
    }

    template <int COUNT>
    GR_METHOD void find_ranks(const gr_args &args, uint32_t (&rank)[COUNT]) const {
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            rank[i] = args.slab.first_rank +
                      (position + i * step) * (uint32_t)args.slab.reduced.step[0][GR_POSITIONS];
    }
};

template <class Items>
constexpr bool IS_STREAM = false;

template <>
inline constexpr bool IS_STREAM<Strided<true>> = true;

// These are items of one output that lie `step` elements apart in one run, from `position` on.
// Along a run, every input is dense or constant. The last items may lie beyond it.
template <int ELEMENT_BYTES>
struct InRun {
    static constexpr bool ALL_VALID = false;
    uint32_t output, position, step;
    const char *x; // at `position`

    GR_METHOD void advance(uint32_t elements) {
        position += elements;
        x += (size_t)elements * ELEMENT_BYTES;
    }

    template <bool IS_X, int COUNT>
    GR_METHOD void find(const gr_args &args, int operand, const char *(&address)[COUNT]) const {
        const char *first = IS_X ? x : address_of(args, operand, output, position);
        const uint64_t bytes =
            (uint64_t)step * (IS_X ? ELEMENT_BYTES : (uint32_t)args.slab.reduced.step[0][operand]);
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            address[i] = first + i * bytes;
    }

    template <int COUNT>
    GR_METHOD void find_ranks(const gr_args &args, uint32_t (&rank)[COUNT]) const {
        const uint32_t positions[1] = {position};
        int64_t offset[1];
        locate(args.slab.reduced, GR_POSITIONS, positions, offset);
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            rank[i] = args.slab.first_rank + (uint32_t)offset[0] +
                      i * step * (uint32_t)args.slab.reduced.step[0][GR_POSITIONS];
    }
};
