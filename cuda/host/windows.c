// Launches the kernels of rolling windows (device/windows/): those of the middles if the windows
// are long, the first pass, and the exact pass, which mostly finds nothing to do.
#include "host/arguments.h"
#include "host/tasks.h"
#include "plan/plan.h"
#include "plan/window_tiles.h"
#include "window_args.h"

enum {
    SECTOR_BYTES = 32,
    // Rounding a narrow mean twice is harmless only below this count (reducers/real_sum.h).
    LONGEST_NARROW_WINDOW = 1 << 28,
    EXACT_UNITS = 4096, // so that one unproved window costs a small part of the job
    SHORTEST_EXACT_RUN = 16,
};

static uint32_t bits_for(int64_t count, int64_t most) {
    return (uint32_t)__builtin_ctzll(gr_min(gr_power_of_two_at_least(count), most));
}

static gr_type staged_type(const gr_job *job) {
    const gr_recipe *recipe = &job->recipe;
    return gr_is_real(recipe->x_type) && recipe->x_type != GR_FLOAT64 &&
                   recipe->result_type != GR_FLOAT64 && job->window.length < LONGEST_NARROW_WINDOW
               ? GR_FLOAT32
               : GR_FLOAT64;
}

// Down columns, a block or a team reads at least a sector of each row.
static int64_t fewest_lines(const gr_job *job) {
    const int64_t columns = SECTOR_BYTES / gr_max(job->operand[GR_VALUES].size, 2);
    return gr_walks_rows(job) ? 1
                              : gr_power_of_two_at_least(gr_min(columns, job->kept.dim[0].extent));
}

// A second sweep takes shared memory from other blocks, so it is only for spans of which one sweep
// would stage more that leaves than enters.
static void plan_sweeps(const gr_launcher *self, gr_type type, gr_window_args *args) {
    const gr_device *device = self->device;
    const int64_t cells = type == GR_FLOAT32 ? GR_NARROW_WINDOW_CELLS : GR_WIDE_WINDOW_CELLS;
    const int64_t half =
        gr_min(device->most_shared_bytes, device->processor_shared_bytes / 2 - 4096);
    const int64_t room = gr_max(
        gr_min(half / GR_BLOCK / gr_type_size(type) - GR_WINDOW_CELLS_AT_ONCE, 2 * cells), cells);
    const int64_t threads = 1 << args->line_bits;
    const int64_t items = args->items;
    const int64_t behind = gr_ceil_div(args->reach, threads);
    const bool has_gap = args->reach < args->tiles.window;
    const int64_t fitting = has_gap              ? gr_min(room / 2, cells)
                            : 2 * behind > cells ? room - behind
                                                 : cells - behind;
    args->rounds =
        (int32_t)gr_min(fitting / items, gr_ceil_div(args->tiles.results, items * threads));
    const int64_t entering = args->rounds * items;
    const int64_t loads = entering + (has_gap ? entering : behind);
    args->span = (int32_t)(entering * threads);
    args->halo = has_gap ? args->span : args->reach;
    args->loads[0] = (int32_t)(has_gap ? entering : gr_min(loads, cells));
    args->loads[1] = (int32_t)(loads - args->loads[0]);
    args->pitch = (int32_t)((loads + GR_WINDOW_CELLS_AT_ONCE - 1) * threads) | 1;
}

