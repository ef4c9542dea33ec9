// This is the walk over segments. A warp has `lanes` threads with outputs of their own, N each, and
// its layers of those take turns at the members. Warps never wait for one another.
//
// It is launched twice. The first launch ends the ordinary groups and lists the long ones. The
// second reads their parts into partial totals, which a later kernel merges.
#pragma once

#include "device/reducers/products.cuh"
#include "device/segments/lists.cuh"
#include "device/segments/members.cuh"
#include "device/segments/tiny_groups.cuh"
#include "device/walk/kernels.cuh"

// Whether all the columns of a pack have the same weights.
template <class Reducer>
constexpr bool HAS_ROW_WEIGHTS = false;

template <class Values>
constexpr bool HAS_ROW_WEIGHTS<NarrowProducts<Values>> = true;

// The walk loads the members of an output in two steps. Arrays need only the first. A tiny group
// takes ROW_PACKS packs of a row at once, and a loader with none has no path for those.
template <class Arrays>
struct StoredMembers : Arrays {
    static constexpr int ROW_PACKS = Arrays::GENERIC ? 0 : GR_TINY_GROUP_PACKS;

    GR_METHOD StoredMembers(const gr_args &, Origin) {}

    GR_INLINE bool adds_to_out(const gr_args &args) {
        return args.recipe.adds_to_out;
    }

    template <class Word, int N, int COUNT>
    GR_INLINE void load_row(const gr_args &args, uint32_t row, Range packs,
                            Results<Word, N> (&into)[COUNT]) {
        load_packs(args.slab.operand[GR_VALUES].data + row * args.slab.reduced.step[0][GR_VALUES],
                   N * args.slab.kept.step[0][GR_VALUES], packs, into);
    }

    template <class Members, class Loaded>
    GR_METHOD void compute(const gr_args &, const Members &, Loaded &) const {}
};

// One thread's running totals of N neighbouring columns of a group.
template <class Reducer, class Loader, int N>
struct SegmentReader {
    using Word = typename Loader::Word;
    Reducer reducer[N] = {};
    uint32_t count[N] = {};

    GR_METHOD void read(const gr_args &args, Origin origin, uint32_t at, uint32_t step,
                        uint32_t end) {
        if constexpr (!Loader::READS_ARRAYS)
            read_batches<Loader::ITEMS>(args, origin, at, step, end);
        else if constexpr (N > 1 || Loader::GENERIC)
            read_batches<4>(args, origin, at, step, end);
        else if (args.segments.lists.mean_length > 2 || args.segments.takes_parts)
            read_batches<8>(args, origin, at, step, end);
        else
            read_batches<3>(args, origin, at, step, end);
    }

    template <int ITEMS>
    GR_METHOD void read_batches(const gr_args &args, Origin origin, uint32_t at, uint32_t step,
                                uint32_t end) {
        Gathered<ITEMS> members(args, origin, at, step, end);
        Loader loader(args, origin);
        GR_NO_UNROLL
        do {
            Batch<Word, N, ITEMS> batch;
            members.keep_members(args, batch);
            loader.load(args, members, batch);
            // The next indices are on their way while these elements are.
            at += ITEMS * step;
            const Gathered<ITEMS> next(args, origin, at, step, end);
            loader.compute(args, members, batch);
            GR_UNROLL
            for (int p = 0; p < ITEMS; p++) {
                const uint32_t kept = batch.kept_elements(p);
                if (kept == batch.FULL_PACK)
                    add(args, batch, p, batch.FULL_PACK, members.row[p]);
                else if (N > 1 && kept != 0)
                    add(args, batch, p, kept, members.row[p]);
            }
            members = next;
        } while (at < end);
    }

    template <int ITEMS>
    GR_METHOD void add(const gr_args &args, const Batch<Word, N, ITEMS> &batch, int p,
                       uint32_t kept, uint32_t row) {
        GR_UNROLL
        for (int j = 0; j < N; j++) {
            reducer[j].add(args, {batch.x[p][j], batch.y[p][HAS_ROW_WEIGHTS<Reducer> ? 0 : j],
                                  (kept >> j & 1) != 0, row});
            count[j] += kept >> j & 1;
        }
    }
};

