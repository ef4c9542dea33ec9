// These kernels have one thread for each cell of a tally. The adds are in the user's own kernel.
#include "device/walk/merge.cuh"
#include "reducers/tally_cells.h"

GR_KERNEL(gr_round_tally, 4) {
    const uint32_t output = output_of_thread();
    if (output < args.slab.kept.size)
        store_element(origin_of(args, GR_OUT, output), args.slab.operand[GR_OUT].size,
                      gr_round_cell(&args.recipe, &args.tally,
                                    (const int64_t *)origin_of(args, GR_VALUES, output)));
}

GR_KERNEL(gr_merge_tally, 4) {
    const uint32_t output = output_of_thread();
    if (output < args.slab.kept.size)
        gr_merge_cell(args.recipe.x_type, &args.tally, (int64_t *)origin_of(args, GR_OUT, output),
                      (const int64_t *)origin_of(args, GR_VALUES, output));
}
