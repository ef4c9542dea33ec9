// Cuts a scatter into passes, and queues the four kernels of each. Atomics are quickest in shared
// memory, and three times as quick in the cache as in main memory. So it may pay to read the
// elements several times, each time for a window of the groups.
#include "host/arguments.h"
#include "host/gpu.h"
#include "host/tasks.h"
#include "host/terms.h"
#include "host/tuning.h"
#include "plan/flag.h"
#include "plan/plan.h"

enum {
    MOST_COPY_BITS = 3,
    SECTOR_BYTES = 32,
    LITTLE_SHARED_BYTES = 60 << 10,
    // A block counts the terms that it cuts in fewer bits than this.
    MOST_BLOCK_ELEMENTS = 1 << 27,
    MOST_FUSED_COLUMNS = 1 << 16, // whose slots for one group are then a small table
    WORD = sizeof(double),
};

static int shared_room(const gr_device *device) {
    return gr_has_little_shared_memory(device) ? LITTLE_SHARED_BYTES : device->most_shared_bytes;
}

static int64_t shared_bytes(const gr_scatter_format *format, int64_t keys, int64_t copies) {
    return (int64_t)GR_MOST_SUMS * WORD + 4 * (keys + copies * gr_words_of_entry(format));
}

static int64_t slots_in_shared_memory(const gr_device *device, const gr_scatter_format *format) {
    return (shared_room(device) - shared_bytes(format, 0, 0)) / 4 / gr_words_of_entry(format);
}

static bool is_dense_vector(const gr_job *job, int input) {
    return job->reduced.ndim == 1 && job->reduced.dim[0].stride[input] == job->operand[input].size;
}

// Returns the type that names the kernel (device/scatter/elements.cuh).
static gr_type kernel_type(const gr_job *job) {
    const gr_recipe *recipe = &job->recipe;
    const gr_grouping *spec = &job->groups.spec;
    const bool has_plain_labels = (spec->label_type == GR_INT32 || spec->label_type == GR_INT64) &&
                                  !gr_has_edges(&spec->edges) && is_dense_vector(job, GR_LABELS);
    const bool has_plain_factors =
        gr_is_native_real(recipe->x_type) && recipe->y_type == recipe->x_type &&
        is_dense_vector(job, GR_VALUES) && is_dense_vector(job, GR_WEIGHTS);
    return gr_space_size(&job->kept) == 1 && has_plain_labels && has_plain_factors ? recipe->x_type
                                                                                   : GR_TYPES;
}

typedef struct {
    int64_t columns, window; // the most of one pass
    double picoseconds;
} passes;

// A pass takes at most about `slots`. It is cut between columns if that wastes no sectors, unless a
// compiled kernel has been made for all of them.
static passes cut_passes(const gr_device *device, const gr_job *job, int64_t slots) {
    const gr_scatter_format format = gr_scatter_format_of(&job->recipe);
    const int64_t size = job->groups.spec.size;
    const int64_t rows = gr_space_size(&job->reduced);
    const int64_t all_columns = gr_space_size(&job->kept);
    const int64_t fewest = job->fuses           ? all_columns
                           : gr_walks_rows(job) ? 1
                                                : SECTOR_BYTES / job->operand[GR_VALUES].size;
    const int64_t most = gr_min(gr_max(slots / size, fewest), GR_SLAB_ELEMENTS / rows);
    const int64_t sections = gr_ceil_div(all_columns, most);
    const int64_t columns = gr_ceil_div(all_columns, sections);
    const int64_t windows = gr_ceil_div(size, gr_max(slots / columns, 1));
    const int64_t window = gr_ceil_div(size, windows);

    // Only the heads of narrow values are busy.
    const bool is_narrow = !format.has_products && job->recipe.x_type != GR_FLOAT64;
    const double busy_words = (is_narrow ? 1 : 2) * format.sums + format.counts;
    const double taken = (double)(columns * window);
    const double missed = fmax(0, 1 - gr_useful_cache_bytes(device) / (taken * busy_words * WORD));
    const double elements = (double)rows * (double)all_columns;
    const double count = (double)(sections * windows);
    const bool holds_all = taken <= (double)slots_in_shared_memory(device, &format);
    const double atomics =
        busy_words * (holds_all ? fmin(elements, count * taken * device->processors) : elements);
    // Neighbouring columns share a sector, and so a request.
    const double together = gr_walks_rows(job) ? 1 : fmin((double)columns + 1, 6) / 2;
    const bool is_typed = job->fuses ? all_columns == 1 : kernel_type(job) != GR_TYPES;
    const double work = (gr_has_slow_float64(device) ? GR_SLOW_FLOAT64_FACTOR : 1) * elements *
                        ((double)windows * (is_typed ? GR_SCATTER_READ_PS : GR_GENERIC_READ_PS) +
                         (holds_all ? (double)windows * format.sums * GR_FIXED_SUM_PS : 0));
    // Only the first pass clears the levels that are not busy.
    const double words = taken * (count * (busy_words + 1) + format.words - busy_words);
    return (passes){columns, window,
                    count * GR_SCATTER_PASS_NS * 1e3 + words * GR_SCATTER_WORD_PS + work +
                        atomics * (GR_CACHED_ATOMIC_PS + missed * GR_MISSED_ATOMIC_PS) / together};
}

