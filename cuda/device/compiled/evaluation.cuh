// This compiled walk stores terms. Each block has one batch.
#pragma once

#include "device/compiled/sweep.cuh"

template <class Formula, int N>
GR_INLINE void store_terms(const gr_evaluate_args &args, uint32_t position,
                           const Inputs (&inputs)[N]) {
    constexpr gr_array_form OUT = Formula::FORM.out;
    using Word = WordOf<OUT.size>;
    char *address = args.out.data + position * (OUT.is_dense ? OUT.size : args.out.step[0]) +
                    outer_offset<OUT.steps, 0, GR_TERM_DIMS>(args.terms, args.out, position);
    struct alignas(N * sizeof(Word)) Stored {
        Word term[N];
    } stored;
    GR_UNROLL
    for (int n = 0; n < N; n++) {
        stored.term[n] = (Word)inputs[n].x;
        if constexpr (OUT.access != GR_PACKED)
            *reinterpret_cast<Word *>(address + n * args.out.step[0]) = stored.term[n];
    }
    if constexpr (OUT.access == GR_PACKED)
        *reinterpret_cast<Stored *>(address) = stored;
}

template <class Formula>
GR_INLINE void walk(const gr_evaluate_args &args) {
    const Sources<Formula, 1> sources(args, {0}, Constant<1>{});
    sweep(
        sources, {0, args.size},
        {thread_index(), GR_BLOCK, tile_index() * GR_BLOCK, tile_count() * GR_BLOCK},
        [&](int, uint32_t position, const auto &inputs, bool) {
            store_terms<Formula>(args, position, inputs);
        },
        [] {});
}
