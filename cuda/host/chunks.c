// Adds many arrays to one exact state, or each to a state of its own that is then rounded.
#include "chunk_args.h"
#include "host/launch.h"
#include "host/tasks.h"
#include "plan/plan.h"

static bool add_chunks(const gr_launcher *self, char *states, int state_step) {
    const gr_chunks *chunks = self->slab->chunks;
    gr_kernel kernel;
    if (!gr_load(self, GR_ADD_CHUNKS_KERNEL, GR_TYPES, &kernel))
        return false;
    int64_t work = 0;
    for (int c = 0; c < chunks->count; c++)
        work += chunks->length[c] + GR_CHUNK_COST;
    const int64_t turns = gr_ceil_div(gr_ceil_div(work, kernel.resident_blocks), GR_CHUNK_COST);
    const int64_t share = gr_max(turns * GR_CHUNK_COST, 1);
    const gr_chunk_args args = {self->slab->recipe, *chunks, (int64_t *)states, state_step,
                                (uint64_t)share};
    return gr_queue(self, &kernel, gr_ceil_div(work, share), 1, &args);
}

bool gr_launch_chunks(const gr_launcher *self) {
    const gr_job *job = self->slab;
    if (job->task == GR_ADD_CHUNKS)
        return add_chunks(self, job->operand[GR_OUT].data, 0);
    GR_COPY_JOB(rounding, job);
    rounding.task = GR_ROUND_STATES;
    rounding.kept.dim[0] =
        (gr_dim){.extent = job->chunks->count, .stride[GR_OUT] = job->operand[GR_OUT].size};
    const int64_t bytes = gr_lay_out_per_output(&rounding, GR_VALUES, gr_state_bytes(&job->recipe));
    gr_scratch scratch;
    if (!gr_take_launch_scratch(self, bytes, "exact sums", &scratch))
        return false;
    rounding.operand[GR_VALUES].data = scratch.memory;
    const bool ok = gr_clear_launch_scratch(self, &scratch, bytes) &&
                    add_chunks(self, scratch.memory, job->recipe.state_words) &&
                    gr_launch_slab(&(gr_launcher){self->device, &rounding, self->error});
    gr_return_launch_scratch(self, &scratch);
    return ok;
}
