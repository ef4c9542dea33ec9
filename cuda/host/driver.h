// Every driver call goes through this table. libcuda is opened at first use, and never linked.
#pragma once

#include <cuda.h>

#include "base/error.h"

#define GR_DRIVER_FUNCTIONS(X)                                                                     \
    X(Init)                                                                                        \
    X(GetErrorString)                                                                              \
    X(DeviceGetCount)                                                                              \
    X(DeviceGet)                                                                                   \
    X(DeviceGetName)                                                                               \
    X(DeviceTotalMem)                                                                              \
    X(DeviceGetAttribute)                                                                          \
    X(DevicePrimaryCtxRetain)                                                                      \
    X(DevicePrimaryCtxRelease)                                                                     \
    X(CtxGetCurrent)                                                                               \
    X(CtxGetDevice)                                                                                \
    X(CtxPushCurrent)                                                                              \
    X(CtxPopCurrent)                                                                               \
    X(CtxSynchronize)                                                                              \
    X(ModuleLoadData)                                                                              \
    X(ModuleUnload)                                                                                \
    X(ModuleGetFunction)                                                                           \
    X(OccupancyMaxActiveBlocksPerMultiprocessor)                                                   \
    X(FuncGetAttribute)                                                                            \
    X(FuncSetAttribute)                                                                            \
    X(LaunchKernelEx)                                                                              \
    X(PointerGetAttributes)                                                                        \
    X(MemAlloc)                                                                                    \
    X(MemFree)                                                                                     \
    X(MemHostAlloc)                                                                                \
    X(MemFreeHost)                                                                                 \
    X(MemPoolCreate)                                                                               \
    X(MemPoolSetAttribute)                                                                         \
    X(MemAllocFromPoolAsync)                                                                       \
    X(MemFreeAsync)                                                                                \
    X(MemsetD8Async)                                                                               \
    X(MemcpyHtoDAsync)                                                                             \
    X(MemcpyDtoHAsync)                                                                             \
    X(StreamCreate)                                                                                \
    X(StreamGetId)                                                                                 \
    X(StreamSynchronize)                                                                           \
    X(StreamWaitEvent)                                                                             \
    X(StreamIsCapturing)                                                                           \
    X(ThreadExchangeStreamCaptureMode)                                                             \
    X(EventCreate)                                                                                 \
    X(EventDestroy)                                                                                \
    X(EventRecord)                                                                                 \
    X(EventQuery)                                                                                  \
    X(EventSynchronize)

typedef struct {
#define GR_DRIVER_FIELD(name) __typeof__(cu##name) *name; // NOLINT(bugprone-macro-parentheses)
    GR_DRIVER_FUNCTIONS(GR_DRIVER_FIELD)
#undef GR_DRIVER_FIELD
    // These came with CUDA 12.5, and are NULL under an older driver.
    CUresult (*CtxRecordEvent)(CUcontext, CUevent);
    CUresult (*CtxWaitEvent)(CUcontext, CUevent);
    int version; // of CUDA, times 1000
} gr_driver_table;

// Valid once gr_start_driver has succeeded.
extern gr_driver_table gr_cu;

bool gr_start_driver(int *device_count, gr_error *error);
bool gr_driver_failed(CUresult result, const char *name, gr_error *error);

static inline bool gr_driver_succeeded(CUresult result, const char *name, gr_error *error) {
    return result == CUDA_SUCCESS || gr_driver_failed(result, name, error);
}

// Calls cu<name>; false, with `error` set, if that fails.
#define GR_CU(error, name, ...) gr_driver_succeeded(gr_cu.name(__VA_ARGS__), "cu" #name, error)
