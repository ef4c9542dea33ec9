// Both kinds of kernel give a line as few threads as will fill the GPU and read whole sectors,
// since threads that share a line pay for every step that they take together.
#include "host/arguments.h"
#include "host/tasks.h"
#include "host/tuning.h"
#include "plan/plan.h"

enum {
    SECTOR_BYTES = 32,
    WARP_ROUND = GR_WARP * GR_SCAN_ITEMS,
    LONGEST_UNSHARED_ROW = 8,
    GROUP_WAVES = 64, // of blocks that count keys, so that a long group among short ones has many
};

static int64_t within(int64_t value, int64_t least, int64_t most) {
    return gr_max(least, gr_min(value, most));
}

static int64_t filling_threads(const gr_device *device) {
    return (int64_t)device->processors * GR_LINE_THREADS_PER_PROCESSOR;
}

// Down columns, a warp must still read a sector of each row.
static int64_t most_lanes(const gr_job *job) {
    const int64_t columns =
        gr_min(SECTOR_BYTES / job->operand[GR_VALUES].size, job->kept.dim[0].extent);
    return gr_walks_rows(job) ? GR_WARP : GR_WARP / gr_power_of_two_at_least(columns);
}

// A line is left whole if cutting it would cost more than the threads that it adds.
int64_t gr_gpu_scan_part(const gr_device *device, const gr_job *job) {
    const int64_t length = gr_space_size(&job->reduced);
    const int64_t lanes = most_lanes(job);
    const int64_t round = lanes * GR_SCAN_ITEMS;
    const int64_t parts = gr_ceil_div(filling_threads(device), gr_space_size(&job->kept) * lanes);
    if (length <= round * GR_UNCUT_ROUNDS || (parts <= 2 && length <= round * GR_MOST_WHOLE_ROUNDS))
        return length;
    const int64_t part = gr_min(length / (parts * GR_SCAN_WAVES), GR_LONGEST_SCAN_PART);
    return gr_max(part / WARP_ROUND, 1) * WARP_ROUND;
}

static bool load_scan_kernel(const gr_launcher *self, gr_kernel *kernel) {
    const gr_recipe *recipe = &self->slab->recipe;
    if (!gr_is_real(recipe->result_type))
        return gr_load(self, GR_INTEGER_SCAN_KERNEL, GR_TYPES, kernel);
    const bool is_plain = !gr_has_masks(self->slab) && recipe->x_type == recipe->result_type &&
                          gr_is_native_real(recipe->x_type);
    return gr_load(self, GR_REAL_SCAN_KERNEL, is_plain ? recipe->x_type : GR_TYPES, kernel);
}

static int64_t scan_lanes(const gr_launcher *self, int64_t teams, int64_t length) {
    const gr_job *job = self->slab;
    const int64_t useful = gr_power_of_two_at_least(gr_ceil_div(length, GR_SCAN_ITEMS));
    const int64_t wanted = gr_power_of_two_at_least(
        gr_ceil_div(filling_threads(self->device) * GR_SCAN_WAVES / 2, teams));
    if (gr_walks_rows(job))
        return length <= LONGEST_UNSHARED_ROW
                   ? 1
                   : within(gr_max(useful / GR_SCAN_ROUNDS, gr_min(wanted, useful)),
                            length <= (int64_t)2 * GR_SCAN_ITEMS ? 2 : GR_FEWEST_SCAN_LANES,
                            GR_WARP);
    return gr_min(gr_min(wanted, most_lanes(job)), useful);
}

// A short row is fetched by a team that runs before its own. A long one is fetched a round ahead,
// unless the rounds of all warps would then push one another out of the cache.
static int64_t prefetch_distance(const gr_launcher *self, int64_t lanes, int64_t rounds) {
    const gr_job *job = self->slab;
    if (!gr_walks_rows(job))
        return 0;
    if (rounds <= 2)
        return filling_threads(self->device) / 2 / lanes * job->kept.dim[0].stride[GR_VALUES];
    const int64_t stride = job->reduced.dim[0].stride[GR_VALUES];
    return stride >= -4 && stride <= 4 ? lanes * GR_SCAN_ITEMS * stride : 0;
}

