// Counts how much each key is used, has the hot ones compiled in the background, and keeps their
// kernels.
#pragma once

#include "host/generator.h"
#include "host/kernels.h"

// These are the values of GPUREDUCE_COMPILE.
typedef enum { GR_IN_BACKGROUND, GR_BEFORE_CALL, GR_NEVER } gr_compile_mode;

bool gr_read_compile_mode(gr_compile_mode *mode, gr_error *error);

typedef struct {
    const gr_kernel *kernel; // or NULL
    gr_error why_not;
} gr_lookup;

// Counts the slab as a use of the key. It fails only if the caller interrupts a wait.
bool gr_look_up_kernel(gr_device *device, const gr_job *slab, const gr_kernel_key *key,
                       gr_compile_mode mode, gr_lookup *found, gr_error *error);
