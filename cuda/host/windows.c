// Launches the kernels of rolling windows (device/windows/): those of the middles if the windows
// are long, the first pass, and the exact pass, which mostly finds nothing to do.
#include "host/arguments.h"
#include "host/tasks.h"
#include "plan/plan.h"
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

// A tile is as long as the window, or one less. It has an odd length, as a thread's run has.
static void plan_spans(const gr_launcher *self, int64_t most_items, gr_window_args *args) {
    const gr_job *job = self->slab;
    const int64_t results = job->result_axis.length;
    const int64_t lines = gr_space_size(&job->kept);
    const int64_t most_threads = GR_BLOCK / fewest_lines(job);
    const int64_t odd = job->window.length == 2 ? 2 : (job->window.length - 1) | 1;
    const int64_t tile = gr_min(odd, most_threads * most_items);
    args->tiles = gr_tiles_of(job->window, job->reduced.dim[0].extent, results, tile);
    args->crew_bits = bits_for(gr_ceil_div(tile, most_items), GR_BLOCK);
    args->items = (int32_t)gr_ceil_div(tile, 1 << args->crew_bits) | (args->crew_bits > 0);
    const int64_t rounds = most_items / args->items;
    const int64_t useful = gr_ceil_div(args->tiles.count, rounds) << args->crew_bits;
    const int64_t widest = gr_min(gr_power_of_two_at_least(job->kept.dim[0].extent), GR_WARP);
    const int64_t threads = args->along_rows ? GR_BLOCK : GR_BLOCK / widest;
    args->line_bits = (uint32_t)gr_max(bits_for(useful, threads), args->crew_bits);
    const int64_t crews = 1 << (args->line_bits - args->crew_bits);
    args->rounds = (int32_t)gr_min(rounds, gr_ceil_div(args->tiles.count, crews));
    args->span = (int32_t)(crews * args->rounds * tile);
    args->halo = (int32_t)gr_min(job->window.length - 1, args->span);
    args->pitch = (int32_t)(args->halo + (most_items << args->line_bits)) | 1;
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

// Blocks run in order, so the one that will take a block's place is a whole wave later.
static int64_t distance_ahead(const gr_job *job, const gr_window_args *args, int64_t wave) {
    const char *setting = getenv("AHEAD");
    wave = wave * (setting ? atoi(setting) : 2) / 2;
    if (args->spans.value == 1)
        return wave * (GR_BLOCK >> args->line_bits) * job->kept.dim[0].stride[GR_VALUES];
    return gr_ceil_div(wave, args->band_strips.value) * args->span *
           job->reduced.dim[0].stride[GR_VALUES];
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
    args->middle_bits = bits_for(gr_ceil_div(tiles->between, 4), GR_BLOCK);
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
    plan_spans(self, type == GR_FLOAT32 ? GR_NARROW_WINDOW_ITEMS : GR_WIDE_WINDOW_ITEMS, &args);
    args.ahead = distance_ahead(job, &args, first_pass.resident_blocks);
    args.quick_ddof = gr_ddof_for_exact_degrees(job->recipe.ddof, job->window.length);
    args.full =
        gr_window_divisor_of(job->recipe.traits.squares, args.tiles.window, args.quick_ddof);
    const int steps = 2 * (args.items + (int)args.crew_bits) + 3;
    args.of_doubles = gr_precision_of_doubles(steps);
    args.of_pairs = gr_precision_of_pairs(steps);
    const int64_t exact_blocks = sums ? plan_exact_pass(job, &exact_pass, &args) : 0;

    const int64_t totals = args.lines.value * gr_totals_of_line(&args.tiles);
    const int64_t flag_bytes = gr_ceil_div(args.exact.units, 256) * 256;
    const int64_t state_bytes = exact_blocks * GR_BLOCK * gr_state_bytes(&job->recipe);
    const int64_t bytes = flag_bytes + state_bytes + 2 * totals * (int64_t)sizeof(gr_window_total);
    if (bytes == 0)
        return gr_queue(self, &first_pass, blocks_of(&args), 1, &args);
    gr_scratch scratch;
    if (!gr_take_launch_scratch(self, bytes, "the totals of tiles and the exact pass", &scratch))
        return false;
    if (!job->report) {
        args.exact.is_needed = (uint8_t *)scratch.memory;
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
