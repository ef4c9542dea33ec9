// The host knows how many entries there are, but not how they fall into groups. So it sizes the
// scratch for the worst case, and queues every kernel that may be needed.
#include "host/arguments.h"
#include "host/packs.h"
#include "host/tasks.h"
#include "host/terms.h"
#include "host/tuning.h"
#include "plan/plan.h"
#include "reducers/state.h"

enum {
    // The parts of long groups have this much for their totals, the groups as much again for the
    // totals of their last parts, and the longest of them as much for states.
    LONG_GROUP_BYTES = 32 << 20,
    WARPS = GR_BLOCK / GR_WARP,
};

bool gr_launch_count_scan(const gr_launcher *self) {
    const int64_t size = self->slab->kept.dim[0].extent;
    gr_kernel sum;
    gr_kernel scan;
    if (!gr_load(self, GR_SUM_COUNTS_KERNEL, GR_TYPES, &sum) ||
        !gr_load(self, GR_SCAN_COUNTS_KERNEL, GR_TYPES, &scan))
        return false;
    const int64_t range =
        gr_ceil_div(gr_ceil_div(size, GR_SCANNED_COUNTS), scan.resident_blocks) * GR_SCANNED_COUNTS;
    const int64_t blocks = gr_ceil_div(size, range);
    gr_count_scan_args args = {(int64_t *)self->slab->operand[GR_OUT].data, NULL, (uint32_t)size,
                               (uint32_t)range};
    if (blocks == 1)
        return gr_queue(self, &scan, 1, 1, &args);
    gr_scratch scratch;
    if (!gr_take_launch_scratch(self, blocks * 4, "adding up the groups' sizes", &scratch))
        return false;
    args.sums = (uint32_t *)scratch.memory;
    const bool ok =
        gr_queue(self, &sum, blocks, 1, &args) && gr_queue(self, &scan, blocks, 1, &args);
    gr_return_launch_scratch(self, &scratch);
    return ok;
}

bool gr_launch_placing(const gr_launcher *self) {
    gr_kernel kernel;
    if (!gr_load(self, GR_PLACE_MEMBERS_KERNEL, GR_TYPES, &kernel))
        return false;
    gr_args args;
    gr_describe_slab(self->device, self->slab, &args);
    gr_read_labels_as_values(&args.slab);
    const int64_t labels = args.slab.reduced.size;
    const int64_t share = gr_power_of_two_at_least(gr_ceil_div(labels, kernel.resident_blocks));
    args.grid.split_length =
        (uint32_t)gr_min(gr_max(share, (int64_t)GR_LABELS_AT_ONCE * GR_BLOCK),
                         GR_PLACED_LABELS >> gr_has_little_shared_memory(self->device));
    return gr_queue(self, &kernel, gr_ceil_div(labels, args.grid.split_length), 1, &args);
}

// Returns the type that names the kernel. Integers take the generic one, unless only their bits
// matter, and 16-bit floats do so for all but sums and extremes.
static gr_type kernel_type(const gr_job *job) {
    const gr_recipe *recipe = &job->recipe;
    const gr_traits traits = recipe->traits;
    const bool is_sum = traits.encloses && !traits.squares;
    const bool has_kernel = traits.reads_bits ? gr_type_size(recipe->x_type) > 1
                            : is_sum ? gr_is_real(recipe->x_type)
                                     : gr_is_native_real(recipe->x_type) && !traits.compares;
    // The kernels for narrow products prove no more bits than a narrow result needs.
    if (traits.weighs && recipe->x_type != GR_FLOAT64 &&
        (job->keeps_states || recipe->result_type == GR_FLOAT64))
        return GR_TYPES;
    return has_kernel && !gr_takes_an_end(recipe->finalizer[0]) ? gr_kernel_type(job) : GR_TYPES;
}

