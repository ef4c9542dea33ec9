// These kernels have a thread for each entry of a covariance matrix.
#include "covariance_args.h"
#include "device/load/elements.cuh"
#include "reducers/covariance/rounding.h"

// Calls visit(tile, i, j) for this thread's entries of the section.
template <class Visit>
GR_INLINE void for_each_entry(const gr_covariance_job &job, Visit visit) {
    const int side = gr_tile_side(&job, 0);
    const int entries = side * side;
    const int blocks_of_tile = (entries + GR_BLOCK - 1) / GR_BLOCK;
    let_next_kernel_start();
    wait_for_earlier_kernel();
    for (int block = (int)tile_index(); block < job.tiles * blocks_of_tile;
         block += (int)tile_count()) {
        if (gr_skips_tile(&job, block / blocks_of_tile))
            continue;
        const gr_pair_tile tile = gr_pair_tile_at(&job, block / blocks_of_tile);
        const int entry = block % blocks_of_tile * GR_BLOCK + (int)thread_index();
        if (gr_tile_has(&tile, entry / side, entry % side))
            visit(tile, entry / side, entry % side);
    }
}

GR_INLINE void store(const gr_covariance_job &job, const gr_pair_tile &tile, int i, int j,
                     uint64_t bits) {
    const int size = gr_type_size(job.result_type);
    const int64_t x = tile.x + i;
    const int64_t y = tile.y + j;
    store_element(job.results + (x * job.variables + y) * size, size, bits);
    store_element(job.results + (y * job.variables + x) * size, size, bits);
    if (job.clears)
        gr_clear_entry(&job, &tile, i, j);
}

GR_KERNEL_OF(gr_covariance_args, gr_round_tiles, 3) {
    const gr_covariance_job &job = args.job;
    for_each_entry(job, [&](const gr_pair_tile &tile, int i, int j) {
        int64_t own[GR_ROUNDING_WORDS(GR_FIRST_PASS_LIMBS)];
        int64_t *work = own;
        gr_scale x = {};
        gr_scale y = {};
        if (job.is_exact) {
            work = job.rounding_space + (int64_t)(tile_index() * GR_BLOCK + thread_index()) *
                                            GR_ROUNDING_WORDS(job.sum[GR_SUM_XY].limbs);
            if (args.exact_outputs && i + j == 0)
                atomic_add(args.exact_outputs, gr_outputs_of_tile(&tile));
        } else {
            x = gr_scale_of(&job, tile.x + i);
            y = gr_scale_of(&job, tile.y + j);
        }
        const gr_result result = gr_round_covariance(&job, &tile, i, j, &x, &y, work);
        if (!result.proved)
            gr_mark_unproved(&job, &tile);
        store(job, tile, i, j, result.bits);
    });
}

GR_KERNEL_OF(gr_covariance_args, gr_carry_tiles, 3) {
    for_each_entry(args.job, [&](const gr_pair_tile &tile, int i, int j) {
        gr_carry_entry(&args.job, &tile, i, j);
    });
}
