// Chooses the walk that suits a slab's memory, and a grid that fills the GPU with it.
#include "host/launch_config.h"

#include "host/arguments.h"
#include "host/computed.h"
#include "host/gpu.h"
#include "host/packs.h"
#include "host/terms.h"
#include "host/tuning.h"
#include "plan/plan.h"
#include "plan/slabs.h"

enum { CACHE_LINE_BYTES = 128, SECTOR_BYTES = 32 };

static atomic_bool plans_as_large;

void gr_gpu_plan_as_large(bool as_large) {
    atomic_store(&plans_as_large, as_large);
}

bool gr_plans_as_large(void) {
    return atomic_load(&plans_as_large);
}

// A computed term counts as one lane of its machine, whatever its own type.
static int64_t element_bytes(const gr_job *slab) {
    return gr_program_of(slab) ? gr_lane_bytes(slab) : slab->operand[GR_VALUES].size;
}

// Returns the type that names the slab's kernels.
static gr_type kernel_type(const gr_job *slab) {
    if (gr_program_of(slab))
        return gr_fused_kernel_type(slab);
    return gr_kernel_type(slab);
}

// A small job is all latency, so it takes the row walk, which merges by shuffles where the column
// walk needs barriers.
static bool is_small_and_tall(const gr_job *slab) {
    int64_t outputs = gr_space_size(&slab->kept);
    int64_t length = gr_space_size(&slab->reduced);
    return length >= outputs && outputs * length * element_bytes(slab) <= GR_UNSPLIT_BYTES;
}

// Outputs of many short runs are read by one thread each, unless they are too few for that.
static bool has_few_outputs_of_runs(const gr_job *slab) {
    return slab->reduced.ndim > 1 && !gr_program_of(slab) && gr_walks_rows(slab) &&
           slab->reduced.dim[0].extent * element_bytes(slab) < GR_SHORTEST_SHARED_ROW_BYTES &&
           gr_space_size(&slab->kept) <= GR_FEW_OUTPUTS_OF_RUNS &&
           gr_space_size(&slab->reduced) <= GR_MOST_SMALL_ROWS && !gr_plans_as_large();
}

// Columns that the cache holds are all latency too. Tiles so narrow that they fill the GPU spare
// them the launches of a second stage.
bool gr_has_small_columns(const gr_job *slab) {
    const int64_t length = gr_space_size(&slab->reduced);
    return !gr_has_terms(slab) && !gr_walks_rows(slab) && length <= GR_MOST_SMALL_ROWS &&
           length * gr_space_size(&slab->kept) * element_bytes(slab) <= GR_SMALL_COLUMN_BYTES &&
           !gr_plans_as_large();
}

bool gr_shares_rows(const gr_job *slab) {
    const gr_space *reduced = &slab->reduced;
    const gr_dim *outputs = &slab->kept.dim[0];
    if (!gr_walks_rows(slab))
        return is_small_and_tall(slab);
    return outputs->extent == 1 ||
           reduced->dim[0].extent * element_bytes(slab) >= GR_SHORTEST_SHARED_ROW_BYTES ||
           (reduced->ndim > 1 && gr_dim_distance(&reduced->dim[1]) < gr_dim_distance(outputs));
}

static gr_kernel_id choose_walk(const gr_job *slab) {
    if (gr_program_of(slab))
        return gr_shares_rows(slab) ? GR_ROW_ELEMENTS_KERNEL : GR_COLUMN_ELEMENTS_KERNEL;
    if (has_few_outputs_of_runs(slab))
        return GR_ROW_ELEMENTS_KERNEL;
    if (gr_shares_rows(slab))
        return gr_can_load_packs(slab, &slab->reduced.dim[0], gr_row_pack(slab))
                   ? GR_ROW_PACKS_KERNEL
                   : GR_ROW_ELEMENTS_KERNEL;
    int64_t length = slab->reduced.dim[0].extent;
    if (slab->reduced.ndim == 1 && length > 0 &&
        (gr_walks_rows(slab) || length < GR_SHORTEST_SHARED_COLUMN))
        return GR_SHORT_KERNEL;
    if (gr_has_small_columns(slab))
        return GR_COLUMN_ELEMENTS_KERNEL;
    const gr_dim *run = &slab->kept.dim[0];
    int pack = gr_column_pack(slab);
    return gr_can_load_packs(slab, run, pack) && gr_starts_at_packs(slab, run, pack) &&
                   run->extent % pack == 0
               ? GR_COLUMN_PACKS_KERNEL
               : GR_COLUMN_ELEMENTS_KERNEL;
}

