// This is one thread's reduction of a slab: the first pass, then the exact pass for the outputs
// that it leaves unproved.
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "cpu/load/tiles.h"

typedef struct {
    bool keeps_totals;           // GR_OUT takes each output's gr_total, unrounded
    pthread_mutex_t *state_lock; // for GR_ADD_TO_STATES
    // Tasks that share a single output tell one another here when it is decided. It may be NULL.
    atomic_bool *is_decided;
} gr_walk_options;

// This reorders the job's dimensions.
void gr_walk(gr_job *job, const gr_reader *reader, const gr_walk_options *options);
