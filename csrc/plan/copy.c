// Copies, casts and fills on the host, in blocks of the job's two innermost dimensions.
#include "plan/copy.h"

static void cast_block(const gr_job *job, gr_block to, gr_block from, int64_t rows, int64_t width) {
    const gr_operand *source = &job->operand[GR_VALUES];
    const gr_operand *target = &job->operand[GR_OUT];
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t i = 0; i < width; i++) {
            uint64_t bits =
                gr_load_bits(from.data + row * from.row_stride + i * from.stride, source->size);
            bits = gr_convert_element(job->recipe.result_type, job->recipe.x_type,
                                      source->swapped ? gr_swap_bytes(bits, source->size) : bits);
            gr_store_bits(to.data + row * to.row_stride + i * to.stride, target->size,
                          target->swapped ? gr_swap_bytes(bits, target->size) : bits);
        }
    }
}

void gr_move_block(const gr_job *job, gr_block to, gr_block from, int64_t rows, int64_t width) {
    const gr_operand *target = &job->operand[GR_OUT];
    if (job->task == GR_CAST)
        cast_block(job, to, from, rows, width);
    else
        gr_copy_block(to, from, rows, width, target->size,
                      job->operand[GR_VALUES].swapped != target->swapped);
}

void gr_move_on_host(const gr_job *job) {
    const gr_space *space = &job->kept;
    const gr_operand *target = &job->operand[GR_OUT];
    // A fill copies its immediate, with strides of zero.
    const gr_operand source = job->task == GR_FILL
                                  ? gr_operand_at((void *)&job->immediate, GR_ON_HOST, target->size)
                                  : job->operand[GR_VALUES];
    const gr_dim inner = space->dim[0];
    const gr_dim outer = space->ndim > 1 ? space->dim[1] : (gr_dim){.extent = 1};
    int64_t blocks = inner.extent == 0 ? 0 : gr_space_size(space) / (inner.extent * outer.extent);
    for (int64_t block = 0; block < blocks; block++) {
        int64_t offset[GR_MOST_OPERANDS];
        gr_space_locate(space, 2, block, offset);
        const gr_block to = {target->data + offset[GR_OUT], outer.stride[GR_OUT],
                             inner.stride[GR_OUT]};
        const gr_block from = {source.data + offset[GR_VALUES], outer.stride[GR_VALUES],
                               inner.stride[GR_VALUES]};
        gr_move_block(job, to, from, outer.extent, inner.extent);
    }
}
