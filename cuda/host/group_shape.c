// Chooses the kernel and the grid that add a slab to a table of groups.
#include "core/plan.h"
#include "host/arguments.h"
#include "host/shape.h"

enum {
    // Lanes side by side should fill a 32-byte sector, even if their slots then overflow the cache.
    FEWEST_LANES = 8,
    // The words of a slot that ordinary values reach.
    BUSY_WORDS = 2,
    // What a block should read, to pay for clearing and flushing its cache.
    ELEMENTS_PER_BLOCK = 2 * GR_CACHE_ENTRIES,
};

static int choose_kernel(const gr_job *slab) {
    const gr_groups *groups = &slab->groups;
    gr_type label = groups->label_type;
    bool native = gr_is_native(slab, GR_X) && gr_is_native(slab, GR_Y);
    bool binned = groups->edges.bits != NULL;
    if (native && !gr_has(slab, GR_Y)) {
        if (label == GR_FLOAT32)
            return GR_GROUP_COUNTS_FLOAT32_KERNEL;
        if (!binned && (label == GR_INT32 || label == GR_INT64))
            return label == GR_INT32 ? GR_GROUP_COUNTS_INT32_KERNEL : GR_GROUP_COUNTS_INT64_KERNEL;
    }
    if (native && !binned && groups->kind == GR_SLOT_BINS && slab->recipe.x_type == GR_FLOAT32 &&
        label == GR_INT32)
        return GR_GROUP_BINS_FLOAT32_KERNEL;
    return GR_GROUP_ANY_KERNEL + (int)groups->kind;
}

bool gr_shape_groups(gr_device *device, const gr_job *slab, gr_shape *shape, gr_error *error) {
    if (!gr_load_kernel(device, choose_kernel(slab), &slab->recipe, &shape->kernel, error))
        return false;
    gr_args *args = &shape->args;
    gr_describe_slab(device, slab, args);
    int64_t cached = GR_CACHE_ENTRIES / BUSY_WORDS / gr_max(slab->groups.window, 1);
    int64_t lanes = gr_max(gr_power_of_two_at_least(cached + 1) / 2, FEWEST_LANES);
    lanes = gr_walks_rows(slab)
                ? 1
                : gr_min(gr_min(lanes, GR_BLOCK), gr_power_of_two_at_least(args->kept.size));
    args->lanes = gr_divisor_of(lanes);
    args->tile_outputs = (uint32_t)lanes;
    args->team = (uint32_t)(GR_BLOCK / lanes);
    shape->tiles = gr_ceil_div(args->kept.size, lanes);
    gr_split_outputs(args,
                     gr_min(shape->kernel.resident_blocks / shape->tiles,
                            args->reduced.size * lanes / ELEMENTS_PER_BLOCK),
                     args->team);
    return true;
}
