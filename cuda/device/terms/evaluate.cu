// These kernels store terms: for `evaluate`, and in scratch for a reduction that is not fused.
#include "device/terms/interpreter.cuh"

template <class Lane, int N>
GR_NOINLINE void store_anywhere(Places<N, GR_TERM_DIMS> places, const gr_term_array &out,
                                const Lane *terms) {
    GR_NO_UNROLL
    for (uint32_t i = 0; i < places.count; i++)
        store_element(places.address_of(out, places.first + i * places.step), out.size, terms[i]);
}

template <class Lane, int N>
GR_INLINE void store_terms(const Places<N, GR_TERM_DIMS> &places, const gr_term_array &out,
                           const Lane (&terms)[N]) {
    const auto straight = [&](int size) {
        places.go_straight(out,
                           [&](int i, char *address) { store_element(address, size, terms[i]); });
    };
    if (!places.are_straight(out)) {
        alignas(GR_PACK_BYTES) Lane stored[N];
        copy_lanes<N>(stored, terms);
        store_anywhere(places, out, stored);
    } else if (out.size == 1) { // a constant size makes each store one instruction
        straight(1);
    } else if (out.size == 2) {
        straight(2);
    } else if (out.size == 4 || sizeof(Lane) == 4) {
        straight(4);
    } else {
        straight(8);
    }
}

template <class Lane>
GR_INLINE void evaluate(const gr_evaluate_args &args) {
    constexpr int N = LANES<Lane>;
    char *temporaries =
        args.spilled == 0 ? shared_array<char>()
                          : args.scratch + (size_t)tile_index() * args.spilled * GR_TEMPORARY_BYTES;
    GR_NO_UNROLL
    for (uint32_t first = tile_index() * N * GR_BLOCK + thread_index(); first < args.size;
         first += tile_count() * N * GR_BLOCK) {
        const uint32_t count = least<uint32_t>((args.size - first - 1) / GR_BLOCK + 1, N);
        const Places<N, GR_TERM_DIMS> places = {args.terms, 0, first, GR_BLOCK, count, 0};
        Lane terms[N] = {};
        interpret(args.word, args.terms.start[1], places, temporaries, terms);
        store_terms(places, args.out, terms);
    }
}

GR_KERNEL_OF(gr_evaluate_args, gr_evaluate_32bit, GR_TERM_BLOCKS) {
    evaluate<uint32_t>(args);
}

GR_KERNEL_OF(gr_evaluate_args, gr_evaluate_64bit, GR_TERM_BLOCKS) {
    evaluate<uint64_t>(args);
}
