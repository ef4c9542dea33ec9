// These kernels have a thread for each entry of a covariance matrix.
#include "covariance_args.h"
#include "device/load/elements.cuh"
#include "reducers/covariance/rounding.h"

// This is a thread's entry. Its tile may have none at that place.
struct Place {
    gr_pair_tile tile;
    int i, j;
    bool exists;

    GR_METHOD explicit Place(const gr_covariance_job &job)
        : tile(gr_pair_tile_at(&job, (int32_t)tile_index())) {
        const int entry = (int)(split_index() * GR_BLOCK + thread_index());
        i = entry / gr_tile_side(&job, 0);
        j = entry % gr_tile_side(&job, 0);
        exists = gr_tile_has(&tile, i, j);
    }
};

// The largest numbers would take too much local memory, so the threads take turns in shared memory.
GR_INLINE void round_in_turns(const gr_covariance_job &job, const Place &at, gr_result &result) {
    constexpr int SPACES = 4;
    GR_SHARED int64_t spaces[SPACES][GR_ROUNDING_WORDS(GR_MOST_ROOM)];
    GR_NO_UNROLL
    for (uint32_t turn = 0; turn < GR_BLOCK / SPACES && any_in_block(!result.proved); turn++)
        if (thread_index() / SPACES == turn && !result.proved)
            result = gr_round_covariance(&job, &at.tile, at.i, at.j, nullptr, nullptr,
                                         {spaces[thread_index() % SPACES], GR_MOST_ROOM, false});
}

GR_KERNEL_OF(gr_covariance_args, gr_round_tiles, 3) {
    const gr_covariance_job &job = args.job;
    let_next_kernel_start();
    wait_for_earlier_kernel();
    if (gr_skips_tile(&job, (int32_t)tile_index()))
        return;
    const Place at(job);
    const int64_t x = at.tile.x + at.i;
    const int64_t y = at.tile.y + at.j;
    gr_result result = {0, true};
    if (at.exists) {
        int64_t space[GR_ROUNDING_WORDS(GR_USUAL_ROOM)];
        const gr_scale of_x = job.is_exact ? gr_scale{} : gr_scale_of(&job, (int32_t)x);
        const gr_scale of_y = job.is_exact ? gr_scale{} : gr_scale_of(&job, (int32_t)y);
        result = gr_round_covariance(&job, &at.tile, at.i, at.j, &of_x, &of_y,
                                     {space, GR_USUAL_ROOM, false});
    }
    if (job.is_exact)
        round_in_turns(job, at, result);
    if (!at.exists)
        return;
    if (!result.proved)
        gr_mark_unproved(&job, &at.tile);
    if (job.is_exact && args.exact_outputs && at.i + at.j == 0)
        atomic_add(args.exact_outputs, gr_outputs_of_tile(&at.tile));
    const int size = gr_type_size(job.result_type);
    store_element(job.results + (x * job.variables + y) * size, size, result.bits);
    store_element(job.results + (y * job.variables + x) * size, size, result.bits);
    if (job.clears)
        gr_clear_entry(&job, &at.tile, at.i, at.j);
}

GR_KERNEL_OF(gr_covariance_args, gr_carry_tiles, 3) {
    wait_for_earlier_kernel();
    if (const Place at(args.job); at.exists)
        gr_carry_entry(&args.job, &at.tile, at.i, at.j);
}
