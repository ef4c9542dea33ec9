// This is the walk that reduces terms as it computes them. The interpreter is far too long to be
// compiled into a kernel for each reducer, type and direction, so one kernel chooses among
// those as it runs. Each choice is made once for a whole batch.
#pragma once

#include "device/reducers/fused_kinds.cuh"
#include "device/terms/loader.cuh"

// A thread's part in its block's tile, as in walk/rows.cuh or in walk/columns.cuh.
struct Share {
    uint32_t place;  // of its output in the tile
    uint32_t member; // among the threads of that output
    bool exists;     // it has an output
};

GR_INLINE Share share_of_thread(const gr_args &args) {
    const gr_grid &grid = args.grid;
    const uint32_t slow = divide(thread_index(), grid.lanes);
    const uint32_t fast = thread_index() - slow * grid.lanes.value;
    const uint32_t place = grid.along_rows ? slow : fast;
    const uint32_t member = grid.along_rows ? fast : slow;
    return {place, member,
            member < grid.threads_per_output &&
                tile_index() * grid.tile_outputs + place < args.slab.kept.size};
}

// Between batches, the running values of any kind wait here. They stay in registers.
template <class Kinds>
struct AnyRunning {
    uint32_t word[sizeof(typename Kinds::Largest) / 4];

    template <class Kind>
    GR_METHOD void put(const Kind &running) {
        static_assert(sizeof running <= sizeof word);
        memcpy(word, &running, sizeof running);
    }

    template <class Kind>
    GR_METHOD void get(Kind &running) const {
        memcpy((void *)&running, word, sizeof running);
    }
};

// Adds the first `items` of the terms, and returns how many of those count.
template <class Kind, class Lane, int N>
GR_INLINE uint32_t add_terms(const gr_args &args, const Places<N, GR_FUSED_DIMS> &places,
                             uint32_t items, const Lane (&terms)[N], Kind &running) {
    using Word = typename Kind::Word;
    Batch<Word, 1, N> batch;
    batch.keep_elements(0, (uint32_t)(((uint64_t)1 << items) - 1));
    GR_UNROLL
    for (int i = 0; i < N; i++) {
        batch.x[i].fill((Word)terms[i]);
        batch.y[i].fill((Word)args.slab.immediate);
    }
    if (args.recipe.skips_nan)
        batch.template skip_nan<Kind::Arrays::GENERIC>(args);
    const gr_kernel_space &reduced = args.slab.reduced;
    batch.template for_each<!Kind::Arrays::GENERIC>([&](int i, Element<Word> element) {
        const uint32_t position = places.first + i * places.step;
        element.rank =
            args.slab.first_rank + position * (uint32_t)reduced.step[0][GR_POSITIONS] +
            divide(position, reduced.extent[0]) * (uint32_t)reduced.step[1][GR_POSITIONS];
        running.add(args, element);
    });
    running.end_batch(args, N);
    return batch.kept_count();
}

template <class Total>
GR_NOINLINE void end_fused_walk(const gr_fused_args &fused, Share share, Total total) {
    const gr_args &args = fused.reduction;
    if (args.grid.along_rows)
        merge_threads_of_output(args, total);
    else if (args.grid.threads_per_output > 1)
        total =
            merge_layers(total, share.member, args.grid.threads_per_output, args.grid.lanes.value);
    const uint32_t output = tile_index() * args.grid.tile_outputs + share.place;
    const bool is_unproved = share.exists && share.member == 0 && !finalize(args, output, total);
    resolve_unproved<Total, TermLoader>(args, is_unproved, share.place, 0);
}

template <class Lane>
GR_INLINE void walk_terms(const gr_fused_args &fused) {
    using Kinds = FusedKinds<Lane>;
    constexpr int N = LANES<Lane>;
    const gr_args &args = fused.reduction;
    const Share share = share_of_thread(args);
    const uint32_t output = tile_index() * args.grid.tile_outputs + share.place;
    const uint32_t step = args.grid.threads_per_output;
    const Range range = range_of_block(args);
    const uint32_t round = N * args.grid.turns; // from one of the block's batches to its next
    // Between them, neighbouring threads ask for every part of that next one.
    const uint32_t part =
        args.grid.along_rows ? share.member * N / least<uint32_t>(step, N) : thread_index();
    const uint32_t ahead = fused.prefetches ? round / step + part % N : 0;

    let_next_kernel_start();
    AnyRunning<Kinds> waiting = {};
    Kinds::choose(fused, [&](auto running) { waiting.put(running); });
    uint32_t count = 0;
    // All threads go round together, so that warps never part. One that has no terms left
    // computes the slab's first, and drops it.
    GR_NO_UNROLL
    for (uint32_t start = range.begin + split_index() * args.grid.split_turns * N;
         start < range.end; start += round) {
        const uint32_t first = start + share.member;
        const bool works = share.exists && first < range.end;
        uint32_t items = works ? N : 0;
        if (works && range.end - start < N * step)
            items = (range.end - first - 1) / step + 1;
        const Places<N, GR_FUSED_DIMS> places = {
            fused.formula.terms, works ? output : 0,
            works ? first : 0,   step,
            works ? items : 1,   first + ahead * step < range.end ? ahead : 0};
        Lane terms[N] = {};
        interpret(fused.formula.word, fused.formula.terms.start[1], places,
                  temporaries_of(fused.formula), terms);
        Kinds::choose(fused, [&](auto running) {
            waiting.get(running);
            count += add_terms(args, places, items, terms, running);
            waiting.put(running);
        });
    }
    Kinds::choose(fused, [&](auto running) {
        waiting.get(running);
        end_fused_walk(fused, share, running.total(args, output, count));
    });
}
