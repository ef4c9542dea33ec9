// This is the walk for many outputs of a few elements each, where rounding and storing are most of
// the work. A thread takes whole outputs, one after another, from memory that its block has
// prefetched at the start.
#pragma once

#include "device/walk/rows.cuh"

template <int ITEMS, class Reducer, class Loader>
GR_INLINE void read_unmasked(const gr_args &args, RowReader<Reducer, Loader> &reader,
                             Strided<true> &items) {
    Batch<typename Loader::Word, 1, ITEMS> batch;
    Loader::load_unmasked(args, items, batch);
    uint32_t rank[ITEMS] = {};
    if constexpr (Reducer::RANKED)
        items.find_ranks(args, rank);
    batch.for_all([&](int i, auto element) {
        element.rank = rank[i];
        reader.reducer.add(args, element);
    });
    items.position += ITEMS;
}

template <class Reducer, class Loader>
GR_INLINE void read_short(const gr_args &args, RowReader<Reducer, Loader> &reader, Origin origin) {
    const uint32_t length = args.slab.reduced.size;
    if (Loader::GENERIC || args.slab.masked) {
        constexpr int ITEMS = 2;
        GR_NO_UNROLL
        for (uint32_t at = 0; at < length; at += ITEMS) {
            Batch<typename Loader::Word, 1, ITEMS> batch;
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
    for (uint32_t i = thread_index(); i < args.short_walk.prefetches; i += GR_BLOCK) {
        const uint32_t output = first + multiply_high(i << 16, args.short_walk.prefetch_spacing);
        const uint32_t position = i - divide(i, args.slab.run_length) * args.slab.reduced.size;
        if (output < end)
            prefetch(origin_of(args, GR_VALUES, output) +
                     position * args.slab.reduced.step[0][GR_VALUES]);
    }
}

// Ends this thread's outputs several at a time, with every choice made beforehand, where rounding
// is quick. Returns those that it leaves: bit j is the output `j` blocks' widths from its first.
template <class Reducer>
GR_INLINE uint32_t end_quickly(const gr_args &args, uint32_t output) {
    using Word = typename Reducer::Word;
    constexpr bool WEIGHS = Reducer::Total::WEIGHS;
    uint32_t left = 0;
    GR_NO_UNROLL
    for (uint32_t j = 0; j * GR_BLOCK < args.grid.tile_outputs; j += GR_QUICK_OUTPUTS) {
        Reducer reducer[GR_QUICK_OUTPUTS] = {};
        const char *x[GR_QUICK_OUTPUTS], *y[GR_QUICK_OUTPUTS] = {};
        GR_UNROLL
        for (int k = 0; k < GR_QUICK_OUTPUTS; k++) {
            x[k] = origin_of(args, GR_VALUES, output + (j + k) * GR_BLOCK);
            if constexpr (WEIGHS)
                y[k] = origin_of(args, GR_WEIGHTS, output + (j + k) * GR_BLOCK);
        }
        GR_NO_UNROLL
        for (uint32_t i = 0; i < args.slab.reduced.size; i++) {
            GR_UNROLL
            for (int k = 0; k < GR_QUICK_OUTPUTS; k++) {
                reducer[k].add(args, {load_element<Word>(x[k]),
                                      WEIGHS ? load_element<Word>(y[k]) : (Word)0, true, 0});
                x[k] += args.slab.reduced.step[0][GR_VALUES];
                y[k] += WEIGHS ? args.slab.reduced.step[0][GR_WEIGHTS] : 0;
            }
        }
        GR_UNROLL
        for (int k = 0; k < GR_QUICK_OUTPUTS; k++) {
            const gr_result result = reducer[k].round_quickly(args);
            *reinterpret_cast<Word *>(origin_of(args, GR_OUT, output + (j + k) * GR_BLOCK)) =
                (Word)result.bits;
            left |= (uint32_t)!result.proved << (j + k);
        }
    }
    return left;
}

// The outputs that are not ended quickly may take running values that prove more, at more cost.
template <class Reducer>
struct Careful {
    using Kind = Reducer;
};

// The slab has one reduced dimension.
template <class Reducer, class Loader>
GR_INLINE void walk_short(const gr_args &args) {
    const uint32_t first = tile_index() * args.grid.tile_outputs;
    const uint32_t end = least(first + args.grid.tile_outputs, args.slab.kept.size);
    prefetch_tile(args, first, end);

    uint32_t left = ~0U;
    if constexpr (Reducer::ROUNDS_QUICKLY && Loader::READS_ARRAYS)
        if (args.short_walk.ends_quickly && end - first == args.grid.tile_outputs)
            left = end_quickly<Reducer>(args, first + thread_index());
    uint32_t unproved = 0;
    uint32_t bit = 1;
    GR_NO_UNROLL
    for (uint32_t output = first + thread_index(); output < end && bit <= left;
         output += GR_BLOCK, bit *= 2) {
        if (!(left & bit))
            continue;
        RowReader<typename Careful<Reducer>::Kind, Loader> reader;
        read_short(args, reader, origin_for(args, output));
        if (!finalize(args, output, reader.reducer.total(args, output, reader.count)))
            unproved |= bit;
    }
    resolve_unproved<typename Reducer::Total, Loader>(args, unproved, thread_index(), GR_BLOCK);
}
