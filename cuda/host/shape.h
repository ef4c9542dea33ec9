// Chooses the first stage of a slab: its walk, its kernel and its grid.
#ifndef GR_HOST_SHAPE_H
#define GR_HOST_SHAPE_H

#include "host/kernels.h"

// One block reads this much in the time that a second launch takes.
enum { GR_UNSPLIT_BYTES = 128 << 10 };

typedef struct {
    gr_walk_kind walk;
    gr_kernel kernel;
    int64_t tiles;
    gr_args args;
} gr_shape;

bool gr_shape_slab(gr_device *device, const gr_job *slab, gr_shape *shape, gr_error *error);

// Makes the blocks that share an output sweep it together, which memory serves faster than hundreds
// of far-apart streams. Only for blocks that end in partial totals, and so redo no range.
void gr_interleave_splits(gr_shape *shape);

// Squares of floats are too long for an estimate to hold exactly, as it must to enter a state.
bool gr_skips_first_pass(const gr_job *slab);
bool gr_shape_exact_pass(gr_device *device, const gr_job *slab, gr_shape *shape, gr_error *error);

bool gr_shape_groups(gr_device *device, const gr_job *slab, gr_shape *shape, gr_error *error);

#endif
