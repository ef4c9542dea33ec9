// The planner simplifies a job's dimensions, for all of its operands together.
#include "plan/plan.h"

#include <stdlib.h>

static int64_t leading_stride(const gr_dim *dim) {
    for (int operand = GR_FIRST_INPUT; operand < GR_MOST_OPERANDS; operand++)
        if (dim->stride[operand] != 0)
            return dim->stride[operand];
    return 0;
}

int64_t gr_dim_distance(const gr_dim *dim) {
    int64_t stride = leading_stride(dim);
    return stride == 0 || dim->extent <= 1 ? INT64_MAX : llabs(stride);
}

static void flip(gr_job *job, gr_dim *dim) {
    for (int operand = 0; operand < GR_MOST_OPERANDS; operand++) {
        if (dim->stride[operand] != 0)
            job->operand[operand].data += (dim->extent - 1) * dim->stride[operand];
        dim->stride[operand] = -dim->stride[operand];
    }
}

static bool continues(const gr_dim *inner, const gr_dim *outer) {
    for (int operand = 0; operand < GR_MOST_OPERANDS; operand++)
        if (outer->stride[operand] != inner->stride[operand] * inner->extent)
            return false;
    return true;
}

// Terms that repeat along some dimension are fewer than the elements that they are stored in, so
// the order of those counts for more.
static bool follows_out(const gr_job *job, const gr_space *space) {
    bool repeats = false;
    for (int d = 0; d < space->ndim; d++)
        repeats |= space->dim[d].extent > 1 && leading_stride(&space->dim[d]) == 0;
    return repeats && (job->task == GR_COPY || job->task == GR_CAST) &&
           job->operand[GR_VALUES].terms;
}

static bool lies_outside(const gr_dim *dim, const gr_dim *other, bool in_out) {
    return in_out ? llabs(dim->stride[GR_OUT]) > llabs(other->stride[GR_OUT])
                  : gr_dim_distance(dim) > gr_dim_distance(other);
}

static void plan_space(gr_job *job, gr_space *space) {
    int64_t size = gr_space_size(space);
    if (size <= 1) {
        space->ndim = 0;
        gr_add_dim(space, size);
        return;
    }

    const bool in_out = follows_out(job, space);
    int sorted = 0;
    for (int d = 0; d < space->ndim; d++) {
        gr_dim dim = space->dim[d];
        if (dim.extent == 1)
            continue;
        if (leading_stride(&dim) < 0)
            flip(job, &dim);
        int at = sorted++;
        for (; at > 0 && lies_outside(&space->dim[at - 1], &dim, in_out); at--)
            space->dim[at] = space->dim[at - 1];
        space->dim[at] = dim;
    }

    space->ndim = 1;
    for (int d = 1; d < sorted; d++) {
        gr_dim *last = &space->dim[space->ndim - 1];
        if (continues(last, &space->dim[d]))
            last->extent *= space->dim[d].extent;
        else
            space->dim[space->ndim++] = space->dim[d];
    }
}

void gr_plan(gr_job *job) {
    plan_space(job, &job->kept);
    plan_space(job, &job->reduced);
}

void gr_order_by_position(gr_job *job) {
    gr_space *space = &job->reduced;
    for (int d = 0; d < space->ndim; d++) {
        gr_dim dim = space->dim[d];
        if (dim.stride[GR_POSITIONS] < 0)
            flip(job, &dim);
        int at = d;
        for (; at > 0 && space->dim[at - 1].stride[GR_POSITIONS] > dim.stride[GR_POSITIONS]; at--)
            space->dim[at] = space->dim[at - 1];
        space->dim[at] = dim;
    }
}

bool gr_is_flat(const gr_space *space, int operand) {
    for (int d = 1; d < space->ndim; d++)
        if (space->dim[d].stride[operand] !=
            space->dim[d - 1].stride[operand] * space->dim[d - 1].extent)
            return false;
    return true;
}

void gr_turn_to_outputs(gr_job *job, gr_task task, gr_operand source) {
    gr_drop_inputs(job);
    job->task = task;
    job->groups = (gr_groups){0};
    job->keeps_states = job->fuses = false;
    job->members = NULL;
    job->works_in_place = false;
    job->strategy = GR_AUTO;
    job->reduced.ndim = 0;
    job->operand[GR_VALUES] = source;
    gr_lay_out_per_output(job, GR_VALUES, source.size);
    gr_plan(job);
}

bool gr_walks_rows(const gr_job *job) {
    return job->kept.dim[0].extent == 1 ||
           gr_dim_distance(&job->reduced.dim[0]) < gr_dim_distance(&job->kept.dim[0]);
}
