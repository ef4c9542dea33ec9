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

GR_INLINE const char *address_of(const gr_args &args, int operand, uint32_t output,
                                 uint32_t position) {
    const uint32_t positions[1] = {position};
    int64_t offset[1];
    locate(args.reduced, operand, positions, offset);
    return origin_of(args, operand, output) + offset[0];
}

struct Range {
    uint32_t begin, end;
};

// The positions of each output's elements that this block reads.
GR_INLINE Range range_of_block(const gr_args &args) {
    uint32_t begin = split_index() * args.split_length;
    return {begin, begin + least(args.split_length, args.reduced.size - begin)};
}

// OUTPUTS outputs that a thread reads for. An output past the end repeats a valid one.
template <int OUTPUTS>
struct Origins {
    uint32_t output[OUTPUTS];
    int64_t x_offset[OUTPUTS]; // only those of x are worth their registers between batches

    GR_METHOD void place(const gr_args &args) {
        locate(args.kept, GR_X, output, x_offset);
    }
};

// COUNT items of each of those outputs, at any valid positions.
template <int COUNT, int OUTPUTS>
struct Scattered {
    static constexpr bool ALL_VALID = true;
    const Origins<OUTPUTS> &origins;
    uint32_t position[COUNT];

    template <bool IS_X>
    GR_METHOD void find(const gr_args &args, int operand,
                        const char *(&address)[COUNT * OUTPUTS]) const {
        int64_t origin[OUTPUTS];
        int64_t offset[COUNT];
        if constexpr (IS_X)
            memcpy(origin, origins.x_offset, sizeof origin);
        else
            locate(args.kept, operand, origins.output, origin);
        locate(args.reduced, operand, position, offset);
        GR_UNROLL
        for (int p = 0; p < COUNT * OUTPUTS; p++)
            address[p] = args.operand[operand].data + origin[p % OUTPUTS] + offset[p / OUTPUTS];
    }

    GR_METHOD void prefetch_x(const gr_args &args) const {
        const char *address[COUNT * OUTPUTS];
        find<true>(args, GR_X, address);
        GR_UNROLL
        for (int p = 0; p < COUNT * OUTPUTS; p++)
            prefetch(address[p] + args.prefetch_bytes);
    }

    GR_METHOD void find_ranks(const gr_args &args, uint32_t (&rank)[COUNT]) const {
        int64_t offset[COUNT];
        locate(args.reduced, GR_INDEX, position, offset);
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            rank[i] = args.first_rank + (uint32_t)offset[i];
    }
};

// Items of one output that lie `step` elements apart in one run, from `position` on. Along a run,
// every input is dense or constant. The last items may lie beyond it.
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
            (uint64_t)step * (IS_X ? ELEMENT_BYTES : (uint32_t)args.reduced.step[0][operand]);
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            address[i] = first + i * bytes;
    }

    template <int COUNT>
    GR_METHOD void find_ranks(const gr_args &args, uint32_t (&rank)[COUNT]) const {
        const uint32_t positions[1] = {position};
        int64_t offset[1];
        locate(args.reduced, GR_INDEX, positions, offset);
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            rank[i] = args.first_rank + (uint32_t)offset[0] +
                      i * step * (uint32_t)args.reduced.step[0][GR_INDEX];
    }
};

#endif
