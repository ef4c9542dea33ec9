// Launches the gather of a GR_TAKE job, in elements as wide as its rows allow.
#include "host/arguments.h"
#include "host/tasks.h"

// Makes one element of each two neighbours in a row, if their addresses allow it.
static bool join_pairs(gr_job *job) {
    const int size = job->operand[GR_OUT].size;
    const int pair = 2 * size;
    gr_dim *row = &job->kept.dim[0];
    if (pair > GR_PACK_BYTES || row->extent % 2 != 0 || job->group_step % pair != 0 ||
        row->stride[GR_VALUES] != size || row->stride[GR_OUT] != size)
        return false;
    row->stride[GR_VALUES] = row->stride[GR_OUT] = pair;
    if (!gr_is_aligned(job, GR_VALUES, pair) || !gr_is_aligned(job, GR_OUT, pair)) {
        row->stride[GR_VALUES] = row->stride[GR_OUT] = size;
        return false;
    }
    row->extent /= 2;
    job->operand[GR_VALUES].size = job->operand[GR_OUT].size = pair;
    return true;
}

bool gr_launch_take(const gr_launcher *self) {
    GR_COPY_JOB(job, self->slab);
    while (join_pairs(&job)) {
    }
    gr_args args;
    gr_describe_slab(self->device, &job, &args);
    args.grid.lanes = gr_divisor_of(gr_takes_rows(&job) ? job.kept.dim[0].extent : 1);
    args.take = (gr_take_args){job.groups.spec.size, job.group_step};
    const int64_t pieces = (int64_t)args.slab.kept.size * args.slab.reduced.size;
    gr_kernel kernel;
    return gr_load(self, GR_TAKE_KERNEL, GR_TYPES, &kernel) &&
           gr_queue(self, &kernel, gr_ceil_div(pieces, (int64_t)GR_TAKEN_AT_ONCE * GR_BLOCK), 1,
                    &args);
}
