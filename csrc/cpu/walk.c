// The first pass adds a block's tiles into lanes. Their totals are then rounded, added to states,
// or kept for another thread to merge.
#include "cpu/walk.h"

#include "base/bytes.h"
#include "cpu/exact_pass.h"
#include "cpu/lanes.h"

static const gr_accumulator_loops *own_loops(const gr_output_block *self) {
    return self->sweep.tiler.reader.loops->of[self->sweep.job->recipe.accumulator];
}

static bool sums_levels(const gr_output_block *self) {
    return self->sweep.job->task == GR_ADD_TO_STATES && own_loops(self)->add_in_levels;
}

static void add_tile(void *context, const gr_tile *tile, const gr_tile *kept) {
    gr_output_block *self = context;
    gr_lanes *lanes = &gr_workspace_of(self)->lanes;
    (sums_levels(self) ? own_loops(self)->add_in_levels : own_loops(self)->add)(lanes, tile);
    if (kept) {
        self->sweep.tiler.reader.loops->count_kept(lanes, kept);
        return;
    }
    const int steps = gr_tile_steps(tile);
    for (int lane = 0, count = gr_tile_lanes(tile); lane < count; lane++)
        lanes->count[lane] += steps;
}

// In a folded matrix, each copy of a column lies one row past the last, but was given the first
// copy's positions. This corrects them. A total's second word is the complement of its position.
static void unfold_positions(gr_output_block *self) {
    gr_lanes *lanes = &gr_workspace_of(self)->lanes;
    int64_t step = self->sweep.job->reduced.dim[0].stride[GR_POSITIONS];
    for (int lane = self->outputs; lane < self->outputs * self->sweep.fold; lane++)
        if (lanes->count[lane] != 0)
            lanes->word[1][lane] -= (uint64_t)(lane / self->outputs * step);
}

static void first_pass(gr_output_block *self) {
    const gr_recipe *recipe = &self->sweep.job->recipe;
    gr_lanes *lanes = &gr_workspace_of(self)->lanes;
    int used = self->outputs * self->sweep.fold;
    gr_clear_lanes(recipe, lanes, used);
    const int levels = sums_levels(self) ? GR_LEVELS : 0;
    for (int level = 0; level < levels; level++)
        gr_clear_enclosures(&lanes->levels[level], used);
    gr_sweep_outputs(&self->sweep, self->origin, self->outputs, add_tile, self);
    for (gr_enclosures *sums = lanes->levels; sums < lanes->levels + levels; sums++)
        for (int lane = self->outputs; lane < used; lane++)
            gr_merge_enclosure(sums, lane % self->outputs, gr_get_enclosure(sums, lane));
    if (recipe->traits.finds_positions)
        unfold_positions(self);
    for (int half = used / 2; half >= self->outputs; half /= 2) {
        for (int lane = 0; lane < half; lane++) {
            gr_total total = gr_lane_total(recipe, lanes, lane);
            const gr_total other = gr_lane_total(recipe, lanes, lane + half);
            gr_merge_total(recipe, &total, &other);
            gr_set_lane(recipe, lanes, lane, &total);
        }
    }
}

static void store_results(const gr_output_block *self) {
    const gr_job *job = self->sweep.job;
    int size = gr_type_size(job->recipe.result_type);
    for (int i = 0; i < gr_result_count(&job->recipe); i++) {
        gr_block out = {gr_output_address(self, GR_OUT + i, 0), 0,
                        job->kept.dim[0].stride[GR_OUT + i]};
        gr_copy_block(out, (gr_block){(char *)gr_workspace_of(self)->results[i], 0, size}, 1,
                      self->outputs, size, false);
    }
}

static void round_tile(void *context, const gr_tile *tile, const gr_tile *kept) {
    (void)kept;
    gr_output_block *self = context;
    gr_workspace_of(self)->settled[0] =
        own_loops(self)->round_tile(tile, (float *)gr_workspace_of(self)->results[0]);
}

// Short float32 sums come in one tile, and seldom need running totals. Returns false if they do.
static bool round_at_once(gr_output_block *self) {
    const gr_job *job = self->sweep.job;
    const int64_t length = gr_space_size(&job->reduced);
    if (job->task != GR_REDUCE || !own_loops(self)->round_tile || job->recipe.force_exact ||
        job->recipe.result_type != GR_FLOAT32 || self->sweep.tiler.type[GR_VALUES] != GR_FLOAT32 ||
        gr_is_masked(job) || job->reduced.ndim > 1 || self->sweep.fold > 1 || length == 0 ||
        length * self->outputs > GR_TILE_ELEMENTS)
        return false;
    gr_sweep_outputs(&self->sweep, self->origin, self->outputs, round_tile, self);
    if (gr_workspace_of(self)->settled[0])
        store_results(self);
    return gr_workspace_of(self)->settled[0];
}

