// Chooses the first stage of a slab: its walk, its kernel and its grid.
#ifndef GR_HOST_SHAPE_H
#define GR_HOST_SHAPE_H

#include "host/kernels.h"

typedef struct {
    gr_walk_kind walk;
    gr_kernel kernel;
    int64_t tiles;
    gr_args args;
} gr_shape;

bool gr_shape_slab(gr_device *device, const gr_job *slab, gr_shape *shape, gr_error *error);

// Makes the blocks that share an output sweep it together, which memory serves faster than hundreds
// of far-apart streams. Only for blocks that end in partial totals, as no block then has a range to
// redo.
void gr_interleave_splits(gr_shape *shape);

// Squares of floats are too long for an estimate to hold exactly, as it must to enter a state.
bool gr_skips_first_pass(const gr_job *slab);
bool gr_shape_exact_pass(gr_device *device, const gr_job *slab, gr_shape *shape, gr_error *error);

bool gr_shape_groups(gr_device *device, const gr_job *slab, gr_shape *shape, gr_error *error);

// A dense matrix whose rows are no whole number of packs can still be read in packs, by taking
// several rows as one. Returns how many, or 1. The copies of a column then merge like splits.
int gr_fold_of(const gr_job *slab);

// The folded matrix, and the rows left over. Neither may end in anything but partial totals.
void gr_fold_slab(const gr_job *slab, int fold, gr_job *body, gr_job *rest);

// Tells the body's kernel that each copy of a column lies one row further on than the last.
void gr_describe_fold(const gr_job *slab, gr_args *body);

int64_t gr_power_of_two_at_least(int64_t value);

#endif
