#include "plan/copy.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "only little-endian machines are served");

GR_INLINE void copy_elements(gr_block to, gr_block from, int64_t rows, int64_t width, int size,
                             bool swap) {
    for (int64_t row = 0; row < rows; row++) {
        char *target = to.data + row * to.row_stride;
        const char *source = from.data + row * from.row_stride;
#pragma GCC unroll 4
        for (int64_t i = 0; i < width; i++) {
            uint64_t bits = gr_load_bits(source + i * from.stride, size);
            gr_store_bits(target + i * to.stride, size,
                          swap ? __builtin_bswap64(bits) >> (64 - 8 * size) : bits);
        }
    }
}

GR_INLINE void copy_by_size(gr_block to, gr_block from, int64_t rows, int64_t width, int size,
                            bool swap) {
    switch (size) {
    case 1: copy_elements(to, from, rows, width, 1, false); break;
    case 2: copy_elements(to, from, rows, width, 2, swap); break;
    case 4: copy_elements(to, from, rows, width, 4, swap); break;
    default: copy_elements(to, from, rows, width, 8, swap); break;
    }
}

void gr_copy_block(gr_block to, gr_block from, int64_t rows, int64_t width, int size, bool swap) {
    enum { SHORTEST_MEMCPY = 16 };
    if (swap) {
        copy_by_size(to, from, rows, width, size, true);
    } else if (to.stride == size && from.stride == size && width >= SHORTEST_MEMCPY) {
        for (int64_t row = 0; row < rows; row++)
            memcpy(to.data + row * to.row_stride, from.data + row * from.row_stride,
                   (size_t)(width * size));
    } else {
        copy_by_size(to, from, rows, width, size, false);
    }
}

void gr_copy_on_host(const gr_job *job) {
    const gr_space *space = &job->kept;
    const gr_operand *from = &job->operand[GR_X];
    const gr_operand *to = &job->operand[GR_OUT];
    gr_dim inner = space->dim[0];
    gr_dim outer = space->ndim > 1 ? space->dim[1] : (gr_dim){.extent = 1};
    int64_t blocks = inner.extent == 0 ? 0 : gr_space_size(space) / (inner.extent * outer.extent);
    for (int64_t block = 0; block < blocks; block++) {
        int64_t offset[GR_OPERANDS];
        gr_space_locate(space, 2, block, offset);
        gr_copy_block(
            (gr_block){to->data + offset[GR_OUT], outer.stride[GR_OUT], inner.stride[GR_OUT]},
            (gr_block){from->data + offset[GR_X], outer.stride[GR_X], inner.stride[GR_X]},
            outer.extent, inner.extent, from->size, from->swapped != to->swapped);
    }
}