static bool is_row_walk(const gr_launch_config *config) {
    return config->walk == GR_ROW_PACKS_KERNEL || config->walk == GR_ROW_ELEMENTS_KERNEL;
}

// Enclosures from float32 arithmetic are too wide for a float64 result, and for a state.
bool gr_may_enclose_in_float32(const gr_device *device, const gr_job *slab, gr_type type) {
    const gr_recipe *recipe = &slab->recipe;
    return recipe->traits.encloses && gr_has_slow_float64(device) && slab->task == GR_REDUCE &&
           gr_is_real(type) && type != GR_FLOAT64 && recipe->result_type != GR_FLOAT64;
}

static gr_kernel_id choose_kernel(const gr_device *device, const gr_job *slab, gr_type type,
                                  gr_kernel_id walk) {
    if (gr_program_of(slab))
        return gr_lane_bytes(slab) == 4 ? GR_FUSED_32BIT_KERNEL : GR_FUSED_64BIT_KERNEL;
    const bool in_float32 = walk != GR_SHORT_KERNEL && walk != GR_ROW_ELEMENTS_KERNEL &&
                            gr_may_enclose_in_float32(device, slab, type);
    if (!in_float32 && walk == GR_ROW_PACKS_KERNEL && slab->task == GR_REDUCE &&
        slab->recipe.finalizer[0] == GR_NORM && gr_is_real(type) && gr_type_size(type) == 2 &&
        slab->recipe.result_type != GR_FLOAT64)
        return GR_ROW_PACKS_OF_NORM_KERNEL;
    return !in_float32                      ? walk
           : walk == GR_ROW_PACKS_KERNEL    ? GR_ROW_PACKS_IN_FLOAT32_KERNEL
           : walk == GR_COLUMN_PACKS_KERNEL ? GR_COLUMN_PACKS_IN_FLOAT32_KERNEL
                                            : GR_COLUMN_ELEMENTS_IN_FLOAT32_KERNEL;
}

// Totals merge in float64. Where that is slow, no more threads than this are worth sharing an
// output, unless the GPU would be idle.
int64_t gr_most_thrifty_threads(const gr_launch_config *config) {
    const gr_args *args = &config->args;
    const int64_t each =
        args->recipe.traits.squares ? GR_SQUARES_PER_SLOW_MERGE : GR_TERMS_PER_SLOW_MERGE;
    return config->merges_slowly ? gr_max(args->slab.reduced.size / each, 1) : GR_BLOCK;
}

// Returns how many threads `loads` of one output, or of one run, should be shared among.
static int64_t threads_for(const gr_launch_config *config, int64_t loads) {
    int64_t at_once = GR_BYTES_IN_FLIGHT / GR_PACK_BYTES;
    int64_t thrifty = gr_max(gr_ceil_div(loads, GR_ROW_LOADS_PER_THREAD),
                             gr_min(GR_ROW_LANES, loads / GR_LEAST_ROW_LOADS));
    thrifty = gr_min(thrifty, gr_most_thrifty_threads(config));
    int64_t filling =
        (int64_t)config->kernel.resident_blocks * GR_BLOCK / config->args.slab.kept.size;
    int64_t threads = gr_max(thrifty, gr_min(filling, gr_ceil_div(loads, at_once)));
    return gr_power_of_two_at_least(gr_min(threads, GR_BLOCK));
}

// The same for a fused walk, whose threads take whole batches of terms.
static int64_t threads_for_terms(const gr_launch_config *config, int64_t bytes) {
    const int64_t batches = gr_ceil_div(bytes, GR_BATCH_BYTES);
    const int64_t filling =
        (int64_t)config->kernel.resident_blocks * GR_BLOCK / config->args.slab.kept.size;
    const int64_t threads =
        gr_max(gr_min(gr_ceil_div(bytes, GR_FUSED_ROW_BYTES), gr_most_thrifty_threads(config)),
               gr_min(batches, gr_max(filling, GR_FUSED_ROW_LANES >> config->merges_slowly)));
    return gr_power_of_two_at_least(gr_min(threads, GR_BLOCK));
}

