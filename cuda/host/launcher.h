// A launcher queues the kernels of one slab, and holds the scratch between them.
#pragma once

#include "host/kernels.h"
#include "host/scratch.h"

typedef struct {
    gr_device *device;
    const gr_job *slab; // if it has a report, the steps are described there and nothing is queued
    gr_error *error;
} gr_launcher;

typedef bool gr_slab_launcher(const gr_launcher *self);

bool gr_load(const gr_launcher *self, gr_kernel_id id, gr_type type, gr_kernel *kernel);
bool gr_queue(const gr_launcher *self, const gr_kernel *kernel, int64_t tiles, int64_t splits,
              const void *args);

bool gr_take_launch_scratch(const gr_launcher *self, int64_t bytes, const char *purpose,
                            gr_scratch *scratch);
bool gr_clear_launch_scratch(const gr_launcher *self, const gr_scratch *scratch, int64_t bytes);
void gr_return_launch_scratch(const gr_launcher *self, const gr_scratch *scratch);
