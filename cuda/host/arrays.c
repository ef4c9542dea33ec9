// Allocates and frees the arrays that gpureduce makes, which Python may drop at any moment and on
// any thread. docs/architecture.md has the rule for all GPU memory: it is reused only after all
// work that may touch it has ended.
//
// All work on an array that only we have seen is ordered with the legacy stream, so that stream
// frees it. An array that was lent to another library may be in use on any stream. It is put in
// quarantine, which is emptied now and then, after a wait for the whole GPU.
#include "host/gpu.h"

#include "host/memory.h"

enum { QUARANTINE_ARRAYS = 1024, QUARANTINE_BYTES = 64 << 20 };

typedef struct {
    char *memory[QUARANTINE_ARRAYS];
    int count;
    int64_t bytes;
} quarantine;

static quarantine of_device[GR_MOST_DEVICES];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

// The lock must be held. If the wait fails, the memory is never reused.
static void empty_quarantine(const gr_device *device) {
    quarantine *held = &of_device[device->ordinal];
    gr_error ignored;
    bool is_idle = held->count > 0 && gr_wait_for_whole_gpu(&ignored);
    for (int i = 0; is_idle && i < held->count; i++)
        gr_release(device, device->own_stream, held->memory[i]);
    held->count = 0;
    held->bytes = 0;
}

static void put_in_quarantine(const gr_device *device, char *memory, int64_t bytes) {
    quarantine *held = &of_device[device->ordinal];
    pthread_mutex_lock(&lock);
    held->memory[held->count++] = memory;
    held->bytes += bytes;
    if (held->count == QUARANTINE_ARRAYS || held->bytes >= QUARANTINE_BYTES)
        empty_quarantine(device);
    pthread_mutex_unlock(&lock);
}

// A stream that is being captured would put the work into its graph. The legacy stream is refused
// while any blocking stream is captured, and using it would ruin that capture.
static bool runs_work_now(CUstream stream) {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    return gr_cu.StreamIsCapturing(stream, &status) != CUDA_ERROR_STREAM_CAPTURE_IMPLICIT &&
           status == CU_STREAM_CAPTURE_STATUS_NONE;
}

static bool allocate_array(const gr_device *device, CUstream stream, int64_t bytes, bool zeros,
                           char **memory, gr_error *error) {
    // An array outlives a graph's runs, so under capture it is made beforehand, on another stream.
    CUstream maker = runs_work_now(stream) ? stream : device->own_stream;
    if (!(zeros ? gr_allocate_zeros : gr_allocate)(device, maker, bytes, memory, error))
        return false;
    if (maker == stream || GR_CU(error, StreamSynchronize, maker))
        return true;
    gr_release(device, maker, *memory);
    return false;
}

// Returns whether there was anything to give back.
static bool reclaim_quarantine(const gr_device *device) {
    pthread_mutex_lock(&lock);
    bool held_any = of_device[device->ordinal].count > 0;
    empty_quarantine(device);
    pthread_mutex_unlock(&lock);
    return held_any;
}

bool gr_gpu_new_array(int ordinal, void *stream, int64_t bytes, bool zeros, char **memory,
                      gr_error *error) {
    gr_context_guard guard;
    if (!gr_enter_device(ordinal, &guard, error))
        return false;
    bytes = gr_max(bytes, 1);
    bool ok = allocate_array(guard.device, stream, bytes, zeros, memory, error) ||
              (error->kind == GR_MEMORY_ERROR && reclaim_quarantine(guard.device) &&
               allocate_array(guard.device, stream, bytes, zeros, memory, error));
    gr_leave_device(&guard);
    return ok;
}

void gr_gpu_drop_array(int ordinal, char *memory, int64_t bytes, bool was_lent) {
    gr_context_guard guard;
    if (!gr_enter_to_clean_up(ordinal, &guard))
        return;
    if (was_lent || !runs_work_now(GR_LEGACY_STREAM))
        put_in_quarantine(guard.device, memory, bytes);
    else
        gr_release(guard.device, GR_LEGACY_STREAM, memory);
    gr_leave_device(&guard);
}
