// The kernels are embedded as one image for each .cu file, so that those build in parallel and load
// only when used. A kernel is found in its image by a name that is put together here.
#include "host/kernels.h"

#include <stdio.h>

#include "host/arguments.h"
#include "host/terms.h"
#include "numeric/dtype.h"

// Each accumulator has an image of its own name.
// clang-format off
#define IMAGES(X)                                                                                  \
    GR_ACCUMULATOR_TABLE(X)                                                                        \
    X(_, second_stage, _) X(_, elementwise, _) X(_, strategies, _) X(_, groups, _) \
    X(_, evaluate, _) X(_, fused_32bit, _) X(_, fused_64bit, _) X(_, exact_terms, _) \
    X(_, sort, _) X(_, segment_sums, _) X(_, segment_others, _) X(_, segment_stages, _) \
    X(_, tally, _) X(_, fused_in_float32, _) X(_, prefixes, _) X(_, selection, _) \
    X(_, chunks, _) X(_, take, _)
// clang-format on

#define EMBED(_, name, ...)                                                                        \
    __asm__(".pushsection .rodata\n.balign 16\n"                                                   \
            "gr_image_" #name ": .incbin \"" #name ".fatbin\"\n.popsection");                      \
    extern const char gr_image_##name[] __attribute__((visibility("hidden")));
#define NUMBER(_, name, ...) IMAGE_##name,
#define BYTES(_, name, ...) gr_image_##name,
#define OWN_IMAGE(NAME, name, ...) [NAME] = {IMAGE_##name, #name},

IMAGES(EMBED)
typedef enum { IMAGES(NUMBER) IMAGE_COUNT } image;
static const char *const images[IMAGE_COUNT] = {IMAGES(BYTES)};

typedef struct {
    image home;
    const char *name;
} kernel_name;

static const kernel_name fixed_kernels[GR_FIXED_KERNELS] = {
    [GR_FINALIZE_STATES_KERNEL] = {IMAGE_elementwise, "finalize_states"},
    [GR_MOVE_KERNEL] = {IMAGE_elementwise, "move"},
    [GR_TAKE_KERNEL] = {IMAGE_take, "take"},
    [GR_ROUND_GROUPS_KERNEL] = {IMAGE_groups, "round_groups"},
    [GR_ROUND_DENSITIES_KERNEL] = {IMAGE_groups, "round_densities"},
    [GR_CARRY_GROUPS_KERNEL] = {IMAGE_groups, "carry_groups"},
    [GR_WRITE_EDGES_KERNEL] = {IMAGE_groups, "write_edges"},
    [GR_ROUND_TALLY_KERNEL] = {IMAGE_tally, "round_tally"},
    [GR_MERGE_TALLY_KERNEL] = {IMAGE_tally, "merge_tally"},
    [GR_SUM_COUNTS_KERNEL] = {IMAGE_sort, "sum_counts"},
    [GR_SCAN_COUNTS_KERNEL] = {IMAGE_sort, "scan_counts"},
    [GR_PLACE_MEMBERS_KERNEL] = {IMAGE_sort, "place_members"},
    [GR_SEGMENT_ENDS_KERNEL] = {IMAGE_segment_others, "ends_any_segment_elements"},
    [GR_ATOMIC_KERNEL] = {IMAGE_strategies, "strategy_atomic"},
    [GR_THREAD_KERNEL] = {IMAGE_strategies, "strategy_thread"},
    [GR_SHARED_KERNEL] = {IMAGE_strategies, "strategy_shared"},
    [GR_TREE_KERNEL] = {IMAGE_strategies, "strategy_tree"},
    [GR_TREE_OF_BLOCKS_KERNEL] = {IMAGE_strategies, "strategy_tree_of_blocks"},
    [GR_EVALUATE_32BIT_KERNEL] = {IMAGE_evaluate, "evaluate_32bit"},
    [GR_EVALUATE_64BIT_KERNEL] = {IMAGE_evaluate, "evaluate_64bit"},
    [GR_FUSED_32BIT_KERNEL] = {IMAGE_fused_32bit, "fused_32bit"},
    [GR_FUSED_64BIT_KERNEL] = {IMAGE_fused_64bit, "fused_64bit"},
    [GR_FUSED_IN_FLOAT32_KERNEL] = {IMAGE_fused_in_float32, "fused_in_float32"},
    [GR_ADD_CHUNKS_KERNEL] = {IMAGE_chunks, "add_chunks_real_sum"},
    [GR_ADD_CHUNK_SQUARES_KERNEL] = {IMAGE_chunks, "add_chunks_moments"},
    [GR_ROUND_JOINED_KERNEL] = {IMAGE_elementwise, "round_joined_states"},
    [GR_FLOAT32_PREFIXES_KERNEL] = {IMAGE_prefixes, "prefixes_float32"},
    [GR_FLOAT64_PREFIXES_KERNEL] = {IMAGE_prefixes, "prefixes_float64"},
    [GR_REAL_PREFIXES_KERNEL] = {IMAGE_prefixes, "prefixes_reals"},
    [GR_INTEGER_PREFIXES_KERNEL] = {IMAGE_prefixes, "prefixes_integers"},
    [GR_NARROW_SEARCHES_KERNEL] = {IMAGE_selection, "narrow_searches"},
    [GR_SELECT_IN_REGISTERS_KERNEL] = {IMAGE_selection, "select_in_registers_32bit"},
    [GR_SELECT_IN_REGISTERS_KERNEL + 1] = {IMAGE_selection, "select_in_registers_64bit"},
    [GR_SELECT_IN_BLOCKS_KERNEL] = {IMAGE_selection, "select_in_blocks_32bit"},
    [GR_SELECT_IN_BLOCKS_KERNEL + 1] = {IMAGE_selection, "select_in_blocks_64bit"},
    [GR_COUNT_KEYS_KERNEL] = {IMAGE_selection, "count_keys_32bit"},
    [GR_COUNT_KEYS_KERNEL + 1] = {IMAGE_selection, "count_keys_64bit"},
};

static const kernel_name accumulators[GR_ACCUMULATORS] = {GR_ACCUMULATOR_TABLE(OWN_IMAGE)};

static const char *const walks[GR_WALKS] = {[GR_ROW_PACKS] = "row_packs",
                                            [GR_ROW_ELEMENTS] = "row_elements",
                                            [GR_COLUMN_PACKS] = "column_packs",
                                            [GR_COLUMN_ELEMENTS] = "column_elements",
                                            [GR_SHORT] = "short",
                                            [GR_SEGMENT_PACKS] = "segment_packs",
                                            [GR_SEGMENT_ELEMENTS] = "segment_elements"};

static const kernel_name stages[GR_STAGES] = {
    [GR_COMBINE] = {IMAGE_second_stage, "combine"},
    [GR_EXACT_LISTED] = {IMAGE_second_stage, "exact_listed"},
    [GR_COMBINE_AND_EXACT] = {IMAGE_second_stage, "combine_and_exact"},
    [GR_ADD_EXACTLY] = {IMAGE_second_stage, "add_exactly"},
    [GR_EXACT_LISTED_TERMS] = {IMAGE_exact_terms, "exact_listed_terms"},
    [GR_COMBINE_AND_EXACT_TERMS] = {IMAGE_exact_terms, "combine_and_exact_terms"},
    [GR_COMBINE_PARTS] = {IMAGE_segment_stages, "combine_parts"},
    [GR_EXACT_SEGMENTS] = {IMAGE_segment_stages, "exact_segments"},
};

static const char *const slots[GR_SLOT_KINDS] = {[GR_SLOT_COUNT] = "counts",
                                                 [GR_SLOT_EXTREME] = "extremes",
                                                 [GR_SLOT_BINS] = "bins",
                                                 [GR_SLOT_STATE] = "states"};

// Integers of one width share their kernels.
static const char *name_of_elements(gr_type type) {
    static const char *const widths[] = {[1] = "8bit", [2] = "16bit", [4] = "32bit", [8] = "64bit"};
    return type == GR_TYPES   ? "any"
           : gr_is_real(type) ? gr_dtype_names[type]
                              : widths[gr_type_size(type)];
}

enum {
    TYPED_WALKS = (GR_TYPES + 1) * GR_WALKS,
    // An accumulator has its stages, its usual walks, and its walks in float32.
    PER_ACCUMULATOR = GR_STAGES + 2 * TYPED_WALKS,
    GROUP_KERNELS = GR_FIXED_KERNELS + GR_ACCUMULATORS * PER_ACCUMULATOR,
    KERNELS = GROUP_KERNELS + GR_SLOT_KINDS * (GR_TYPES + 1),
};

int gr_stage_kernel(gr_accumulator accumulator, gr_stage_kind stage) {
    return GR_FIXED_KERNELS + (int)accumulator * PER_ACCUMULATOR + (int)stage;
}

int gr_walk_kernel(gr_accumulator accumulator, gr_type type, gr_walk_kind walk) {
    return gr_stage_kernel(accumulator, GR_STAGES) + (int)type * GR_WALKS + (int)walk;
}

int gr_walk_kernel_in_float32(gr_accumulator accumulator, gr_type type, gr_walk_kind walk) {
    return gr_walk_kernel(accumulator, type, walk) + TYPED_WALKS;
}

int gr_group_kernel(gr_slot_kind kind, gr_type label_type) {
    return GROUP_KERNELS + (int)label_type * GR_SLOT_KINDS + (int)kind;
}

static gr_slot_kind kind_of_group_kernel(int number) {
    return (gr_slot_kind)((number - GROUP_KERNELS) % GR_SLOT_KINDS);
}

static image name_kernel(int number, gr_kernel *kernel) {
    if (number >= GROUP_KERNELS) {
        int label = (number - GROUP_KERNELS) / GR_SLOT_KINDS;
        (void)snprintf(kernel->name, sizeof kernel->name, "gr_group_%s_%s",
                       slots[kind_of_group_kernel(number)],
                       label == GR_TYPES ? "any" : gr_dtype_names[label]);
        return IMAGE_groups;
    }
    if (number < GR_FIXED_KERNELS) {
        (void)snprintf(kernel->name, sizeof kernel->name, "gr_%s", fixed_kernels[number].name);
        return fixed_kernels[number].home;
    }
    int accumulator = (number - GR_FIXED_KERNELS) / PER_ACCUMULATOR;
    int index = (number - GR_FIXED_KERNELS) % PER_ACCUMULATOR;
    if (index < GR_STAGES) {
        (void)snprintf(kernel->name, sizeof kernel->name, "gr_%s_%s", stages[index].name,
                       accumulators[accumulator].name);
        return stages[index].home;
    }
    index -= GR_STAGES;
    (void)snprintf(kernel->name, sizeof kernel->name, "gr_%s_%s_%s%s",
                   accumulators[accumulator].name,
                   name_of_elements((gr_type)(index % TYPED_WALKS / GR_WALKS)),
                   index >= TYPED_WALKS ? "in_float32_" : "", walks[index % GR_WALKS]);
    if (index % GR_WALKS < GR_SEGMENT_PACKS)
        return accumulators[accumulator].home;
    const gr_traits traits = gr_traits_of((gr_accumulator)accumulator);
    return traits.encloses && !traits.squares ? IMAGE_segment_sums : IMAGE_segment_others;
}

typedef struct {
    CUmodule modules[IMAGE_COUNT];
    gr_kernel kernels[KERNELS];
    bool in_use[IMAGE_COUNT]; // some kernel of the module is ready
    atomic_bool ready[KERNELS];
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

static bool is_evaluation(int number) {
    return number == GR_EVALUATE_32BIT_KERNEL || number == GR_EVALUATE_64BIT_KERNEL;
}

static bool walks_segments(int number) {
    const int index = (number - GR_FIXED_KERNELS) % PER_ACCUMULATOR;
    return number == GR_SEGMENT_ENDS_KERNEL || index == GR_COMBINE_PARTS ||
           (index >= GR_STAGES && (index - GR_STAGES) % GR_WALKS >= GR_SEGMENT_PACKS);
}

static int shared_bytes_of_lines(int number) {
    if (fixed_kernels[number].home == IMAGE_prefixes)
        return GR_BLOCK * GR_PREFIX_ITEMS * (number == GR_FLOAT32_PREFIXES_KERNEL ? 4 : 8);
    return number >= GR_COUNT_KEYS_KERNEL         ? 4 << GR_CELL_BITS_OF_SPLIT
           : number >= GR_SELECT_IN_BLOCKS_KERNEL ? 4 << GR_CELL_BITS_OF_BLOCK
                                                  : 0;
}

// Temporaries come after this much.
static int shared_bytes(const gr_device *device, int number, const gr_recipe *recipe) {
    const bool halved = gr_has_little_shared_memory(device);
    if (number >= GROUP_KERNELS)
        return (int)(gr_cache_room(kind_of_group_kernel(number), halved) * sizeof(uint32_t));
    if (number >= GR_ROUND_JOINED_KERNEL && number < GR_FIXED_KERNELS)
        return shared_bytes_of_lines(number);
    if (number == GR_PLACE_MEMBERS_KERNEL)
        return 3 * (GR_PLACED_LABELS >> halved) * (int)sizeof(uint32_t);
    return is_evaluation(number) || walks_segments(number) ? 0 : gr_reduction_shared_bytes(recipe);
}

bool gr_spills_temporaries(const gr_device *device, const gr_job *slab) {
    return gr_program_of(slab)->temporaries * GR_TEMPORARY_BYTES > device->most_shared_bytes;
}

static bool count_resident_blocks(const gr_device *device, gr_kernel *kernel, gr_error *error) {
    int blocks = 0;
    const bool ok = GR_CU(error, OccupancyMaxActiveBlocksPerMultiprocessor, &blocks,
                          kernel->function, GR_BLOCK, (size_t)kernel->shared_bytes);
    kernel->resident_blocks = (int)gr_max(blocks, 1) * device->processors;
    return ok;
}

static bool waits_by_itself(int number, image home) {
    return home == IMAGE_second_stage
               ? (number - GR_FIXED_KERNELS) % PER_ACCUMULATOR != GR_ADD_EXACTLY
               : home == IMAGE_exact_terms || number == GR_ROUND_GROUPS_KERNEL ||
                     home == IMAGE_segment_stages || number == GR_SUM_COUNTS_KERNEL ||
                     number == GR_SCAN_COUNTS_KERNEL || number == GR_PLACE_MEMBERS_KERNEL;
}

static bool load(const gr_device *device, int number, const gr_recipe *recipe, gr_error *error) {
    loaded_code *code = &loaded[device->ordinal];
    gr_kernel *kernel = &code->kernels[number];
    image home = name_kernel(number, kernel);
    kernel->shared_bytes = shared_bytes(device, number, recipe);
    kernel->is_fused = home == IMAGE_fused_32bit || home == IMAGE_fused_64bit ||
                       home == IMAGE_fused_in_float32 || home == IMAGE_exact_terms;
    int compiled_for = 0;
    if (!(code->modules[home] || load_module(device, home, &code->modules[home], error)) ||
        !GR_CU(error, ModuleGetFunction, &kernel->function, code->modules[home], kernel->name) ||
        !GR_CU(error, FuncGetAttribute, &compiled_for, CU_FUNC_ATTRIBUTE_PTX_VERSION,
               kernel->function) ||
        ((kernel->is_fused || is_evaluation(number)) &&
         !GR_CU(error, FuncSetAttribute, kernel->function,
                CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, device->most_shared_bytes)) ||
        !count_resident_blocks(device, kernel, error)) {
        abandon_module(code, home);
        return false;
    }
    code->in_use[home] = true;
    kernel->can_start_early = compiled_for >= 90;
    kernel->starts_early = kernel->can_start_early && waits_by_itself(number, home);
    atomic_store(&code->ready[number], true);
    return true;
}

bool gr_load_kernel(gr_device *device, int number, const gr_job *slab, gr_kernel *kernel,
                    gr_error *error) {
    const gr_recipe *recipe = &slab->recipe;
    loaded_code *code = &loaded[device->ordinal];
    if (!atomic_load(&code->ready[number])) {
        pthread_mutex_lock(&device->lock);
        bool ok = atomic_load(&code->ready[number]) || load(device, number, recipe, error);
        pthread_mutex_unlock(&device->lock);
        if (!ok)
            return false;
    }
    *kernel = code->kernels[number];
    kernel->shared_bytes = shared_bytes(device, number, recipe);
    if (!(kernel->is_fused || is_evaluation(number)) || gr_program_of(slab)->temporaries == 0 ||
        gr_spills_temporaries(device, slab))
        return true;
    kernel->shared_bytes += gr_program_of(slab)->temporaries * GR_TEMPORARY_BYTES;
    return count_resident_blocks(device, kernel, error);
}

bool gr_launch_kernel(const gr_kernel *kernel, int64_t tiles, int64_t splits, CUstream stream,
                      const void *args, gr_error *error) {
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
