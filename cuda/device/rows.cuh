// The walk for a reduced innermost dimension. A team of neighbouring threads, from one to a whole
// block, reads each output's elements side by side.
#ifndef GR_DEVICE_ROWS_CUH
#define GR_DEVICE_ROWS_CUH

#include "device/redo.cuh"

// One thread's running sum of one output.
template <class Accumulator>
struct RowReader {
    using In = typename Accumulator::In;
    using Word = typename In::Word;
    Origins<1> origins;
    Accumulator accumulator;
    uint32_t count = 0;

    template <int N, int ITEMS, bool RAGGED, class Items>
    GR_METHOD void add(const gr_args &args, Batch<In, N, ITEMS, 1, RAGGED> &batch,
                       const Items &items) {
        batch.load(args, origins, items);
        count += batch.kept_count();
        GR_UNROLL
        for (int i = 0; i < ITEMS * N; i++)
            accumulator.add(args.recipe, batch.x[i / N][i % N], batch.y[i / N][i % N],
                            batch.keep >> i & 1);
    }

    GR_METHOD void read_elements(const gr_args &args, Range range, uint32_t member) {
        constexpr int ITEMS = In::GENERIC ? 4 : 8;
        GR_NO_UNROLL
        for (uint32_t at = range.begin + member; at < range.end; at += ITEMS * args.team) {
            Scattered<ITEMS> items;
            Batch<In, 1, ITEMS, 1, false> batch;
            GR_UNROLL
            for (int i = 0; i < ITEMS; i++) {
                items.position[i] = least(at + i * args.team, range.end - 1);
                batch.keep_elements(i, at + i * args.team < range.end);
            }
            add(args, batch, items);
        }
    }

    // Elements [from, to) of the run at `start`. Packs are aligned in memory, so the first and the
    // last may reach beyond them.
    template <int N>
    GR_METHOD void read_run(const gr_args &args, uint32_t start, int32_t from, int32_t to,
                            int32_t lane) {
        constexpr int ITEMS = GR_BYTES_IN_FLIGHT / GR_PACK_BYTES;
        InRun<ITEMS> items;
        items.enter(args, start);
        const char *x = args.operand[GR_X].data + origins.x_offset[0] + items.x_offset[0];
        const int32_t phase = (int32_t)((uintptr_t)x / sizeof(Word) % N);
        const int32_t first = ((from + phase) & -N) - phase;
        const int32_t last = ((to - 1 + phase) & -N) - phase;
        const int32_t step = (int32_t)args.lanes.value * N;

        GR_NO_UNROLL
        for (int32_t at = first + lane * N; at < to; at += ITEMS * step) {
            Batch<In, N, ITEMS, 1, true> batch;
            GR_UNROLL
            for (int i = 0; i < ITEMS; i++)
                items.ahead[i] = least(at + i * step, last);
            if (at >= from && at + (ITEMS - 1) * step + N <= to) {
                batch.keep = batch.EVERYTHING;
            } else {
                GR_UNROLL
                for (int i = 0; i < ITEMS; i++)
                    batch.keep_elements(i, (1U << least(greatest(to - at - i * step, 0), N)) - 1);
                batch.keep &= ~(uint64_t)0 << greatest(from - at, 0);
            }
            add(args, batch, items);
        }
    }

    // The team's layers of lanes take turns at the runs.
    template <int N>
    GR_METHOD void read_packs(const gr_args &args, Range range, uint32_t member) {
        const uint32_t length = args.run_length.value;
        const uint32_t layer = member >> args.lanes.shift;
        const uint32_t step = (args.team >> args.lanes.shift) * length;
        GR_NO_UNROLL
        for (uint32_t start = (divide(range.begin, args.run_length) + layer) * length;
             start < range.end; start += step)
            read_run<N>(args, start, (int32_t)(greatest(range.begin, start) - start),
                        (int32_t)least(range.end - start, length),
                        (int32_t)(member & (args.lanes.value - 1)));
    }
};

// N is the number of elements in one load.
template <class Accumulator, int N>
GR_INLINE void walk_rows(const gr_args &args) {
    const uint32_t member = thread_index() & (args.team - 1);
    const uint32_t place = thread_index() >> count_ones(args.team - 1);
    const uint32_t output = tile_index() * args.tile_outputs + place;
    const bool exists = output < args.kept.size;
    const Range range = exists ? range_of_block(args) : Range{0, 0};

    RowReader<Accumulator> reader;
    reader.origins.output[0] = exists ? output : 0;
    reader.origins.place(args);
    if constexpr (N > 1)
        reader.template read_packs<N>(args, range, member);
    else
        reader.read_elements(args, range, member);

    typename Accumulator::Total total = reader.accumulator.total(args.recipe, reader.count);
    merge_team(total, args.team);
    bool doubt = exists && member == 0 && !conclude(args, output, total);
    settle_doubts<typename Accumulator::Total>(args, doubt, place, 0);
}

#endif
