// The first pass adds a block's tiles into lanes. Their totals are then rounded, added to states,
// or kept for another thread to merge.
#include "cpu/walk/walk.h"

#include "base/bytes.h"
#include "cpu/exact/pass.h"
#include "cpu/walk/lanes.h"

static const gr_reducer_loops *reducer_loops(const gr_output_block *self) {
    return self->sweep.tiler.reader.loops->of[self->sweep.job->recipe.reducer];
}

static bool sums_levels(const gr_output_block *self) {
    return self->sweep.job->task == GR_ADD_TO_STATES && reducer_loops(self)->add_in_levels;
}

// Once an `any` or an `all` is decided, the rest of its elements need not be read.
static void stop_if_decided(gr_output_block *self) {
    gr_are_decided *are_decided = reducer_loops(self)->are_decided;
    if (!are_decided)
        return;
    self->sweep.stops = are_decided(&self->sweep.job->recipe, &gr_workspace_of(self)->lanes,
                                    self->outputs * self->sweep.fold);
    if (self->options.is_decided && self->sweep.stops)
        atomic_store_explicit(self->options.is_decided, true, memory_order_relaxed);
    else if (self->options.is_decided)
        self->sweep.stops = atomic_load_explicit(self->options.is_decided, memory_order_relaxed);
}

