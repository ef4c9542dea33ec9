// Plans and queues a scatter of few labels, which is one launch (device/scatter/few_labels.cu).
#include "host/arguments.h"
#include "host/launch_config.h"
#include "host/tasks.h"
#include "host/tuning.h"
#include "plan/flag.h"
#include "plan/plan.h"
#include "scatter_args.h"

enum {
    WARPS = GR_WIDE_BLOCK / GR_WARP,
    MOST_LABELS = 1 << 15, // a position among them fits 16 bits, and so does their number
    MOST_WINDOW = 4096,
    MOST_SHARES = 65535,
    STATE_BYTES_OF_WARP = 2048,
    // One thread sums this many members in about the time that a block needs for a long group.
    MEMBERS_PER_LONG_GROUP = 16,
};

typedef struct {
    int64_t lanes, tiles, shares, window, longest, states, shared_bytes;
} grid;

static grid grid_for(const gr_device *device, const gr_job *job) {
    const int64_t labels = gr_space_size(&job->reduced);
    const int64_t columns = gr_space_size(&job->kept);
    const int64_t size = job->groups.spec.size;
    const int64_t state_bytes = gr_state_bytes(&job->recipe);
    grid all;
    all.lanes = gr_walks_rows(job) ? 1 : gr_min(gr_power_of_two_at_least(columns), GR_WARP);
    all.tiles = gr_ceil_div(columns, all.lanes);
    // A block has enough to do if each of its threads has an output, or a few elements.
    const int64_t useful = gr_ceil_div((size + labels / 4) * all.lanes, GR_WIDE_BLOCK);
    all.shares = gr_max(gr_min(gr_min(device->processors / all.tiles, useful), size),
                        gr_ceil_div(size, MOST_WINDOW));
    all.window = gr_ceil_div(size, all.shares);
    all.longest = gr_max(gr_min(MEMBERS_PER_LONG_GROUP * all.window, 4 * labels / size), GR_WARP);
    all.states = gr_max(gr_min(STATE_BYTES_OF_WARP / state_bytes, GR_WARP), 1);
    all.shared_bytes = (int64_t)GR_WIDE_BLOCK * GR_PARTIAL_SUM_BYTES +
                       WARPS * all.states * state_bytes + 4 * (2 + all.window) +
                       2 * (labels + labels / all.longest);
    return all;
}

// Returns the type that names the kernel.
static gr_type kernel_type(const gr_job *job) {
    const gr_recipe *recipe = &job->recipe;
    const bool is_plain = !recipe->traits.weighs && !gr_is_masked(job) &&
                          recipe->result_type == recipe->x_type && recipe->x_type != GR_FLOAT64;
    return is_plain ? recipe->x_type : GR_TYPES;
}

double gr_few_labels_cost(const gr_device *device, const gr_job *job) {
    const int64_t labels = gr_space_size(&job->reduced);
    if (labels > MOST_LABELS || job->fuses || gr_scatter_format_of(&job->recipe).sums > 1 ||
        gr_has_edges(&job->groups.spec.edges) || gr_plans_as_large())
        return INFINITY;
    const grid all = grid_for(device, job);
    if (all.shares > MOST_SHARES || all.shared_bytes > device->most_shared_bytes)
        return INFINITY;
    const double members = (double)labels / (double)all.shares;
    const double work = members * GR_FEW_ELEMENT_PS +
                        fmin(members, (double)all.window) * GR_FEW_SUM_PS +
                        (double)all.window * GR_FEW_OUTPUT_PS;
    const double slowness = (gr_has_slow_float64(device) ? GR_SLOW_FLOAT64_FACTOR : 1) *
                            (kernel_type(job) == GR_TYPES ? 1.5 : 1) *
                            (gr_walks_rows(job) && all.tiles > 1 ? 2 : 1);
    return GR_FEW_START_NS * 1e3 + (double)gr_ceil_div(all.tiles * all.shares, device->processors) *
                                       (GR_FEW_BLOCK_NS * 1e3 + (double)labels * GR_FEW_LABEL_PS +
                                        (double)all.lanes * work * slowness);
}

bool gr_launch_few_labels(const gr_launcher *self) {
    const gr_job *job = self->slab;
    const grid all = grid_for(self->device, job);
    gr_kernel kernel;
    if (!gr_load(self, GR_SCATTER_FEW_LABELS_KERNEL, kernel_type(job), &kernel))
        return false;
    kernel.shared_bytes = (int)all.shared_bytes;
    gr_few_labels_args args = {.format = gr_scatter_format_of(&job->recipe),
                               .nothing = gr_round_nothing(&job->recipe),
                               .group_step = job->group_step,
                               .shares = gr_divisor_of(all.shares),
                               .window = (uint32_t)all.window,
                               .lane_bits = gr_divisor_of(all.lanes).shift,
                               .longest = (uint32_t)all.longest,
                               .states = (uint32_t)all.states};
    gr_describe_slab(self->device, job, &args.reduction);
    return gr_queue(self, &kernel, all.tiles, all.shares, &args) &&
           (!job->groups.spec.raises || job->report ||
            gr_gpu_mark_flag(job->bad_label, self->error));
}
