#include "cpu/walk.h"

#include "cpu/exact_pass.h"
#include "cpu/totals.h"
#include "plan/copy.h"

static bool sums_levels(const gr_output_block *self) {
    return self->sweep.job.task == GR_ADD_TO_STATES &&
           self->sweep.job.recipe.accumulator == GR_MOMENTS;
}

static void add_tile(void *context, const gr_tile *tile, const gr_tile *kept) {
    gr_output_block *self = context;
    gr_lanes *lanes = &self->space->lanes;
    const gr_loops *loops = self->options->loops;
    (sums_levels(self) ? loops->add_exact_moments : loops->add[tile->recipe->accumulator])(lanes,
                                                                                           tile);
    if (kept) {
        loops->count_kept(lanes, kept);
        return;
    }
    const int steps = gr_tile_steps(tile);
    for (int lane = 0, count = gr_tile_lanes(tile); lane < count; lane++)
        lanes->count[lane] += steps;
}

// Each copy of a column lies one row past the last, and knows only the first's positions.
static void unfold_positions(gr_output_block *self) {
    gr_lanes *lanes = &self->space->lanes;
    int64_t step = self->sweep.job.reduced.dim[0].stride[GR_POSITIONS];
    for (int lane = self->outputs; lane < self->outputs * self->sweep.fold; lane++)
        if (lanes->count[lane] != 0)
            lanes->high[lane] -= lane / self->outputs * step;
}

static void first_pass(gr_output_block *self) {
    const gr_recipe *recipe = &self->sweep.job.recipe;
    gr_lanes *lanes = &self->space->lanes;
    int used = self->outputs * self->sweep.fold;
    gr_clear_lanes(recipe, lanes, used);
    const int levels = sums_levels(self) ? GR_LEVELS : 0;
    for (int level = 0; level < levels; level++)
        gr_clear_enclosures(&lanes->levels[level], used);
    gr_sweep_outputs(&self->sweep, self->origin, self->outputs, add_tile, self);
    for (gr_enclosures *sums = lanes->levels; sums < lanes->levels + levels; sums++)
        for (int lane = self->outputs; lane < used; lane++)
            gr_merge_enclosure(sums, lane % self->outputs, gr_get_enclosure(sums, lane));
    if (recipe->accumulator == GR_POSITION)
        unfold_positions(self);
    for (int half = used / 2; half >= self->outputs; half /= 2)
        for (int lane = 0; lane < half; lane++)
            gr_set_lane(recipe, lanes, lane,
                        gr_merge_totals(recipe, gr_lane_total(recipe, lanes, lane),
                                        gr_lane_total(recipe, lanes, lane + half)));
}

static void store_results(const gr_output_block *self) {
    const gr_job *job = &self->sweep.job;
    int size = gr_type_size(job->recipe.result_type);
    for (int i = 0; i < gr_result_count(&job->recipe); i++) {
        gr_block out = {gr_output_address(self, GR_OUT + i, 0), 0,
                        job->kept.dim[0].stride[GR_OUT + i]};
        gr_copy_block(out, (gr_block){(char *)self->space->results[i], 0, size}, 1, self->outputs,
                      size, false);
    }
}

static void round_tile(void *context, const gr_tile *tile, const gr_tile *kept) {
    (void)kept;
    gr_output_block *self = context;
    self->space->settled[0] =
        self->options->loops->round_tile(tile, (float *)self->space->results[0]);
}

// Short float32 sums come in one tile, and seldom need running totals. Returns false if they do.
static bool round_at_once(gr_output_block *self) {
    const gr_job *job = &self->sweep.job;
    const int64_t length = gr_space_size(&job->reduced);
    if (job->task != GR_REDUCE || job->recipe.accumulator != GR_REAL_SUM ||
        job->recipe.force_exact || job->recipe.result_type != GR_FLOAT32 ||
        self->sweep.tiler.type[GR_X] != GR_FLOAT32 || gr_is_masked(job) || job->reduced.ndim > 1 ||
        self->sweep.fold > 1 || length == 0 || length * self->outputs > GR_TILE_ELEMENTS)
        return false;
    gr_sweep_outputs(&self->sweep, self->origin, self->outputs, round_tile, self);
    if (self->space->settled[0])
        store_results(self);
    return self->space->settled[0];
}

// These two mark the outputs that they settle, and return whether that was all of them.
static bool round_totals(gr_output_block *self) {
    const gr_job *job = &self->sweep.job;
    const gr_recipe *recipe = &job->recipe;
    gr_workspace *space = self->space;
    int size = gr_type_size(recipe->result_type);
    int settled = 0;
    if (recipe->accumulator == GR_REAL_SUM && !recipe->force_exact)
        settled = self->options->loops->round_real(recipe, &space->lanes, self->outputs,
                                                   space->results[0], space->settled);
    else
        memset(space->settled, 0, (size_t)self->outputs);
    for (int lane = 0; lane < self->outputs && settled < self->outputs; lane++) {
        if (space->settled[lane])
            continue;
        gr_total total = gr_lane_total(recipe, &space->lanes, lane);
        bool proved = true;
        for (int i = 0; i < gr_result_count(recipe); i++) {
            gr_result result = gr_round_total(recipe, recipe->finish[i], &total);
            gr_store_bits((char *)space->results[i] + (ptrdiff_t)lane * size, size, result.bits);
            proved &= result.proved;
        }
        space->settled[lane] = proved;
        settled += proved;
    }
    store_results(self);
    return settled == self->outputs;
}

static bool deposit_totals(gr_output_block *self) {
    const gr_recipe *recipe = &self->sweep.job.recipe;
    bool all = true;
    pthread_mutex_lock(self->options->state_lock);
    for (int lane = 0; lane < self->outputs; lane++) {
        bool exact = gr_deposit_lane(recipe, &self->space->lanes, lane,
                                     (int64_t *)gr_output_address(self, GR_OUT, lane));
        self->space->settled[lane] = exact;
        all &= exact;
    }
    pthread_mutex_unlock(self->options->state_lock);
    return all;
}

static void reduce_block(gr_output_block *self) {
    const gr_job *job = &self->sweep.job;
    if (!self->options->keeps_totals && round_at_once(self))
        return;
    first_pass(self);
    if (self->options->keeps_totals) {
        for (int lane = 0; lane < self->outputs; lane++)
            *(gr_total *)gr_output_address(self, GR_OUT, lane) =
                gr_lane_total(&job->recipe, &self->space->lanes, lane);
    } else if (!(job->task == GR_REDUCE ? round_totals(self) : deposit_totals(self))) {
        gr_exact_pass(self);
    }
}

void gr_walk(const gr_job *job, const gr_walk_options *options, gr_workspace *space) {
    gr_output_block self;
    self.options = options;
    self.space = space;
    gr_sweep_init(&self.sweep, job, options->loops, space);

    const gr_space *kept = &self.sweep.job.kept;
    int64_t line = kept->dim[0].extent;
    int64_t outputs = gr_space_size(kept);
    for (int64_t first = 0; first < outputs; first += self.outputs) {
        self.outputs = (int)gr_min(self.sweep.block, line - first % line);
        gr_space_locate(kept, 0, first, self.origin);
        reduce_block(&self);
    }
}