static int64_t configure_rows_of_terms(const gr_job *slab, gr_launch_config *config) {
    gr_grid *grid = &config->args.grid;
    grid->threads_per_output = grid->turns =
        (uint32_t)threads_for_terms(config, config->args.slab.reduced.size * element_bytes(slab));
    grid->lanes = gr_divisor_of(grid->turns);
    grid->tile_outputs = GR_BLOCK / grid->turns;
    return grid->turns;
}

// Returns the elements that the threads of one output read side by side.
static int64_t configure_rows(const gr_job *slab, gr_launch_config *config) {
    if (config->kernel.is_fused)
        return configure_rows_of_terms(slab, config);
    gr_args *args = &config->args;
    int pack = config->walk == GR_ROW_PACKS_KERNEL ? gr_row_pack(slab) : 1;
    args->grid.threads_per_output =
        (uint32_t)threads_for(config, gr_ceil_div(args->slab.reduced.size, pack));
    args->grid.lanes =
        gr_divisor_of(threads_for(config, gr_ceil_div(args->slab.run_length.value, pack)));
    args->grid.turns = args->grid.lanes.value;
    args->grid.tile_outputs = GR_BLOCK / args->grid.threads_per_output;
    return (int64_t)args->grid.threads_per_output * pack * (GR_BYTES_IN_FLIGHT / GR_PACK_BYTES);
}

// Tiles are equal, and of an even number of lanes so that they part between 32-byte sectors.
static int64_t lanes_of_tile(int64_t across, int64_t tiles) {
    return gr_ceil_div(across, 2 * tiles) * 2;
}

static int64_t lanes_of_small_tile(const gr_job *slab, const gr_launch_config *config) {
    const int64_t length = config->args.slab.reduced.size;
    const int64_t filling = config->args.slab.kept.size / config->kernel.resident_blocks;
    // A tile is as wide as a sector, unless each thread would then wait for too many loads.
    const int64_t sector = gr_min(SECTOR_BYTES / element_bytes(slab),
                                  (int64_t)GR_BLOCK * GR_MOST_SMALL_LOADS / gr_max(length, 1));
    const int64_t thrifty = (int64_t)GR_BLOCK * GR_FEWEST_SMALL_LOADS / gr_max(length, 1);
    return gr_power_of_two_at_least(gr_min(gr_max(gr_max(filling, sector), thrifty), GR_BLOCK));
}

void gr_share_columns(const gr_job *slab, gr_launch_config *config, int columns, int64_t size) {
    gr_args *args = &config->args;
    int64_t across = gr_ceil_div(args->slab.kept.size, columns);
    int64_t fewest_lanes = gr_min(GR_COLUMN_TILE_BYTES / (columns * size), GR_BLOCK / 2);
    int64_t lanes = across;
    if (gr_has_small_columns(slab)) {
        lanes = lanes_of_small_tile(slab, config);
    } else if (across > gr_min(2 * fewest_lanes, GR_BLOCK / 2)) {
        int64_t layers = gr_power_of_two_at_least(gr_min(
            args->slab.reduced.size / GR_COLUMN_LOADS_PER_THREAD, gr_most_thrifty_threads(config)));
        int64_t tiles = gr_ceil_div(across, GR_BLOCK / gr_min(layers, GR_BLOCK / fewest_lanes));
        lanes = lanes_of_tile(across, tiles);
        // One lane too many can cost a layer, and a third of the threads.
        if (GR_BLOCK / lanes * lanes * 100 / GR_BLOCK < GR_BUSY_THREADS_PERCENT)
            lanes = lanes_of_tile(across, tiles + 1);
    }
    args->grid.lanes = gr_divisor_of(lanes);
    args->grid.threads_per_output =
        (uint32_t)gr_max(1, gr_min(GR_BLOCK / lanes, args->slab.reduced.size));
    args->grid.turns = args->grid.threads_per_output;
    args->grid.tile_outputs = (uint32_t)(lanes * columns);
}