// A thread with a pack of narrow products has registers for only one weight and one sum of those.
static bool suits_packs(const gr_job *job) {
    const gr_recipe *recipe = &job->recipe;
    const int64_t *stride = job->kept.dim[0].stride;
    bool masks_columns = recipe->skips_nan;
    for (int mask = GR_FIRST_LISTED; mask < job->operands; mask++)
        masks_columns |= stride[mask] != 0;
    return !recipe->traits.weighs || recipe->x_type == GR_FLOAT64 ||
           (stride[GR_WEIGHTS] == 0 && (recipe->finalizer[0] == GR_DOT || !masks_columns));
}

// Returns the outputs of one thread. `job` shows the groups as its last kept dimension.
static int pack_of(const gr_job *job) {
    const gr_dim *run = &job->kept.dim[0];
    const int pack = gr_column_pack(job);
    return kernel_type(job) != GR_TYPES && suits_packs(job) && gr_can_load_packs(job, run, pack) &&
                   gr_starts_at_packs(job, run, pack) && run->extent % pack == 0 &&
                   job->kept.ndim > 1
               ? pack
               : 1;
}

// The masks and the weights may yet be replaced by dense copies, or dropped.
int gr_widest_pack_of_members(const gr_job *job) {
    const gr_dim *run = &job->kept.dim[0];
    const int pack = gr_column_pack(job);
    if (kernel_type(job) == GR_TYPES)
        return 0;
    bool can_load = suits_packs(job);
    for (int input = GR_VALUES + 1; input < job->operands; input++)
        can_load &= run->stride[input] == 0 ||
                    (!job->operand[input].terms && run->stride[input] == job->operand[input].size &&
                     gr_phase_differences(job, run, input, -1) % (uint64_t)pack == 0);
    return can_load ? pack : 1;
}

static bool can_store_packs(const gr_job *job, int pack) {
    const gr_dim *run = &job->kept.dim[0];
    return !job->keeps_states && !job->recipe.force_exact &&
           job->recipe.result_type == job->recipe.x_type &&
           (pack == 1 ||
            (run->stride[GR_OUT] == job->operand[GR_OUT].size &&
             (gr_phase_differences(job, run, GR_OUT, -1) & (uint64_t)(pack - 1)) == 0));
}

static int64_t power_of_two_at_most(int64_t value) {
    return gr_power_of_two_at_least(gr_max(value, 1) + 1) / 2;
}

// Decides how the threads of a warp share outputs and members, and which groups are long.
static void share_work(const gr_job *job, int64_t resident_warps, gr_segment_args *args) {
    const gr_segments *lists = &args->lists;
    const int64_t columns = args->columns.value;
    const int64_t part_lanes =
        args->groups_lie_inside ? 1 : gr_min(gr_power_of_two_at_least(args->packs.value), GR_WARP);
    const int64_t part_layers = GR_WARP / part_lanes;
    const int64_t layers =
        gr_min(power_of_two_at_most(lists->mean_length / GR_MEMBERS_PER_THREAD), part_layers);
    args->part_lanes = (uint32_t)part_lanes;
    args->lanes = (uint32_t)(GR_WARP / layers);

    const int64_t elements = lists->entries * columns;
    const int64_t fitting =
        gr_ceil_div(elements * gr_total_bytes(job->recipe.traits), LONG_GROUP_BYTES);
    const int64_t each = gr_max(lists->entries * gr_ceil_div(args->packs.value, part_lanes) /
                                    (resident_warps * GR_PARTS_PER_WARP * part_layers),
                                GR_FEWEST_PART_MEMBERS);
    // Groups that fill the GPU as they are gain nothing from being cut, unless they stand out.
    const bool fill_gpu =
        (int64_t)lists->groups * args->packs.value >= resident_warps * args->lanes;
    const int64_t usual = fill_gpu ? 2 * (int64_t)lists->mean_length : 0;
    const int64_t most = gr_max(lists->entries, 1);
    args->part_length = (uint32_t)gr_min(gr_max(each * part_layers, fitting), most);
    args->longest = (uint32_t)gr_min(gr_max(gr_max(each * layers, usual), fitting), most);
    args->most_long = lists->entries / (args->longest + 1);
    args->most_parts =
        args->most_long > 0 ? lists->entries / args->part_length + args->most_long : 0;

    const int64_t stateless =
        job->recipe.traits.encloses
            ? gr_ceil_div(elements, LONG_GROUP_BYTES / gr_state_bytes(&job->recipe))
            : most;
    args->longest_stateless = (uint32_t)gr_min(gr_max(stateless, args->longest), most);
    args->most_with_states = lists->entries / (args->longest_stateless + 1);
}

