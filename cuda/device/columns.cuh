// The walk for a kept innermost dimension, and for rows too short to share. Neighbouring threads
// (lanes) take neighbouring outputs, and the block's layers of lanes take turns down the rows.
// A narrow matrix has as many lanes as it is wide, so the block reads it as one flat stream.
#ifndef GR_DEVICE_COLUMNS_CUH
#define GR_DEVICE_COLUMNS_CUH

#include "device/redo.cuh"

// Merges the totals of a lane's `layers` threads into the one in layer 0.
template <class Total>
GR_OUTLINE Total merge_layers(const gr_recipe &recipe, Total total, uint32_t layer, uint32_t layers,
                              uint32_t lanes) {
    Total *of_thread = shared_array<Total>() + thread_index();
    if constexpr (HAS_SHIFT<Total>) {
        // In layer 0's slots, which the merging below never writes.
        uint64_t *proposed = reinterpret_cast<uint64_t *>(of_thread - layer * lanes);
        if (layer == 0)
            *proposed = total.proposal();
        sync_block();
        total.follow(*proposed);
    }
    for (uint32_t left = layers; left > 1;) {
        uint32_t half = (left + 1) / 2;
        // A slot is written once, as its thread drops out, so one barrier a round is enough.
        if (layer >= half && layer < left)
            *of_thread = total;
        sync_block();
        if (layer + half < left)
            total.merge(recipe, of_thread[half * lanes]);
        left = half;
    }
    sync_block();
    return total;
}

// Enough for a thread's bytes in flight, and no more than 32 elements.
template <class In, int N>
GR_METHOD constexpr int rows_at_once() {
    constexpr int FILLING =
        GR_BYTES_IN_FLIGHT / ((N > 1 ? N : GR_THREAD_COLUMNS) * sizeof(typename In::Word));
    constexpr int MOST = In::GENERIC ? 1 : N == 1 ? 4 : 8;
    return FILLING < MOST ? FILLING : MOST;
}

// A thread sums N neighbouring columns from one load, or with N = 1 several that lie `lanes` apart.
template <class Accumulator, int N>
GR_INLINE void walk_columns(const gr_args &args) {
    using In = typename Accumulator::In;
    using Total = typename Accumulator::Total;
    constexpr int OUTPUTS = N > 1 ? 1 : GR_THREAD_COLUMNS;
    constexpr int COLUMNS = N * OUTPUTS;
    constexpr int ITEMS = rows_at_once<In, N>();

    const uint32_t lanes = args.lanes.value;
    const uint32_t layers = args.team;
    const uint32_t layer = divide(thread_index(), args.lanes);
    const uint32_t place = (thread_index() - layer * lanes) * N;
    const uint32_t step = N > 1 ? 1 : lanes;
    const uint32_t first = tile_index() * args.tile_outputs + place;
    const bool works = first < args.kept.size && layer < layers;
    const Range range = works ? range_of_block(args) : Range{0, 0};
    Origins<OUTPUTS> origins;
    GR_UNROLL
    for (int j = 0; j < OUTPUTS; j++)
        origins.output[j] = least(first + j * step, args.kept.size - N);
    origins.place(args);

    let_next_kernel_start();
    Accumulator accumulator[COLUMNS];
    uint32_t count[COLUMNS] = {};
    GR_NO_UNROLL
    for (uint32_t item = range.begin + layer; item < range.end; item += ITEMS * layers) {
        Scattered<ITEMS, OUTPUTS> items = {origins, {}};
        Batch<In, N, ITEMS * OUTPUTS> batch;
        GR_UNROLL
        for (int i = 0; i < ITEMS; i++) {
            items.position[i] = least(item + i * layers, range.end - 1);
            if (item + i * layers < range.end)
                batch.keep_elements(i * OUTPUTS, (1U << COLUMNS) - 1);
        }
        batch.load(args, items);
        if (Accumulator::HEAVY && args.prefetch_bytes != 0)
            items.prefetch_x(args);

        uint32_t rank[ITEMS] = {};
        if constexpr (Accumulator::RANKED)
            items.find_ranks(args, rank);
        batch.template for_each<Accumulator::HEAVY && (N > 1)>([&](int i, auto element) {
            element.rank = rank[i / COLUMNS];
            accumulator[i % COLUMNS].add(args, element);
        });
        GR_UNROLL
        for (int j = 0; j < COLUMNS; j++) {
            constexpr uint32_t ONE_COLUMN = 0xFFFFFFFF / ((1U << COLUMNS) - 1);
            count[j] += count_ones(batch.keep[0] & ONE_COLUMN << j);
        }
    }

    uint32_t doubts = 0;
    GR_UNROLL
    for (int j = 0; j < COLUMNS; j++) {
        const uint32_t output = first + j * step;
        Total total = accumulator[j].total(args, output, count[j]);
        if (layers > 1)
            total = merge_layers(args.recipe, total, layer, layers, lanes);
        if (layer == 0 && output < args.kept.size && !conclude(args, output, total))
            doubts |= 1U << j;
    }
    settle_doubts<Total>(args, doubts, place, step);
}

#endif