// Returns the rows that a block reads side by side.
static int64_t configure_columns(const gr_job *slab, gr_launch_config *config) {
    const int columns = config->walk == GR_COLUMN_PACKS_KERNEL ? gr_column_pack(slab) : 1;
    gr_share_columns(slab, config, columns, element_bytes(slab));
    return config->args.grid.threads_per_output;
}

// A block takes as many outputs as fill its threads' bytes in flight, if there are enough.
static void configure_short(const gr_job *slab, gr_launch_config *config) {
    gr_args *args = &config->args;
    int64_t bytes = (int64_t)args->slab.reduced.size * element_bytes(slab);
    int64_t filling = args->slab.kept.size / ((int64_t)config->kernel.resident_blocks * GR_BLOCK);
    int64_t each =
        gr_min(gr_min(gr_ceil_div(GR_BYTES_IN_FLIGHT, bytes), GR_THREAD_OUTPUTS), filling);
    args->short_walk.ends_quickly = each >= GR_QUICK_OUTPUTS && args->ending == GR_TO_RESULTS &&
                                    !args->slab.masked && gr_result_count(&slab->recipe) == 1 &&
                                    slab->recipe.result_type == slab->recipe.x_type &&
                                    !slab->recipe.force_exact && !slab->recipe.has_initial;
    args->grid.tile_outputs =
        (uint32_t)(GR_BLOCK *
                   (each >= GR_QUICK_OUTPUTS ? each - each % GR_QUICK_OUTPUTS : gr_max(each, 1)));
    args->short_walk.prefetches = (uint32_t)(args->grid.tile_outputs * bytes / GR_PREFETCHED_BYTES);
    args->short_walk.prefetch_spacing = (uint32_t)(((int64_t)GR_PREFETCHED_BYTES << 16) / bytes);
    config->tiles = gr_ceil_div(args->slab.kept.size, args->grid.tile_outputs);
}

// Tiles that part within a cache line fetch it once only while their blocks keep in step. And
// blocks that start many runs, or that interpret a program, end far apart.
static bool blocks_drift(const gr_job *slab, const gr_launch_config *config) {
    if (config->kernel.is_fused)
        return true;
    if (is_row_walk(config))
        return slab->reduced.ndim > 1;
    const gr_operand *x = &slab->operand[GR_VALUES];
    uint64_t edges = gr_phase_differences(slab, &slab->kept.dim[0], GR_VALUES, -1) |
                     config->args.grid.tile_outputs;
    return config->tiles > 1 && edges * (uint64_t)x->size % CACHE_LINE_BYTES != 0;
}

static int64_t fewest_waves(const gr_job *slab, const gr_launch_config *config,
                            int64_t tile_bytes) {
    // A block that cannot add its sums to a state exactly takes the exact pass alone, so each block
    // is given little to read.
    if (slab->task == GR_ADD_TO_STATES && slab->recipe.traits.encloses)
        return GR_ENOUGH_WAVES;
    int64_t wave_bytes = (int64_t)config->kernel.resident_blocks * GR_DRIFTING_BLOCK_BYTES;
    return blocks_drift(slab, config)
               ? gr_max(gr_min(config->tiles * tile_bytes / wave_bytes, GR_DRIFTING_WAVES), 1)
               : 1;
}

