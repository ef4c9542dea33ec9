// These kernels give the exact pass to the outputs that a fused or a compiled kernel left unproved.
// They interpret the formula, so that a compiled kernel need not hold a copy of the pass.
#include "device/terms/loader.cuh"
#include "device/walk/second_stage.cuh"

// The first stage has listed bunches of the outputs that it could not end. Each of its splits has
// bunches of its own.
template <class Total>
GR_INLINE void exact_listed_by_first_stage(const gr_args &args) {
    wait_for_earlier_kernel();
    const uint32_t per_split = (args.slab.kept.size + GR_BUNCH - 1) / GR_BUNCH;
    const uint32_t listed = *args.partials.listed_count;
    for (uint32_t task = tile_index(); task < listed; task += tile_count()) {
        const uint32_t bunch = args.partials.listed[task];
        const uint32_t mask = args.partials.masks[bunch];
        const uint32_t begin = bunch / per_split * args.grid.split_step;
        count_exact_outputs(args, mask);
        exact_pass<Total, TermLoader>(
            args, {bunch % per_split * GR_BUNCH}, mask,
            {begin, begin + least(args.grid.split_length, args.slab.reduced.size - begin)});
    }
}

// One kernel serves all three cases, so that they share one copy of the pass.
template <class Total>
GR_INLINE void exact_terms(const gr_args &args) {
    if (args.ending != GR_TO_PARTIALS)
        exact_listed_by_first_stage<Total>(args);
    else if (args.partials.listed)
        exact_listed<Total, TermLoader>(args);
    else
        combine_and_exact<Total, TermLoader>(args);
}

#define EXACT_KERNEL(NAME, name, ...)                                                              \
    GR_KERNEL_OF(gr_fused_args, gr_exact_terms_##name, 3) {                                        \
        exact_terms<Total<NAME>>(args.reduction);                                                  \
    }

GR_ENCLOSING_REDUCERS(EXACT_KERNEL)
