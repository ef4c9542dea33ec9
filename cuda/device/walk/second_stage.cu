// These are the kernels of the second stage, for arrays.
#include "device/walk/second_stage.cuh"

#define COMBINING_KERNEL(NAME, name, ...)                                                          \
    GR_KERNEL(gr_combine_##name, 2) {                                                              \
        combine<Total<NAME>>(args);                                                                \
    }

#define EXACT_KERNELS(NAME, name, ...)                                                             \
    using Loader_##name = ArraysFor<NAME, uint64_t, true>;                                         \
    GR_KERNEL(gr_exact_listed_##name, Total<NAME>::SUMS == 1 ? 4 : 3) {                            \
        exact_listed<Total<NAME>, Loader_##name>(args);                                            \
    }                                                                                              \
    GR_KERNEL(gr_combine_and_exact_##name, 3) {                                                    \
        combine_and_exact<Total<NAME>, Loader_##name>(args);                                       \
    }                                                                                              \
    GR_KERNEL(gr_add_exactly_##name, 3) {                                                          \
        if constexpr (Total<NAME>::TRAITS.squares)                                                 \
            add_all_exactly<Total<NAME>, Loader_##name>(args);                                     \
    }

GR_REDUCER_TABLE(COMBINING_KERNEL)
GR_ENCLOSING_REDUCERS(EXACT_KERNELS)
