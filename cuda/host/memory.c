// Allocates from the device's pool. Some virtual GPUs have none, and there the host waits instead.
#include "host/memory.h"

bool gr_allocate(const gr_device *device, CUstream stream, int64_t bytes, char **memory,
                 gr_error *error) {
    bool captured = false;
    if (!device->pool && !gr_is_capturing(stream, &captured, error))
        return false;
    if (captured)
        return GR_FAIL(error, GR_VALUE_ERROR,
                       "cuda:%d has no memory pools, so a call that needs scratch memory cannot be "
                       "captured in a graph",
                       device->ordinal);
    CUdeviceptr pointer = 0;
    // What cannot fit is not asked for, lest the pool take all that there is before it fails.
    CUresult result = CUDA_ERROR_OUT_OF_MEMORY;
    if ((size_t)bytes <= device->memory_bytes)
        result = device->pool
                     ? gr_cu.MemAllocFromPoolAsync(&pointer, (size_t)bytes, device->pool, stream)
                     : gr_cu.MemAlloc(&pointer, (size_t)bytes);
    *memory = gr_pointer_of(pointer);
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        return GR_FAIL(error, GR_MEMORY_ERROR, "cuda:%d has no room for %lld bytes",
                       device->ordinal, (long long)bytes);
    return gr_driver_succeeded(result, "allocating GPU memory", error);
}

bool gr_allocate_zeros(const gr_device *device, CUstream stream, int64_t bytes, char **memory,
                       gr_error *error) {
    if (!gr_allocate(device, stream, bytes, memory, error))
        return false;
    if (GR_CU(error, MemsetD8Async, gr_device_pointer(*memory), 0, (size_t)bytes, stream))
        return true;
    gr_release(device, stream, *memory);
    return false;
}

void gr_release(const gr_device *device, CUstream stream, char *memory) {
    if (device->pool) {
        gr_cu.MemFreeAsync(gr_device_pointer(memory), stream);
    } else {
        gr_cu.StreamSynchronize(stream);
        gr_cu.MemFree(gr_device_pointer(memory));
    }
}