// Returns the fewest entries of a group that is not tiny (device/segments/tiny_groups.cuh).
static uint32_t shortest_walked(const gr_job *job, const gr_segment_args *args) {
    const gr_recipe *recipe = &job->recipe;
    if (!args->stores_packs || kernel_type(job) == GR_TYPES || job->kept.ndim != 2 ||
        args->groups_lie_inside || args->lanes != GR_WARP || args->packs.value < GR_WARP ||
        args->lists.mean_length > 1)
        return 0;
    const bool finds_extremes = recipe->traits.selects && !recipe->traits.finds_positions;
    if (finds_extremes && !gr_is_masked(job) && args->lists.are_sorted)
        return 3;
    if (!recipe->traits.encloses || recipe->traits.sums != 1 || gr_is_masked(job))
        return 1;
    // An index that is out of range could leave a mean, or a fill, with no element.
    if (recipe->finalizer[0] == GR_MEAN || recipe->fills)
        return args->lists.are_sorted ? 2 : 1;
    return recipe->adds_to_out ? 2 : 3;
}

// Takes `count` items of `size` bytes from the scratch, which may still be a null pointer.
static void *carve(char *scratch, int64_t *used, int64_t count, int64_t size) {
    char *piece = scratch ? scratch + *used : NULL;
    *used += gr_ceil_div(count * size, GR_TOTAL_BYTES) * GR_TOTAL_BYTES;
    return piece;
}

// Returns the bytes of the scratch, of which the first `*cleared` must be zeros.
static int64_t lay_out_scratch(gr_args *all, char *scratch, int64_t *cleared) {
    gr_segment_args *args = &all->segments;
    const int64_t columns = args->columns.value;
    const int64_t bunches =
        all->recipe.traits.encloses ? gr_ceil_div(all->slab.kept.size, GR_BUNCH) : 0;
    const int64_t state_bunches = args->most_with_states * gr_ceil_div(columns, GR_BUNCH);
    int64_t used = 0;
    args->counts = carve(scratch, &used, 1, sizeof *args->counts);
    args->masks = carve(scratch, &used, bunches, 4);
    args->state_masks = carve(scratch, &used, state_bunches, 4);
    args->tickets = carve(scratch, &used, state_bunches, 4);
    *cleared = used;
    args->bunches = carve(scratch, &used, bunches, 4);
    args->long_groups = carve(scratch, &used, args->most_long, sizeof *args->long_groups);
    args->totals =
        carve(scratch, &used, args->most_parts * columns, gr_total_bytes(all->recipe.traits));
    args->states =
        carve(scratch, &used, args->most_with_states * columns, gr_state_bytes(&all->recipe));
    return used;
}

static bool queue_stage(const gr_launcher *self, gr_kernel_id stage, int64_t blocks,
                        const gr_args *args) {
    gr_kernel kernel;
    return gr_load(self, stage, GR_TYPES, &kernel) &&
           gr_queue(self, &kernel, gr_min(blocks, kernel.resident_blocks), 1, args);
}