int64_t gr_choose_splits(const gr_job *slab, const gr_launch_config *config, int64_t size) {
    const gr_args *args = &config->args;
    int64_t output_bytes = (int64_t)args->slab.reduced.size * size;
    int64_t tile_bytes = output_bytes * gr_min(args->grid.tile_outputs, args->slab.kept.size);
    int64_t total_bytes = gr_total_bytes(slab->recipe.traits);
    int64_t wave = config->kernel.resident_blocks;
    if (tile_bytes <= GR_UNSPLIT_BYTES ||
        (config->walk == GR_COLUMN_ELEMENTS_KERNEL && gr_has_small_columns(slab)) ||
        config->tiles >= GR_ENOUGH_WAVES * wave ||
        (int64_t)args->slab.kept.size * gr_state_bytes(&slab->recipe) > GR_STATE_BUDGET)
        return 1;
    const int batch_bytes = config->kernel.is_fused ? GR_BATCH_BYTES : GR_BYTES_IN_FLIGHT;
    int64_t most = gr_min(tile_bytes / ((int64_t)GR_BLOCK * batch_bytes),
                          output_bytes / (GR_SPLIT_OUTPUT_TOTALS * total_bytes));
    most = gr_min(most, GR_STATE_BUDGET / (args->slab.kept.size * total_bytes));
    int64_t waves = fewest_waves(slab, config, tile_bytes);
    while (waves < GR_ENOUGH_WAVES && waves * wave / config->tiles * config->tiles * 100 <
                                          waves * wave * GR_FULL_WAVES_PERCENT)
        waves++;
    return gr_min(waves * wave / config->tiles, most);
}

bool gr_configure_walk(gr_device *device, const gr_job *slab, gr_launch_config *config,
                       gr_error *error) {
    config->walk = choose_walk(slab);
    gr_type type = kernel_type(slab);
    config->merges_slowly = slab->recipe.traits.encloses && gr_has_slow_float64(device);
    if (!gr_load_kernel(device, choose_kernel(device, slab, type, config->walk), type, slab,
                        &config->kernel, error))
        return false;

    gr_args *args = &config->args;
    gr_describe_slab(device, slab, args);
    if (type == GR_TYPES)
        gr_raise_keys(args);
    if (config->walk == GR_SHORT_KERNEL) {
        configure_short(slab, config);
        return true;
    }
    const bool rows = args->grid.along_rows = is_row_walk(config);
    for (int input = GR_FIRST_INPUT; input < slab->operands; input++)
        args->slab.operand[input].repeats =
            (rows ? &slab->reduced : &slab->kept)->dim[0].stride[input] == 0;
    int64_t sweep = (rows ? configure_rows : configure_columns)(slab, config);
    if (config->kernel.is_fused)
        sweep *= GR_BATCH_BYTES / element_bytes(slab);
    config->tiles = gr_ceil_div(args->slab.kept.size, args->grid.tile_outputs);
    gr_split_outputs(args, gr_choose_splits(slab, config, element_bytes(slab)), sweep);
    return true;
}

// Sums can be added to a state by any number of blocks at once.
bool gr_needs_second_stage(const gr_launch_config *config) {
    const gr_args *args = &config->args;
    return args->grid.splits > 1 &&
           (args->ending == GR_TO_RESULTS || args->recipe.traits.sums == 0);
}

void gr_interleave_splits(gr_launch_config *config) {
    gr_args *args = &config->args;
    const bool reads_in_bulk = config->kernel.is_fused || config->walk == GR_ROW_PACKS_KERNEL ||
                               config->walk == GR_COLUMN_PACKS_KERNEL;
    const bool is_one_stream = reads_in_bulk && (is_row_walk(config) || config->tiles == 1);
    if (!is_one_stream || args->slab.reduced.ndim > 1)
        return;
    args->grid.split_step = 0;
    args->grid.split_length = args->slab.reduced.size;
    args->grid.split_turns = args->grid.turns;
    args->grid.turns *= args->grid.splits;
}

bool gr_skips_first_pass(const gr_job *slab) {
    const gr_recipe *recipe = &slab->recipe;
    return slab->task == GR_ADD_TO_STATES && gr_is_native_real(recipe->x_type) &&
           recipe->traits.squares && !gr_program_of(slab);
}

bool gr_configure_exact_pass(gr_device *device, const gr_job *slab, gr_launch_config *config,
                             gr_error *error) {
    config->walk = GR_ADD_EXACTLY_KERNEL;
    if (!gr_load_kernel(device, config->walk, GR_TYPES, slab, &config->kernel, error))
        return false;
    gr_args *args = &config->args;
    gr_describe_slab(device, slab, args);
    args->grid.tile_outputs = args->exact.together;
    config->tiles = gr_ceil_div(args->slab.kept.size, args->grid.tile_outputs);
    gr_split_outputs(args, gr_choose_splits(slab, config, element_bytes(slab)), GR_BLOCK);
    return true;
}
