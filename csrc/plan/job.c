// This file makes and copies jobs, and answers questions about the memory of their operands.
#include "plan/job.h"

void gr_job_init(gr_job *job, gr_dim *dims, int kept_room, int reduced_room) {
    *job = (gr_job){.operands = GR_FIRST_LISTED,
                    .kept = {0, kept_room, dims},
                    .reduced = {0, reduced_room, dims + kept_room},
                    .threads = 1};
}

static gr_space copy_space(const gr_space *space, gr_dim *dims, int more) {
    memcpy(dims, space->dim, (size_t)space->ndim * sizeof *dims);
    return (gr_space){space->ndim, space->ndim + more, dims};
}

void gr_job_copy(gr_job *copy, gr_dim *dims, const gr_job *job) {
    *copy = *job;
    copy->kept = copy_space(&job->kept, dims, 2);
    copy->reduced = copy_space(&job->reduced, dims + copy->kept.room, 1);
}

int gr_add_operand(gr_job *job, gr_role role, gr_operand operand) {
    const int index = role == GR_WHERE || role == GR_MISSING ? job->operands++ : (int)role;
    GR_ASSERT(index < GR_MOST_OPERANDS && !gr_has(job, index));
    operand.is_missing = role == GR_MISSING;
    job->operand[index] = operand;
    return index;
}

void gr_space_locate(const gr_space *space, int first, int64_t position,
                     int64_t offset[GR_MOST_OPERANDS]) {
    memset(offset, 0, GR_MOST_OPERANDS * sizeof *offset);
    for (int d = first; d < space->ndim && position != 0; d++) {
        const gr_dim *dim = &space->dim[d];
        int64_t index = position % dim->extent;
        position /= dim->extent;
        for (int operand = 0; operand < GR_MOST_OPERANDS; operand++)
            offset[operand] += index * dim->stride[operand];
    }
}

int64_t gr_lay_out_per_output(gr_job *job, int operand, int size) {
    int64_t bytes = size;
    for (int d = 0; d < job->kept.ndim; d++) {
        job->kept.dim[d].stride[operand] = bytes;
        bytes *= job->kept.dim[d].extent;
    }
    job->operand[operand].size = size;
    job->operand[operand].swapped = false;
    return bytes;
}

void gr_drop_operand(gr_job *job, int operand) {
    job->operand[operand] = (gr_operand){0};
    for (int d = 0; d < gr_dim_count(job); d++)
        gr_dim_at(job, d)->stride[operand] = 0;
}

void gr_remove_mask(gr_job *job, int mask) {
    for (job->operands--; mask < job->operands; mask++) {
        job->operand[mask] = job->operand[mask + 1];
        for (int d = 0; d < gr_dim_count(job); d++)
            gr_dim_at(job, d)->stride[mask] = gr_dim_at(job, d)->stride[mask + 1];
    }
    gr_drop_operand(job, job->operands);
}

void gr_drop_inputs(gr_job *job) {
    gr_drop_operand(job, GR_POSITIONS);
    for (int input = GR_FIRST_INPUT; input < job->operands; input++)
        gr_drop_operand(job, input);
    job->operands = GR_FIRST_LISTED;
}

static void widen_span(gr_span *span, const gr_space *space, int operand) {
    for (int d = 0; d < space->ndim; d++) {
        int64_t reach = gr_max(space->dim[d].extent - 1, 0) * space->dim[d].stride[operand];
        *(reach < 0 ? &span->first : &span->end) += (uintptr_t)reach;
    }
}

gr_span gr_operand_span(const gr_job *job, int operand) {
    uintptr_t data = (uintptr_t)job->operand[operand].data;
    gr_span span = {data, data + (uintptr_t)job->operand[operand].size};
    widen_span(&span, &job->kept, operand);
    widen_span(&span, &job->reduced, operand);
    return span;
}

static uint64_t stride_bits(const gr_space *space, int operand) {
    uint64_t bits = 0;
    for (int d = 0; d < space->ndim; d++)
        if (space->dim[d].extent > 1)
            bits |= (uint64_t)space->dim[d].stride[operand];
    return bits;
}

bool gr_varies_in(const gr_space *space, int operand) {
    return stride_bits(space, operand) != 0;
}

bool gr_is_aligned(const gr_job *job, int operand, int alignment) {
    uint64_t bits = (uintptr_t)job->operand[operand].data | stride_bits(&job->kept, operand) |
                    stride_bits(&job->reduced, operand);
    return (bits & (uint64_t)(alignment - 1)) == 0;
}

bool gr_is_native(const gr_job *job, int operand) {
    return !gr_has(job, operand) || (!job->operand[operand].swapped &&
                                     gr_is_aligned(job, operand, job->operand[operand].size));
}
