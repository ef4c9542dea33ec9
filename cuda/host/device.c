// Opens a GPU at its first use, and makes its context current for the length of a call.
#include "host/device.h"

#include "host/gpu.h"

// Freed scratch up to this size stays in the pool: asking the driver again costs milliseconds.
#define POOL_KEEPS_BYTES ((cuuint64_t)256 << 20)

// No kernel declares more shared memory than this.
enum { DECLARED_SHARED_BYTES = 2048 };

static gr_device devices[GR_MOST_DEVICES];
static atomic_bool opened[GR_MOST_DEVICES];
static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;

static atomic_bool imitates_small_gpu;

void gr_gpu_imitate_small(bool imitates) {
    atomic_store(&imitates_small_gpu, imitates);
}

// The ratio is 2 or 3 on some GPUs, and 32 or 64 on all the others.
bool gr_has_slow_float64(const gr_device *device) {
    return device->float64_ratio >= 8 || atomic_load(&imitates_small_gpu);
}

bool gr_has_little_shared_memory(const gr_device *device) {
    return device->processor_shared_bytes <= 64 << 10 || atomic_load(&imitates_small_gpu);
}

static bool read_properties(gr_device *device, CUdevice handle, gr_error *error) {
    int major = 0;
    int minor = 0;
    bool ok = GR_CU(error, DeviceGetName, device->name, sizeof device->name, handle) &&
              GR_CU(error, DeviceTotalMem, &device->memory_bytes, handle) &&
              GR_CU(error, DeviceGetAttribute, &device->processors,
                    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, handle) &&
              GR_CU(error, DeviceGetAttribute, &device->most_shared_bytes,
                    CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, handle) &&
              GR_CU(error, DeviceGetAttribute, &device->processor_shared_bytes,
                    CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, handle) &&
              GR_CU(error, DeviceGetAttribute, &device->cache_bytes,
                    CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, handle) &&
              GR_CU(error, DeviceGetAttribute, &device->float64_ratio,
                    CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO, handle) &&
              GR_CU(error, DeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                    handle) &&
              GR_CU(error, DeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                    handle);
    device->most_shared_bytes -= DECLARED_SHARED_BYTES;
    device->architecture = 10 * major + minor;
    return ok;
}

static bool make_pool(gr_device *device, gr_error *error) {
    CUmemPoolProps properties = {
        .allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device->ordinal}};
    cuuint64_t threshold = POOL_KEEPS_BYTES;
    return (device->pool || GR_CU(error, MemPoolCreate, &device->pool, &properties)) &&
           GR_CU(error, MemPoolSetAttribute, device->pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
                 &threshold);
}

// What an earlier, failed attempt made is kept and used.
static bool make_resources(gr_device *device, CUdevice handle, gr_error *error) {
    int has_pools = 0;
    return GR_CU(error, DeviceGetAttribute, &has_pools, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED,
                 handle) &&
           (!has_pools || make_pool(device, error)) &&
           (device->own_stream ||
            GR_CU(error, StreamCreate, &device->own_stream, CU_STREAM_NON_BLOCKING)) &&
           (device->upload_stream ||
            GR_CU(error, StreamCreate, &device->upload_stream, CU_STREAM_NON_BLOCKING));
}

static bool open_device(gr_device *device, int ordinal, gr_error *error) {
    CUdevice handle = 0;
    device->ordinal = ordinal;
    if (!GR_CU(error, DeviceGet, &handle, ordinal) || !read_properties(device, handle, error) ||
        !(device->context || GR_CU(error, DevicePrimaryCtxRetain, &device->context, handle)) ||
        !GR_CU(error, CtxPushCurrent, device->context))
        return false;
    bool ok = make_resources(device, handle, error);
    CUcontext popped = NULL;
    gr_cu.CtxPopCurrent(&popped);
    if (ok) {
        pthread_mutex_init(&device->lock, NULL);
        atomic_store(&opened[ordinal], true);
    }
    return ok;
}

static bool make_current(int ordinal, gr_context_guard *guard, gr_error *error) {
    if (!atomic_load(&opened[ordinal])) {
        pthread_mutex_lock(&opening);
        bool ok = atomic_load(&opened[ordinal]) || open_device(guard->device, ordinal, error);
        pthread_mutex_unlock(&opening);
        if (!ok)
            return false;
    }
    CUcontext current = NULL;
    if (!GR_CU(error, CtxGetCurrent, &current))
        return false;
    if (current == guard->device->context)
        return true;
    guard->pushed = GR_CU(error, CtxPushCurrent, guard->device->context);
    return guard->pushed;
}

