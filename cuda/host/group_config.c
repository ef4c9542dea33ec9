// Chooses the kernel and the grid that add a slab to a table of groups.
#include "host/arguments.h"
#include "host/launch_config.h"
#include "plan/plan.h"

enum {
    // Lanes side by side should fill a 32-byte sector, even if their slots then overflow the cache.
    FEWEST_LANES = 8,
    // The words of a slot that ordinary values reach.
    BUSY_WORDS = 2,
    // What a block should read, to pay for clearing and flushing its cache.
    ELEMENTS_PER_BLOCK = 2 * GR_CACHE_ENTRIES,
};

// The type that names the kernel: the labels', where there is one for them and for the values.
static gr_type kernel_type(const gr_job *slab) {
    const gr_groups *groups = &slab->groups;
    const gr_recipe *recipe = &slab->recipe;
    gr_type label = groups->label_type;
    bool typed_labels = groups->edges.bits  ? label >= GR_FLOAT32 && !gr_has(slab, GR_Y)
                        : label == GR_INT32 ? groups->size <= INT32_MAX
                                            : label == GR_INT64;
    bool typed_values =
        recipe->accumulator == GR_REAL_SUM
            ? recipe->x_type == (groups->kind == GR_SLOT_BINS ? GR_FLOAT32 : GR_FLOAT64)
            : !gr_has(slab, GR_Y);
    return typed_labels && typed_values && slab->reduced.ndim == 1 && gr_is_native(slab, GR_X) &&
                   gr_is_native(slab, GR_Y)
               ? label
               : GR_TYPES;
}

static void lay_out_cache(const gr_groups *groups, gr_args *args) {
    int64_t cells = (int64_t)groups->window * groups->words;
    int64_t room = groups->kind == GR_SLOT_STATE   ? gr_cache_room(GR_SLOT_STATE)
                   : groups->kind == GR_SLOT_COUNT ? 2 * GR_CACHE_ENTRIES
                                                   : GR_CACHE_ENTRIES;
    uint32_t shift = args->lanes.shift;
    args->cache.holds_all = cells << shift <= room;
    while (1 << shift < GR_WARP && cells << (shift + 1) <= room)
        shift++;
    args->cache.shift = shift;
    args->cache.places =
        args->cache.holds_all ? (uint32_t)cells : gr_cache_entries(groups->kind) >> shift;
}

// Bins need the cache's spare row, and guesses that fit 32 bits.
static bool has_plain_batches(const gr_job *slab, const gr_args *args) {
    const gr_groups *groups = &slab->groups;
    return groups->window == groups->size && !gr_has(slab, GR_WHERE) &&
           !gr_has(slab, GR_X_MISSING) && !gr_has(slab, GR_Y_MISSING) &&
           (!groups->edges.bits ||
            (args->cache.holds_all && groups->size < 1 << (32 - GR_GUESS_BITS)));
}

bool gr_configure_groups(gr_device *device, const gr_job *slab, gr_launch_config *config,
                         gr_error *error) {
    if (!gr_load_kernel(device, gr_group_kernel(slab->groups.kind, kernel_type(slab)),
                        &slab->recipe, &config->kernel, error))
        return false;
    gr_args *args = &config->args;
    gr_describe_slab(device, slab, args);
    int64_t cached =
        gr_cache_entries(slab->groups.kind) / BUSY_WORDS / gr_max(slab->groups.window, 1);
    int64_t lanes = gr_max(gr_power_of_two_at_least(cached + 1) / 2, FEWEST_LANES);
    lanes = gr_walks_rows(slab)
                ? 1
                : gr_min(gr_min(lanes, GR_BLOCK), gr_power_of_two_at_least(args->kept.size));
    args->lanes = gr_divisor_of(lanes);
    lay_out_cache(&slab->groups, args);
    args->has_plain_batches = has_plain_batches(slab, args);
    args->tile_outputs = (uint32_t)lanes;
    args->threads_per_output = (uint32_t)(GR_BLOCK / lanes);
    config->tiles = gr_ceil_div(args->kept.size, lanes);
    gr_split_outputs(args,
                     gr_min(config->kernel.resident_blocks / config->tiles,
                            args->reduced.size * lanes / ELEMENTS_PER_BLOCK),
                     args->threads_per_output);
    return true;
}
