// Provides the scratch of a call. Allocating and freeing from the pool costs as much as a launch,
// so the first streams to ask each keep a small buffer. Stream order makes its reuse safe: a
// stream's id, unlike its handle, is never given out again. A graph may be replayed on any stream,
// so captured work uses the pool.
#include "host/scratch.h"

enum { KEPT_STREAMS = 64, KEPT_BYTES = 256 << 10 };

typedef struct {
    unsigned long long stream_id;
    char *memory;
    atomic_bool lent; // threads may share a stream, and their launches must not interleave
} kept_buffer;

typedef struct {
    atomic_int count;
    kept_buffer buffer[KEPT_STREAMS];
} kept_buffers;

static kept_buffers of_device[GR_MOST_DEVICES];

static kept_buffer *find(kept_buffers *kept, unsigned long long stream_id) {
    int count = atomic_load(&kept->count);
    for (int i = 0; i < count; i++)
        if (kept->buffer[i].stream_id == stream_id)
            return &kept->buffer[i];
    return NULL;
}

// Returns NULL if there is no room for another.
static kept_buffer *find_or_add(gr_device *device, CUstream stream, unsigned long long stream_id) {
    kept_buffers *kept = &of_device[device->ordinal];
    kept_buffer *buffer = find(kept, stream_id);
    if (buffer || atomic_load(&kept->count) == KEPT_STREAMS)
        return buffer;
    pthread_mutex_lock(&device->lock);
    buffer = find(kept, stream_id);
    int count = atomic_load(&kept->count);
    gr_error ignored;
    if (!buffer && count < KEPT_STREAMS &&
        gr_allocate(device, stream, KEPT_BYTES, &kept->buffer[count].memory, &ignored)) {
        buffer = &kept->buffer[count];
        buffer->stream_id = stream_id;
        atomic_store(&kept->count, count + 1);
    }
    pthread_mutex_unlock(&device->lock);
    return buffer;
}

static char *borrow(const gr_device *device, CUstream stream, gr_caller *caller, int64_t bytes) {
    return caller && caller->allocate ? caller->allocate(caller, device->ordinal, stream, bytes)
                                      : NULL;
}

// Our pool is the quicker, until it fails. Failing is slow, so from then on the caller goes first.
bool gr_allocate_scratch(gr_device *device, CUstream stream, gr_caller *caller, int64_t bytes,
                         char **memory, gr_error *error) {
    const bool is_full = atomic_load(&device->is_full);
    if ((is_full && (*memory = borrow(device, stream, caller, bytes))) ||
        gr_allocate(device, stream, bytes, memory, error))
        return true;
    if (is_full || error->kind != GR_MEMORY_ERROR ||
        !(*memory = borrow(device, stream, caller, bytes)))
        return false;
    atomic_store(&device->is_full, true);
    return true;
}

void gr_release_scratch(const gr_device *device, CUstream stream, gr_caller *caller, char *memory) {
    if (!(caller && caller->allocate && caller->release(caller, memory)))
        gr_release(device, stream, memory);
}

bool gr_take_scratch(gr_device *device, CUstream stream, gr_caller *caller, int64_t bytes,
                     gr_scratch *scratch, gr_error *error) {
    *scratch = (gr_scratch){.device = device, .stream = stream, .caller = caller};
    bool from_pool = bytes > KEPT_BYTES;
    unsigned long long stream_id = 0;
    if ((!from_pool && !gr_is_capturing(stream, &from_pool, error)) ||
        (!from_pool && !GR_CU(error, StreamGetId, stream, &stream_id)))
        return false;
    kept_buffer *buffer = from_pool ? NULL : find_or_add(device, stream, stream_id);
    if (!buffer || atomic_exchange(&buffer->lent, true))
        return gr_allocate_scratch(device, stream, caller, bytes, &scratch->memory, error);
    scratch->memory = buffer->memory;
    scratch->lent = &buffer->lent;
    return true;
}

void gr_return_scratch(const gr_scratch *scratch) {
    if (scratch->lent)
        atomic_store(scratch->lent, false);
    else
        gr_release_scratch(scratch->device, scratch->stream, scratch->caller, scratch->memory);
}
