// This is the walk for a kept innermost dimension. Neighbouring threads (lanes) take neighbouring
// outputs, and the block's layers of lanes take turns down the rows. A narrow matrix has as many
// lanes as it is wide, so the block reads it as one flat stream.
#pragma once

#include "device/exact/pass.cuh"

// Merges the totals of a lane's `layers` threads into the one in layer 0.
template <class Total>
GR_NOINLINE Total merge_layers(Total total, uint32_t layer, uint32_t layers, uint32_t lanes) {
    Total *of_thread = shared_array<Total>() + thread_index();
    if constexpr (Total::HAS_SHIFT) {
        // Proposals go to the places of layer 0, which the merging below never writes.
        uint64_t *proposed = reinterpret_cast<uint64_t *>(of_thread - layer * lanes);
        if (layer == 0)
            *proposed = total.proposal();
        sync_block();
        total.follow(*proposed);
    }
    for (uint32_t left = layers; left > 1;) {
        uint32_t half = (left + 1) / 2;
        // A place is written once, as its thread drops out, so one barrier a round is enough.
        if (layer >= half && layer < left)
            *of_thread = total;
        sync_block();
        if (layer + half < left)
            total.merge(of_thread[half * lanes]);
        left = half;
    }
    sync_block();
    return total;
}

// One thread's running sums of N neighbouring columns, which one load reads.
template <class Reducer, class Loader, int N>
struct ColumnReader {
    using Word = typename Loader::Word;
    Origin origin;
    Reducer reducer[N] = {};
    uint32_t count[N] = {};

    template <int ITEMS, class Items>
    GR_METHOD auto adding(const gr_args &args, const Items &items, uint32_t (&rank)[ITEMS]) {
        if constexpr (Reducer::RANKED)
            items.find_ranks(args, rank);
        return [&](int i, Element<Word> element) {
            element.rank = rank[i / N];
            reducer[i % N].add(args, element);
        };
    }

    GR_METHOD void end_batch(const gr_args &args, uint32_t rows) {
        GR_UNROLL
        for (int j = 0; j < N; j++)
            reducer[j].end_batch(args, rows);
    }

    // This loop runs at the speed of memory, with no masks, no ends and one dimension. It returns
    // the first row that it leaves.
    GR_METHOD uint32_t read_full_batches(const gr_args &args, uint32_t row, uint32_t end) {
        constexpr int FILLING = GR_BYTES_IN_FLIGHT / (N * sizeof(Word));
        constexpr int ITEMS = FILLING < 16 ? FILLING : 16;
        Strided<true> items = {origin, row, args.grid.turns};
        uint32_t rows = 0;
        GR_NO_UNROLL
        for (; items.position + (ITEMS - 1) * args.grid.turns < end;
             items.position += ITEMS * args.grid.turns) {
            Batch<Word, N, ITEMS> batch;
            Loader::load_unmasked(args, items, batch);
            // Neighbouring threads ask for different rows, and each brings in a whole cache line.
            const uint32_t ahead =
                items.position + (ITEMS + thread_index() % ITEMS) * args.grid.turns;
            if (Reducer::PREFETCHES && N > 1 && ahead < end)
                prefetch(origin.x + ahead * args.slab.reduced.step[0][GR_VALUES]);
            uint32_t rank[ITEMS] = {};
            batch.for_all(adding(args, items, rank));
            end_batch(args, ITEMS);
            rows += ITEMS;
        }
        GR_UNROLL
        for (int j = 0; j < N; j++)
            count[j] = rows;
        return items.position;
    }

    GR_METHOD void read(const gr_args &args, uint32_t row, uint32_t end) {
        if constexpr (!Loader::GENERIC)
            if (!args.slab.masked && args.slab.reduced.ndim == 1)
                row = read_full_batches(args, row, end);
        constexpr int ITEMS = N > 1 || sizeof(Word) == 8 ? 4 : 8;
        GR_NO_UNROLL
        for (; row < end; row += ITEMS * args.grid.turns) {
            const Scattered<ITEMS> items(origin, row, args.grid.turns, end);
            Batch<Word, N, ITEMS> batch;
            batch.keep_within(args.grid.turns, end - row);
            Loader::load(args, items, batch);
            uint32_t rank[ITEMS] = {};
            batch.template for_each<false>(adding(args, items, rank));
            end_batch(args, ITEMS);
            GR_UNROLL
            for (int j = 0; j < N; j++) {
                constexpr uint32_t ONE_COLUMN = 0xFFFFFFFF / ((1U << N) - 1);
                count[j] += count_ones(batch.keep[0] & ONE_COLUMN << j);
            }
        }
    }
};

template <class Reducer, class Loader, int N>
GR_INLINE void walk_columns(const gr_args &args) {
    using Total = typename Reducer::Total;
    const uint32_t lanes = args.grid.lanes.value;
    const uint32_t layers = args.grid.threads_per_output;
    const uint32_t layer = divide(thread_index(), args.grid.lanes);
    const uint32_t place = (thread_index() - layer * lanes) * N;
    const uint32_t first = tile_index() * args.grid.tile_outputs + place;
    const bool exists = first < args.slab.kept.size;
    const Range range = exists && layer < layers ? range_of_block(args) : Range{0, 0};

    let_next_kernel_start();
    ColumnReader<Reducer, Loader, N> reader = {origin_for(args, exists ? first : 0)};
    reader.read(args, range.begin + split_index() * args.grid.split_turns + layer, range.end);

    uint32_t unproved = 0;
    GR_UNROLL
    for (int j = 0; j < N; j++) {
        Total total = reader.reducer[j].total(args, first + j, reader.count[j]);
        if (layers > 1)
            total = merge_layers(total, layer, layers, lanes);
        if (layer == 0 && exists && !finalize(args, first + j, total))
            unproved |= 1U << j;
    }
    resolve_unproved<Total, Loader>(args, unproved, place, 1);
}