// A tile has a whole run for each thread of a crew. Its middle is staged too, if there is room.
static void plan_spans(const gr_launcher *self, gr_type type, gr_window_args *args) {
    const gr_job *job = self->slab;
    const int64_t window = job->window.length;
    const int64_t results = job->result_axis.length;
    const int64_t lines = gr_space_size(&job->kept);
    const int64_t cells = type == GR_FLOAT32 ? GR_NARROW_WINDOW_CELLS : GR_WIDE_WINDOW_CELLS;
    const int64_t most = type == GR_FLOAT32 ? GR_NARROW_WINDOW_ITEMS : GR_WIDE_WINDOW_ITEMS;
    const int64_t items = window >= most                  ? most
                          : window >= GR_FEW_WINDOW_ITEMS ? GR_FEW_WINDOW_ITEMS
                                                          : 1;
    const int64_t most_threads = GR_BLOCK / fewest_lines(job);
    args->items = (int32_t)items;
    args->crew_bits = items == most ? bits_for(window / items / 2 + 1, most_threads) : 0;
    const int64_t tile = items << args->crew_bits;
    const int64_t reach = window <= (cells - items) * most_threads ? window : tile;
    args->reach = (int32_t)reach;
    args->tiles = gr_tiles_of(job->window, job->reduced.dim[0].extent, results, tile,
                              window - reach, args->along_rows ? 0 : lines);

    // More threads for each line read less twice, and fewer read wider rows down columns.
    const int64_t widest = gr_min(gr_power_of_two_at_least(job->kept.dim[0].extent), GR_WARP);
    const int64_t wanted =
        args->along_rows ? GR_BLOCK : gr_max(GR_BLOCK / widest, 4 * window / cells);
    const int64_t useful = gr_max(gr_ceil_div(reach + results, cells - items),
                                  args->along_rows ? gr_min(results / 4, 4) : 1);
    const int64_t needed = gr_max(gr_ceil_div(reach, cells - items), 1 << args->crew_bits);
    args->line_bits = bits_for(gr_max(gr_min(wanted, useful), needed), most_threads);
    plan_sweeps(self, type, args);
    args->spans = gr_divisor_of(gr_ceil_div(results, args->span));

    // A band is so narrow that what leaves a window is still in the cache from when it entered.
    const int64_t block_lines = GR_BLOCK >> args->line_bits;
    const int64_t strips = gr_ceil_div(lines, block_lines);
    const int64_t strip_bytes = block_lines * job->window.length *
                                (job->operand[GR_VALUES].size + job->operand[GR_OUT].size);
    const int64_t most_strips = (int64_t)gr_useful_cache_bytes(self->device) / 2 / strip_bytes;
    const int64_t bands = gr_ceil_div(strips, args->along_rows ? 1 : gr_max(most_strips, 1));
    args->band_strips = gr_divisor_of(gr_ceil_div(strips, bands));
}

static int64_t blocks_of(const gr_window_args *args) {
    const int64_t band_lines = (int64_t)args->band_strips.value * (GR_BLOCK >> args->line_bits);
    return gr_ceil_div(args->lines.value, band_lines) * args->band_strips.value * args->spans.value;
}

// Returns the blocks of the exact pass. A unit is as long as a window, which it must read to begin,
// unless that would leave blocks idle.
static int64_t plan_exact_pass(const gr_job *job, const gr_kernel *kernel, gr_window_args *args) {
    const int64_t results = args->tiles.results;
    const int64_t elements = results * args->lines.value;
    const int64_t blocks =
        gr_min(kernel->resident_blocks, GR_STATE_BUDGET / GR_BLOCK / gr_state_bytes(&job->recipe));
    args->exact.crew_bits =
        bits_for(gr_ceil_div(gr_max(results, args->tiles.window), SHORTEST_EXACT_RUN), GR_BLOCK);
    const int64_t crew = 1 << args->exact.crew_bits;
    const int64_t wanted = gr_max(gr_max(elements / EXACT_UNITS, crew * SHORTEST_EXACT_RUN),
                                  gr_min(args->tiles.window, elements / blocks));
    args->exact.length = (uint32_t)(gr_ceil_div(gr_min(wanted, results), crew) * crew);
    args->exact.cuts = (uint32_t)gr_ceil_div(results, args->exact.length);
    args->exact.units =
        (uint32_t)gr_ceil_div(args->lines.value, GR_BLOCK / crew) * args->exact.cuts;
    return gr_min(blocks, args->exact.units);
}

