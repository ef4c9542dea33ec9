// Cuts the lines of a scan into tiles. A line that fits one takes a single launch and no scratch.
#include "host/arguments.h"
#include "host/tasks.h"
#include "host/tuning.h"
#include "plan/plan.h"
#include "scan_args.h"

// Each stretch of the exact pass adds up the states of all before it, so they must be few.
enum { MOST_STRETCHES = 4096 };

// Returns the type that names the kernel.
static gr_type scan_type(const gr_recipe *recipe) {
    return gr_is_real(recipe->x_type) && recipe->x_type == recipe->result_type ? recipe->x_type
                                                                               : GR_TYPES;
}

// Whether the lines of a tile are one range of memory, of elements that fill their words.
static bool is_dense(const gr_job *job, int operand, int64_t step, int word, bool has_one_line) {
    return job->operand[operand].size == word && step == word &&
           (has_one_line || (job->kept.ndim == 1 && job->kept.dim[0].stride[operand] ==
                                                        job->reduced.dim[0].extent * word));
}

// Whether each element lies as far into its pack as its prefix does.
static bool is_in_phase(const gr_job *job) {
    uintptr_t apart =
        (uintptr_t)job->operand[GR_VALUES].data - (uintptr_t)job->operand[GR_OUT].data;
    for (const gr_dim *dim = job->kept.dim; dim < job->kept.dim + job->kept.ndim; dim++)
        apart |= (uintptr_t)(dim->stride[GR_VALUES] - dim->stride[GR_OUT]);
    return apart % GR_PACK_BYTES == 0;
}

// Gives each line of a tile the same number of whole runs, a power of two up to `most`.
static void give_whole_runs(const gr_job *job, int word, int64_t most, gr_scan_args *args) {
    const int64_t run = GR_RUN_BYTES / word;
    const int64_t fewest = args->carry_ins ? GR_BLOCK / GR_MOST_CARRIED_LINES : 1;
    const int64_t runs = gr_min(
        gr_power_of_two_at_least(gr_max(gr_ceil_div(job->reduced.dim[0].extent, run), fewest)),
        most);
    args->tile_lines = (uint32_t)(GR_BLOCK / runs);
    args->part_length = (uint32_t)(runs * run);
    args->pitch = gr_divisor_of(args->part_length);
}

static void cut_rows(const gr_job *job, int word, gr_scan_args *args) {
    const int64_t length = job->reduced.dim[0].extent;
    const int64_t whole = GR_SCAN_TILE_BYTES / word;
    // A tile that starts within a pack has less room.
    const bool is_aligned = (uintptr_t)job->operand[GR_OUT].data % GR_PACK_BYTES == 0 &&
                            job->kept.ndim == 1 && length * word % GR_PACK_BYTES == 0 &&
                            job->kept.dim[0].stride[GR_OUT] % GR_PACK_BYTES == 0;
    const int64_t room = whole - (is_aligned ? 0 : GR_PACK_BYTES / word);
    if (length > room || args->carry_ins) {
        give_whole_runs(job, word, GR_BLOCK, args);
        if (args->tile_lines > 1)
            return;
        args->part_length = (uint32_t)room;
    } else {
        args->tile_lines = (uint32_t)(room / length);
        args->part_length = (uint32_t)length;
        args->pitch = gr_divisor_of(length);
    }
    const bool has_one_line = args->tile_lines == 1 || gr_space_size(&job->kept) == 1;
    args->stores_packs = is_dense(job, GR_OUT, args->step, word, has_one_line);
    args->loads_packs =
        args->stores_packs && !gr_has_masks(job) && is_in_phase(job) &&
        is_dense(job, GR_VALUES, job->reduced.dim[0].stride[GR_VALUES], word, has_one_line);
}

