// Describes a slab to a kernel.
#pragma once

#include "host/device.h"
#include "kernel_args.h"

gr_divisor gr_divisor_of(int64_t value);

// Shared memory holds a total for each thread while they merge, and later the states of the exact
// pass.
int gr_reduction_shared_bytes(const gr_recipe *recipe);

// Describes the slab with no split. The grid is left to the caller.
void gr_describe_slab(const gr_device *device, const gr_job *slab, gr_args *args);

// A kernel's main stream is its values, so one that has only labels reads them as such.
void gr_read_labels_as_values(gr_slab_args *slab);

// The generic loader's keys are made at the top of their word, so their masks move there.
void gr_raise_keys(gr_args *args);

// Cuts each output's elements into at most `splits` ranges, each a multiple of `multiple`.
void gr_split_outputs(gr_args *args, int64_t splits, int64_t multiple);
