// These are what the engine and the binding ask of a GPU besides jobs: its existence, its pointers,
// its memory and the order of its streams.
#include "host/gpu.h"

#include "host/kernels.h"
#include "host/scratch.h"

bool gr_gpu_count(int *count, gr_error *error) {
    return gr_start_driver(count, error);
}

bool gr_gpu_open(int ordinal, gr_error *error) {
    gr_context_guard guard;
    if (!gr_enter_device(ordinal, &guard, error))
        return false;
    gr_kernel kernel;
    bool ok = gr_load_kernel(guard.device, GR_MOVE_KERNEL, GR_TYPES, &(gr_job){0}, &kernel, error);
    gr_leave_device(&guard);
    return ok;
}

bool gr_gpu_probe(int ordinal, gr_error *error) {
    // Making a context takes long, so a GPU that has passed is not probed again.
    static atomic_bool passed[GR_MOST_DEVICES];
    int count = 0;
    if (ordinal >= 0 && ordinal < GR_MOST_DEVICES && atomic_load(&passed[ordinal]))
        return gr_start_driver(&count, error);
    if (!gr_probe_device(ordinal, gr_check_code, error))
        return false;
    atomic_store(&passed[ordinal], true);
    return true;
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
    CUcontext context; // NULL for memory that no context owns, such as a pool's
} allocation;

static bool find_allocation(uintptr_t address, allocation *found, gr_error *error) {
    CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                   CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                   CU_POINTER_ATTRIBUTE_RANGE_SIZE, CU_POINTER_ATTRIBUTE_CONTEXT};
    void *values[] = {&found->memory_type, &found->ordinal, &found->start, &found->bytes,
                      (void *)&found->context};
    *found = (allocation){0};
    return GR_CU(error, PointerGetAttributes, sizeof names / sizeof *names, names, values, address);
}

static bool wait_if_foreign(CUcontext context, gr_location *found, gr_error *error) {
    CUcontext primary = NULL;
    if (context && !gr_primary_context(found->ordinal, &primary, error))
        return false;
    found->is_foreign = context != primary;
    if (!found->is_foreign)
        return true;
    if (!GR_CU(error, CtxPushCurrent, context))
        return false;
    bool ok = gr_driver_succeeded(gr_cu.CtxSynchronize(), "cuCtxSynchronize", error);
    gr_cu.CtxPopCurrent(&context);
    return ok;
}

bool gr_gpu_locate(gr_span span, void *stream, gr_location *found, gr_error *error) {
    int count = 0;
    allocation first;
    if (!gr_start_driver(&count, error) || !find_allocation(span.first, &first, error))
        return false;
    bool captured = false;
    if (first.memory_type == 0)
        return (stream != GR_LEGACY_STREAM && gr_is_capturing(stream, &captured, error) &&
                captured) ||
               GR_FAIL(error, GR_VALUE_ERROR, "it points at memory that CUDA does not know");
    found->ordinal = first.ordinal;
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
    return wait_if_foreign(first.context, found, error);
}

bool gr_gpu_allocate(int ordinal, void *stream, gr_caller *caller, int64_t bytes, char **memory,
                     gr_error *error) {
    gr_context_guard guard;
    if (!gr_enter_device(ordinal, &guard, error))
        return false;
    bool ok = gr_allocate_scratch(guard.device, stream, caller, gr_max(bytes, 1), memory, error);
    gr_leave_device(&guard);
    return ok;
}

void gr_gpu_release(int ordinal, void *stream, gr_caller *caller, char *memory) {
    gr_context_guard guard;
    if (!gr_enter_to_clean_up(ordinal, &guard))
        return;
    gr_release_scratch(guard.device, stream, caller, memory);
    gr_leave_device(&guard);
}

bool gr_gpu_order(int ordinal, void *earlier, void *later, gr_error *error) {
    gr_context_guard guard;
    if (!gr_enter_device(ordinal, &guard, error))
        return false;
    bool captured = false;
    bool ok = gr_is_capturing(later, &captured, error) &&
              (captured || gr_order_streams(earlier, later, error));
    gr_leave_device(&guard);
    return ok;
}

