// Loads, stores and copies elements in host memory, at any alignment.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

// Returns the bits of one element, zero-extended. The machine is little-endian.
static inline __attribute__((always_inline)) uint64_t gr_load_bits(const char *address, int size) {
    uint64_t bits = 0;
    switch (size) {
    case 1: memcpy(&bits, address, 1); break;
    case 2: memcpy(&bits, address, 2); break;
    case 4: memcpy(&bits, address, 4); break;
    default: memcpy(&bits, address, 8); break;
    }
    return bits;
}

static inline __attribute__((always_inline)) void gr_store_bits(char *address, int size,
                                                                uint64_t bits) {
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

// With `swap`, the bytes of each element are reversed on the way.
void gr_copy_block(gr_block to, gr_block from, int64_t rows, int64_t width, int size, bool swap);
