// Most rows of an embedding table get no element, and most of the others get one. Such tiny groups
// need no totals: a single float addition is rounded once already. So a warp first ends those among
// its outputs, a whole row at a time.
#pragma once

#include "device/reducers/extremes.cuh"
#include "device/reducers/real_sum.cuh"
#include "device/segments/lists.cuh"

template <class Word, int N>
struct alignas(N * sizeof(Word)) Results {
    Word bits[N];
};

// The tiny groups of any reducer but these two are only the empty ones.
template <class Reducer>
constexpr bool SELECTS = false;

template <class Word>
constexpr bool SELECTS<Extremes<Word>> = true;

template <class Reducer>
constexpr gr_type SUMMED_TYPE = GR_TYPES;

template <gr_type TYPE, class Word, bool KEEPS_ERRORS>
constexpr gr_type SUMMED_TYPE<RealSum<Reals<TYPE, Word>, KEEPS_ERRORS>> = TYPE;

// A float32 has over twice the bits of a narrower float, so rounding their sum twice is harmless.
// With `is_cell`, a is a result's cell, which may have to keep its bits (reducers/in_place.h).
template <gr_type TYPE, class Word>
GR_INLINE Word sum_of_two(Word a, Word b, bool is_cell) {
    const auto x = real_of<TYPE>(a);
    const auto y = real_of<TYPE>(b);
    const auto sum = x + y + 0;
    if (is_cell && (x != x || y == 0))
        return a;
    if constexpr (sizeof(Word) == 2) {
        const gr_result quick = gr_quick_16bit(TYPE, GR_TOTAL, {sum, 0, 0}, 1);
        return (Word)(quick.proved ? quick : gr_round_real_total(GR_TOTAL, TYPE, {sum, 0, 0}, 1))
            .bits;
    } else {
        return sum != sum ? (Word)gr_nan_bits(TYPE) : Reals<TYPE, Word>::bits_of(sum);
    }
}

template <class Word>
GR_INLINE Word extreme_of_two(const gr_args &args, Word a, Word b) {
    Extremes<Word> both;
    both.add(args, {a, 0, true, 0});
    both.add(args, {b, 0, true, 0});
    const gr_result result = both.round_to_own_type(args, both.total(args, 0, 2));
    return (Word)(result.proved ? result.bits : gr_nan_bits(args.recipe.result_type));
}

// Returns the start of an entry's row, or NULL if there is none.
GR_INLINE const char *row_of_entry(const gr_args &args, uint32_t entry, uint32_t end) {
    const gr_segments &lists = args.segments.lists;
    const uint64_t row = entry < end ? gr_row_of(&lists, entry) : ~0ULL;
    return row < lists.rows ? args.slab.operand[GR_VALUES].data +
                                  (uint32_t)row * args.slab.reduced.step[0][GR_VALUES]
                            : nullptr;
}

template <class Reducer, int N>
GR_INLINE void join_two_rows(const gr_args &args, Range entries, char *out, Range packs) {
    using Row = Results<typename Reducer::Word, N>;
    constexpr int AT_ONCE = 3;
    const bool in_place = args.recipe.adds_to_out;
    const int64_t step = N * args.slab.kept.step[0][GR_VALUES];
    const int64_t out_step = N * args.slab.kept.step[0][GR_OUT];
    const char *second = row_of_entry(args, entries.begin, entries.end);
    const char *first = in_place ? out : row_of_entry(args, entries.begin + 1, entries.end);
    if (SELECTS<Reducer> && !first)
        first = second;
    GR_NO_UNROLL
    for (uint32_t start = packs.begin; start < packs.end; start += AT_ONCE * GR_WARP) {
        Row a[AT_ONCE] = {};
        Row b[AT_ONCE] = {};
        GR_UNROLL
        for (uint32_t i = 0, pack = start; i < AT_ONCE; i++, pack += GR_WARP) {
            if (first && pack < packs.end)
                a[i] = *reinterpret_cast<const Row *>(first + pack * (in_place ? out_step : step));
            if (second && pack < packs.end)
                b[i] = *reinterpret_cast<const Row *>(second + pack * step);
        }
        GR_UNROLL
        for (uint32_t i = 0, pack = start; i < AT_ONCE; i++, pack += GR_WARP) {
            GR_UNROLL
            for (int j = 0; j < N; j++) {
                if constexpr (SELECTS<Reducer>)
                    a[i].bits[j] = extreme_of_two(args, a[i].bits[j], b[i].bits[j]);
                else
                    a[i].bits[j] =
                        sum_of_two<SUMMED_TYPE<Reducer>>(a[i].bits[j], b[i].bits[j], in_place);
            }
            if (pack < packs.end)
                *reinterpret_cast<Row *>(out + pack * out_step) = a[i];
        }
    }
}

// `own` counts the warp's packs through all groups. Returns whether they were all of tiny ones.
template <class Reducer, int N>
GR_INLINE bool end_tiny_groups(const gr_args &args, Range own) {
    using Word = typename Reducer::Word;
    const gr_segment_args &segments = args.segments;
    Results<Word, N> nothing;
    for (Word &bits : nothing.bits)
        bits = (Word)segments.nothing;
    bool are_all_tiny = true;
    GR_NO_UNROLL
    for (uint32_t group = divide(own.begin, segments.packs), start = group * segments.packs.value;
         start < own.end; group++, start += segments.packs.value) {
        const Range entries = gr_segment_of(&segments.lists, group);
        const Range packs = {greatest(own.begin, start) - start + thread_index() % GR_WARP,
                             least(own.end - start, segments.packs.value)};
        char *out = origin_of(args, GR_OUT, group * segments.columns.value);
        if (entries.end - entries.begin >= segments.shortest) {
            are_all_tiny = false;
        } else if (entries.begin < entries.end) {
            if constexpr (SELECTS<Reducer> || SUMMED_TYPE<Reducer> != GR_TYPES)
                join_two_rows<Reducer, N>(args, entries, out, packs);
        } else if (!args.recipe.adds_to_out) {
            for (uint32_t pack = packs.begin; pack < packs.end; pack += GR_WARP)
                *reinterpret_cast<Results<Word, N> *>(
                    out + pack * (N * args.slab.kept.step[0][GR_OUT])) = nothing;
        }
    }
    return are_all_tiny;
}