static bool order_with_all(const gr_device *device, CUstream stream, bool follows,
                           gr_error *error) {
    CUevent event = NULL;
    if (!GR_CU(error, EventCreate, &event, CU_EVENT_DISABLE_TIMING))
        return false;
    const bool ok = follows ? GR_CU(error, CtxRecordEvent, device->context, event) &&
                                  GR_CU(error, StreamWaitEvent, stream, event, 0)
                            : GR_CU(error, EventRecord, event, stream) &&
                                  GR_CU(error, CtxWaitEvent, device->context, event);
    gr_cu.EventDestroy(event);
    return ok;
}

bool gr_gpu_follow_all(int ordinal, void *stream, bool waits, gr_error *error) {
    gr_context_guard guard;
    if (!gr_enter_device(ordinal, &guard, error))
        return false;
    const bool ok = waits || !gr_cu.CtxRecordEvent
                        ? gr_wait_for_whole_gpu(error)
                        : order_with_all(guard.device, stream, true, error);
    gr_leave_device(&guard);
    return ok;
}

bool gr_gpu_precede_all(int ordinal, void *stream, bool waits, gr_error *error) {
    gr_context_guard guard;
    if (!gr_enter_device(ordinal, &guard, error))
        return false;
    const bool ok = waits || !gr_cu.CtxWaitEvent
                        ? GR_CU(error, StreamSynchronize, stream)
                        : order_with_all(guard.device, stream, false, error);
    gr_leave_device(&guard);
    return ok;
}

bool gr_gpu_is_capturing(int ordinal, void *stream, bool *captured, gr_error *error) {
    gr_context_guard guard;
    *captured = false;
    if (!stream)
        return true;
    if (!gr_enter_device(ordinal, &guard, error))
        return false;
    const bool ok = gr_is_capturing(stream, captured, error);
    gr_leave_device(&guard);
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
    gr_context_guard guard;
    if (!gr_enter_device(ordinal, &guard, error))
        return false;
    bool captured = false;
    CUevent event = NULL;
    bool ok = gr_is_capturing(stream, &captured, error) &&
              (captured || record_mark(stream, &event, error));
    *mark = event;
    gr_leave_device(&guard);
    return ok;
}

void gr_gpu_await(int ordinal, void *mark) {
    gr_context_guard guard;
    if (!gr_enter_to_clean_up(ordinal, &guard))
        return;
    gr_cu.EventSynchronize(mark);
    gr_cu.EventDestroy(mark);
    guard.callers_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    gr_leave_device(&guard);
}

bool gr_gpu_synchronize(int ordinal, void *stream, gr_error *error) {
    gr_context_guard guard;
    if (!gr_enter_device(ordinal, &guard, error))
        return false;
    bool captured = false;
    bool ok = gr_is_capturing(stream, &captured, error) &&
              (captured || GR_CU(error, StreamSynchronize, stream));
    gr_leave_device(&guard);
    return ok;
}

static bool read_exact_outputs(gr_device *device, int64_t *count, gr_error *error) {
    CUstream stream = device->own_stream;
    if (!atomic_load(&device->exact_outputs)) {
        char *counter = NULL;
        if (!gr_allocate_zeros(device, stream, sizeof *count, &counter, error))
            return false;
        atomic_store(&device->exact_outputs, gr_device_pointer(counter));
    }
    return gr_driver_succeeded(gr_cu.CtxSynchronize(), "cuCtxSynchronize", error) &&
           GR_CU(error, MemcpyDtoHAsync, count, atomic_load(&device->exact_outputs), sizeof *count,
                 stream) &&
           GR_CU(error, StreamSynchronize, stream);
}

bool gr_gpu_exact_outputs(int ordinal, int64_t *count, gr_error *error) {
    gr_context_guard guard;
    if (!gr_enter_device(ordinal, &guard, error))
        return false;
    bool ok = read_exact_outputs(guard.device, count, error);
    gr_leave_device(&guard);
    return ok;
}
