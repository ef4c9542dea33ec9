// Chooses the kernel and the grid that add a slab to a table of groups.
#include "host/arguments.h"
#include "host/launch_config.h"
#include "host/tuning.h"
#include "plan/plan.h"

// Ordinary values reach this many words of a slot.
enum { BUSY_WORDS = 2 };

// Returns the type that names the kernel. It is that of the labels if they and the values have a
// kernel of their own, and otherwise GR_TYPES.
static gr_type kernel_type(const gr_job *slab) {
    const gr_groups *groups = &slab->groups;
    const gr_recipe *recipe = &slab->recipe;
    const gr_type label = groups->spec.label_type;
    const bool has_values = gr_has(slab, GR_VALUES);
    const bool typed_labels = gr_has_edges(&groups->spec.edges)
                                  ? gr_is_native_real(label) && !has_values
                              : label == GR_INT32 ? groups->spec.size <= INT32_MAX
                                                  : label == GR_INT64;
    const bool typed_values =
        !has_values ||
        (groups->slot.kind != GR_SLOT_COUNT && recipe->traits.encloses &&
         recipe->traits.sums == 1 &&
         recipe->x_type == (groups->slot.kind == GR_SLOT_BINS ? GR_FLOAT32 : GR_FLOAT64));
    return typed_labels && typed_values && slab->reduced.ndim == 1 &&
                   gr_is_native(slab, GR_VALUES) && gr_is_native(slab, GR_LABELS)
               ? label
               : GR_TYPES;
}

static void lay_out_cache(const gr_groups *groups, gr_args *args) {
    int64_t cells = (int64_t)groups->table.window * groups->slot.words;
    const gr_slot_kind kind = groups->slot.kind;
    const int64_t entries = args->cache.entries;
    const int64_t room = kind == GR_SLOT_STATE   ? args->cache.room
                         : kind == GR_SLOT_COUNT ? 2 * entries
                                                 : entries;
    uint32_t shift = args->grid.lanes.shift;
    args->cache.holds_all = cells << shift <= room;
    while (1 << shift < GR_WARP && cells << (shift + 1) <= room)
        shift++;
    args->cache.shift = shift;
    args->cache.places = args->cache.holds_all ? (uint32_t)cells : (uint32_t)entries >> shift;
}

// Bins need the cache's spare cell, and guesses that fit 32 bits.
static bool has_plain_batches(const gr_job *slab, const gr_args *args) {
    const gr_groups *groups = &slab->groups;
    return groups->table.window == groups->spec.size && !gr_has_masks(slab) &&
           (!gr_has_edges(&groups->spec.edges) ||
            (args->cache.holds_all && groups->spec.size < 1 << (32 - GR_GUESS_BITS)));
}

bool gr_configure_groups(gr_device *device, const gr_job *slab, gr_launch_config *config,
                         gr_error *error) {
    static const gr_kernel_id kernels[GR_SLOT_KINDS] = {[GR_SLOT_COUNT] = GR_GROUP_COUNTS_KERNEL,
                                                        [GR_SLOT_EXTREME] =
                                                            GR_GROUP_EXTREMES_KERNEL,
                                                        [GR_SLOT_BINS] = GR_GROUP_BINS_KERNEL,
                                                        [GR_SLOT_STATE] = GR_GROUP_STATES_KERNEL};
    if (!gr_load_kernel(device, kernels[slab->groups.slot.kind], kernel_type(slab), slab,
                        &config->kernel, error))
        return false;
    gr_args *args = &config->args;
    gr_describe_slab(device, slab, args);
    if (!gr_has(slab, GR_VALUES))
        gr_read_labels_as_values(&args->slab);
    const bool halved = gr_has_little_shared_memory(device);
    args->cache.entries = gr_cache_entries(slab->groups.slot.kind, halved);
    args->cache.entry_bits = gr_divisor_of(args->cache.entries).shift;
    args->cache.room = gr_cache_room(slab->groups.slot.kind, halved);
    int64_t cached = args->cache.entries / BUSY_WORDS / gr_max(slab->groups.table.window, 1);
    int64_t lanes = gr_max(gr_power_of_two_at_least(cached + 1) / 2, GR_FEWEST_GROUP_LANES);
    lanes = gr_walks_rows(slab)
                ? 1
                : gr_min(gr_min(lanes, GR_BLOCK), gr_power_of_two_at_least(args->slab.kept.size));
    args->grid.lanes = gr_divisor_of(lanes);
    lay_out_cache(&slab->groups, args);
    args->cache.has_plain_batches = has_plain_batches(slab, args);
    args->grid.tile_outputs = (uint32_t)lanes;
    args->grid.threads_per_output = (uint32_t)(GR_BLOCK / lanes);
    config->tiles = gr_ceil_div(args->slab.kept.size, lanes);
    // In a far larger table than the cache, more elements do not make the flush any cheaper.
    const bool is_sparse = slab->groups.table.window > 4 * args->cache.entries;
    const int64_t block_elements = GR_GROUP_ELEMENTS_PER_BLOCK / (is_sparse ? 4 : 1);
    gr_split_outputs(args,
                     gr_min(config->kernel.resident_blocks / config->tiles,
                            args->slab.reduced.size * lanes / block_elements),
                     args->grid.threads_per_output);
    return true;
}
