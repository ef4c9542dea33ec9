// This is the loader (load/loader.cuh) through which the exact pass computes its terms again. It
// has a small machine of its own, which runs any program.
#pragma once

#include "device/load/batch.cuh"
#include "device/terms/interpreter.cuh"

struct FewTerms {
    static constexpr int N = GR_FEW_TERMS;
    uint64_t bits[N];
};

GR_INLINE char *temporaries_of(const gr_formula_args &formula) {
    return shared_array<char>() + formula.temporaries_offset;
}

GR_INLINE bool has_program(const gr_formula_args &formula, int operand) {
    const uint16_t *start = formula.terms.start + operand - GR_FIRST_INPUT;
    return start[0] < start[1];
}

GR_NOINLINE FewTerms compute_few_terms(const gr_formula_args &formula, int operand, uint32_t output,
                                       uint32_t first, uint32_t step, uint32_t count) {
    FewTerms terms = {};
    const Places<FewTerms::N, GR_FUSED_DIMS> places = {formula.terms, output, first,
                                                       step,          count,  0};
    const uint16_t *start = formula.terms.start + operand - GR_FIRST_INPUT;
    interpret(formula.word + start[0], start[1] - start[0], places, temporaries_of(formula),
              terms.bits);
    return terms;
}

GR_INLINE uint64_t compute_term(const gr_formula_args &formula, int operand, uint32_t output,
                                uint32_t position) {
    return compute_few_terms(formula, operand, output, position, 0, 1).bits[0];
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
        const gr_formula_args &formula = reinterpret_cast<const gr_fused_args &>(args).formula;
        const uint32_t count = batch.kept_count();
        GR_UNROLL
        for (int i = 0; i < ITEMS; i++) {
            batch.x[i].fill(0);
            batch.y[i].fill(0);
        }
        GR_NO_UNROLL
        for (int input = GR_FIRST_INPUT; input < args.slab.operands; input++) {
            if (!has_program(formula, input))
                continue;
            const FewTerms terms =
                compute_few_terms(formula, input, items.origin.output, items.position[0],
                                  items.position[1] - items.position[0], count);
            GR_UNROLL
            for (int i = 0; i < ITEMS; i++) {
                if (input == GR_VALUES)
                    batch.x[i].fill(terms.bits[i]);
                else if (input < GR_FIRST_LISTED)
                    batch.y[i].fill(terms.bits[i]);
                else if ((terms.bits[i] != 0) == args.slab.operand[input].is_missing)
                    batch.keep[0] &= ~(1U << i);
            }
        }
        if (args.recipe.skips_nan)
            batch.template skip_nan<GENERIC>(args);
    }
};
