// Device memory for one call's kernels to pass results through.
#ifndef GR_HOST_SCRATCH_H
#define GR_HOST_SCRATCH_H

#include "host/memory.h"

typedef struct {
    char *memory;
    const gr_device *device;
    CUstream stream;
    atomic_bool *lent; // of the stream's kept buffer, or NULL if the memory came from the pool
} gr_scratch;

// For work on `stream` alone, all of it queued before the scratch is returned.
bool gr_take_scratch(gr_device *device, CUstream stream, int64_t bytes, gr_scratch *scratch,
                     gr_error *error);
void gr_return_scratch(const gr_scratch *scratch);

#endif
