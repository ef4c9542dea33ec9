// A launch configuration is the first stage of a slab: its walk, its kernel and its grid.
#pragma once

#include "host/kernels.h"

typedef struct {
    gr_kernel_id walk;  // for a fused kernel, the one whose order it reads in
    bool merges_slowly; // its totals are enclosures, and the GPU has slow float64
    gr_kernel kernel;
    int64_t tiles;
    gr_divisor spread; // of a compiled kernel (term_args.h)
    gr_args args;
} gr_launch_config;

bool gr_configure_walk(gr_device *device, const gr_job *slab, gr_launch_config *config,
                       gr_error *error);

// These are the steps of that which also serve compiled kernels. An element has `size` bytes.
bool gr_shares_rows(const gr_job *slab);
bool gr_may_enclose_in_float32(const gr_device *device, const gr_job *slab, gr_type type);
int64_t gr_most_thrifty_threads(const gr_launch_config *config);
void gr_share_columns(const gr_job *slab, gr_launch_config *config, int columns, int64_t size);
// Returns the fewest splits that fill whole waves of blocks.
int64_t gr_choose_splits(const gr_job *slab, const gr_launch_config *config, int64_t size);

bool gr_needs_second_stage(const gr_launch_config *config);

// Makes the blocks that share an output sweep it together, which memory serves faster than hundreds
// of far-apart streams. The blocks must end in partial totals, since the exact pass needs a range.
void gr_interleave_splits(gr_launch_config *config);

// Squares of floats are too long for an enclosure to hold exactly, as it must to enter a state.
bool gr_skips_first_pass(const gr_job *slab);
bool gr_configure_exact_pass(gr_device *device, const gr_job *slab, gr_launch_config *config,
                             gr_error *error);

bool gr_configure_groups(gr_device *device, const gr_job *slab, gr_launch_config *config,
                         gr_error *error);

// Whether tests have asked for the launches of large jobs, whatever the size.
bool gr_plans_as_large(void);

// Whether the slab is a small matrix of columns, which is neither folded nor split.
bool gr_has_small_columns(const gr_job *slab);