static passes plan_passes(const gr_device *device, const gr_job *job) {
    const gr_scatter_format format = gr_scatter_format_of(&job->recipe);
    const int64_t fewest = slots_in_shared_memory(device, &format);
    passes best = cut_passes(device, job, fewest);
    const int64_t all = gr_min(job->groups.spec.size * gr_space_size(&job->kept),
                               GR_TABLE_BUDGET / WORD / format.words);
    for (int64_t slots = all; slots > fewest && slots >= all / 16; slots = slots * 2 / 3 + 1) {
        const passes other = cut_passes(device, job, slots);
        best = other.picoseconds < best.picoseconds ? other : best;
    }
    return best;
}

static double cost_of(passes all) {
    return GR_SCATTER_START_NS * 1e3 + all.picoseconds;
}

double gr_gpu_scatter_cost(const gr_device *device, const gr_job *job) {
    const int64_t columns = gr_space_size(&job->kept);
    if (job->kept.ndim > GR_KERNEL_DIMS ||
        (job->fuses && (columns > MOST_FUSED_COLUMNS ||
                        columns * gr_space_size(&job->reduced) > GR_SLAB_ELEMENTS)))
        return INFINITY;
    return fmin(cost_of(plan_passes(device, job)), gr_few_labels_cost(device, job));
}

// The slots of the exact pass are whole states, behind the cache that tables of groups have.
static void lay_out_states(const gr_device *device, int64_t states, gr_args *args) {
    gr_table *table = &args->groups.table;
    table->window = table->word_stride = (uint32_t)states;
    table->group_stride = 1;
    const bool halved = gr_has_little_shared_memory(device);
    const uint32_t entries = gr_cache_entries(GR_SLOT_STATE, halved);
    args->cache = (gr_cache_args){.entries = entries,
                                  .entry_bits = gr_divisor_of(entries).shift,
                                  .room = gr_cache_room(GR_SLOT_STATE, halved),
                                  .places = entries};
    args->grid.lanes = gr_divisor_of(1);
    args->grid.threads_per_output = GR_BLOCK;
}

// Returns the bytes of shared memory.
static int64_t lay_out_entries(const gr_device *device, gr_scatter_args *args) {
    args->holds_all = args->slots <= slots_in_shared_memory(device, &args->format);
    args->entries = args->holds_all ? args->slots : 1 << GR_POPULAR_BITS;
    const int64_t keys = args->holds_all ? 0 : 2 * args->entries; // and as many candidates
    // Copies keep a warp's atomics apart, but must leave the first cache room for the loads.
    args->copy_bits = MOST_COPY_BITS;
    while (args->copy_bits > 0 &&
           shared_bytes(&args->format, keys, (int64_t)args->entries << args->copy_bits) >
               shared_room(device) / 2)
        args->copy_bits--;
    return shared_bytes(&args->format, keys, (int64_t)args->entries << args->copy_bits);
}

static void aim_at_window(const gr_job *section, int64_t first, int64_t window,
                          gr_scatter_args *args) {
    const gr_slab_args *slab = &args->reduction.slab;
    args->rows_lie_inside = gr_walks_rows(section);
    args->inner_elements =
        gr_divisor_of(args->rows_lie_inside ? slab->reduced.size : slab->kept.size);
    args->inner_slots = gr_divisor_of(args->rows_lie_inside ? window : slab->kept.size);
    args->elements = slab->reduced.size * slab->kept.size;
    args->window = (uint32_t)window;
    args->slots = args->window * slab->kept.size;
    args->group_step = section->group_step;
    args->reduction.groups.table.first = first;
    args->reduction.slab.operand[GR_OUT].data += first * section->group_step;
}

static bool queue_per_slot(const gr_launcher *self, gr_kernel_id id, int64_t work,
                           const gr_scatter_args *args) {
    gr_kernel kernel;
    if (!gr_load(self, id, GR_TYPES, &kernel))
        return false;
    // What comes before the first pass is not ours, and need not be a kernel.
    kernel.starts_early &= id != GR_CLEAR_SCATTER_KERNEL || args->earlier;
    return gr_queue(
        self, &kernel,
        gr_min(gr_ceil_div(work, (int64_t)GR_SCATTER_ITEMS * GR_BLOCK), kernel.resident_blocks), 1,
        args);
}

static bool load_adding(const gr_launcher *self, bool has_products, gr_kernel *kernel) {
    if (!self->slab->fuses)
        return gr_load(self, has_products ? GR_SCATTER_PRODUCTS_KERNEL : GR_SCATTER_VALUES_KERNEL,
                       kernel_type(self->slab), kernel);
    *kernel = *(const gr_kernel *)self->slab->fused_kernel;
    return true;
}

