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

// The positions of each output's elements that this block reads.
GR_INLINE Range range_of_block(const gr_args &args) {
    uint32_t begin = split_index() * args.split_length;
    return {begin, begin + least(args.split_length, args.reduced.size - begin)};
}

// COUNT elements of an output, at any positions.
template <int COUNT>
struct Scattered {
    uint32_t position[COUNT];

    template <bool IS_X>
    GR_METHOD void offsets(const gr_args &args, int operand, int64_t (&offset)[COUNT]) const {
        locate(args.reduced, operand, position, offset);
    }
};

// COUNT packs of an output, within one run: pack i lies `ahead[i]` elements past the run's start.
template <int COUNT>
struct InRun {
    uint32_t start[1];
    int64_t x_offset[1];
    int32_t ahead[COUNT];

    GR_METHOD void enter(const gr_args &args, uint32_t position) {
        start[0] = position;
        locate(args.reduced, GR_X, start, x_offset);
    }

    template <bool IS_X>
    GR_METHOD void offsets(const gr_args &args, int operand, int64_t (&offset)[COUNT]) const {
        int64_t of_run[1] = {x_offset[0]};
        if (!IS_X)
            locate(args.reduced, operand, start, of_run);
        // An element's size, or zero.
        const int32_t step = (int32_t)args.reduced.step[0][operand];
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            offset[i] = of_run[0] + (int64_t)ahead[i] * step;
    }
};

#endif
