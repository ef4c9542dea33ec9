// This is the walk for a reduced innermost dimension. Neighbouring threads, from one to a whole
// block, read each output's elements side by side.
#pragma once

#include "device/exact/pass.cuh"

// One thread's running sum of one output.
template <class Reducer, class Loader>
struct RowReader {
    using Word = typename Loader::Word;
    uint32_t output;
    Reducer reducer;
    uint32_t count = 0;

    template <int N, int ITEMS, class Items>
    GR_METHOD void add(const gr_args &args, Batch<Word, N, ITEMS> &batch, const Items &items) {
        Loader::load(args, items, batch);
        count += batch.kept_count();
        if constexpr (Reducer::ADDS_BYTES && N > 1) {
            GR_UNROLL
            for (int p = 0; p < ITEMS; p++) {
                GR_UNROLL
                for (int w = 0; w < N / 4; w++)
                    reducer.add_bytes(args, batch.x[p].word[w], batch.y[p].word[w],
                                      batch.kept_elements(p) >> 4 * w & 15);
            }
            return;
        }
        uint32_t rank[ITEMS] = {};
        if constexpr (Reducer::RANKED)
            items.find_ranks(args, rank);
        const uint32_t rank_step = (uint32_t)args.slab.reduced.step[0][GR_POSITIONS];
        batch.template for_each<Reducer::HEAVY && (N > 1)>([&](int i, Element<Word> element) {
            element.rank = rank[i / N] + i % N * rank_step;
            reducer.add(args, element);
        });
        reducer.end_batch(args, N * ITEMS);
    }

    GR_METHOD void read_elements(const gr_args &args, Range range, uint32_t member) {
        constexpr int ITEMS = Loader::GENERIC ? 4 : 8;
        const Origin origin = origin_for(args, output);
        GR_NO_UNROLL
        for (uint32_t at = range.begin + member; at < range.end;
             at += ITEMS * args.grid.threads_per_output) {
            Batch<Word, 1, ITEMS> batch;
            batch.keep_within(args.grid.threads_per_output, range.end - at);
            add(args, batch, Scattered<ITEMS>(origin, at, args.grid.threads_per_output, range.end));
        }
    }

    // Reads a part of one run: its aligned packs, then the elements before and after them, which by
    // then are mostly in the cache.
    template <int N>
    GR_METHOD void read_run(const gr_args &args, Range part, uint32_t lane) {
        constexpr int PACKS = GR_BYTES_IN_FLIGHT / GR_PACK_BYTES;
        InRun<sizeof(Word)> items = {output, part.begin, 0,
                                     address_of(args, GR_VALUES, output, part.begin)};
        const uint32_t length = part.end - part.begin;
        const uint32_t head =
            least((uint32_t)((0 - (uintptr_t)items.x) / sizeof(Word) % N), length);
        const uint32_t packed = (length - head) / N * N;
        InRun<sizeof(Word)> packs = items;
        const uint32_t end = part.begin + head + packed;
        packs.step = args.grid.turns * N;
        GR_NO_UNROLL
        for (packs.advance(head + lane * N); packs.position < end;
             packs.advance(PACKS * packs.step)) {
            Batch<Word, N, PACKS> batch;
            batch.keep_within(packs.step, end - packs.position);
            add(args, batch, packs);
        }

        // The head's elements and the tail's are taken in pairs.
        const uint32_t tail = length - head - packed;
        items.step = head + packed;
        GR_NO_UNROLL
        for (uint32_t i = lane; i < greatest(head, tail); i += args.grid.turns) {
            InRun<sizeof(Word)> edges = items;
            edges.advance(i);
            Batch<Word, 1, 2> batch;
            batch.keep_elements(0, (i < head) | (i < tail) << 1);
            add(args, batch, edges);
        }
    }

    // The threads of an output form layers of lanes, which take turns at the runs.
    template <int N>
    GR_METHOD void read_packs(const gr_args &args, Range range, uint32_t member) {
        const uint32_t length = args.slab.run_length.value;
        const uint32_t layer = member >> args.grid.lanes.shift;
        const uint32_t step = (args.grid.threads_per_output >> args.grid.lanes.shift) * length;
        GR_NO_UNROLL
        for (uint32_t start = (divide(range.begin, args.slab.run_length) + layer) * length;
             start < range.end; start += step)
            read_run<N>(args, {greatest(range.begin, start), least(range.end, start + length)},
                        split_index() * args.grid.split_turns +
                            (member & (args.grid.lanes.value - 1)));
    }
};

// N is the number of elements in one load.
template <class Reducer, class Loader, int N>
GR_INLINE void walk_rows(const gr_args &args) {
    const uint32_t member = thread_index() & (args.grid.threads_per_output - 1);
    const uint32_t place = thread_index() >> count_ones(args.grid.threads_per_output - 1);
    const uint32_t output = tile_index() * args.grid.tile_outputs + place;
    const bool exists = output < args.slab.kept.size;
    const Range range = exists ? range_of_block(args) : Range{0, 0};

    let_next_kernel_start();
    RowReader<Reducer, Loader> reader;
    reader.output = output;
    if constexpr (N > 1)
        reader.template read_packs<N>(args, range, member);
    else
        reader.read_elements(args, range, member);

    typename Reducer::Total total = reader.reducer.total(args, output, reader.count);
    merge_threads_of_output(args, total);
    bool is_unproved = exists && member == 0 && !finalize(args, output, total);
    resolve_unproved<typename Reducer::Total, Loader>(args, is_unproved, place, 0);
}
