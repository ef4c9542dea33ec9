// Counts how much each key is used, has the hot ones compiled in the background, and keeps their
// kernels.
#pragma once

#include "host/generator.h"
#include "host/gpu.h"
#include "host/kernels.h"

gr_compile_mode gr_current_compile_mode(void);

typedef struct {
    const gr_kernel *kernel; // or NULL
    const char *why_not;     // NULL if there is a kernel
} gr_lookup;

// Starts on the keys that have got hot. Waking a thread takes a while, so a call does this once its
// kernels are queued, and before it waits for them.
void gr_start_compiling(void);

// Counts the slab as a use of the key. It fails only if the caller interrupts a wait.
bool gr_look_up_kernel(gr_device *device, const gr_job *slab, const gr_kernel_key *key,
                       gr_lookup *found, gr_error *error);
