// A selection gives a line as few threads as will fill the GPU, since threads that share a line pay
// for every step that they take together.
#include "host/arguments.h"
#include "host/tasks.h"
#include "host/tuning.h"
#include "plan/plan.h"
#include "quantile_args.h"

enum {
    GROUP_WAVES = 64, // of blocks that count keys, so that a long group among short ones has many
};

static int64_t within(int64_t value, int64_t least, int64_t most) {
    return gr_max(least, gr_min(value, most));
}

static int64_t filling_threads(const gr_device *device) {
    return (int64_t)device->processors * GR_LINE_THREADS_PER_PROCESSOR;
}

static int64_t block_lines(const gr_job *job) {
    if (gr_walks_rows(job))
        return 1;
    return gr_min(gr_power_of_two_at_least(job->kept.dim[0].extent), GR_BLOCK_LINES);
}

static int bits_for_each(int cell_bits, int64_t lines) {
    return cell_bits - __builtin_ctzll((uint64_t)lines);
}

static int64_t most_sorted_keys(const gr_job *job) {
    return GR_SORTED_BYTES / gr_max(job->operand[GR_VALUES].size, 4);
}

// Whether the fractions are better found all together (device/lines/many.cu).
static bool has_many_fractions(const gr_job *job) {
    const int64_t fractions = job->result_axis.length;
    const int64_t length = gr_space_size(&job->reduced);
    if (job->segments)
        return fractions > 1;
    if (length <= most_sorted_keys(job))
        return length <= GR_LONGEST_LINE_SORTED_FOR_ONE * fractions * fractions ||
               fractions > GR_MOST_UNSORTED_FRACTIONS;
    // A few fractions are quicker in passes that all blocks share, or that read columns together.
    const bool has_many_rows =
        gr_walks_rows(job) && length <= GR_LONGEST_UNSPLIT_SELECTION * gr_space_size(&job->kept);
    return fractions > (has_many_rows ? GR_MOST_UNSORTED_FRACTIONS - 1 : GR_MOST_FRACTIONS);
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
        return (gr_selection_plan){
            has_many_fractions(job) ||
                job->segments->entries * lines <= GR_LONGEST_UNSPLIT_SELECTION ||
                job->segments->mean_length < 1 << GR_CELL_BITS_OF_BLOCK || fills,
            (int)gr_min(cell_bits, GR_CELL_BITS_OF_BLOCK), 0};
    const bool is_short = gr_space_size(&job->reduced) * lines <= GR_LONGEST_UNSPLIT_SELECTION;
    return (gr_selection_plan){is_short || fills || has_many_fractions(job), cell_bits, 0};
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

static bool upload_fractions(const gr_launcher *self, double *to) {
    const gr_job *job = self->slab;
    gr_kernel kernel;
    bool ok = gr_load(self, GR_UPLOAD_FRACTIONS_KERNEL, GR_TYPES, &kernel);
    for (int64_t first = 0; ok && first < (job->report ? 1 : job->result_axis.length);
         first += GR_UPLOADED_FRACTIONS) {
        gr_upload_args args = {
            .to = to + first,
            .count = (uint32_t)gr_min(job->result_axis.length - first, GR_UPLOADED_FRACTIONS)};
        memcpy(args.fraction, job->quantiles.fraction + first, args.count * sizeof(double));
        ok = gr_queue(self, &kernel, 1, 1, &args);
    }
    return ok;
}

static bool queue_by_width(const gr_launcher *self, gr_kernel_id id, int64_t tiles, int64_t splits,
                           bool stays_resident, const gr_quantile_args *args) {
    gr_kernel kernel;
    return load_by_width(self, id, &kernel) &&
           gr_queue(self, &kernel, stays_resident ? gr_min(tiles, kernel.resident_blocks) : tiles,
                    splits, args);
}

static int64_t longest_line(const gr_job *job) {
    return job->segments ? job->segments->entries : gr_space_size(&job->reduced);
}

// The lengths of groups are not known here, so there is room for twice the mean.
static int64_t sorted_length(const gr_job *job) {
    int64_t length = longest_line(job);
    if (job->segments)
        length =
            gr_min(gr_min(length, 2 * (int64_t)job->segments->mean_length), most_sorted_keys(job));
    return length > most_sorted_keys(job)
               ? 0
               : gr_power_of_two_at_least(gr_max(length, GR_FEWEST_SORTED_KEYS));
}

static bool queue_many(const gr_launcher *self, int64_t batches, const gr_quantile_args *args) {
    const gr_job *job = self->slab;
    const int64_t outputs = args->job.selection.outputs;
    const int64_t sorted = args->sorted_length;
    const int64_t parts = args->job.selection.shared.most_parts;
    return (sorted == 0 ||
            queue_by_width(self, GR_SORT_LINES_KERNEL,
                           gr_ceil_div(outputs * sorted, most_sorted_keys(job)), 1, false, args)) &&
           (longest_line(job) <= sorted ||
            queue_by_width(self, GR_SEARCH_LINES_KERNEL, outputs, batches, job->segments, args)) &&
           (parts == 0 ||
            queue_by_width(self, GR_SEARCH_SHARED_LINES_KERNEL, parts, 1, true, args));
}

// A part is about one block's share of all the work, unless merging its cells would cost more.
static bool select_many(const gr_launcher *self, const gr_args *described) {
    const gr_job *job = self->slab;
    const int64_t fractions = job->result_axis.length;
    const int64_t batches = gr_ceil_div(fractions, GR_BATCH_FRACTIONS);
    const int64_t keys = longest_line(job) * gr_space_size(&job->kept) * batches;
    const int64_t part_length = gr_max(keys / ((int64_t)self->device->processors * GR_MANY_BLOCKS),
                                       GR_LONGEST_UNSPLIT_SELECTION / 2);
    const int64_t parts = longest_line(job) >= 2 * part_length ? keys / part_length : 0;
    const int64_t fraction_bytes = fractions > GR_MOST_FRACTIONS ? fractions * 8 : 0;
    gr_quantile_args args = {.job = *described, .sorted_length = (uint32_t)sorted_length(job)};
    if (parts == 0 && fraction_bytes == 0)
        return queue_many(self, batches, &args);

    const int64_t count_bytes = 2 * (int64_t)sizeof(gr_long_line_counts);
    const int64_t list_bytes = parts / 2 * (int64_t)sizeof(gr_shared_line) + 4 * parts;
    gr_scratch scratch;
    if (!gr_take_launch_scratch(self, count_bytes + fraction_bytes + list_bytes,
                                "the fractions, and their searches", &scratch))
        return false;
    double *uploaded = (double *)(scratch.memory + count_bytes);
    args.fractions = fraction_bytes > 0 ? uploaded : NULL;
    if (parts > 0) {
        gr_long_line_counts *counts = (gr_long_line_counts *)scratch.memory;
        args.finished_parts = (uint32_t *)(counts + 1);
        args.shared = (gr_shared_line *)(scratch.memory + count_bytes + fraction_bytes);
        args.job.selection.shared =
            (gr_long_lines){counts, NULL, (uint32_t *)(args.shared + parts / 2),
                            (uint32_t)part_length, (uint32_t)parts};
    }
    const bool ok = (fraction_bytes == 0 || upload_fractions(self, uploaded)) &&
                    (parts == 0 || gr_clear_launch_scratch(self, &scratch, count_bytes)) &&
                    queue_many(self, batches, &args);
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
           (size_t)gr_min(job->result_axis.length, GR_MOST_FRACTIONS) * sizeof(double));
    if (job->task == GR_COUNT_KEYS)
        return count_keys(self, &args);
    if (job->task == GR_SELECT && has_many_fractions(job))
        return select_many(self, &args);
    if (job->task == GR_SELECT)
        return (segments ? select_from_groups : select_whole_lines)(self, &args);
    gr_kernel kernel;
    return gr_load(self, GR_NARROW_SEARCHES_KERNEL, GR_TYPES, &kernel) &&
           gr_queue(self, &kernel, lines, 1, &args);
}
