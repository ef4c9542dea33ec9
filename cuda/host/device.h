// A device is one GPU: its context, and the memory and streams that we keep on it.
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "host/driver.h"
#include "plan/job.h"

enum { GR_MOST_DEVICES = 64 };

typedef struct {
    int ordinal;
    char name[128];
    int processors;
    int most_shared_bytes;      // that a block's kernel can ask for, beside what it declares itself
    int architecture;           // 90 for compute capability 9.0
    int processor_shared_bytes; // that the blocks on one multiprocessor share
    int cache_bytes;            // of the second level, which all multiprocessors share
    int float64_ratio;   // the float32 instructions that it runs in the time of a float64 one
    atomic_bool is_full; // the pool has failed where a caller's allocator did not
    size_t memory_bytes;
    CUcontext context;
    CUmemoryPool pool;      // NULL on a GPU that has none
    CUstream own_stream;    // for jobs with no array on the GPU
    CUstream upload_stream; // so that staged copies overlap kernels
    _Atomic(CUdeviceptr) exact_outputs;
    pthread_mutex_t lock; // for what is made on first use
} gr_device;

// These two set most GPUs apart from those for data centres.
bool gr_has_slow_float64(const gr_device *device);
bool gr_has_little_shared_memory(const gr_device *device);

// The second cache keeps a copy in each of its halves of much that it holds.
static inline double gr_useful_cache_bytes(const gr_device *device) {
    return 0.52 * device->cache_bytes;
}

// Holds a thread in a device's primary context, and remembers what to restore on leaving.
typedef struct {
    gr_device *device;
    bool pushed;
    CUstreamCaptureMode callers_mode;
} gr_context_guard;

// Leave only after a successful entry.
bool gr_enter_device(int ordinal, gr_context_guard *guard, gr_error *error);
void gr_leave_device(gr_context_guard *guard);

// Enters where nobody can be told of a failure. In a forked child, or once the driver has shut
// down, it fails, and there is nothing left to clean up.
bool gr_enter_to_clean_up(int ordinal, gr_context_guard *guard);

bool gr_primary_context(int ordinal, CUcontext *context, gr_error *error);

// Calls `check` in the device's context, and leaves no context behind that was not there before.
bool gr_probe_device(int ordinal, bool (*check)(const gr_device *, gr_error *), gr_error *error);

// What `later` gets from now on runs after what `earlier` holds now.
bool gr_order_streams(CUstream earlier, CUstream later, gr_error *error);

bool gr_wait_for_whole_gpu(gr_error *error);

bool gr_is_capturing(CUstream stream, bool *capturing, gr_error *error);

static inline CUdeviceptr gr_device_pointer(const void *memory) {
    return (CUdeviceptr)(uintptr_t)memory;
}

static inline char *gr_pointer_of(CUdeviceptr memory) {
    return (char *)(uintptr_t)memory; // NOLINT(performance-no-int-to-ptr)
}
