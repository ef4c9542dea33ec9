// From positions in a slab to addresses.
#ifndef GR_DEVICE_POSITIONS_CUH
#define GR_DEVICE_POSITIONS_CUH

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

// Byte offsets of several positions. The loop over dimensions is outside, so that the common case
// of one dimension costs one branch, and the loads that follow are issued back to back.
template <int COUNT>
GR_INLINE void locate(const gr_axes &axes, int operand, const uint32_t (&position)[COUNT],
                      int64_t (&offset)[COUNT]) {
    uint32_t rest[COUNT];
    GR_UNROLL
    for (int i = 0; i < COUNT; i++) {
        rest[i] = position[i];
        offset[i] = rest[i] * axes.step[operand][0];
    }
    GR_NO_UNROLL
    for (uint32_t d = 1; d < axes.ndim; d++) {
        GR_UNROLL
        for (int i = 0; i < COUNT; i++) {
            rest[i] = divide(rest[i], axes.extent[d - 1]);
            offset[i] += rest[i] * axes.step[operand][d];
        }
    }
}

// Where `operand` starts for one output.
GR_INLINE char *origin_of(const gr_args &args, int operand, uint32_t output) {
    const uint32_t position[1] = {output};
    int64_t offset[1];
    locate(args.kept, operand, position, offset);
    return args.operand[operand].data + offset[0];
}

struct Range {
    uint32_t begin, end;
};

// The items of each output that this block reads.
GR_INLINE Range items_of_block(const gr_args &args) {
    uint32_t begin = split_index() * args.items_per_split;
    return {begin, begin + least(args.items_per_split, args.items - begin)};
}

// COUNT items of an output: item i starts `ahead[i]` elements past the position `start[i]`.
template <int COUNT>
struct Items {
    uint32_t start[COUNT];
    int32_t ahead[COUNT];
    int64_t x_offset[COUNT];

    // Single elements, whose positions the caller has put in `start`.
    GR_METHOD void place_elements(const gr_args &args) {
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            ahead[i] = 0;
        locate(args.reduced, GR_X, start, x_offset);
    }

    // Packs of 2^pack_shift elements of `size` bytes, whose numbers the caller has put in `start`.
    // Packs are aligned in memory, so a run's first and last may reach beyond it.
    GR_METHOD void place_packs(const gr_args &args, const char *x_origin, uint32_t pack_shift,
                               uint32_t size_shift) {
        GR_UNROLL
        for (int i = 0; i < COUNT; i++) {
            uint32_t run = divide(start[i], args.items_per_run);
            ahead[i] = (int32_t)((start[i] - run * args.items_per_run.value) << pack_shift);
            start[i] = run * args.run_length;
        }
        locate(args.reduced, GR_X, start, x_offset);
        GR_UNROLL
        for (int i = 0; i < COUNT; i++) {
            uint32_t address = (uint32_t)(uintptr_t)(x_origin + x_offset[i]);
            ahead[i] -= (int32_t)(address >> size_shift & ((1U << pack_shift) - 1));
        }
    }

    template <bool IS_X>
    GR_METHOD void offsets(const gr_args &args, int operand, int64_t (&offset)[COUNT]) const {
        if (!IS_X)
            locate(args.reduced, operand, start, offset);
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            offset[i] = (IS_X ? x_offset[i] : offset[i]) +
                        ahead[i] * args.reduced.step[operand][0];
    }
};

#endif