static void add_tile(void *context, const gr_tile *tile, const gr_tile *kept) {
    gr_output_block *self = context;
    gr_lanes *lanes = &gr_workspace_of(self)->lanes;
    (sums_levels(self) ? reducer_loops(self)->add_in_levels : reducer_loops(self)->add)(lanes,
                                                                                        tile);
    stop_if_decided(self);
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

static gr_rounding rounding_of(const gr_output_block *self, int result, uint8_t *proved) {
    const gr_recipe *recipe = &self->sweep.job->recipe;
    gr_workspace *space = gr_workspace_of(self);
    return (gr_rounding){recipe,        recipe->finalizer[result],
                         self->outputs, space->results[result],
                         proved,        &space->loops};
}

// Rounds in vector lanes, and returns how many outputs that settles.
static int round_in_lanes(gr_output_block *self) {
    const gr_recipe *recipe = &self->sweep.job->recipe;
    gr_workspace *space = gr_workspace_of(self);
    const bool may_fill = recipe->fills && gr_is_masked(self->sweep.job);
    if (!reducer_loops(self)->round_lanes || recipe->force_exact || may_fill)
        return 0;
    const gr_rounding first = rounding_of(self, 0, space->settled);
    const int settled = reducer_loops(self)->round_lanes(&first, &space->lanes);
    if (gr_result_count(recipe) == 1)
        return settled;
    // The marks can tell of only one of the two results.
    const gr_rounding second = rounding_of(self, 1, space->settled);
    return settled == self->outputs ? reducer_loops(self)->round_lanes(&second, &space->lanes) : 0;
}

// Rounds the lanes that are not settled yet, and returns how many of those it settles.
GR_INLINE int round_each_lane(gr_recipe recipe, gr_reducer reducer, gr_workspace *space,
                              int lanes) {
    // With these two constant, the loop is compiled for one reducer.
    recipe.reducer = reducer;
    recipe.traits = gr_traits_of(reducer);
    const int size = gr_type_size(recipe.result_type);
    int settled = 0;
    for (int lane = 0; lane < lanes; lane++) {
        if (space->settled[lane])
            continue;
        const gr_total total = gr_lane_total(&recipe, &space->lanes, lane);
        bool proved = true;
        for (int i = 0; i < gr_result_count(&recipe); i++) {
            const gr_result result = gr_round_total(&recipe, recipe.finalizer[i], &total);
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

// Marks the outputs that it settles, and returns how many it leaves.
static int round_totals(gr_output_block *self) {
    const gr_recipe *recipe = &self->sweep.job->recipe;
    gr_workspace *space = gr_workspace_of(self);
    int settled = round_in_lanes(self);
    if (settled == 0)
        memset(space->settled, 0, (size_t)self->outputs);
    switch (settled < self->outputs ? recipe->reducer : GR_REDUCERS) {
        GR_REDUCER_TABLE(ROUND_CASE)
    default: break;
    }
    store_results(self);
    return self->outputs - settled;
}

// Marks the outputs that it settles, and returns whether that was all of them.
static bool deposit_totals(gr_output_block *self) {
    const gr_recipe *recipe = &self->sweep.job->recipe;
    gr_workspace *space = gr_workspace_of(self);
    const bool is_trusted = !(recipe->traits.encloses && recipe->force_exact);
    bool all = true;
    pthread_mutex_lock(self->options.state_lock);
    for (int lane = 0; lane < self->outputs; lane++) {
        int64_t *state = (int64_t *)gr_output_address(self, GR_OUT, lane);
        space->settled[lane] =
            is_trusted && (sums_levels(self) ? gr_deposit_levels
                                             : gr_deposit_lane)(recipe, &space->lanes, lane, state);
        all &= space->settled[lane];
    }
    pthread_mutex_unlock(self->options.state_lock);
    return all;
}

// Whether it costs less to take these outputs one by one than to go over their whole block again.
static bool are_few(const gr_output_block *self, int outputs) {
    return self->sweep.fold == 1 && outputs * 32 <= self->outputs;
}

static void reduce_carefully(gr_output_block *self) {
    self->sweep.tiler.is_careful = true;
    first_pass(self);
    if (round_totals(self) > 0)
        gr_exact_pass(self);
    self->sweep.tiler.is_careful = false;
}

// Takes each output that is not settled as a block of its own.
static void reduce_each_unsettled(gr_output_block *self) {
    uint8_t settled[GR_LANES];
    memcpy(settled, gr_workspace_of(self)->settled, (size_t)self->outputs);
    const int outputs = self->outputs;
    const int64_t *stride = self->sweep.job->kept.dim[0].stride;
    self->outputs = 1;
    for (const uint8_t *at = settled, *from = at;
         (at = memchr(at, 0, (size_t)(settled + outputs - at))); from = at++) {
        for (int operand = 0; operand < GR_MOST_OPERANDS; operand++)
            self->origin[operand] += (at - from) * stride[operand];
        reduce_carefully(self);
    }
    self->outputs = outputs;
}

typedef struct {
    const gr_output_block *block;
    gr_round_tile *round;
    int settled;
} only_tile;

static void round_tile(void *context, const gr_tile *tile, GR_UNUSED const gr_tile *kept) {
    only_tile *self = context;
    const gr_rounding wanted = rounding_of(self->block, 0, gr_workspace_of(self->block)->settled);
    self->settled = self->round(&wanted, tile);
}

// Rounds outputs whose elements all come in one tile, and returns how many it settles. For any
// others, or with no such loop, it returns 0.
static int round_only_tile(gr_output_block *self, gr_round_tile *round) {
    const gr_job *job = self->sweep.job;
    const int64_t length = gr_space_size(&job->reduced);
    if (!round || job->recipe.force_exact || gr_is_masked(job) ||
        gr_result_count(&job->recipe) > 1 || job->reduced.ndim > 1 || self->sweep.fold > 1 ||
        length == 0 || length > gr_most_steps(&self->sweep, self->outputs))
        return 0;
    only_tile tile = {self, round, 0};
    gr_sweep_outputs(&self->sweep, self->origin, self->outputs, round_tile, &tile);
    return tile.settled;
}

// Tries the outputs again, if many are left. Returns whether all are then settled, and otherwise
// marks those that are.
static bool round_cancelled(gr_output_block *self, int left) {
    enum { FEWEST_LEFT = 8, BLOCKS_ALIKE = 15 };
    // The exact pass costs twice as much for an element, and as much as 64 more for each output.
    const int64_t length = gr_min(gr_space_size(&self->sweep.job->reduced), GR_TILE_ELEMENTS);
    if (left < FEWEST_LEFT || 2 * (length + 64) * left < length * self->outputs)
        return false;
    const int settled = round_only_tile(self, reducer_loops(self)->round_cancelled);
    if (settled > 0)
        store_results(self);
    if (settled > 0 && are_few(self, self->outputs - settled))
        self->cancelling_blocks = BLOCKS_ALIKE;
    return settled == self->outputs;
}

static void reduce_in_lanes(gr_output_block *self) {
    first_pass(self);
    const int left = round_totals(self);
    if (left == 0 || round_cancelled(self, left))
        return;
    if (!reducer_loops(self)->heeds_care || self->sweep.job->recipe.force_exact)
        gr_exact_pass(self);
    else if (are_few(self, left))
        reduce_each_unsettled(self);
    else
        reduce_carefully(self);
}

// Short outputs come in one tile, and seldom need running totals. Returns false if they do.
static bool round_at_once(gr_output_block *self) {
    const gr_reducer_loops *loops = reducer_loops(self);
    const bool cancels = self->cancelling_blocks > 0;
    self->cancelling_blocks -= cancels;
    const int settled = round_only_tile(self, cancels ? loops->round_cancelled : loops->round_tile);
    if (!are_few(self, self->outputs - settled))
        return false;
    store_results(self);
    if (settled < self->outputs)
        reduce_each_unsettled(self);
    return true;
}

static void reduce_block(gr_output_block *self) {
    const gr_job *job = self->sweep.job;
    if (job->task == GR_REDUCE && !self->options.keeps_totals) {
        if (!round_at_once(self))
            reduce_in_lanes(self);
        return;
    }
    first_pass(self);
    if (self->options.keeps_totals) {
        for (int lane = 0; lane < self->outputs; lane++)
            *(gr_total *)gr_output_address(self, GR_OUT, lane) =
                gr_lane_total(&job->recipe, &gr_workspace_of(self)->lanes, lane);
    } else if (!deposit_totals(self)) {
        gr_exact_pass(self);
    }
}

void gr_walk(gr_job *job, const gr_reader *reader, const gr_walk_options *options) {
    gr_output_block self;
    self.options = *options;
    self.cancelling_blocks = 0;
    gr_sweep_init(&self.sweep, job, reader);

    const int64_t line = job->kept.dim[0].extent;
    const int64_t outputs = gr_space_size(&job->kept);
    for (int64_t first = 0; first < outputs; first += self.outputs) {
        self.outputs = (int)gr_min(self.sweep.block, line - first % line);
        gr_space_locate(&job->kept, 0, first, self.origin);
        reduce_block(&self);
    }
}
