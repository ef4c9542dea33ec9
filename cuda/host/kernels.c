#include "host/kernels.h"

#include <stdio.h>

#include "acc/state.h"
#include "engine/operations.h"

// One image for each .cu file, so that they build in parallel and load only when used.
#define FAMILIES(X)                                                                                \
    X(real_sum)                                                                                    \
    X(integer_sum)                                                                                 \
    X(count)                                                                                       \
    X(position) X(products) X(moments) X(second_stage) X(elementwise) X(strategies) X(groups)

#define EMBED(family)                                                                              \
    __asm__(".pushsection .rodata\n.balign 16\n"                                                   \
            "gr_image_" #family ": .incbin \"" #family ".fatbin\"\n.popsection");                  \
    extern const char gr_image_##family[] __attribute__((visibility("hidden")));
#define NUMBER(family) FAMILY_##family,
#define IMAGE(family) gr_image_##family,

FAMILIES(EMBED)
typedef enum { FAMILIES(NUMBER) FAMILY_COUNT } family;
static const char *const images[FAMILY_COUNT] = {FAMILIES(IMAGE)};

typedef struct {
    family home;
    const char *name;
} kernel_name;

static const kernel_name fixed_kernels[GR_FIXED_KERNELS] = {
    {FAMILY_elementwise, "finalize_states"}, {FAMILY_elementwise, "copy"},
    {FAMILY_groups, "round_groups"},         {FAMILY_groups, "round_densities"},
    {FAMILY_groups, "carry_groups"},         {FAMILY_strategies, "strategy_tree_of_blocks"},
    {FAMILY_strategies, "strategy_atomic"},  {FAMILY_strategies, "strategy_thread"},
    {FAMILY_strategies, "strategy_shared"},  {FAMILY_strategies, "strategy_tree"},
};

static const struct {
    family home;
    const char *name, *total;
} accumulators[GR_ACCUMULATORS] = {
    [GR_INTEGER_SUM] = {FAMILY_integer_sum, "integer_sum", "integers"},
    [GR_COUNT] = {FAMILY_count, "count", "integers"},
    [GR_EXTREMES] = {FAMILY_position, "extremes", "selections"},
    [GR_POSITION] = {FAMILY_position, "position", "selections"},
    [GR_REAL_SUM] = {FAMILY_real_sum, "real_sum", "reals"},
    [GR_PRODUCTS] = {FAMILY_products, "products", "moments"},
    [GR_MOMENTS] = {FAMILY_moments, "moments", "moments"},
};

static const char *const elements[GR_TYPES + 1] = {
    "8bit",  "8bit",  "8bit",    "16bit",    "16bit",   "32bit",   "32bit",
    "64bit", "64bit", "float16", "bfloat16", "float32", "float64", "any",
};

static const char *const walks[GR_WALKS] = {"row_packs", "row_elements", "column_packs",
                                            "column_elements", "short"};

static const char *const stages[GR_STAGES] = {"combine", "exact_listed", "combine_and_exact",
                                              "add_exactly"};

static const char *const slots[GR_SLOT_KINDS] = {"counts", "extremes", "bins", "states"};

enum {
    PER_ACCUMULATOR = GR_STAGES + (GR_TYPES + 1) * GR_WALKS,
    GROUP_KERNELS = GR_FIXED_KERNELS + GR_ACCUMULATORS * PER_ACCUMULATOR,
    KERNELS = GROUP_KERNELS + GR_SLOT_KINDS * (GR_TYPES + 1),
};

int gr_stage_kernel(gr_accumulator accumulator, gr_stage_kind stage) {
    return GR_FIXED_KERNELS + (int)accumulator * PER_ACCUMULATOR + (int)stage;
}

int gr_walk_kernel(gr_accumulator accumulator, gr_type type, gr_walk_kind walk) {
    return gr_stage_kernel(accumulator, GR_STAGES) + (int)type * GR_WALKS + (int)walk;
}

int gr_group_kernel(gr_slot_kind kind, gr_type label_type) {
    return GROUP_KERNELS + (int)label_type * GR_SLOT_KINDS + (int)kind;
}

static gr_slot_kind kind_of_group_kernel(int number) {
    return (gr_slot_kind)((number - GROUP_KERNELS) % GR_SLOT_KINDS);
}

static family name_kernel(int number, gr_kernel *kernel) {
    if (number >= GROUP_KERNELS) {
        int label = (number - GROUP_KERNELS) / GR_SLOT_KINDS;
        (void)snprintf(kernel->name, sizeof kernel->name, "gr_group_%s_%s",
                       slots[kind_of_group_kernel(number)],
                       label == GR_TYPES ? "any" : gr_type_names[label]);
        return FAMILY_groups;
    }
    if (number < GR_FIXED_KERNELS) {
        (void)snprintf(kernel->name, sizeof kernel->name, "gr_%s", fixed_kernels[number].name);
        return fixed_kernels[number].home;
    }
    int accumulator = (number - GR_FIXED_KERNELS) / PER_ACCUMULATOR;
    int index = (number - GR_FIXED_KERNELS) % PER_ACCUMULATOR;
    if (index < GR_STAGES) {
        (void)snprintf(kernel->name, sizeof kernel->name, "gr_%s_%s", stages[index],
                       accumulators[accumulator].total);
        return FAMILY_second_stage;
    }
    index -= GR_STAGES;
    (void)snprintf(kernel->name, sizeof kernel->name, "gr_%s_%s_%s", accumulators[accumulator].name,
                   elements[index / GR_WALKS], walks[index % GR_WALKS]);
    return accumulators[accumulator].home;
}

typedef struct {
    CUmodule modules[FAMILY_COUNT];
    bool in_use[FAMILY_COUNT]; // some kernel of the module is ready
    gr_kernel kernels[KERNELS];
    atomic_bool ready[KERNELS];
} loaded_code;

static loaded_code loaded[GR_MOST_DEVICES];

static bool load_module(const gr_device *device, family which, CUmodule *module, gr_error *error) {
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
    return load_module(device, FAMILY_elementwise, &module, error) &&
           GR_CU(error, ModuleUnload, module);
}

// The driver loads a kernel at its first use. If that fails, as on a full GPU, the module refuses
// the kernel ever after, so the next try takes a fresh one.
static void abandon_module(loaded_code *code, family which) {
    if (code->modules[which] && !code->in_use[which])
        gr_cu.ModuleUnload(code->modules[which]);
    code->modules[which] = NULL;
    code->in_use[which] = false;
}

int gr_total_bytes(const gr_recipe *recipe) {
    return gr_has_two_sums(recipe) ? 2 * GR_TOTAL_BYTES : GR_TOTAL_BYTES;
}

// Merging takes a total for each thread, and later the exact pass its states, which whole warps
// clear and add up.
static int shared_bytes(int number, const gr_recipe *recipe) {
    if (number >= GROUP_KERNELS)
        return (int)(gr_cache_room(kind_of_group_kernel(number)) * sizeof(uint32_t));
    int words = gr_state_words(recipe);
    int64_t slots = gr_ceil_div((int64_t)gr_state_lanes(words) * words, GR_WARP) * GR_WARP;
    return (int)gr_max((int64_t)GR_BLOCK * gr_total_bytes(recipe),
                       slots * (int64_t)sizeof(int64_t));
}

static bool waits_by_itself(int number, family home) {
    return home == FAMILY_second_stage
               ? (number - GR_FIXED_KERNELS) % PER_ACCUMULATOR != GR_ADD_EXACTLY
               : number == GR_ROUND_GROUPS_KERNEL;
}

static bool load(const gr_device *device, int number, const gr_recipe *recipe, gr_error *error) {
    loaded_code *code = &loaded[device->ordinal];
    gr_kernel *kernel = &code->kernels[number];
    family home = name_kernel(number, kernel);
    int blocks = 0;
    int compiled_for = 0;
    if (!(code->modules[home] || load_module(device, home, &code->modules[home], error)) ||
        !GR_CU(error, ModuleGetFunction, &kernel->function, code->modules[home], kernel->name) ||
        !GR_CU(error, FuncGetAttribute, &compiled_for, CU_FUNC_ATTRIBUTE_PTX_VERSION,
               kernel->function) ||
        !GR_CU(error, OccupancyMaxActiveBlocksPerMultiprocessor, &blocks, kernel->function,
               GR_BLOCK, (size_t)shared_bytes(number, recipe))) {
        abandon_module(code, home);
        return false;
    }
    code->in_use[home] = true;
    kernel->resident_blocks = (int)gr_max(blocks, 1) * device->processors;
    kernel->starts_early = compiled_for >= 90 && waits_by_itself(number, home);
    atomic_store(&code->ready[number], true);
    return true;
}

bool gr_load_kernel(gr_device *device, int number, const gr_recipe *recipe, gr_kernel *kernel,
                    gr_error *error) {
    loaded_code *code = &loaded[device->ordinal];
    if (!atomic_load(&code->ready[number])) {
        pthread_mutex_lock(&device->lock);
        bool ok = atomic_load(&code->ready[number]) || load(device, number, recipe, error);
        pthread_mutex_unlock(&device->lock);
        if (!ok)
            return false;
    }
    *kernel = code->kernels[number];
    kernel->shared_bytes = shared_bytes(number, recipe);
    return true;
}

bool gr_launch_kernel(const gr_kernel *kernel, int64_t tiles, int64_t splits, CUstream stream,
                      const gr_args *args, gr_error *error) {
    void *parameters[] = {(void *)args};
    CUlaunchAttribute early = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                               .value.programmaticStreamSerializationAllowed = 1};
    CUlaunchConfig config = {.gridDimX = (unsigned)tiles,
                             .gridDimY = (unsigned)splits,
                             .gridDimZ = 1,
                             .blockDimX = GR_BLOCK,
                             .blockDimY = 1,
                             .blockDimZ = 1,
                             .sharedMemBytes = (unsigned)kernel->shared_bytes,
                             .hStream = stream,
                             .attrs = &early,
                             .numAttrs = kernel->starts_early};
    return GR_CU(error, LaunchKernelEx, &config, kernel->function, parameters, NULL);
}
