// Hands out staging buffers, oldest first, which gives the GPU the most time to finish with each.
#include "host/ring.h"

#include <stdlib.h>

// The buffers that no thread holds, oldest first.
typedef struct {
    gr_ring_buffer *oldest, *newest;
    int made;
} ring;

static ring rings[GR_MOST_DEVICES];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER; // any of the rings

static gr_ring_buffer *make_buffer(gr_error *error) {
    gr_ring_buffer *buffer = calloc(1, sizeof *buffer);
    if (!buffer) {
        gr_describe_error(error, GR_MEMORY_ERROR, "no memory for a staging buffer");
        return NULL;
    }
    void *pinned = NULL;
    CUdeviceptr device = 0;
    if (GR_CU(error, MemHostAlloc, &pinned, GR_BUFFER_BYTES, CU_MEMHOSTALLOC_DEVICEMAP) &&
        GR_CU(error, MemAlloc, &device, GR_BUFFER_BYTES) &&
        GR_CU(error, EventCreate, &buffer->last_use, CU_EVENT_DISABLE_TIMING)) {
        buffer->pinned = pinned;
        buffer->device = gr_pointer_of(device);
        return buffer;
    }
    if (device)
        gr_cu.MemFree(device);
    if (pinned)
        gr_cu.MemFreeHost(pinned);
    free(buffer);
    return NULL;
}

// Returns NULL if a new buffer should be made instead; it is counted already.
static gr_ring_buffer *take_oldest(ring *self) {
    pthread_mutex_lock(&lock);
    while (!self->oldest && self->made == GR_RING_BUFFERS)
        pthread_cond_wait(&changed, &lock);
    gr_ring_buffer *buffer = self->oldest;
    if (!buffer || (self->made < GR_RING_BUFFERS &&
                    gr_cu.EventQuery(buffer->last_use) == CUDA_ERROR_NOT_READY)) {
        self->made++;
        buffer = NULL;
    } else {
        self->oldest = buffer->next;
    }
    pthread_mutex_unlock(&lock);
    return buffer;
}

bool gr_take_buffer(const gr_device *device, gr_ring_buffer **buffer, gr_error *error) {
    ring *self = &rings[device->ordinal];
    *buffer = take_oldest(self);
    if (*buffer) {
        if (GR_CU(error, EventSynchronize, (*buffer)->last_use))
            return true;
        gr_return_buffer(device, *buffer);
        return false;
    }
    *buffer = make_buffer(error);
    if (!*buffer) {
        pthread_mutex_lock(&lock);
        self->made--;
        pthread_cond_broadcast(&changed);
        pthread_mutex_unlock(&lock);
    }
    return *buffer != NULL;
}

void gr_return_buffer(const gr_device *device, gr_ring_buffer *buffer) {
    ring *self = &rings[device->ordinal];
    buffer->next = NULL;
    pthread_mutex_lock(&lock);
    *(self->oldest ? &self->newest->next : &self->oldest) = buffer;
    self->newest = buffer;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}
