// This is the loader (load/loader.cuh) through which the exact pass computes its terms again. It
// has a small machine of its own, which runs any program.
#pragma once

#include "device/load/batch.cuh"
#include "device/terms/interpreter.cuh"

struct FewTerms {
    static constexpr int N = GR_FEW_TERMS;
    uint64_t bits[N];
};

GR_INLINE char *temporaries_of(const gr_fused_args &args) {
    return shared_array<char>() + args.temporaries_offset;
}

GR_NOINLINE FewTerms compute_few_terms(const gr_fused_args &args, int input, uint32_t output,
                                       uint32_t first, uint32_t step, uint32_t count) {
    FewTerms terms = {};
    const Places<FewTerms::N, GR_FUSED_DIMS> places = {args.terms, output, first, step, count, 0};
    const uint32_t start = args.terms.start[input];
    interpret(args.word + start, args.terms.start[input + 1] - start, places, temporaries_of(args),
              terms.bits);
    return terms;
}

struct TermLoader {
    using Word = uint64_t;
    static constexpr bool GENERIC = true;
    static constexpr bool READS_ARRAYS = false;
    using Generic = TermLoader;

    // `args` is the start of a gr_fused_args. The batch says which of its items exist.
    template <int ITEMS>
    GR_INLINE void load(const gr_args &args, const Scattered<ITEMS> &items,
                        Batch<Word, 1, ITEMS> &batch) {
        static_assert(ITEMS > 1 && ITEMS <= FewTerms::N);
        const gr_fused_args &fused = reinterpret_cast<const gr_fused_args &>(args);
        const uint32_t count = batch.kept_count();
        GR_UNROLL
        for (int i = 0; i < ITEMS; i++) {
            batch.x[i].fill(0);
            batch.y[i].fill(0);
        }
        GR_NO_UNROLL
        for (int input = 0; input < args.slab.operands - GR_FIRST_INPUT; input++) {
            if (fused.terms.start[input] == fused.terms.start[input + 1])
                continue;
            const FewTerms terms =
                compute_few_terms(fused, input, items.origin.output, items.position[0],
                                  items.position[1] - items.position[0], count);
            GR_UNROLL
            for (int i = 0; i < ITEMS; i++) {
                if (input == 0)
                    batch.x[i].fill(terms.bits[i]);
                else if (GR_FIRST_INPUT + input < GR_FIRST_LISTED)
                    batch.y[i].fill(terms.bits[i]);
                else if ((terms.bits[i] != 0) == (fused.terms.missing >> input & 1))
                    batch.keep[0] &= ~(1U << i);
            }
        }
        if (args.recipe.skips_nan)
            batch.template skip_nan<GENERIC>(args);
    }
};
