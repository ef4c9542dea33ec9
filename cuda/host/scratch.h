// Scratch is device memory through which the kernels of one call pass their results.
#pragma once

#include "host/memory.h"

typedef struct {
    char *memory;
    const gr_device *device;
    CUstream stream;
    gr_caller *caller;
    atomic_bool *lent; // of the stream's kept buffer, or NULL if the memory was allocated
} gr_scratch;

// It is for work on `stream` alone, all of which is queued before the scratch is returned.
bool gr_take_scratch(gr_device *device, CUstream stream, gr_caller *caller, int64_t bytes,
                     gr_scratch *scratch, gr_error *error);

void gr_return_scratch(const gr_scratch *scratch);

// The same, but never a kept buffer, so that its address is all there is to remember.
bool gr_allocate_scratch(gr_device *device, CUstream stream, gr_caller *caller, int64_t bytes,
                         char **memory, gr_error *error);
void gr_release_scratch(const gr_device *device, CUstream stream, gr_caller *caller, char *memory);
