// Copies blocks of elements, with a loop for each size so that the compiler can unroll it.
#include "base/bytes.h"

#include "base/portable.h"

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
    } else if (size > (int)sizeof(uint64_t)) { // the items are states
        for (int64_t row = 0; row < rows; row++)
            for (int64_t i = 0; i < width; i++)
                memcpy(to.data + row * to.row_stride + i * to.stride,
                       from.data + row * from.row_stride + i * from.stride, (size_t)size);
    } else {
        copy_by_size(to, from, rows, width, size, false);
    }
}
