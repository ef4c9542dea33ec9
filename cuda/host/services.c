// What the binding asks of a GPU besides jobs: its existence, its pointers and its memory.
#include "host/gpu.h"

#include "host/kernels.h"

bool gr_gpu_count(int *count, gr_error *error) {
    return gr_start_driver(count, error);
}

bool gr_gpu_is_usable(int ordinal, gr_error *error) {
    gr_visit visit;
    if (!gr_enter_device(ordinal, &visit, error))
        return false;
    gr_kernel kernel;
    bool ok = gr_load_kernel(visit.device, GR_COPY_KERNEL, &(gr_recipe){0}, &kernel, error);
    gr_leave_device(&visit);
    return ok;
}

int gr_gpu_current(void) {
    int count = 0;
    gr_error error;
    CUcontext context = NULL;
    CUdevice current = 0;
    bool known = gr_start_driver(&count, &error) && GR_CU(&error, CtxGetCurrent, &context) &&
                 context && GR_CU(&error, CtxGetDevice, &current);
    return known ? current : 0;
}

typedef struct {
    unsigned memory_type; // 0 for memory that CUDA does not know
    int ordinal;
    CUdeviceptr start;
    size_t bytes;
} allocation;

static bool find_allocation(uintptr_t address, allocation *found, gr_error *error) {
    CUpointer_attribute names[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    void *values[] = {&found->memory_type, &found->ordinal, &found->start, &found->bytes};
    *found = (allocation){0};
    return GR_CU(error, PointerGetAttributes, 4, names, values, address);
}

bool gr_gpu_locate(gr_span span, void *stream, int *ordinal, gr_error *error) {
    int count = 0;
    allocation first;
    if (!gr_start_driver(&count, error) || !find_allocation(span.first, &first, error))
        return false;
    bool captured = false;
    if (first.memory_type == 0)
        return (stream != GR_LEGACY_STREAM && gr_is_capturing(stream, &captured, error) &&
                captured) ||
               GR_FAIL(error, GR_VALUE_ERROR, "it points at memory that CUDA does not know");
    *ordinal = first.ordinal;
    // An array may lie across allocations that were mapped side by side.
    for (allocation next = first; next.start + next.bytes < span.end;) {
        CUdeviceptr end = next.start + next.bytes;
        if (!find_allocation(end, &next, error))
            return false;
        if (next.memory_type == 0 || next.ordinal != first.ordinal ||
            next.start + next.bytes <= end)
            return GR_FAIL(error, GR_VALUE_ERROR,
                           "its shape and strides reach past the end of its allocation");
    }
    return true;
}

bool gr_gpu_allocate(int ordinal, void *stream, int64_t bytes, bool zeros, char **memory,
                     gr_error *error) {
    gr_visit visit;
    if (!gr_enter_device(ordinal, &visit, error))
        return false;
    bool ok = (zeros ? gr_allocate_zeros : gr_allocate)(visit.device, stream, gr_max(bytes, 1),
                                                        memory, error);
    gr_leave_device(&visit);
    return ok;
}

// Nobody can be told of a failure here, so it is tried twice. In a forked child, or once the driver
// has shut down, there is nothing left to free.
static bool enter_to_clean_up(int ordinal, gr_visit *visit) {
    gr_error error;
    for (int tries = 0; tries < 2; tries++)
        if (gr_enter_device(ordinal, visit, &error))
            return true;
    return false;
}

void gr_gpu_free(int ordinal, void *stream, char *memory, bool shared) {
    gr_visit visit;
    if (!enter_to_clean_up(ordinal, &visit))
        return;
    if (shared)
        gr_cu.CtxSynchronize();
    gr_release(stream, memory);
    gr_leave_device(&visit);
}

bool gr_gpu_order(int ordinal, void *earlier, void *later, gr_error *error) {
    gr_visit visit;
    if (!gr_enter_device(ordinal, &visit, error))
        return false;
    bool captured = false;
    bool ok = gr_is_capturing(later, &captured, error) &&
              (captured || gr_order_streams(earlier, later, error));
    gr_leave_device(&visit);
    return ok;
}

static bool record_mark(CUstream stream, CUevent *mark, gr_error *error) {
    if (!GR_CU(error, EventCreate, mark, CU_EVENT_DISABLE_TIMING | CU_EVENT_BLOCKING_SYNC))
        return false;
    if (GR_CU(error, EventRecord, *mark, stream))
        return true;
    gr_cu.EventDestroy(*mark);
    return false;
}

bool gr_gpu_mark(int ordinal, void *stream, void **mark, gr_error *error) {
    gr_visit visit;
    if (!gr_enter_device(ordinal, &visit, error))
        return false;
    bool captured = false;
    CUevent event = NULL;
    bool ok = gr_is_capturing(stream, &captured, error) &&
              (captured || record_mark(stream, &event, error));
    *mark = event;
    gr_leave_device(&visit);
    return ok;
}

void gr_gpu_await(int ordinal, void *mark) {
    gr_visit visit;
    if (!enter_to_clean_up(ordinal, &visit))
        return;
    gr_cu.EventSynchronize(mark);
    gr_cu.EventDestroy(mark);
    gr_leave_device(&visit);
}

bool gr_gpu_synchronize(int ordinal, void *stream, gr_error *error) {
    gr_visit visit;
    if (!gr_enter_device(ordinal, &visit, error))
        return false;
    bool ok = GR_CU(error, StreamSynchronize, stream);
    gr_leave_device(&visit);
    return ok;
}

static bool read_redone(gr_device *device, int64_t *count, gr_error *error) {
    CUstream stream = device->own_stream;
    if (!atomic_load(&device->redone)) {
        char *counter = NULL;
        if (!gr_allocate_zeros(device, stream, sizeof *count, &counter, error))
            return false;
        atomic_store(&device->redone, gr_device_pointer(counter));
    }
    return gr_driver_succeeded(gr_cu.CtxSynchronize(), "cuCtxSynchronize", error) &&
           GR_CU(error, MemcpyDtoHAsync, count, atomic_load(&device->redone), sizeof *count,
                 stream) &&
           GR_CU(error, StreamSynchronize, stream);
}

bool gr_gpu_redone(int ordinal, int64_t *count, gr_error *error) {
    gr_visit visit;
    if (!gr_enter_device(ordinal, &visit, error))
        return false;
    bool ok = read_redone(visit.device, count, error);
    gr_leave_device(&visit);
    return ok;
}
