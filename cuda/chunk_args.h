// This is the argument of the kernels that add many arrays at once (device/exact/chunks.cu).
#pragma once

#include "plan/chunks.h"
#include "reducers/recipe.h"

// Starting on a chunk takes a block as long as adding this many elements.
enum { GR_CHUNK_COST = 4096 };

typedef struct {
    gr_recipe recipe;
    gr_chunks chunks;
    int64_t *states;
    int state_step; // the words from one chunk's state to the next, or 0 if they share one
    uint64_t share; // of each block, in elements
} gr_chunk_args;