// What one thread reads at one turn, and where its totals go.
struct Turn {
    bool exists;
    uint32_t output; // the first of its N
    Range entries;
    uint32_t partial; // likewise, for a part
};

// Takes the outputs of the thread numbered `index` among those of all groups.
template <int N>
GR_INLINE Turn take_group(const gr_args &args, uint32_t index, bool leads) {
    const gr_segment_args &segments = args.segments;
    if (index >= args.slab.kept.size / N)
        return {};
    const gr_divisor &inner = segments.groups_lie_inside ? segments.groups : segments.packs;
    const uint32_t outer = divide(index, inner);
    const uint32_t group = segments.groups_lie_inside ? index - outer * inner.value : outer;
    const uint32_t pack = segments.groups_lie_inside ? outer : index - outer * inner.value;
    const Range entries = gr_segment_of(&segments.lists, group);
    if (entries.end - entries.begin < segments.shortest)
        return {};
    const bool is_long = entries.end - entries.begin > segments.longest;
    if (is_long && !segments.takes_parts && pack == 0 && leads)
        list_long_group(segments, group, entries);
    return {is_long == segments.takes_parts, group * segments.columns.value + pack * N, entries, 0};
}

template <int N>
GR_INLINE Turn take_part(const gr_args &args, uint32_t warp, uint32_t lane, uint32_t tiles) {
    const gr_segment_args &segments = args.segments;
    const uint32_t number = warp / tiles;
    const uint32_t column = ((warp - number * tiles) * segments.part_lanes + lane) * N;
    const Part part = find_part(segments, number);
    return {column < segments.columns.value, part.of.group * segments.columns.value + column,
            part.entries, number * segments.columns.value + column};
}

template <class Word, int N>
GR_INLINE void store_nothing(const gr_args &args, uint32_t output) {
    Results<Word, N> results;
    for (Word &bits : results.bits)
        bits = (Word)args.segments.nothing;
    *reinterpret_cast<Results<Word, N> *>(origin_of(args, GR_OUT, output)) = results;
}

// Ends N outputs with one store, if that proves them all. Their results are of the elements' type.
template <class Reducer, int N>
GR_INLINE bool store_pack(const gr_args &args, uint32_t output,
                          const typename Reducer::Total (&total)[N]) {
    using Word = typename Reducer::Word;
    Results<Word, N> results;
    bool proved = true;
    GR_UNROLL
    for (int j = 0; j < N; j++) {
        const gr_result result = is_empty(total[j]) ? gr_result{args.segments.nothing, true}
                                                    : Reducer::round_to_own_type(args, total[j]);
        results.bits[j] = (Word)result.bits;
        proved &= result.proved;
    }
    *reinterpret_cast<Results<Word, N> *>(origin_of(args, GR_OUT, output)) = results;
    return proved;
}

// The same for results that are added to what their cells hold. The exact pass needs that too, so
// nothing is stored unless all are proved.
template <class Reducer, int N>
GR_INLINE bool add_to_pack(const gr_args &args, uint32_t output,
                           const typename Reducer::Total (&total)[N]) {
    using Word = typename Reducer::Word;
    const gr_type type = sizeof(Word) == 8   ? GR_FLOAT64
                         : sizeof(Word) == 4 ? GR_FLOAT32
                                             : args.recipe.result_type;
    auto *cells = reinterpret_cast<Results<Word, N> *>(origin_of(args, GR_OUT, output));
    Results<Word, N> results = *cells;
    bool proved = true;
    GR_UNROLL
    for (int j = 0; j < N; j++) {
        const gr_result result = gr_quick_sum_onto(type, sum_of(total[j]), results.bits[j]);
        results.bits[j] = (Word)result.bits;
        proved &= result.proved;
    }
    if (proved)
        *cells = results;
    return proved;
}

template <class Reducer, class Loader, int N>
GR_INLINE bool end_pack(const gr_args &args, uint32_t output,
                        const typename Reducer::Total (&total)[N]) {
    if constexpr (CAN_ADD_TO_OUT<typename Reducer::Total>)
        if (Loader::adds_to_out(args))
            return add_to_pack<Reducer>(args, output, total);
    return store_pack<Reducer>(args, output, total);
}

