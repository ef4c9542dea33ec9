// Each GPU has a bounded ring of staging buffers, which grows on demand and is kept for reuse.
#pragma once

#include "host/device.h"

enum {
    GR_BUFFER_BYTES = 2 << 20,
    // With the copy of each on the GPU, 128 MiB of staging in all.
    GR_RING_BUFFERS = 32,
};

typedef struct gr_ring_buffer {
    char *pinned; // kernels can reach it too
    char *device;
    CUevent last_use;
    struct gr_ring_buffer *next;
} gr_ring_buffer;

// Waits until the GPU is done with the buffer. A thread may hold only one at a time.
bool gr_take_buffer(const gr_device *device, gr_ring_buffer **buffer, gr_error *error);

// The GPU may still be using it, up to `last_use`.
void gr_return_buffer(const gr_device *device, gr_ring_buffer *buffer);