// Returns the number of blocks.
static int64_t cut_into_tiles(const gr_job *job, int word, gr_scan_args *args) {
    const int64_t length = job->reduced.dim[0].extent;
    const int64_t lines = gr_space_size(&job->kept);
    const bool along_rows = gr_walks_rows(job);
    if (length <= GR_LONGEST_SHORT_SCAN && (!along_rows || args->carry_ins)) {
        args->walk = GR_SHORT_LINES;
        args->part_length = (uint32_t)length;
        args->tile_lines =
            GR_BLOCK * (length * word <= GR_PACK_BYTES ? gr_lines_side_by_side(word) : 1);
    } else if (along_rows) {
        args->walk = GR_ALONG_ROWS;
        cut_rows(job, word, args);
    } else {
        args->walk = GR_DOWN_COLUMNS;
        give_whole_runs(job, word,
                        GR_BLOCK / gr_min(gr_power_of_two_at_least(lines), GR_MOST_CARRIED_LINES),
                        args);
    }
    const int64_t across = gr_ceil_div(lines, args->tile_lines);
    args->parts = (uint32_t)gr_ceil_div(length, args->part_length);
    args->inner = gr_divisor_of(args->walk == GR_ALONG_ROWS ? args->parts : across);
    return across * args->parts;
}

static bool scan_in_parts(const gr_launcher *self, const gr_kernel *kernel, int64_t tiles,
                          gr_scan_args *args) {
    const int64_t lines = args->job.slab.kept.size;
    args->stretch_parts = (uint32_t)gr_ceil_div(args->parts, gr_max(MOST_STRETCHES / lines, 1));
    args->stretches = (uint32_t)gr_ceil_div(args->parts, args->stretch_parts);
    const int64_t stretches = lines * args->stretches;
    const int64_t branches = gr_min(GR_BLOCK / args->tile_lines, GR_WARP);
    int64_t nodes = 0;
    for (int64_t level = args->parts; level > 0; level /= branches)
        nodes += level;
    const int64_t tree_words = nodes * lines * GR_PUBLISHED_WORDS;
    const int64_t cleared = (int64_t)sizeof(gr_scan_counts) +
                            (tree_words + gr_ceil_div(stretches, 2)) * (int64_t)sizeof(uint64_t);
    const int64_t state_bytes =
        args->stretches > 1 ? stretches * gr_state_bytes(&self->slab->recipe) : 0;
    if (args->walk == GR_ALONG_ROWS)
        args->ahead = (uint32_t)self->device->processors / 2;
    args->late_nodes = GR_LATE_SCAN_NODES / args->tile_lines;
    gr_kernel exact;
    gr_scratch scratch;
    if (!gr_load(self, GR_EXACT_SCAN_KERNEL, GR_TYPES, &exact) ||
        !gr_take_launch_scratch(self, cleared + state_bytes, "the sums of the parts of each line",
                                &scratch))
        return false;
    args->counts = (gr_scan_counts *)scratch.memory;
    args->published = (uint64_t *)(args->counts + 1);
    args->marks = (uint32_t *)(args->published + tree_words);
    args->states = (int64_t *)(scratch.memory + cleared);
    const int64_t exact_blocks =
        gr_min(gr_ceil_div(stretches, GR_BLOCK / GR_WARP), exact.resident_blocks);
    const bool ok = gr_clear_launch_scratch(self, &scratch, cleared) &&
                    gr_queue(self, kernel, tiles, 1, args) &&
                    gr_queue(self, &exact, exact_blocks, 1, args);
    gr_return_launch_scratch(self, &scratch);
    return ok;
}

bool gr_launch_scan(const gr_launcher *self) {
    const gr_job *job = self->slab;
    const gr_type type = scan_type(&job->recipe);
    gr_kernel kernel;
    if (!gr_load(self,
                 gr_is_real(job->recipe.result_type) ? GR_REAL_SCAN_KERNEL : GR_INTEGER_SCAN_KERNEL,
                 type, &kernel))
        return false;
    GR_ASSERT(job->scan.parts.count == 1);
    gr_scan_args args = {.carry_ins = job->scan.parts.carry_ins, .step = job->result_axis.step};
    gr_describe_slab(self->device, job, &args.job);
    const int64_t tiles = cut_into_tiles(job, type == GR_TYPES ? 8 : gr_type_size(type), &args);
    kernel.shared_bytes = args.walk == GR_SHORT_LINES ? 0 : GR_SCAN_TILE_BYTES;
    return args.parts > 1 ? scan_in_parts(self, &kernel, tiles, &args)
                          : gr_queue(self, &kernel, tiles, 1, &args);
}
