// Most rows of an embedding table get no element, and most of the others get one. Such tiny groups
// need no totals: a single float addition is rounded once already. So a warp first ends those among
// its outputs, a whole row at a time.
#pragma once

#include "device/reducers/extremes.cuh"
#include "device/reducers/real_sum.cuh"
#include "device/segments/lists.cuh"
#include "expr/arithmetic.h"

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
    if constexpr (sizeof(Word) == 2)
        return (Word)(TYPE == GR_FLOAT16 ? gr_half_of_float(sum) : gr_bfloat_of_float(sum));
    else
        return sum != sum ? (Word)gr_nan_bits(TYPE) : Reals<TYPE, Word>::bits_of(sum);
}

template <class Word>
GR_INLINE Word extreme_of_two(const gr_args &args, Word a, Word b) {
    const gr_key_masks &masks = args.slab.keys;
    const bool is_less = key_of<Word, false>(args, a, false) < key_of<Word, false>(args, b, false);
    const bool has_nan = greatest<Word>(a & ~masks.bias, b & ~masks.bias) > (Word)masks.infinity;
    return has_nan ? (Word)gr_nan_bits(args.recipe.result_type) : is_less == !masks.flip ? b : a;
}

// Loads every GR_WARP-th of the packs, which lie `step` bytes apart, as far as `into` has room.
template <class Pack, int COUNT>
GR_INLINE void load_packs(const char *row, int64_t step, Range packs, Pack (&into)[COUNT]) {
    GR_UNROLL
    for (uint32_t i = 0, pack = packs.begin; i < COUNT; i++, pack += GR_WARP)
        if (pack < packs.end)
            into[i] = *reinterpret_cast<const Pack *>(row + pack * step);
}

// Joins a row with another or with its cell, but never with both. Extremes have no entry that is
// skipped.
template <class Reducer, int N, class Loader>
GR_INLINE void join_two_rows(const gr_args &args, Range entries, char *out, Range packs) {
    using Row = Results<typename Reducer::Word, N>;
    constexpr int AT_ONCE = Loader::ROW_PACKS;
    const bool in_place = Loader::adds_to_out(args), has_two = entries.end - entries.begin > 1;
    const int64_t out_step = N * args.slab.kept.step[0][GR_OUT];
    GR_NO_UNROLL
    for (; packs.begin < packs.end; packs.begin += AT_ONCE * GR_WARP) {
        const auto load = [&](uint32_t entry, Row(&into)[AT_ONCE]) {
            const uint64_t row = gr_row_of(&args.segments.lists, entry);
            if (row < args.segments.lists.rows)
                Loader::load_row(args, (uint32_t)row, packs, into);
        };
        Row a[AT_ONCE] = {};
        Row b[AT_ONCE] = {};
        if (in_place)
            load_packs(out, out_step, packs, a);
        else if (has_two)
            load(entries.end - 1, a);
        load(entries.begin, b);
        GR_UNROLL
        for (uint32_t i = 0, pack = packs.begin; i < AT_ONCE; i++, pack += GR_WARP) {
            if (pack >= packs.end)
                break;
            GR_UNROLL
            for (int j = 0; j < N; j++) {
                auto &x = a[i].bits[j];
                if constexpr (SELECTS<Reducer>)
                    x = extreme_of_two(args, has_two ? x : b[i].bits[j], b[i].bits[j]);
                else
                    x = sum_of_two<SUMMED_TYPE<Reducer>>(x, b[i].bits[j], in_place);
            }
            *reinterpret_cast<Row *>(out + pack * out_step) = a[i];
        }
    }
}

// `own` counts the warp's packs through all groups. Returns whether they were all of tiny ones.
template <class Reducer, int N, class Loader>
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
                join_two_rows<Reducer, N, Loader>(args, entries, out, packs);
        } else if (!Loader::adds_to_out(args)) {
            for (uint32_t pack = packs.begin; pack < packs.end; pack += GR_WARP)
                *reinterpret_cast<Results<Word, N> *>(
                    out + pack * (N * args.slab.kept.step[0][GR_OUT])) = nothing;
        }
    }
    return are_all_tiny;
}