// The kernels that need no formula take only the start of `fused`.
static bool queue_pass(const gr_launcher *self, gr_fused_scatter_args *fused) {
    gr_scatter_args *args = &fused->scatter;
    // Loading a kernel takes memory, so the last one is loaded before any result is written.
    gr_kernel exact;
    gr_kernel adding;
    if (!gr_load(self, GR_EXACT_SCATTER_KERNEL, GR_TYPES, &exact) ||
        !load_adding(self, args->format.has_products, &adding))
        return false;
    adding.shared_bytes = (int)lay_out_entries(self->device, args);
    const int64_t share = gr_max(gr_ceil_div(args->elements, self->device->processors),
                                 (int64_t)GR_SCATTER_ITEMS * GR_WIDE_BLOCK);
    args->block_elements =
        (uint32_t)gr_min(gr_ceil_div(share, GR_WARP) * GR_WARP, MOST_BLOCK_ELEMENTS);
    const bool has_two = args->format.sums == 2;
    const bool checks = args->reduction.groups.spec.raises && !self->slab->report;
    const int64_t rows = args->reduction.slab.reduced.size;
    args->checks_early =
        checks && rows <= GR_MOST_EARLY_LABELS && !self->slab->operand[GR_LABELS].terms;
    return queue_per_slot(self, GR_CLEAR_SCATTER_KERNEL,
                          gr_max(args->plane, args->checks_early * rows), args) &&
           (!args->checks_early || gr_gpu_mark_flag(self->slab->bad_label, self->error)) &&
           gr_queue(self, &adding, gr_ceil_div(args->elements, args->block_elements), 1, args) &&
           (!checks || args->checks_early ||
            gr_gpu_mark_flag(self->slab->bad_label, self->error)) &&
           queue_per_slot(self,
                          has_two ? GR_ROUND_SCATTERED_TWO_KERNEL : GR_ROUND_SCATTERED_ONE_KERNEL,
                          (int64_t)args->slots * (has_two ? GR_SCATTER_ITEMS : 1), args) &&
           queue_per_slot(self, GR_EXACT_SCATTER_KERNEL, gr_max(args->elements, args->slots), args);
}

bool gr_launch_scatter(const gr_launcher *launcher) {
    GR_COPY_JOB(job, launcher->slab);
    job.groups.slot.kind = GR_SLOT_STATE;
    const gr_launcher *self = &(gr_launcher){launcher->device, &job, launcher->error};
    const passes all = plan_passes(self->device, &job);
    if (gr_few_labels_cost(self->device, &job) < cost_of(all))
        return gr_launch_few_labels(launcher);
    const int64_t size = job.groups.spec.size;
    gr_cut sections;
    gr_cut_between_outputs(&job, all.columns, GR_KERNEL_DIMS, &sections);
    const int64_t count = sections.slabs * gr_ceil_div(size, all.window);
    if (job.report)
        gr_report_line(job.report, "passes: %lld over the labels; the first is described",
                       (long long)count);

    // Two records of progress take turns, since each pass reads that of the one before.
    gr_fused_scatter_args fused = {.scatter.format = gr_scatter_format_of(&job.recipe)};
    gr_scatter_args *args = &fused.scatter;
    if (job.fuses)
        gr_describe_formula(self->device, &job, &fused.formula);
    args->plane = (uint32_t)(gr_ceil_div(all.columns * all.window, GR_WARP) * GR_WARP);
    const int64_t table_bytes = (int64_t)args->plane * args->format.words * WORD;
    const int64_t states = gr_min(args->plane, GR_STATE_BUDGET / gr_state_bytes(&job.recipe));
    const int64_t state_bytes = states * gr_state_bytes(&job.recipe);
    gr_scratch scratch;
    if (!gr_take_launch_scratch(self,
                                table_bytes + state_bytes + 2 * (int64_t)sizeof *args->progress,
                                "the sums, and the exact pass", &scratch))
        return false;
    char *memory = job.report ? NULL : scratch.memory;
    args->table = (double *)memory;
    bool ok = true;
    for (int64_t index = 0; ok && index < (job.report ? 1 : count); index++) {
        GR_SLAB(section, &job, &sections, index % sections.slabs);
        const int64_t first = index / sections.slabs * all.window;
        gr_describe_slab(self->device, &section, &args->reduction);
        aim_at_window(&section, first, gr_min(all.window, size - first), args);
        lay_out_states(self->device, states, &args->reduction);
        args->reduction.groups.spec.raises &= index == 0; // which reads every label
        args->earlier = args->progress;
        if (memory) {
            args->reduction.groups.table.start = (int64_t *)(memory + table_bytes);
            args->progress =
                (gr_scatter_progress *)(memory + table_bytes + state_bytes) + index % 2;
        }
        ok = queue_pass(self, &fused);
    }
    gr_return_launch_scratch(self, &scratch);
    return ok;
}