// The kernels that need no formula take only the start of `fused`.
static bool queue_kernels(const gr_launcher *self, gr_kernel *walk, int pack,
                          gr_fused_args *fused) {
    gr_args *args = &fused->reduction;
    gr_segment_args *segments = &args->segments;
    const int64_t blocks =
        gr_ceil_div(args->slab.kept.size / pack, (int64_t)segments->lanes * WARPS);
    const int64_t part_bunches =
        segments->most_parts * gr_ceil_div(segments->columns.value, GR_BUNCH);
    // Loading a kernel takes memory, and running out of that must not leave a sum half added.
    gr_kernel later;
    if (args->recipe.adds_to_out && args->recipe.traits.encloses &&
        !(gr_load(self, GR_COMBINE_PARTS_KERNEL, GR_TYPES, &later) &&
          gr_load(self, GR_EXACT_SEGMENTS_KERNEL, GR_TYPES, &later)))
        return false;
    if (!gr_queue(self, walk, gr_min(blocks, (int64_t)walk->resident_blocks * GR_SEGMENT_WAVES), 1,
                  args))
        return false;
    if (segments->most_long > 0) {
        const int64_t warps =
            segments->most_parts * gr_ceil_div(segments->packs.value, segments->part_lanes);
        segments->takes_parts = true;
        walk->starts_early = walk->can_start_early;
        if (!gr_queue(self, walk, gr_min(gr_ceil_div(warps, WARPS), walk->resident_blocks), 1,
                      args) ||
            !queue_stage(self, GR_COMBINE_PARTS_KERNEL, gr_ceil_div(part_bunches, WARPS), args))
            return false;
        segments->takes_runs = true;
        if (segments->most_parts > GR_RUN_OF_PARTS &&
            !queue_stage(self, GR_COMBINE_PARTS_KERNEL, gr_ceil_div(part_bunches, WARPS), args))
            return false;
    }
    return !args->recipe.traits.encloses ||
           queue_stage(self, GR_EXACT_SEGMENTS_KERNEL,
                       gr_ceil_div(args->slab.kept.size, GR_BUNCH) + part_bunches, args);
}

bool gr_launch_segments(const gr_launcher *self) {
    const gr_segments *lists = self->slab->segments;
    const int64_t columns = gr_space_size(&self->slab->kept);
    GR_COPY_JOB(job, self->slab);
    job.kept.ndim -= columns == 1;
    gr_add_dim(&job.kept, lists->groups)->stride[GR_OUT] = job.group_step;
    const gr_kernel *compiled = job.fused_kernel;
    const gr_form *form = job.fuses ? compiled->form : NULL;
    const gr_type type = kernel_type(&job);
    const int pack = form ? form->pack : pack_of(&job);
    gr_kernel walk;
    const gr_kernel_id id = gr_takes_an_end(job.recipe.finalizer[0]) ? GR_SEGMENT_ENDS_KERNEL
                            : pack > 1                               ? GR_SEGMENT_PACKS_KERNEL
                                                                     : GR_SEGMENT_ELEMENTS_KERNEL;
    if (form)
        walk = *compiled;
    else if (!gr_load(self, id, type, &walk))
        return false;

    gr_fused_args fused = {0};
    gr_args *args = &fused.reduction;
    if (form)
        gr_describe_formula(self->device, self->slab, &fused.formula);
    gr_describe_slab(self->device, &job, args);
    if (form ? !form->is_typed : type == GR_TYPES)
        gr_raise_keys(args);
    for (int input = GR_FIRST_INPUT; input < job.operands; input++)
        args->slab.operand[input].repeats = job.kept.dim[0].stride[input] == 0;
    args->exact.together = GR_BUNCH;
    args->segments = (gr_segment_args){.lists = *lists,
                                       .nothing = gr_round_nothing(&job.recipe),
                                       .columns = gr_divisor_of(columns),
                                       .packs = gr_divisor_of(columns / pack),
                                       .groups = gr_divisor_of(lists->groups),
                                       .groups_lie_inside = gr_walks_rows(self->slab),
                                       .stores_packs = can_store_packs(&job, pack)};
    share_work(&job, (int64_t)walk.resident_blocks * WARPS, &args->segments);
    args->segments.shortest = form && !form->row_packs ? 0 : shortest_walked(&job, &args->segments);
    int64_t cleared = 0;
    gr_scratch scratch;
    if (!gr_take_launch_scratch(self, lay_out_scratch(args, NULL, &cleared),
                                "long groups and the exact pass", &scratch))
        return false;
    lay_out_scratch(args, self->slab->report ? NULL : scratch.memory, &cleared);
    const bool ok = gr_clear_launch_scratch(self, &scratch, cleared) &&
                    queue_kernels(self, &walk, pack, &fused);
    gr_return_launch_scratch(self, &scratch);
    return ok;
}
