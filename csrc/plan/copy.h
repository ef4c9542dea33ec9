// Moving elements about in host memory.
#ifndef GR_PLAN_COPY_H
#define GR_PLAN_COPY_H

#include "plan/job.h"

// The bits of one element, zero-extended. The machine is little-endian.
GR_INLINE uint64_t gr_load_bits(const char *address, int size) {
    uint64_t bits = 0;
    switch (size) {
    case 1: memcpy(&bits, address, 1); break;
    case 2: memcpy(&bits, address, 2); break;
    case 4: memcpy(&bits, address, 4); break;
    default: memcpy(&bits, address, 8); break;
    }
    return bits;
}

GR_INLINE void gr_store_bits(char *address, int size, uint64_t bits) {
    switch (size) {
    case 1: memcpy(address, &bits, 1); break;
    case 2: memcpy(address, &bits, 2); break;
    case 4: memcpy(address, &bits, 4); break;
    default: memcpy(address, &bits, 8); break;
    }
}

// A two-dimensional block of memory.
typedef struct {
    char *data;
    int64_t row_stride, stride;
} gr_block;

void gr_copy_block(gr_block to, gr_block from, int64_t rows, int64_t width, int size, bool swap);

// Runs a planned GR_COPY job whose operands are both on the host.
void gr_copy_on_host(const gr_job *job);

#endif
