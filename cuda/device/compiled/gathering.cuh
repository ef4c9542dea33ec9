// This compiled walk is that over segments, with a loader that computes the values of the members.
// Their weights and masks are arrays.
#pragma once

#include "device/compiled/sources.cuh"
#include "device/reducers/compiled_kinds.cuh"
#include "device/segments/walk.cuh"

template <class Formula, class Arrays>
struct ComputedMembers {
    using Word = typename Arrays::Word;
    static constexpr bool GENERIC = Arrays::GENERIC, READS_ARRAYS = false;
    static constexpr int ITEMS = Formula::FORM.items, N = Formula::FORM.pack;
    static constexpr int ROW_PACKS = Formula::FORM.row_packs;
    using Column = Sources<Formula, 1>;
    Column sources;
    typename Column::Packs loaded[ITEMS];

    GR_INLINE Column sources_at(const gr_args &args, uint32_t column) {
        return {reinterpret_cast<const gr_fused_args &>(args).formula, {column}, Constant<N>{}};
    }

    GR_METHOD ComputedMembers(const gr_args &args, Origin origin)
        : sources(sources_at(args, column_of(args, origin.output))) {}

    // Either way to end an output takes long to compile, so a kernel has only one.
    GR_INLINE bool adds_to_out(const gr_args &) {
        return Formula::FORM.adds_to_out;
    }

    // The last row stands in for a member that is skipped, which spares a branch for each.
    GR_METHOD void load(const gr_args &args, const Gathered<ITEMS> &members,
                        Batch<Word, N, ITEMS> &batch) {
        GR_UNROLL
        for (int i = 0; i < ITEMS; i++)
            loaded[i] = sources.load_at(least(members.row[i], args.segments.lists.rows - 1));
        Arrays::load_second(args, members, batch);
    }

    GR_METHOD void compute(const gr_args &args, const Gathered<ITEMS> &members,
                           Batch<Word, N, ITEMS> &batch) const {
        GR_UNROLL
        for (int i = 0; i < ITEMS; i++) {
            Inputs inputs[N];
            sources.compute(loaded[i], inputs);
            GR_UNROLL
            for (int n = 0; n < N; n++)
                batch.x[i].set(n, (Word)inputs[n].x);
        }
        if constexpr (Formula::FORM.masks_members)
            Arrays::apply_masks(args, members, batch);
    }

    // The last pack stands in for those past the end.
    template <int COUNT>
    GR_INLINE void load_row(const gr_args &args, uint32_t row, Range packs,
                            Results<Word, N> (&into)[COUNT]) {
        const auto sources_of = [&](int i) {
            return sources_at(args, least(packs.begin + i * GR_WARP, packs.end - 1) * N);
        };
        typename Column::Packs elements[COUNT];
        GR_UNROLL
        for (int i = 0; i < COUNT; i++)
            elements[i] = sources_of(i).load_at(row);
        GR_UNROLL
        for (int i = 0; i < COUNT; i++) {
            Inputs inputs[N];
            sources_of(i).compute(elements[i], inputs);
            GR_UNROLL
            for (int n = 0; n < N; n++)
                into[i].bits[n] = (Word)inputs[n].x;
        }
    }
};

// These are the running values that segment_walks.cu gives to arrays.
template <class Formula>
GR_INLINE auto running_values_of_members() {
    using Values = decltype(values_of<Formula>());
    using Word = typename Values::Word;
    constexpr int REDUCER = Formula::FORM.reducer;
    if constexpr (REDUCER == GR_PRODUCTS && Values::NARROW)
        return NarrowProducts<Values>{};
    else if constexpr (REDUCER == GR_EXTREMES)
        return Extremes<Word, Values::GENERIC>{};
    else if constexpr (REDUCER == GR_POSITION)
        return Position<Word, Values::GENERIC>{};
    else if constexpr (REDUCER == GR_INTEGER_SUM)
        return AnyIntegerSum{};
    else
        return KindOf<Formula>{};
}

template <class Formula>
GR_INLINE void walk(const gr_fused_args &fused) {
    using Kind = decltype(running_values_of_members<Formula>());
    walk_segments<Kind, Formula::FORM.pack, ComputedMembers<Formula, typename Kind::Arrays>>(
        fused.reduction);
}
