// The walk for many outputs of a few elements each, where ending an output is most of the work. A
// thread takes whole outputs, one after another, and finds in the cache what its block asked for at
// the start.
#ifndef GR_DEVICE_SHORT_CUH
#define GR_DEVICE_SHORT_CUH

#include "device/rows.cuh"

template <int ITEMS, class Accumulator>
GR_INLINE void read_unmasked(const gr_args &args, RowReader<Accumulator> &reader,
                             Strided<true> &items) {
    Batch<typename Accumulator::In, 1, ITEMS> batch;
    batch.load_unmasked(args, items);
    uint32_t rank[ITEMS] = {};
    if constexpr (Accumulator::RANKED)
        items.find_ranks(args, rank);
    batch.for_all([&](int i, auto element) {
        element.rank = rank[i];
        reader.accumulator.add(args, element);
    });
    items.position += ITEMS;
}

template <class Accumulator>
GR_INLINE void read_short(const gr_args &args, RowReader<Accumulator> &reader, Origin origin) {
    const uint32_t length = args.reduced.size;
    if (Accumulator::In::GENERIC || args.masked) {
        constexpr int ITEMS = 2;
        GR_NO_UNROLL
        for (uint32_t at = 0; at < length; at += ITEMS) {
            Batch<typename Accumulator::In, 1, ITEMS> batch;
            batch.keep_within(1, length - at);
            reader.add(args, batch, Scattered<ITEMS>(origin, at, 1, length));
        }
        return;
    }
    Strided<true> items = {origin, 0, 1};
    GR_NO_UNROLL
    while (items.position + 4 <= length)
        read_unmasked<4>(args, reader, items);
    if (length & 2)
        read_unmasked<2>(args, reader, items);
    if (length & 1)
        read_unmasked<1>(args, reader, items);
    reader.count = length;
}

// Each prefetch takes another element of a later output. That covers rows and columns alike.
GR_INLINE void prefetch_tile(const gr_args &args, uint32_t first, uint32_t end) {
    GR_NO_UNROLL
    for (uint32_t i = thread_index(); i < args.prefetches; i += GR_BLOCK) {
        const uint32_t output = first + multiply_high(i << 16, args.prefetch_spacing);
        const uint32_t position = i - divide(i, args.run_length) * args.reduced.size;
        if (output < end)
            prefetch(origin_of(args, GR_X, output) + position * args.reduced.step[0][GR_X]);
    }
}

// The slab has one reduced dimension.
template <class Accumulator>
GR_INLINE void walk_short(const gr_args &args) {
    const uint32_t first = tile_index() * args.tile_outputs;
    const uint32_t end = least(first + args.tile_outputs, args.kept.size);
    prefetch_tile(args, first, end);

    uint32_t doubts = 0;
    GR_NO_UNROLL
    for (uint32_t output = first + thread_index(); output < end; output += GR_BLOCK) {
        RowReader<Accumulator> reader;
        read_short(args, reader, origin_for(args, output));
        if (!conclude(args, output, reader.accumulator.total(args, output, reader.count)))
            doubts |= 1U << (output - first) / GR_BLOCK;
    }
    settle_doubts<typename Accumulator::Total>(args, doubts, thread_index(), GR_BLOCK);
}

#endif