bool gr_launch_scan(const gr_launcher *self) {
    const gr_job *job = self->slab;
    const gr_scan_parts parts = job->scan.parts;
    const int64_t teams = gr_space_size(&job->kept) * parts.count;
    const int64_t lanes = scan_lanes(self, teams, parts.length);
    const int64_t rounds = gr_max(gr_ceil_div(parts.length, lanes * GR_SCAN_ITEMS), 1);
    gr_kernel kernel;
    if (!load_scan_kernel(self, &kernel))
        return false;
    gr_args args;
    gr_describe_slab(self->device, job, &args);
    args.scan = (gr_scan_args){.parts = parts,
                               .step = job->result_axis.step,
                               .ahead = prefetch_distance(self, lanes, rounds),
                               .lines = gr_divisor_of(gr_space_size(&job->kept)),
                               .lanes = (uint32_t)lanes,
                               .items = (uint32_t)gr_ceil_div(parts.length, lanes * rounds) | 1,
                               .along_rows = gr_walks_rows(job)};
    return gr_queue(self, &kernel, gr_ceil_div(teams * lanes, GR_BLOCK), 1, &args);
}

static int64_t block_lines(const gr_job *job) {
    if (gr_walks_rows(job))
        return 1;
    return gr_min(gr_power_of_two_at_least(job->kept.dim[0].extent), GR_BLOCK_LINES);
}

static int bits_for_each(int cell_bits, int64_t lines) {
    return cell_bits - __builtin_ctzll((uint64_t)lines);
}

gr_selection_plan gr_gpu_selection_plan(const gr_device *device, const gr_job *job) {
    const int64_t lines = block_lines(job);
    const int cell_bits = bits_for_each(GR_CELL_BITS_OF_SPLIT, lines);
    const int64_t outputs = gr_space_size(&job->kept) * (job->segments ? job->segments->groups : 1);
    // A block reads its lines again for each fraction, which the passes of split lines do not.
    const bool fills =
        outputs / lines * GR_BLOCK >= filling_threads(device) && job->result_axis.length == 1;
    // Where groups are few, each gets cells, since the host cannot know which are long.
    if (job->segments)
        return (gr_selection_plan){job->segments->entries * lines <= GR_LONGEST_UNSPLIT_SELECTION ||
                                       job->segments->mean_length < 1 << GR_CELL_BITS_OF_BLOCK ||
                                       fills,
                                   (int)gr_min(cell_bits, GR_CELL_BITS_OF_BLOCK), 0};
    const bool is_short = gr_space_size(&job->reduced) * lines <= GR_LONGEST_UNSPLIT_SELECTION;
    return (gr_selection_plan){is_short || fills, cell_bits, 0};
}

static bool load_by_width(const gr_launcher *self, gr_kernel_id id, gr_kernel *kernel) {
    return gr_load(self, id, self->slab->operand[GR_VALUES].size == 8 ? GR_INT64 : GR_INT32,
                   kernel);
}

static bool select_in_registers(const gr_launcher *self, int64_t length, gr_args *args) {
    gr_selection_args *plan = &args->selection;
    plan->lanes = (uint32_t)gr_power_of_two_at_least(gr_ceil_div(length, GR_HELD_KEYS));
    plan->items = (uint32_t)gr_ceil_div(gr_ceil_div(length, plan->lanes), 8) * 8;
    gr_kernel kernel;
    return load_by_width(self, GR_SELECT_IN_REGISTERS_KERNEL, &kernel) &&
           gr_queue(self, &kernel, gr_ceil_div((int64_t)plan->outputs * plan->lanes, GR_BLOCK), 1,
                    args);
}

static bool select_in_blocks(const gr_launcher *self, gr_args *args) {
    const gr_job *job = self->slab;
    gr_selection_args *plan = &args->selection;
    gr_kernel kernel;
    if (!load_by_width(self, GR_SELECT_IN_BLOCKS_KERNEL, &kernel))
        return false;
    if (job->segments)
        plan->block_lines = 1;
    else if (plan->along_rows && gr_space_size(&job->reduced) <= GR_LONGEST_WARP_SELECTION &&
             plan->outputs >= (uint32_t)kernel.resident_blocks * GR_BLOCK_LINES)
        plan->block_lines = GR_BLOCK_LINES;
    plan->pass.bits = bits_for_each(GR_CELL_BITS_OF_BLOCK, plan->block_lines);
    const int64_t tiles = gr_ceil_div(plan->outputs, plan->block_lines);
    return gr_queue(self, &kernel, job->segments ? gr_min(tiles, kernel.resident_blocks) : tiles,
                    plan->fractions, args);
}

static bool select_whole_lines(const gr_launcher *self, gr_args *args) {
    enum { MOST_HELD = GR_WARP * GR_HELD_KEYS };
    const gr_segments *segments = self->slab->segments;
    const int64_t longest = segments ? segments->entries : args->slab.reduced.size;
    // The lengths of groups are not known here, so there is room for twice the mean.
    const int64_t held = segments ? within(2 * (int64_t)segments->mean_length, 8, MOST_HELD)
                         : longest <= MOST_HELD ? gr_max(longest, 1)
                                                : 0;
    return (held == 0 || select_in_registers(self, held, args)) &&
           (longest <= held || select_in_blocks(self, args));
}

