#include "host/ring.h"

#include <stdlib.h>

// The slots that no thread holds, oldest first.
typedef struct {
    gr_slot *oldest, *newest;
    int made;
} ring;

static ring rings[GR_MOST_DEVICES];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER; // any of the rings

static gr_slot *make_slot(gr_error *error) {
    gr_slot *slot = calloc(1, sizeof *slot);
    if (!slot) {
        gr_describe_error(error, GR_MEMORY_ERROR, "no memory for a staging buffer");
        return NULL;
    }
    void *pinned = NULL;
    CUdeviceptr device = 0;
    if (GR_CU(error, MemHostAlloc, &pinned, GR_SLOT_BYTES, CU_MEMHOSTALLOC_DEVICEMAP) &&
        GR_CU(error, MemAlloc, &device, GR_SLOT_BYTES) &&
        GR_CU(error, EventCreate, &slot->last_use, CU_EVENT_DISABLE_TIMING)) {
        slot->pinned = pinned;
        slot->device = gr_pointer_of(device);
        return slot;
    }
    if (device)
        gr_cu.MemFree(device);
    if (pinned)
        gr_cu.MemFreeHost(pinned);
    free(slot);
    return NULL;
}

// NULL if a new slot should be made instead; it is counted already.
static gr_slot *take_oldest(ring *self) {
    pthread_mutex_lock(&lock);
    while (!self->oldest && self->made == GR_RING_SLOTS)
        pthread_cond_wait(&changed, &lock);
    gr_slot *slot = self->oldest;
    if (!slot ||
        (self->made < GR_RING_SLOTS && gr_cu.EventQuery(slot->last_use) == CUDA_ERROR_NOT_READY)) {
        self->made++;
        slot = NULL;
    } else {
        self->oldest = slot->next;
    }
    pthread_mutex_unlock(&lock);
    return slot;
}

bool gr_take_slot(const gr_device *device, gr_slot **slot, gr_error *error) {
    ring *self = &rings[device->ordinal];
    *slot = take_oldest(self);
    if (*slot) {
        if (GR_CU(error, EventSynchronize, (*slot)->last_use))
            return true;
        gr_return_slot(device, *slot);
        return false;
    }
    *slot = make_slot(error);
    if (!*slot) {
        pthread_mutex_lock(&lock);
        self->made--;
        pthread_cond_broadcast(&changed);
        pthread_mutex_unlock(&lock);
    }
    return *slot != NULL;
}

void gr_return_slot(const gr_device *device, gr_slot *slot) {
    ring *self = &rings[device->ordinal];
    slot->next = NULL;
    pthread_mutex_lock(&lock);
    *(self->oldest ? &self->newest->next : &self->oldest) = slot;
    self->newest = slot;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}
