// The kernels are embedded as one image for each .cu file, so that those build in parallel and load
// only when used. A kernel is found in its image by a name that is put together here.
#include "host/kernels.h"

#include <stdio.h>
#include <stdlib.h>

#include "host/arguments.h"
#include "host/terms.h"
#include "numeric/dtype.h"
#include "quantile_args.h"

// Each reducer has an image of its own name.
// clang-format off
#define IMAGES(X)                                                                                  \
    GR_REDUCER_TABLE(X)                                                                        \
    X(_, norms, _) X(_, many, _)                                                                   \
    X(_, second_stage, _) X(_, chunks, _) X(_, evaluate, _) X(_, fused_32bit, _)                   \
    X(_, fused_64bit, _) X(_, exact_terms, _) X(_, groups, _)                                      \
    X(_, covariance_products, _) X(_, covariance_results, _)                                       \
    X(_, take, _) X(_, sort, _) X(_, segment_walks, _) X(_, segment_stages, _) X(_, scan, _)       \
    X(_, windows, _) X(_, window_totals, _) X(_, exact_windows, _)                                 \
    X(_, selection, _) X(_, elementwise, _) X(_, tally, _) X(_, strategies, _)                   \
    X(_, scatter, _) X(_, exact_scatter, _) X(_, few_labels, _) X(_, expansions, _)
// clang-format on

