// These kernels have one thread for each output, and nothing to reduce.
#include "device/walk/merge.cuh"
#include "reducers/complex.h"
#include "reducers/in_place.h"

// Rounds the exact states at GR_VALUES, or adds them to those at GR_OUT.
GR_KERNEL(gr_finalize_states, 2) {
    const uint32_t output = output_of_thread();
    if (output >= args.slab.kept.size)
        return;
    const int64_t *state = (const int64_t *)origin_of(args, GR_VALUES, output);
    char *out = origin_of(args, GR_OUT, output);
    if (args.ending == GR_TO_RESULTS)
        store_results<GR_MOST_RESULTS>(args, output, [&](gr_finalizer finalizer) {
            return gr_result{
                args.recipe.adds_to_out
                    ? gr_round_state_onto(&args.recipe, state, 1, initial_at(args, out))
                    : gr_round_state(&args.recipe, finalizer, state),
                true};
        });
    else
        gr_merge_state(&args.recipe, (int64_t *)out, state);
}

GR_KERNEL(gr_round_joined_states, 2) {
    const uint32_t output = output_of_thread();
    if (output < args.slab.kept.size)
        store_element(origin_of(args, GR_OUT, output), args.slab.operand[GR_OUT].size,
                      gr_round_joined(&args.recipe, (int64_t *)origin_of(args, GR_VALUES, output)));
}

// Copies the values to GR_OUT, casting them if the types differ. Without values, it fills.
GR_KERNEL(gr_move, 4) {
    const uint32_t output = output_of_thread();
    if (output >= args.slab.kept.size)
        return;
    const char *const from[1] = {origin_of(args, GR_VALUES, output)};
    uint64_t bits[1] = {args.slab.immediate};
    if (args.slab.operand[GR_VALUES].data)
        load_any(args.slab.operand[GR_VALUES], from, bits);
    if (args.recipe.x_type != args.recipe.result_type)
        bits[0] = gr_convert_to_result(&args.recipe, args.recipe.x_type, bits[0]);

    const gr_kernel_operand &out = args.slab.operand[GR_OUT];
    char *to = origin_of(args, GR_OUT, output);
    if (out.swapped)
        bits[0] = gr_swap_bytes(bits[0], out.size);
    if (!out.unaligned) {
        store_element(to, out.size, bits[0]);
        return;
    }
    for (int byte = 0; byte < out.size; byte++)
        store_element(to + byte, 1, bits[0] >> 8 * byte);
}
