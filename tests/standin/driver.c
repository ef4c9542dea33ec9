// A stand-in for libcuda.so.1 that runs the real kernel sources on the CPU. Every call takes effect
// at once, so it says nothing about stream order or speed, and is no substitute for a GPU.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "fibers.h"
#include "host/driver.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters, performance-no-int-to-ptr, readability-non-const-parameter)
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

// Few multiprocessors make small inputs split; two GPUs let tests mix them up. The first is
// an sm_90, and the second an sm_75.
enum { GPUS = 2, PROCESSORS = 3, BLOCKS_PER_PROCESSOR = 2, POISON = 0xCD, GUARD = 256 };
// A kernel gets more shared memory than the usual only if it asks.
enum { USUAL_SHARED = 48 << 10, MOST_SHARED = 99 << 10, MOST_ASKING = 64 };

typedef struct allocation {
    char *start;
    size_t bytes;
    int ordinal;
    struct allocation *next;
} allocation;

// Tests set these. The call that counts the first down to zero fails.
atomic_int standin_calls_to_fault;
int standin_version = CUDA_VERSION;
bool standin_lacks_code, standin_lacks_pools;

// Tests read these: the primary contexts that are retained, and the kernels not yet waited for.
atomic_int standin_contexts, standin_queued;

static atomic_int handles;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static allocation *allocations;
static const allocation *last_found;
static bool overran;
static struct {
    CUfunction function;
    unsigned bytes;
} asked[MOST_ASKING];
static char contexts[GPUS];
static _Thread_local CUcontext context_stack[8];
static _Thread_local int context_depth;

static bool holds(const allocation *block, const char *address, size_t bytes) {
    return block && address >= block->start && address + bytes <= block->start + block->bytes;
}

// The lock must be held.
static const allocation *find(const void *address, size_t bytes) {
    if (!holds(last_found, address, bytes))
        for (last_found = allocations; last_found && !holds(last_found, address, bytes);)
            last_found = last_found->next;
    return last_found;
}

bool standin_is_allocated(const void *address, size_t bytes) {
    return find(address, bytes) != NULL;
}

static int current_ordinal(void) {
    return context_depth > 0 ? (int)((char *)context_stack[context_depth - 1] - contexts) : -1;
}

static CUresult in_context(void) {
    return context_depth == 0 ? CUDA_ERROR_INVALID_CONTEXT
           : overran          ? CUDA_ERROR_ILLEGAL_ADDRESS
                              : CUDA_SUCCESS;
}