#define EMBED(_, name, ...)                                                                        \
    __asm__(".pushsection .rodata\n.balign 16\n"                                                   \
            "gr_image_" #name ": .incbin \"" #name ".fatbin\"\n.popsection");                      \
    extern const char gr_image_##name[] __attribute__((visibility("hidden")));
#define NUMBER(_, name, ...) IMAGE_##name,
#define BYTES(_, name, ...) gr_image_##name,

IMAGES(EMBED)
// IMAGE_reducer stands for the image of the slab's reducer.
typedef enum { IMAGES(NUMBER) IMAGE_COUNT, IMAGE_reducer } image;
static const char *const images[IMAGE_COUNT] = {IMAGES(BYTES)};

#define REDUCER_ROW(NAME, name, ...) [NAME] = {#name, IMAGE_##name},
static const struct {
    const char *name;
    image home;
} reducers[GR_REDUCERS] = {GR_REDUCER_TABLE(REDUCER_ROW)};

// What a kernel keeps in dynamic shared memory, before any temporaries.
typedef enum {
    NOTHING,
    TOTALS, // and in their place the states of the exact pass
    CACHE_OF_GROUPS,
    PLACED_LABELS,
    CELLS_OF_BLOCK,
    CELLS_OF_SPLIT,
    SKEWED_CELLS,
} shared_use;

typedef struct {
    const char *name;
    image home;
    shared_use shared;
    int temporary_bytes; // of shared memory for each temporary, if it interprets programs
    bool per_reducer;    // each reducer has such a kernel, whose name ends with its own
    bool per_type;       // the same for the types of elements
    bool waits;          // for the kernel before it, so it may start before that ends
    bool is_fused;
    bool asks_for_shared; // memory beyond the usual limit, which its launcher sizes
    bool
        is_wide; // a block has a multiprocessor to itself, and its launcher sizes its shared memory
} kernel_row;

#define ROW_OF(name, home, ...) {#name, IMAGE_##home, __VA_ARGS__},
#define KERNEL_ROW(NAME, ...) [GR_##NAME##_KERNEL] = ROW_OF(__VA_ARGS__)
static const kernel_row rows[GR_KERNEL_ROWS] = {GR_KERNEL_TABLE(KERNEL_ROW)};

// Integers of one width share their kernels.
static const char *name_of_elements(gr_type type) {
    static const char *const widths[] = {[1] = "8bit", [2] = "16bit", [4] = "32bit", [8] = "64bit"};
    return type == GR_TYPES   ? "any"
           : gr_is_real(type) ? gr_dtype_names[type]
                              : widths[gr_type_size(type)];
}

static void name_kernel(const kernel_row *row, const gr_recipe *recipe, gr_type type,
                        gr_kernel *kernel) {
    (void)snprintf(kernel->name, sizeof kernel->name, "gr_%s%s%s%s%s", row->name,
                   row->per_reducer ? "_" : "",
                   row->per_reducer ? reducers[recipe->reducer].name : "", row->per_type ? "_" : "",
                   row->per_type ? name_of_elements(type) : "");
}

typedef struct {
    CUmodule modules[IMAGE_COUNT];
    bool in_use[IMAGE_COUNT]; // some kernel of the module is ready
    _Atomic(const gr_kernel *) ready[GR_KERNEL_ROWS][GR_REDUCERS][GR_TYPES + 1];
} loaded_code;

static loaded_code loaded[GR_MOST_DEVICES];

static bool load_module(const gr_device *device, image which, CUmodule *module, gr_error *error) {
    CUresult result = gr_cu.ModuleLoadData(module, images[which]);
    if (result == CUDA_ERROR_NO_BINARY_FOR_GPU || result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
        return GR_FAIL(error, GR_CUDA_ERROR,
                       "this build of gpureduce has no code for %s (sm_%d); rebuild it with "
                       "GPUREDUCE_CUDA_ARCH=%d",
                       device->name, device->architecture, device->architecture);
    return gr_driver_succeeded(result, "cuModuleLoadData", error);
}

bool gr_check_code(const gr_device *device, gr_error *error) {
    CUmodule module = NULL;
    return load_module(device, IMAGE_elementwise, &module, error) &&
           GR_CU(error, ModuleUnload, module);
}

// The driver loads a kernel at its first use. If that fails, as on a full GPU, the module refuses
// the kernel ever after, so the next try takes a fresh one.
static void abandon_module(loaded_code *code, image which) {
    if (code->modules[which] && !code->in_use[which])
        gr_cu.ModuleUnload(code->modules[which]);
    code->modules[which] = NULL;
    code->in_use[which] = false;
}

static int shared_bytes(const gr_device *device, shared_use use, const gr_job *slab) {
    const bool halved = gr_has_little_shared_memory(device);
    switch (use) {
    case TOTALS: return gr_reduction_shared_bytes(&slab->recipe);
    case CACHE_OF_GROUPS: return 4 * (int)gr_cache_room(slab->groups.slot.kind, halved);
    case PLACED_LABELS: return 4 * 3 * (GR_PLACED_LABELS >> halved);
    case CELLS_OF_BLOCK: return 4 << GR_CELL_BITS_OF_BLOCK;
    case CELLS_OF_SPLIT: return 4 << GR_CELL_BITS_OF_SPLIT;
    case SKEWED_CELLS: return GR_SKEWED_BYTES;
    default: return 0;
    }
}

bool gr_spills_temporaries(const gr_device *device, const gr_job *slab) {
    return gr_program_of(slab)->temporaries * GR_TEMPORARY_BYTES > device->most_shared_bytes;
}

static bool count_resident_blocks(const gr_device *device, gr_kernel *kernel, gr_error *error) {
    int blocks = 0;
    const bool ok = GR_CU(error, OccupancyMaxActiveBlocksPerMultiprocessor, &blocks,
                          kernel->function, kernel->threads, (size_t)kernel->shared_bytes);
    kernel->resident_blocks = (int)gr_max(blocks, 1) * device->processors;
    return ok;
}

// The kernel has its name and its shared memory.
static bool find_in_module(const gr_device *device, CUmodule module, const kernel_row *row,
                           gr_kernel *kernel, gr_error *error) {
    int compiled_for = 0;
    kernel->threads = row->is_wide ? GR_WIDE_BLOCK : GR_BLOCK;
    kernel->is_fused = row->is_fused;
    if (!GR_CU(error, ModuleGetFunction, &kernel->function, module, kernel->name) ||
        !GR_CU(error, FuncGetAttribute, &compiled_for, CU_FUNC_ATTRIBUTE_PTX_VERSION,
               kernel->function) ||
        ((row->temporary_bytes > 0 || row->is_wide || row->asks_for_shared) &&
         !GR_CU(error, FuncSetAttribute, kernel->function,
                CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, device->most_shared_bytes)))
        return false;
    kernel->can_start_early = compiled_for >= 90;
    kernel->starts_early = kernel->can_start_early && row->waits;
    return count_resident_blocks(device, kernel, error);
}

// Returns NULL after a failure.
static const gr_kernel *load(const gr_device *device, const kernel_row *row, gr_type type,
                             const gr_job *slab, gr_error *error) {
    loaded_code *code = &loaded[device->ordinal];
    const image home = row->home == IMAGE_reducer ? reducers[slab->recipe.reducer].home : row->home;
    gr_kernel kernel = {.shared_bytes = shared_bytes(device, row->shared, slab)};
    name_kernel(row, &slab->recipe, type, &kernel);
    if (!(code->modules[home] || load_module(device, home, &code->modules[home], error)) ||
        !find_in_module(device, code->modules[home], row, &kernel, error)) {
        abandon_module(code, home);
        return NULL;
    }
    code->in_use[home] = true;
    gr_kernel *kept = malloc(sizeof kernel);
    if (kept)
        *kept = kernel;
    else
        (void)GR_FAIL(error, GR_MEMORY_ERROR, "no memory to load %s", kernel.name);
    return kept;
}

bool gr_load_kernel(gr_device *device, gr_kernel_id id, gr_type type, const gr_job *slab,
                    gr_kernel *kernel, gr_error *error) {
    const kernel_row *row = &rows[id];
    const int reducer = row->per_reducer ? (int)slab->recipe.reducer : 0;
    _Atomic(const gr_kernel *) *entry = &loaded[device->ordinal].ready[id][reducer][type];
    const gr_kernel *ready = atomic_load(entry);
    if (!ready) {
        pthread_mutex_lock(&device->lock);
        if (!atomic_load(entry))
            atomic_store(entry, load(device, row, type, slab, error));
        ready = atomic_load(entry);
        pthread_mutex_unlock(&device->lock);
        if (!ready)
            return false;
    }
    *kernel = *ready;
    kernel->shared_bytes = shared_bytes(device, row->shared, slab);
    const int more = row->temporary_bytes > 0 ? row->temporary_bytes * gr_temporaries_of(slab) : 0;
    if (more == 0 || more > device->most_shared_bytes)
        return true;
    kernel->shared_bytes += more;
    return count_resident_blocks(device, kernel, error);
}

bool gr_load_compiled(const gr_device *device, const void *image, gr_kernel *kernel,
                      gr_error *error) {
    CUmodule module = NULL;
    if (!GR_CU(error, ModuleLoadData, &module, image))
        return false;
    const int walk = kernel->form->walk;
    const kernel_row row = {.waits = walk == GR_SCATTERING,
                            .is_fused = walk != GR_EVALUATION,
                            .is_wide = gr_threads_of(kernel->form) == GR_WIDE_BLOCK};
    kernel->shared_bytes = kernel->form->shared_bytes;
    if (find_in_module(device, module, &row, kernel, error))
        return true;
    gr_cu.ModuleUnload(module);
    return false;
}

bool gr_launch_kernel(const gr_kernel *kernel, int64_t tiles, int64_t splits, CUstream stream,
                      const void *args, gr_error *error) {
    void *parameters[] = {(void *)args};
    CUlaunchAttribute early = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                               .value.programmaticStreamSerializationAllowed = 1};
    CUlaunchConfig config = {.gridDimX = (unsigned)tiles,
                             .gridDimY = (unsigned)splits,
                             .gridDimZ = 1,
                             .blockDimX = (unsigned)kernel->threads,
                             .blockDimY = 1,
                             .blockDimZ = 1,
                             .sharedMemBytes = (unsigned)kernel->shared_bytes,
                             .hStream = stream,
                             .attrs = &early,
                             .numAttrs = kernel->starts_early};
    return GR_CU(error, LaunchKernelEx, &config, kernel->function, parameters, NULL);
}
