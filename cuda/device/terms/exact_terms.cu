// These are the kernels of the second stage that may take the exact pass, for a fused reduction.
#include "device/terms/loader.cuh"
#include "device/walk/second_stage.cuh"

#define EXACT_KERNELS(NAME, name, ...)                                                             \
    GR_KERNEL_OF(gr_fused_args, gr_exact_listed_terms_##name, 3) {                                 \
        if constexpr (Total<NAME>::TRAITS.fuses)                                                   \
            exact_listed<Total<NAME>, TermLoader>(args.reduction);                                 \
    }                                                                                              \
    GR_KERNEL_OF(gr_fused_args, gr_combine_and_exact_terms_##name, 3) {                            \
        if constexpr (Total<NAME>::TRAITS.fuses)                                                   \
            combine_and_exact<Total<NAME>, TermLoader>(args.reduction);                            \
    }

GR_ENCLOSING_REDUCERS(EXACT_KERNELS)
