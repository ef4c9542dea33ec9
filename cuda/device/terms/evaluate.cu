// These kernels store terms: for `evaluate`, and in scratch for a reduction that is not fused.
#include "device/terms/interpreter.cuh"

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
        interpret(args.word, places, temporaries, terms);
        const auto store = [&](int i, char *address) {
            store_element(address, args.out.size, terms[i]);
        };
        if (places.are_straight(args.out))
            places.go_straight(args.out, store);
        else
            places.go_across_runs(args.out, store);
    }
}

GR_KERNEL_OF(gr_evaluate_args, gr_evaluate_32bit, 3) {
    evaluate<uint32_t>(args);
}

GR_KERNEL_OF(gr_evaluate_args, gr_evaluate_64bit, 3) {
    evaluate<uint64_t>(args);
}