template <class Reducer, int N, class Loader = StoredMembers<typename Reducer::Arrays>>
GR_INLINE void walk_segments(const gr_args &args) {
    using Total = typename Reducer::Total;
    constexpr uint32_t WARPS = GR_BLOCK / GR_WARP;
    const gr_segment_args &segments = args.segments;
    const bool adds_to_out = Loader::adds_to_out(args);
    let_next_kernel_start();
    wait_for_earlier_kernel();
    const bool in_parts = segments.takes_parts && !segments.counts->overflowed;
    const uint32_t lanes = in_parts ? segments.part_lanes : segments.lanes;
    const uint32_t lane = thread_index() & (lanes - 1);
    const uint32_t layer = thread_index() % GR_WARP / lanes;
    const uint32_t layers = GR_WARP / lanes;
    const uint32_t tiles =
        ceil_div(in_parts ? segments.packs.value : args.slab.kept.size / N, lanes);
    const uint32_t warps = in_parts ? listed_parts(segments) * tiles : tiles;
    // A warp's turns are neighbours, so it mostly finds their offsets and indices in its cache.
    const uint32_t turns = ceil_div(warps, tile_count() * WARPS);
    const uint32_t first = (tile_index() * WARPS + thread_index() / GR_WARP) * turns;
    if constexpr (Loader::ROW_PACKS > 0)
        if (segments.shortest > 0 && !segments.takes_parts && first < warps &&
            end_tiny_groups<Reducer, N, Loader>(
                args, {first * GR_WARP, least((first + turns) * GR_WARP, args.slab.kept.size / N)}))
            return;
    GR_NO_UNROLL
    for (uint32_t warp = first; warp < least(first + turns, warps); warp++) {
        const Turn turn = in_parts ? take_part<N>(args, warp, lane, tiles)
                                   : take_group<N>(args, warp * lanes + lane, layer == 0);
        // Empty groups need no totals, however narrow their rows are.
        if (!Loader::GENERIC && !in_parts && segments.stores_packs &&
            all_in_warp(turn.entries.begin == turn.entries.end)) {
            if (turn.exists && layer == 0 && !adds_to_out)
                store_nothing<typename Reducer::Word, N>(args, turn.output);
            continue;
        }
        if (CAN_ADD_TO_OUT<Total> && adds_to_out && turn.entries.begin < turn.entries.end)
            prefetch(origin_of(args, GR_OUT, turn.output));
        SegmentReader<Reducer, Loader, N> reader;
        if (turn.exists && turn.entries.begin + layer < turn.entries.end)
            reader.read(args, origin_for(args, turn.output), turn.entries.begin + layer, layers,
                        turn.entries.end);
        Total total[N];
        GR_UNROLL
        for (int j = 0; j < N; j++) {
            total[j] = reader.reducer[j].total(args, turn.output + j, reader.count[j]);
            if constexpr (HAS_ROW_WEIGHTS<Reducer>)
                total[j].value.weights = reader.reducer[0].weights.enclosure();
            merge_lanes(total[j], GR_WARP, lanes);
        }
        if (!turn.exists || layer != 0)
            continue;
        if constexpr (!Loader::GENERIC)
            if (!in_parts && segments.stores_packs &&
                end_pack<Reducer, Loader>(args, turn.output, total))
                continue;
        GR_UNROLL
        for (int j = 0; j < N; j++) {
            if (in_parts)
                reinterpret_cast<Total *>(segments.totals)[turn.partial + j] = total[j];
            else if (!end_output(args, turn.output + j, total[j], adds_to_out))
                list_unproved_output(segments, turn.output + j);
        }
    }
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define GR_SEGMENT_KERNEL(name, blocks, ...)                                                       \
    GR_KERNEL(gr_segment_elements_##name, blocks) {                                                \
        walk_segments<__VA_ARGS__, 1>(args);                                                       \
    }

#define GR_SEGMENT_KERNELS(name, blocks, ...)                                                      \
    GR_SEGMENT_KERNEL(name, 3, __VA_ARGS__)                                                        \
    GR_KERNEL(gr_segment_packs_##name, blocks) {                                                   \
        walk_segments<__VA_ARGS__, Tuning<__VA_ARGS__>::COLUMN_PACK>(args);                        \
    }
// NOLINTEND(bugprone-macro-parentheses)
