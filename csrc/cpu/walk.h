// One thread's reduction of a slab: the first pass, then the exact pass for outputs in doubt.
#ifndef GR_CPU_WALK_H
#define GR_CPU_WALK_H

#include <pthread.h>

#include "core/job.h"
#include "cpu/workspace.h"

typedef struct {
    const gr_loops *loops;
    bool keeps_totals;           // GR_OUT takes each output's gr_total, unrounded
    pthread_mutex_t *state_lock; // for GR_ADD_TO_STATES
} gr_walk_options;

void gr_walk(const gr_job *job, const gr_walk_options *options, gr_workspace *space);

#endif
