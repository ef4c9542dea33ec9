// The walk for a reduced innermost dimension. A team of neighbouring threads, from one to a whole
// block, reads each output's elements side by side.
#ifndef GR_DEVICE_ROWS_CUH
#define GR_DEVICE_ROWS_CUH

#include "device/redo.cuh"

// One bit for each element of a pack that lies within its run.
template <int N>
GR_INLINE uint32_t elements_in_run(int32_t ahead, uint32_t run_length) {
    uint32_t before = (uint32_t)greatest(-ahead, 0);
    uint32_t until = (uint32_t)greatest(least((int32_t)run_length - ahead, N), 0);
    return ((1U << until) - 1) >> before << before;
}

// N is the number of elements in an item.
template <class Accumulator, int N>
GR_INLINE void walk_rows(const gr_args &args) {
    using In = typename Accumulator::In;
    using Word = typename In::Word;
    constexpr int ITEMS = N > 1 ? GR_BYTES_IN_FLIGHT / GR_PACK_BYTES : In::GENERIC ? 4 : 8;

    const uint32_t team = args.team;
    const uint32_t member = thread_index() & (team - 1);
    const uint32_t place = thread_index() >> count_ones(team - 1);
    const uint32_t output = tile_index() * args.tile_outputs + place;
    const bool exists = output < args.kept.size;
    const Range range = exists ? items_of_block(args) : Range{0, 0};
    Origins<1> origins = {{exists ? output : 0}, {0}};
    origins.place(args);

    Accumulator accumulator;
    uint32_t count = 0;
    GR_NO_UNROLL
    for (uint32_t item = range.begin + member; item < range.end; item += ITEMS * team) {
        Items<ITEMS> items;
        GR_UNROLL
        for (int i = 0; i < ITEMS; i++)
            items.start[i] = least(item + i * team, range.end - 1);
        if constexpr (N > 1)
            items.place_packs(args, args.operand[GR_X].data + origins.x_offset[0], count_ones(N - 1),
                              count_ones(sizeof(Word) - 1));
        else
            items.place_elements(args);

        Batch<In, N, ITEMS, 1, (N > 1)> batch;
        GR_UNROLL
        for (int i = 0; i < ITEMS; i++) {
            uint32_t elements = N > 1 ? elements_in_run<N>(items.ahead[i], args.run_length) : 1;
            batch.keep_elements(i, item + i * team < range.end ? elements : 0);
        }
        batch.load(args, origins, items);

        count += count_ones((uint32_t)batch.keep) + count_ones((uint32_t)(batch.keep >> 32));
        GR_UNROLL
        for (int i = 0; i < ITEMS; i++) {
            GR_UNROLL
            for (int e = 0; e < N; e++)
                accumulator.add(args.recipe, batch.x[i][e], batch.y[i][e],
                                batch.kept_elements(i) >> e & 1);
        }
    }

    typename Accumulator::Total total = accumulator.total(args.recipe, count);
    merge_team(total, team);
    bool doubt = exists && member == 0 && !conclude(args, output, total);
    settle_doubts<typename Accumulator::Total>(args, doubt, place, 0);
}

#endif