static CUresult allocate(void *pointer, size_t bytes) {
    const size_t capacity = (size_t)8 << 30;
    if (in_context() != CUDA_SUCCESS || bytes == 0)
        return CUDA_ERROR_INVALID_VALUE;
    allocation *block = malloc(sizeof *block);
    void *start = NULL;
    if (!block || bytes > capacity || posix_memalign(&start, GUARD, bytes + GUARD) != 0) {
        free(block);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    memset(start, POISON, bytes + GUARD);
    pthread_mutex_lock(&lock);
    *block = (allocation){start, bytes, current_ordinal(), allocations};
    allocations = block;
    pthread_mutex_unlock(&lock);
    memcpy(pointer, (const void *)&start, sizeof start);
    return CUDA_SUCCESS;
}

static CUresult release(void *start) {
    pthread_mutex_lock(&lock);
    allocation **link = &allocations;
    while (*link && (*link)->start != start)
        link = &(*link)->next;
    allocation *block = *link;
    if (block) {
        *link = block->next;
        last_found = NULL;
        for (int i = 0; i < GUARD; i++)
            overran |= block->start[block->bytes + i] != (char)POISON;
        free(start);
        free(block);
    }
    pthread_mutex_unlock(&lock);
    return block ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

// With no source, fills with `value`.
static CUresult write_bytes(void *to, const void *from, int value, CUdeviceptr on_gpu,
                            size_t bytes) {
    pthread_mutex_lock(&lock);
    bool valid = find((void *)on_gpu, bytes) != NULL;
    if (valid)
        from ? memcpy(to, from, bytes) : memset(to, value, bytes);
    pthread_mutex_unlock(&lock);
    return valid ? in_context() : CUDA_ERROR_INVALID_VALUE;
}

// For tests that look for leaks: of memory, of handles, and of this thread's pushed contexts.
int standin_allocations(void) {
    int count = handles + context_depth;
    pthread_mutex_lock(&lock);
    for (const allocation *block = allocations; block; block = block->next)
        count++;
    pthread_mutex_unlock(&lock);
    return count;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    *device = current_ordinal();
    return in_context();
}

CUresult cuDeviceGetName(char *name, int room, CUdevice device) {
    (void)snprintf(name, (size_t)room, "a stand-in");
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
    *bytes = (size_t)64 << 30;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute name, CUdevice device) {
    *value = name == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT                   ? PROCESSORS
             : name == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR             ? 9 - 2 * device
             : name == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR             ? 5 * device
             : name == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN    ? MOST_SHARED
             : name == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR ? 228 << 10
             : name == CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE                        ? 1 << 20
             : name == CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED ? !standin_lacks_pools
                                                                  : 0;
    return CUDA_SUCCESS;
}

// An image from nvrtc.c is the path of a library. One from the real NVRTC loads, but cannot run.
CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    if (standin_lacks_code)
        return CUDA_ERROR_NO_BINARY_FOR_GPU;
    *module = memcmp(image, "\177ELF", 4) == 0 ? NULL
              : *(const char *)image == '/'    ? dlopen(image, RTLD_NOW)
                                               : dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    return CUDA_SUCCESS;
}

static void refuse(const void *args) {
    standin_fault("a kernel for a real GPU");
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    *function = module ? dlsym(module, name) : (void *)refuse;
    return *function ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

// Returns the function's entry in `asked`, or else the first free one. The lock must be held.
static int entry_of(CUfunction function) {
    int entry = 0;
    while (entry < MOST_ASKING - 1 && asked[entry].function && asked[entry].function != function)
        entry++;
    return entry;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute name, int value) {
    if (name != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value > MOST_SHARED)
        return CUDA_ERROR_INVALID_VALUE;
    pthread_mutex_lock(&lock);
    const int entry = entry_of(function);
    asked[entry].function = function;
    asked[entry].bytes = (unsigned)value;
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters,
                          void **extra) {
    enum { MOST_SPLITS = 65535 };
    unsigned tiles = config->gridDimX;
    unsigned splits = config->gridDimY;
    if (tiles == 0 || splits == 0 || splits > MOST_SPLITS ||
        (config->blockDimX != GR_BLOCK && config->blockDimX != GR_WIDE_BLOCK) ||
        config->gridDimZ * config->blockDimY * config->blockDimZ != 1)
        return CUDA_ERROR_INVALID_VALUE;
    standin_queued++;
    pthread_mutex_lock(&lock);
    const int entry = entry_of(function);
    bool ok =
        config->sharedMemBytes <= (asked[entry].function ? asked[entry].bytes : USUAL_SHARED) &&
        standin_launch((standin_kernel *)function, parameters[0], tiles, splits, config->blockDimX,
                       config->sharedMemBytes);
    pthread_mutex_unlock(&lock);
    return ok ? in_context() : CUDA_ERROR_LAUNCH_FAILED;
}

// Like the real one, it succeeds with zeros for a pointer that it does not know.
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *names, void **values,
                                CUdeviceptr pointer) {
    pthread_mutex_lock(&lock);
    const allocation *block = find((void *)pointer, 1);
    for (unsigned i = 0; block && i < count; i++) {
        if (names[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
            *(unsigned *)values[i] = CU_MEMORYTYPE_DEVICE;
        else if (names[i] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
            *(int *)values[i] = block->ordinal;
        else if (names[i] == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR)
            *(CUdeviceptr *)values[i] = (CUdeviceptr)block->start;
        else if (names[i] == CU_POINTER_ATTRIBUTE_CONTEXT)
            *(CUcontext *)values[i] = (CUcontext)&contexts[block->ordinal];
        else
            *(size_t *)values[i] = block->bytes;
    }
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

// Every function of the table takes at most five integers or pointers, so one signature forwards
// them all. One that gives something back does so even when it fails.
typedef CUresult any_function(void *, void *, void *, void *, void *);

static CUresult forward(const char *name, void *function, void *a, void *b, void *c, void *d,
                        void *e) {
    bool fails =
        strcmp(name, "GetErrorString") != 0 && atomic_fetch_sub(&standin_calls_to_fault, 1) == 1;
    bool gives_back = strstr(name, "Free") || strstr(name, "Destroy") || strstr(name, "Pop") ||
                      strstr(name, "Release");
    CUresult result =
        !fails || gives_back ? ((any_function *)function)(a, b, c, d, e) : CUDA_SUCCESS;
    return !fails ? result : strstr(name, "Alloc") ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_UNKNOWN;
}

#define FORWARD(name)                                                                              \
    static CUresult forward_##name(void *a, void *b, void *c, void *d, void *e) {                  \
        return forward(#name, (void *)cu##name, a, b, c, d, e);                                    \
    }
GR_DRIVER_FUNCTIONS(FORWARD)

CUresult cuGetProcAddress_v2(const char *name, void **function, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult *status) {
#define OFFER(symbol) {"cu" #symbol, (void *)forward_##symbol},
    const struct {
        const char *name;
        void *function;
    } offers[] = {GR_DRIVER_FUNCTIONS(OFFER)};
    *function = NULL;
    for (size_t i = 0; i < sizeof offers / sizeof *offers; i++)
        if (strcmp(name, offers[i].name) == 0)
            *function = offers[i].function;
    return CUDA_SUCCESS;
}

#define GIVES(target, value)                                                                       \
    {                                                                                              \
        *(target) = (value);                                                                       \
        return CUDA_SUCCESS;                                                                       \
    }
#define RETURNS(result)                                                                            \
    {                                                                                              \
        return result;                                                                             \
    }
#define HANDLE ((void)atomic_fetch_add(&handles, 1), (void *)malloc(1))

// clang-format off
CUresult cuInit(unsigned flags) RETURNS(CUDA_SUCCESS)
CUresult cuGetExportTable(const void **table, const CUuuid *id) RETURNS(CUDA_ERROR_NOT_SUPPORTED) // for NVRTC
CUresult cuDriverGetVersion(int *version) GIVES(version, standin_version)
CUresult cuGetErrorString(CUresult error, const char **text) GIVES(text, "the stand-in refused")
CUresult cuDeviceGetCount(int *count) GIVES(count, GPUS)
CUresult cuDeviceGet(CUdevice *device, int ordinal) GIVES(device, ordinal)
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) GIVES(context, ((void)standin_contexts++, (CUcontext)&contexts[device]))
CUresult cuDevicePrimaryCtxRelease(CUdevice device) RETURNS(((void)standin_contexts--, CUDA_SUCCESS))
CUresult cuCtxGetCurrent(CUcontext *context) GIVES(context, context_depth > 0 ? context_stack[context_depth - 1] : NULL)
CUresult cuCtxPushCurrent(CUcontext context) GIVES(&context_stack[context_depth++], context)
CUresult cuCtxPopCurrent(CUcontext *context) GIVES(context, context_stack[--context_depth])
CUresult cuCtxSynchronize(void) RETURNS(in_context())
CUresult cuModuleUnload(CUmodule module) RETURNS(CUDA_SUCCESS)
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction function, int threads, size_t shared) GIVES(blocks, BLOCKS_PER_PROCESSOR)
CUresult cuFuncGetAttribute(int *value, CUfunction_attribute name, CUfunction function) GIVES(value, 90)
CUresult cuMemAlloc(CUdeviceptr *pointer, size_t bytes) RETURNS(allocate(pointer, bytes))
CUresult cuMemFree(CUdeviceptr pointer) RETURNS(release((void *)pointer))
CUresult cuMemHostAlloc(void **pointer, size_t bytes, unsigned flags) RETURNS(allocate((void *)pointer, bytes))
CUresult cuMemFreeHost(void *pointer) RETURNS(release(pointer))
CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties) RETURNS(standin_lacks_pools ? CUDA_ERROR_NOT_SUPPORTED : (*pool = HANDLE, CUDA_SUCCESS))
CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute name, void *value) RETURNS(CUDA_SUCCESS)
CUresult cuMemAllocFromPoolAsync(CUdeviceptr *pointer, size_t bytes, CUmemoryPool pool, CUstream stream) RETURNS(allocate(pointer, bytes))
CUresult cuMemFreeAsync(CUdeviceptr pointer, CUstream stream) RETURNS(release((void *)pointer))
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) RETURNS(write_bytes((void *)to, NULL, value, to, bytes))
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) RETURNS(write_bytes((void *)to, from, 0, to, bytes))
CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) RETURNS(write_bytes(to, (void *)from, 0, from, bytes))
CUresult cuStreamCreate(CUstream *stream, unsigned flags) GIVES(stream, HANDLE)
CUresult cuStreamGetId(CUstream stream, unsigned long long *id) GIVES(id, (uintptr_t)stream)
CUresult cuStreamSynchronize(CUstream stream) RETURNS(((void)(standin_queued = 0), in_context()))
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) RETURNS(in_context())
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) GIVES(status, CU_STREAM_CAPTURE_STATUS_NONE)
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) RETURNS(CUDA_SUCCESS)
CUresult cuEventCreate(CUevent *event, unsigned flags) GIVES(event, HANDLE)
CUresult cuEventDestroy(CUevent event) RETURNS(((void)atomic_fetch_sub(&handles, 1), free(event), CUDA_SUCCESS))
CUresult cuEventRecord(CUevent event, CUstream stream) RETURNS(in_context())
CUresult cuEventQuery(CUevent event) RETURNS(CUDA_SUCCESS)
CUresult cuEventSynchronize(CUevent event) RETURNS(in_context())

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
// NOLINTEND(misc-unused-parameters, performance-no-int-to-ptr, readability-non-const-parameter)
