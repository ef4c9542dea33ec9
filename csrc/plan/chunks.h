// A GR_ADD_CHUNKS job adds all the elements of many small arrays to one state, and a
// GR_REDUCE_CHUNKS job reduces each to a result. The arrays are dense and on one GPU, and are of
// one type of floats.
#pragma once

#include <stdint.h>

enum {
    GR_MOST_CHUNKS = 128,
    GR_LONGEST_CHUNK = 1 << 26, // a longer one is worth a launch of its own
};

typedef struct {
    int count;
    const char *data[GR_MOST_CHUNKS];
    int64_t length[GR_MOST_CHUNKS];
} gr_chunks;