// Rounds the lanes that are not settled yet, and returns how many of those it settles.
GR_INLINE int round_each_lane(gr_recipe recipe, gr_accumulator accumulator, gr_workspace *space,
                              int lanes) {
    // With these two constant, the loop is compiled for one accumulator.
    recipe.accumulator = accumulator;
    recipe.traits = gr_traits_of(accumulator);
    const int size = gr_type_size(recipe.result_type);
    int settled = 0;
    for (int lane = 0; lane < lanes; lane++) {
        if (space->settled[lane])
            continue;
        const gr_total total = gr_lane_total(&recipe, &space->lanes, lane);
        bool proved = true;
        for (int i = 0; i < gr_result_count(&recipe); i++) {
            const gr_result result = gr_round_total(&recipe, recipe.finish[i], &total);
            gr_store_bits((char *)space->results[i] + (ptrdiff_t)lane * size, size, result.bits);
            proved &= result.proved;
        }
        space->settled[lane] = proved;
        settled += proved;
    }
    return settled;
}

#define ROUND_CASE(NAME, ...)                                                                      \
    case NAME: settled += round_each_lane(*recipe, NAME, space, self->outputs); break;

// This and the next mark the outputs that they settle, and return whether that was all of them.
static bool round_totals(gr_output_block *self) {
    const gr_recipe *recipe = &self->sweep.job->recipe;
    gr_workspace *space = gr_workspace_of(self);
    int settled = 0;
    const bool may_fill = recipe->fills && gr_is_masked(self->sweep.job);
    if (own_loops(self)->round_lanes && !recipe->force_exact && !may_fill)
        settled = own_loops(self)->round_lanes(recipe, &space->lanes, self->outputs,
                                               space->results[0], space->settled);
    else
        memset(space->settled, 0, (size_t)self->outputs);
    switch (settled < self->outputs ? recipe->accumulator : GR_ACCUMULATORS) {
        GR_ACCUMULATOR_TABLE(ROUND_CASE)
    default: break;
    }
    store_results(self);
    return settled == self->outputs;
}

static bool deposit_totals(gr_output_block *self) {
    const gr_recipe *recipe = &self->sweep.job->recipe;
    gr_workspace *space = gr_workspace_of(self);
    const bool is_trusted = !(recipe->traits.encloses && recipe->force_exact);
    bool all = true;
    pthread_mutex_lock(self->state_lock);
    for (int lane = 0; lane < self->outputs; lane++) {
        int64_t *state = (int64_t *)gr_output_address(self, GR_OUT, lane);
        space->settled[lane] =
            is_trusted && (sums_levels(self) ? gr_deposit_levels
                                             : gr_deposit_lane)(recipe, &space->lanes, lane, state);
        all &= space->settled[lane];
    }
    pthread_mutex_unlock(self->state_lock);
    return all;
}

static void reduce_block(gr_output_block *self, bool keeps_totals) {
    const gr_job *job = self->sweep.job;
    if (!keeps_totals && round_at_once(self))
        return;
    first_pass(self);
    if (keeps_totals) {
        for (int lane = 0; lane < self->outputs; lane++)
            *(gr_total *)gr_output_address(self, GR_OUT, lane) =
                gr_lane_total(&job->recipe, &gr_workspace_of(self)->lanes, lane);
    } else if (!(job->task == GR_REDUCE ? round_totals(self) : deposit_totals(self))) {
        gr_exact_pass(self);
    }
}

void gr_walk(gr_job *job, const gr_reader *reader, const gr_walk_options *options) {
    gr_output_block self;
    self.state_lock = options->state_lock;
    gr_sweep_init(&self.sweep, job, reader);

    const int64_t line = job->kept.dim[0].extent;
    const int64_t outputs = gr_space_size(&job->kept);
    for (int64_t first = 0; first < outputs; first += self.outputs) {
        self.outputs = (int)gr_min(self.sweep.block, line - first % line);
        gr_space_locate(&job->kept, 0, first, self.origin);
        reduce_block(&self, options->keeps_totals);
    }
}
