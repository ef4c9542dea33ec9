#include "plan/job.h"

void gr_job_init(gr_job *job) {
    memset(job, 0, offsetof(gr_job, kept));
    job->threads = 1;
    job->kept.ndim = job->reduced.ndim = 0;
}

static void copy_space(gr_space *copy, const gr_space *space) {
    copy->ndim = space->ndim;
    memcpy(copy->dim, space->dim, (size_t)space->ndim * sizeof(gr_dim));
}

void gr_job_copy(gr_job *copy, const gr_job *job) {
    memcpy(copy, job, offsetof(gr_job, kept));
    copy_space(&copy->kept, &job->kept);
    copy_space(&copy->reduced, &job->reduced);
}

int64_t gr_space_size(const gr_space *space) {
    int64_t size = 1;
    for (int d = 0; d < space->ndim; d++)
        size *= space->dim[d].extent;
    return size;
}

void gr_space_locate(const gr_space *space, int first, int64_t position,
                     int64_t offset[GR_OPERANDS]) {
    memset(offset, 0, GR_OPERANDS * sizeof *offset);
    for (int d = first; d < space->ndim && position != 0; d++) {
        const gr_dim *dim = &space->dim[d];
        int64_t index = position % dim->extent;
        position /= dim->extent;
        for (int operand = 0; operand < GR_OPERANDS; operand++)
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
    for (int d = 0; d < job->kept.ndim; d++)
        job->kept.dim[d].stride[operand] = 0;
    for (int d = 0; d < job->reduced.ndim; d++)
        job->reduced.dim[d].stride[operand] = 0;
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

bool gr_is_aligned(const gr_job *job, int operand, int alignment) {
    uint64_t bits = (uintptr_t)job->operand[operand].data | stride_bits(&job->kept, operand) |
                    stride_bits(&job->reduced, operand);
    return (bits & (uint64_t)(alignment - 1)) == 0;
}

bool gr_is_native(const gr_job *job, int operand) {
    return !gr_has(job, operand) || (!job->operand[operand].swapped &&
                                     gr_is_aligned(job, operand, job->operand[operand].size));
}
