// Launches the work on expansions (reducers/expansions.h).
#include "host/arguments.h"
#include "host/tasks.h"

static gr_kernel_id kernel_for(const gr_job *job) {
    return job->task == GR_ROUND_EXPANSIONS   ? GR_ROUND_EXPANSIONS_KERNEL
           : job->task == GR_WIDEN_EXPANSIONS ? GR_WIDEN_EXPANSIONS_KERNEL
           : job->expansions->is_second_pass  ? GR_OUTGROW_EXPANSIONS_KERNEL
           : job->task == GR_MERGE_EXPANSIONS ? GR_MERGE_EXPANSIONS_KERNEL
                                              : GR_ADD_TO_EXPANSIONS_KERNEL;
}

bool gr_launch_expansions(const gr_launcher *self) {
    const gr_job *job = self->slab;
    gr_kernel kernel;
    if (!gr_load(self, kernel_for(job), GR_TYPES, &kernel))
        return false;
    gr_args args;
    gr_describe_slab(self->device, job, &args);
    args.expansions.job = *job->expansions;
    int64_t blocks = gr_ceil_div(args.slab.kept.size, GR_BLOCK);
    if (job->task != GR_ROUND_EXPANSIONS)
        return gr_queue(self, &kernel, blocks, 1, &args);

    const int64_t block_bytes = (int64_t)GR_BLOCK * gr_state_bytes(&job->recipe);
    blocks = gr_min(gr_min(blocks, kernel.resident_blocks), GR_STATE_BUDGET / block_bytes);
    gr_scratch scratch;
    if (!gr_take_launch_scratch(self, blocks * block_bytes, "exact sums", &scratch))
        return false;
    args.expansions.states = (int64_t *)scratch.memory;
    const bool ok = gr_queue(self, &kernel, blocks, 1, &args);
    gr_return_launch_scratch(self, &scratch);
    return ok;
}
