// Launches one step of a covariance.
#include "covariance_args.h"
#include "host/tasks.h"

enum {
    LEAST_STAGES = 8, // that are worth a block, with its rounding of runs and its atomic adds
    MOST_WAVES = 4,   // of blocks, after which the last one costs little
};

// Cuts the rows among blocks, for `tiles` that each take `stage_rows` at a time.
static int64_t split_rows(const gr_kernel *kernel, int64_t tiles, int64_t stage_rows,
                          gr_covariance_args *args) {
    const gr_covariance_job *job = &args->job;
    const int64_t blocks = (int64_t)(tiles == 1 ? 1 : MOST_WAVES) * kernel->resident_blocks;
    const int64_t stages = gr_ceil_div(job->rows, stage_rows);
    const int64_t least =
        gr_min(LEAST_STAGES, gr_ceil_div(tiles * stages, kernel->resident_blocks));
    const int64_t each = gr_max(gr_ceil_div(stages, gr_max(1, blocks / tiles)), least);
    args->split_rows = (int32_t)(each * stage_rows);
    return gr_ceil_div(stages, each);
}

bool gr_launch_covariance(const gr_launcher *self) {
    static const gr_kernel_id ids[] = {[GR_SURVEY_VARIABLES] = GR_SURVEY_VARIABLES_KERNEL,
                                       [GR_MULTIPLY_TILES] = GR_MULTIPLY_TILES_KERNEL,
                                       [GR_CARRY_TILES] = GR_CARRY_TILES_KERNEL,
                                       [GR_ROUND_TILES] = GR_ROUND_TILES_KERNEL};
    const gr_covariance_job *job = self->slab->covariance;
    const gr_strided_matrix *larger =
        &job->source[2 * job->first_variables < job->variables].values;
    gr_covariance_args args = {
        .job = *job,
        .rows_lie_inside =
            llabs(larger->row_step) < llabs(larger->variable_step) || larger->variable_step == 0,
        .exact_outputs = (int64_t *)gr_pointer_of(atomic_load(&self->device->exact_outputs))};
    gr_kernel kernel;
    if (!gr_load(self, ids[job->step], GR_TYPES, &kernel))
        return false;
    const int side = gr_tile_side(job, 0);
    int64_t tiles = job->tiles;
    int64_t splits = 1;
    if (job->step == GR_SURVEY_VARIABLES) {
        tiles = gr_ceil_div(job->variables, GR_TILE_SIDE);
        splits = split_rows(&kernel, tiles, (int64_t)GR_SURVEY_ITEMS * (GR_BLOCK / side), &args);
    } else if (job->step == GR_MULTIPLY_TILES) {
        const int64_t columns = GR_PATCH_SIDE * gr_ceil_div(side, GR_PATCH_SIDE);
        splits = split_rows(&kernel, tiles, GR_STAGE_ITEMS * (GR_BLOCK / columns), &args);
    } else {
        splits = gr_ceil_div(gr_tile_entries(job), GR_BLOCK);
    }
    return gr_queue(self, &kernel, tiles, splits, &args);
}
