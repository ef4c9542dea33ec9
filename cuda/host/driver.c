// Opens the NVIDIA driver, fills the table of its functions, and explains why that failed.
#include "host/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>

// We ask the driver for its functions as they are in this version of CUDA.
enum { INTERFACE_VERSION = 12000 };

gr_driver_table gr_cu;

static bool opened;
static gr_error failure; // of opening
static bool forked;
static atomic_int devices; // 0 until the driver has started

bool gr_driver_failed(CUresult result, const char *name, gr_error *error) {
    const char *text = NULL;
    if (gr_cu.GetErrorString(result, &text) != CUDA_SUCCESS)
        text = "unknown error";
    // Streams are the only handles that a caller gives us.
    const char *advice = result == CUDA_ERROR_INVALID_HANDLE
                             ? "; a stream must belong to the primary context of the arrays' GPU"
                             : "";
    return GR_FAIL(error, result == CUDA_ERROR_OUT_OF_MEMORY ? GR_MEMORY_ERROR : GR_CUDA_ERROR,
                   "%s failed: %s (CUDA error %d)%s", name, text, (int)result, advice);
}

static bool check_version(void *library, gr_error *error) {
    CUresult (*get_version)(int *) = NULL;
    *(void **)&get_version = dlsym(library, "cuDriverGetVersion");
    const int version =
        get_version && get_version(&gr_cu.version) == CUDA_SUCCESS ? gr_cu.version : 0;
    if (version / 1000 >= CUDA_VERSION / 1000)
        return true;
    return GR_FAIL(error, GR_CUDA_ERROR,
                   "the NVIDIA driver is too old: it supports CUDA %d.%d, and this build of "
                   "gpureduce needs CUDA %d (driver %d or newer)",
                   version / 1000, version % 1000 / 10, CUDA_VERSION / 1000,
                   CUDA_VERSION >= 13000 ? 580 : 525);
}

static bool fill_table(void *library, gr_error *error) {
    CUresult (*find)(const char *, void **, int, cuuint64_t, CUdriverProcAddressQueryResult *) =
        NULL;
    *(void **)&find = dlsym(library, "cuGetProcAddress_v2");
#define ENTRY(name) {"cu" #name, (void **)&gr_cu.name},
    const struct {
        const char *name;
        void **function;
    } entries[] = {GR_DRIVER_FUNCTIONS(ENTRY)};
#undef ENTRY
    for (size_t i = 0; i < sizeof entries / sizeof *entries; i++) {
        if (!find ||
            find(entries[i].name, entries[i].function, INTERFACE_VERSION,
                 CU_GET_PROC_ADDRESS_LEGACY_STREAM, NULL) != CUDA_SUCCESS ||
            !*entries[i].function)
            return GR_FAIL(error, GR_CUDA_ERROR, "the NVIDIA driver lacks %s", entries[i].name);
    }
    *(void **)&gr_cu.CtxRecordEvent = dlsym(library, "cuCtxRecordEvent");
    *(void **)&gr_cu.CtxWaitEvent = dlsym(library, "cuCtxWaitEvent");
    return true;
}

static bool initialise(gr_error *error) {
    CUresult result = gr_cu.Init(0);
    if (result == CUDA_ERROR_NOT_INITIALIZED)
        return GR_FAIL(error, GR_CUDA_ERROR,
                       "CUDA could not start, as happens in a forked child of a process that had "
                       "used it; start workers with \"spawn\"");
    int count = 0;
    if (!gr_driver_succeeded(result, "cuInit", error) || !GR_CU(error, DeviceGetCount, &count))
        return false;
    atomic_store(&devices, count);
    return count > 0 || GR_FAIL(error, GR_CUDA_ERROR, "the NVIDIA driver finds no GPU");
}

static void note_fork(void) {
    forked = atomic_load(&devices) > 0;
}

static void open_library(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps one message a thread
        gr_describe_error(&failure, GR_CUDA_ERROR, "no NVIDIA driver was found (%s)", dlerror());
        return;
    }
    opened = check_version(library, &failure) && fill_table(library, &failure);
    pthread_atfork(NULL, NULL, note_fork);
}

// A start that failed is tried again. Any number of threads may try at once.
bool gr_start_driver(int *device_count, gr_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_library);
    if (forked)
        return GR_FAIL(error, GR_CUDA_ERROR,
                       "a forked child cannot use CUDA once its parent has; start workers with "
                       "\"spawn\"");
    if (!opened)
        *error = failure;
    bool started = opened && (atomic_load(&devices) > 0 || initialise(error));
    *device_count = atomic_load(&devices);
    return started;
}