static bool make_middles(const gr_launcher *self, gr_window_args own) {
    gr_window_args *args = &own;
    const gr_window_tiles *tiles = &args->tiles;
    const int64_t lines = args->lines.value;
    args->total_bits = bits_for(GR_WARP / fewest_lines(self->slab), GR_WARP);
    // A crew's threads do more merges than one would alone, so there are only enough to fill the
    // GPU.
    const int64_t each =
        gr_ceil_div(lines * tiles->count, (int64_t)self->device->processors * GR_BLOCK);
    args->middle_bits = bits_for(gr_ceil_div(tiles->between, each), GR_BLOCK);
    args->of_pairs = gr_precision_of_pairs((tiles->length >> args->total_bits) + 7);
    const int64_t threads = lines * gr_totals_of_line(tiles) << args->total_bits;
    gr_kernel kernel;
    if (!gr_load(self, GR_TILE_TOTALS_KERNEL, staged_type(self->slab), &kernel) ||
        !gr_queue(self, &kernel, gr_ceil_div(threads, GR_BLOCK), 1, args))
        return false;
    if (tiles->between == 0)
        return true;
    const int64_t stretches = lines * gr_ceil_div(tiles->count, tiles->between);
    return gr_load(self, GR_MIDDLES_KERNEL, GR_TYPES, &kernel) &&
           gr_queue(self, &kernel, gr_ceil_div(stretches << args->middle_bits, GR_BLOCK), 1, args);
}

bool gr_launch_windows(const gr_launcher *self) {
    const gr_job *job = self->slab;
    const gr_type type = staged_type(job);
    const bool sums = job->recipe.traits.sums > 0;
    gr_kernel first_pass;
    gr_kernel exact_pass;
    if (!gr_load(self, GR_WINDOWS_KERNEL, type, &first_pass) ||
        (sums && !gr_load(self, GR_EXACT_WINDOWS_KERNEL, GR_TYPES, &exact_pass)))
        return false;
    gr_window_args args = {.step = job->result_axis.step,
                           .along_rows = gr_walks_rows(job),
                           .lines = gr_divisor_of(gr_space_size(&job->kept))};
    gr_describe_slab(self->device, job, &args.reduction);
    plan_spans(self, type, &args);
    first_pass.shared_bytes = (GR_BLOCK >> args.line_bits) * args.pitch * gr_type_size(type);
    args.needs_all = job->window.min_count == job->window.length;
    args.quick_ddof = gr_ddof_for_exact_degrees(job->recipe.ddof, job->window.length);
    args.full =
        gr_window_divisor_of(job->recipe.traits.squares, args.tiles.window, args.quick_ddof);
    const int steps = (args.reach >> args.crew_bits) + args.items + 2 * (int)args.crew_bits + 4;
    args.of_doubles = gr_precision_of_doubles(steps);
    args.of_pairs = gr_precision_of_pairs(steps);
    const int64_t exact_blocks = sums ? plan_exact_pass(job, &exact_pass, &args) : 0;

    const int64_t totals = args.lines.value * gr_totals_of_line(&args.tiles);
    const int64_t flag_bytes = args.exact.units * (int64_t)sizeof(gr_marked_range);
    const int64_t state_bytes = exact_blocks * GR_BLOCK * gr_state_bytes(&job->recipe);
    const int64_t bytes = flag_bytes + state_bytes + 2 * totals * (int64_t)sizeof(gr_window_total);
    if (bytes == 0)
        return gr_queue(self, &first_pass, blocks_of(&args), 1, &args);
    gr_scratch scratch;
    if (!gr_take_launch_scratch(self, bytes, "the totals of tiles and the exact pass", &scratch))
        return false;
    if (!job->report) {
        args.exact.marked = (gr_marked_range *)scratch.memory;
        args.exact.states = (int64_t *)(scratch.memory + flag_bytes);
    }
    if (!job->report && totals > 0) {
        args.tiles.totals = (gr_window_total *)(scratch.memory + flag_bytes + state_bytes);
        args.tiles.middles = args.tiles.totals + totals;
    }
    const bool ok = (!sums || gr_clear_launch_scratch(self, &scratch, flag_bytes)) &&
                    (totals == 0 || make_middles(self, args)) &&
                    gr_queue(self, &first_pass, blocks_of(&args), 1, &args) &&
                    (!sums || gr_queue(self, &exact_pass, exact_blocks, 1, &args));
    gr_return_launch_scratch(self, &scratch);
    return ok;
}
