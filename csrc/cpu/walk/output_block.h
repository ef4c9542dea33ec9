// An output block is a set of neighbouring outputs that take the first pass together, and then
// the exact pass.
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "cpu/walk/sweep.h"

typedef struct {
    bool keeps_totals;           // GR_OUT takes each output's gr_total, unrounded
    pthread_mutex_t *state_lock; // of the states that threads add to, in GR_ADD_TO_STATES
    // Pieces that share a single output tell one another here when it is decided. It may be NULL.
    atomic_bool *is_decided;
} gr_walk_options;

typedef struct {
    gr_sweep sweep;
    gr_walk_options options;
    int64_t origin[GR_MOST_OPERANDS];
    int outputs;
    int cancelling_blocks; // so many more are expected to cancel, as an earlier one did
} gr_output_block;

static inline gr_workspace *gr_workspace_of(const gr_output_block *block) {
    return block->sweep.tiler.reader.space;
}

static inline char *gr_output_address(const gr_output_block *block, int operand, int lane) {
    const gr_job *job = block->sweep.job;
    return job->operand[operand].data + block->origin[operand] +
           lane * job->kept.dim[0].stride[operand];
}
