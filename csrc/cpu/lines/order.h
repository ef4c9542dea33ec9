// Finds many quantiles of one line together, by a radix sort that skips what no quantile needs.
#pragma once

#include "plan/job.h"

enum {
    GR_KEY_BLOCK = 1024,
    GR_MOST_HELD_KEYS = 1 << 21, // whose selection takes some tens of milliseconds
};

// Writes the keys of at most GR_KEY_BLOCK entries, from `first` on, and returns how many.
typedef int gr_key_reader(void *context, int64_t first, uint64_t *keys);

typedef struct {
    int64_t rank; // of the lower neighbour
    gr_neighbours found;
} gr_wanted_quantile;

// The caller gives the job and the worker, and afterwards frees `memory`.
typedef struct {
    const gr_job *job;
    int worker;
    gr_wanted_quantile *wanted; // one for each fraction; `has_nan` is left to the caller
    void *memory;
    int64_t room; // in keys
    uint64_t *spare;
    uint32_t *cells;
    uint8_t *is_wanted; // for each rank among the keys that are held
} gr_ordering;

// This takes all the keys of a line, and moves them about.
bool gr_order_keys(gr_ordering *self, uint64_t *keys, int64_t count, gr_error *error);

// This reads a long line several times, and holds a part of its keys at a time.
bool gr_order_long_line(gr_ordering *self, gr_key_reader *read, void *context, int64_t entries,
                        gr_error *error);
