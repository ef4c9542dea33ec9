// One thread's reduction of a slab: the first pass, then the exact pass for outputs in doubt.
#ifndef GR_CPU_WALK_H
#define GR_CPU_WALK_H

#include <pthread.h>

#include "cpu/sweep.h"

typedef struct {
    const gr_loops *loops;
    bool keeps_totals;           // GR_OUT takes each output's gr_total, unrounded
    pthread_mutex_t *state_lock; // for GR_ADD_TO_STATES
} gr_walk_options;

void gr_walk(const gr_job *job, const gr_walk_options *options, gr_workspace *space);

// Neighbouring outputs on their way through the passes.
typedef struct {
    gr_sweep sweep;
    const gr_walk_options *options;
    gr_workspace *space;
    int64_t origin[GR_OPERANDS];
    int outputs;
} gr_output_block;

static inline char *gr_output_address(const gr_output_block *block, int operand, int lane) {
    const gr_job *job = &block->sweep.job;
    return job->operand[operand].data + block->origin[operand] +
           lane * job->kept.dim[0].stride[operand];
}

#endif