static bool check_ordinal(int ordinal, gr_error *error) {
    int count = 0;
    return gr_start_driver(&count, error) &&
           ((ordinal >= 0 && ordinal < count && ordinal < GR_MOST_DEVICES) ||
            GR_FAIL(error, GR_CUDA_ERROR, "there is no cuda:%d: this machine has %d GPU%s", ordinal,
                    count, count == 1 ? "" : "s"));
}

bool gr_enter_device(int ordinal, gr_context_guard *guard, gr_error *error) {
    if (!check_ordinal(ordinal, error))
        return false;
    // In the default mode, our one-time setup would break a graph capture anywhere in the process.
    *guard = (gr_context_guard){&devices[ordinal], false, CU_STREAM_CAPTURE_MODE_RELAXED};
    if (!GR_CU(error, ThreadExchangeStreamCaptureMode, &guard->callers_mode))
        return false;
    if (make_current(ordinal, guard, error))
        return true;
    gr_leave_device(guard);
    return false;
}

void gr_leave_device(gr_context_guard *guard) {
    CUcontext popped = NULL;
    if (guard->pushed)
        gr_cu.CtxPopCurrent(&popped);
    gr_cu.ThreadExchangeStreamCaptureMode(&guard->callers_mode);
}

bool gr_enter_to_clean_up(int ordinal, gr_context_guard *guard) {
    gr_error error;
    // A second try outlasts a passing fault, which would otherwise leak.
    for (int tries = 0; tries < 2; tries++)
        if (gr_enter_device(ordinal, guard, &error))
            return true;
    return false;
}

bool gr_primary_context(int ordinal, CUcontext *context, gr_error *error) {
    if (ordinal < 0 || ordinal >= GR_MOST_DEVICES || !atomic_load(&opened[ordinal])) {
        gr_context_guard guard;
        if (!gr_enter_device(ordinal, &guard, error))
            return false;
        gr_leave_device(&guard);
    }
    *context = devices[ordinal].context;
    return true;
}

// Releases the context again, since it takes hundreds of MiB of a GPU that the program
// may never use.
static bool check_in_passing(int ordinal, bool (*check)(const gr_device *, gr_error *),
                             gr_error *error) {
    gr_device device = {.ordinal = ordinal};
    CUdevice handle = 0;
    if (!GR_CU(error, DeviceGet, &handle, ordinal) || !read_properties(&device, handle, error) ||
        !GR_CU(error, DevicePrimaryCtxRetain, &device.context, handle))
        return false;
    bool ok = GR_CU(error, CtxPushCurrent, device.context);
    if (ok) {
        ok = check(&device, error);
        gr_cu.CtxPopCurrent(&device.context);
    }
    gr_cu.DevicePrimaryCtxRelease(handle);
    return ok;
}

bool gr_probe_device(int ordinal, bool (*check)(const gr_device *, gr_error *), gr_error *error) {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    if (!check_ordinal(ordinal, error) || !GR_CU(error, ThreadExchangeStreamCaptureMode, &mode))
        return false;
    bool ok = check_in_passing(ordinal, check, error);
    gr_cu.ThreadExchangeStreamCaptureMode(&mode);
    return ok;
}

bool gr_order_streams(CUstream earlier, CUstream later, gr_error *error) {
    CUevent event = NULL;
    if (!GR_CU(error, EventCreate, &event, CU_EVENT_DISABLE_TIMING))
        return false;
    bool ok =
        GR_CU(error, EventRecord, event, earlier) && GR_CU(error, StreamWaitEvent, later, event, 0);
    gr_cu.EventDestroy(event);
    return ok;
}

// cuCtxSynchronize ruins every graph capture in the process, and CUDA cannot say whether there is
// one. Freeing plain memory waits for the same work, and leaves captures alone.
bool gr_wait_for_whole_gpu(gr_error *error) {
    CUdeviceptr token = 0;
    const CUresult result =
        gr_cu.MemAlloc(&token, 1) == CUDA_SUCCESS ? gr_cu.MemFree(token) : gr_cu.CtxSynchronize();
    return gr_driver_succeeded(result, "waiting for the GPU", error);
}

bool gr_is_capturing(CUstream stream, bool *capturing, gr_error *error) {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    bool ok = GR_CU(error, StreamIsCapturing, stream, &status);
    *capturing = status != CU_STREAM_CAPTURE_STATUS_NONE;
    return ok;
}