// A group is long if it is more than one block's share of all the work.
static bool select_from_groups(const gr_launcher *self, gr_args *args) {
    const int64_t entries = self->slab->segments->entries;
    const int64_t keys = entries * gr_space_size(&self->slab->kept);
    const int64_t blocks = filling_threads(self->device) / GR_BLOCK;
    const int64_t part_length = gr_max(keys / blocks / 2, GR_LONGEST_UNSPLIT_SELECTION / 4);
    if (entries <= 2 * gr_max(part_length, GR_LONGEST_UNSPLIT_SELECTION))
        return select_whole_lines(self, args);
    const int64_t parts = keys / part_length;
    const int64_t line_bytes = parts / 2 * (int64_t)sizeof(gr_long_line);
    const int64_t list_bytes = (int64_t)sizeof(gr_long_line_counts) + 4 * parts;
    gr_kernel kernel;
    gr_scratch scratch;
    if (!load_by_width(self, GR_SELECT_LONG_LINES_KERNEL, &kernel) ||
        !gr_take_launch_scratch(self, line_bytes + list_bytes, "the searches of long groups",
                                &scratch))
        return false;
    gr_long_line_counts *counts = (gr_long_line_counts *)(scratch.memory + line_bytes);
    args->selection.shared =
        (gr_long_lines){counts, (gr_long_line *)scratch.memory, (uint32_t *)(counts + 1),
                        (uint32_t)part_length, (uint32_t)parts};
    const bool ok = select_whole_lines(self, args) &&
                    gr_queue(self, &kernel, gr_min(parts, kernel.resident_blocks), 1, args);
    gr_return_launch_scratch(self, &scratch);
    return ok;
}

static bool count_keys(const gr_launcher *self, gr_args *args) {
    const gr_job *job = self->slab;
    gr_selection_args *plan = &args->selection;
    gr_kernel kernel;
    if (!load_by_width(self, GR_COUNT_KEYS_KERNEL, &kernel))
        return false;
    // Packing may have changed the layout for which the cells were planned.
    const int64_t cells = (int64_t)plan->pass.searches << plan->pass.bits;
    while (plan->block_lines * cells > 1 << GR_CELL_BITS_OF_SPLIT)
        plan->block_lines /= 2;
    const int64_t tiles = gr_ceil_div(plan->outputs, plan->block_lines);
    const int64_t longest = job->segments ? job->segments->entries : args->slab.reduced.size;
    const int64_t blocks = (int64_t)kernel.resident_blocks * (job->segments ? GROUP_WAVES : 1);
    plan->items = GR_COUNTED_BYTES_PER_BLOCK / job->operand[GR_VALUES].size / plan->block_lines;
    args->grid.splits = (uint32_t)within(longest / plan->items, 1, gr_max(blocks / tiles, 1));
    return gr_queue(self, &kernel, tiles, args->grid.splits, args);
}

bool gr_launch_selection(const gr_launcher *self) {
    const gr_job *job = self->slab;
    const gr_segments *segments = job->segments;
    const int64_t lines = gr_space_size(&job->kept);
    gr_args args;
    gr_describe_slab(self->device, job, &args);
    gr_raise_keys(&args);
    args.selection = (gr_selection_args){
        .fractions = (uint32_t)job->result_axis.length,
        .step = job->result_axis.step,
        .group_step = job->group_step,
        .lists = segments ? *segments : (gr_segments){.groups = 0},
        .lines = gr_divisor_of(lines),
        .outputs = (uint32_t)(lines * (segments ? segments->groups : 1)),
        .pass = job->quantiles.pass,
        .block_lines = (uint32_t)block_lines(job),
        .along_rows = gr_walks_rows(job),
        .is_plain = !gr_has_masks(job) && !(segments && segments->indices.data) &&
                    job->operand[GR_VALUES].size >= 4};
    memcpy(args.selection.fraction, job->quantiles.fraction,
           (size_t)job->result_axis.length * sizeof(double));
    if (job->task == GR_COUNT_KEYS)
        return count_keys(self, &args);
    if (job->task == GR_SELECT)
        return (segments ? select_from_groups : select_whole_lines)(self, &args);
    gr_kernel kernel;
    return gr_load(self, GR_NARROW_SEARCHES_KERNEL, GR_TYPES, &kernel) &&
           gr_queue(self, &kernel, lines, 1, &args);
}
