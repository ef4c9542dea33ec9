// Each of these either does its step, or describes it in the slab's report.
#include "host/launcher.h"

bool gr_load(const gr_launcher *self, gr_kernel_id id, gr_type type, gr_kernel *kernel) {
    return gr_load_kernel(self->device, id, type, self->slab, kernel, self->error);
}

bool gr_queue(const gr_launcher *self, const gr_kernel *kernel, int64_t tiles, int64_t splits,
              const void *args) {
    if (!self->slab->report)
        return gr_launch_kernel(kernel, tiles, splits, self->slab->stream, args, self->error);
    gr_report_line(self->slab->report, "kernel: %s, on %lld x %lld blocks of %d threads",
                   kernel->name, (long long)tiles, (long long)splits, kernel->threads);
    return true;
}

bool gr_take_launch_scratch(const gr_launcher *self, int64_t bytes, const char *purpose,
                            gr_scratch *scratch) {
    if (!self->slab->report)
        return gr_take_scratch(self->device, self->slab->stream, self->slab->caller, bytes, scratch,
                               self->error);
    static char nowhere;
    *scratch = (gr_scratch){.memory = &nowhere};
    gr_report_line(self->slab->report, "scratch: %lld bytes, for %s", (long long)bytes, purpose);
    return true;
}

bool gr_clear_launch_scratch(const gr_launcher *self, const gr_scratch *scratch, int64_t bytes) {
    return self->slab->report ||
           GR_CU(self->error, MemsetD8Async, gr_device_pointer(scratch->memory), 0, (size_t)bytes,
                 scratch->stream);
}

void gr_return_launch_scratch(const gr_launcher *self, const gr_scratch *scratch) {
    if (!self->slab->report)
        gr_return_scratch(scratch);
}
