// Runs a kernel's blocks on the CPU: one at a time in shuffled order, a fiber for each thread.
#pragma once

#include "kernel_args.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef void standin_kernel(const void *args); // a reference, to the kernels

typedef struct {
    uint32_t thread, tile, split, tiles;
    char *shared;
} standin_place;

extern standin_place standin_here;

// False if the kernel deadlocked or called standin_fault.
bool standin_launch(standin_kernel *kernel, const void *args, uint32_t tiles, uint32_t splits,
                    uint32_t threads, size_t shared_bytes);

bool standin_barrier(bool condition);
// The values of all lanes of this warp, valid until its next meeting but one.
const uint32_t *standin_share(uint32_t value);
void standin_fault(const char *what);

// Whether a kernel may read these bytes.
bool standin_is_allocated(const void *address, size_t bytes);

#ifdef __cplusplus
}
#endif
