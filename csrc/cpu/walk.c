#include "cpu/walk.h"

#include <stdatomic.h>

#include "acc/exact.h"
#include "core/copy.h"
#include "cpu/cpu.h"
#include "cpu/sweep.h"
#include "cpu/totals.h"

static atomic_llong redone;

int64_t gr_cpu_redone(void) {
    return atomic_load(&redone);
}

// A block of outputs on its way through the passes.
typedef struct {
    gr_sweep sweep;
    const gr_walk_options *options;
    const gr_recipe *recipe;
    gr_workspace *space;
    int64_t origin[GR_OPERANDS];
    int outputs;
} block;

static char *output_address(const block *self, int lane) {
    const gr_job *job = &self->sweep.job;
    return job->operand[GR_OUT].data + self->origin[GR_OUT] +
           lane * job->kept.dim[0].stride[GR_OUT];
}

static void add_tile(void *context, const gr_tile *tile, const gr_tile *kept) {
    block *self = context;
    self->options->loops->add[self->recipe->accumulator](&self->space->lanes, tile);
    if (kept)
        self->options->loops->count_kept(&self->space->lanes, kept);
}

static void first_pass(block *self) {
    gr_lanes *lanes = &self->space->lanes;
    int used = self->outputs * self->sweep.fold;
    gr_clear_lanes(lanes, used);
    gr_sweep_outputs(&self->sweep, self->origin, self->outputs, add_tile, self);
    for (int half = used / 2; half >= self->outputs; half /= 2)
        for (int lane = 0; lane < half; lane++)
            gr_set_lane(self->recipe, lanes, lane,
                        gr_merge_totals(self->recipe, gr_lane_total(self->recipe, lanes, lane),
                                        gr_lane_total(self->recipe, lanes, lane + half)));
    if (!gr_is_masked(&self->sweep.job)) {
        int32_t count = (int32_t)gr_space_size(&self->sweep.job.reduced);
        for (int lane = 0, outputs = self->outputs; lane < outputs; lane++)
            lanes->count[lane] = count;
    }
}

// These two mark the outputs that they settle, and return whether that was all of them.
static bool round_totals(block *self) {
    const gr_recipe *recipe = self->recipe;
    gr_workspace *space = self->space;
    char *results = (char *)space->results;
    int size = gr_type_size(recipe->result_type);
    int settled = 0;
    if (recipe->accumulator == GR_REAL_SUM && !recipe->force_exact)
        settled = self->options->loops->round_real(recipe, &space->lanes, self->outputs, results,
                                                   space->settled);
    else
        memset(space->settled, 0, (size_t)self->outputs);
    for (int lane = 0; lane < self->outputs && settled < self->outputs; lane++) {
        if (space->settled[lane])
            continue;
        gr_result result = gr_round_total(recipe, gr_lane_total(recipe, &space->lanes, lane));
        gr_store_bits(results + (ptrdiff_t)lane * size, size, result.bits);
        space->settled[lane] = result.proved;
        settled += result.proved;
    }
    gr_block out = {output_address(self, 0), 0, self->sweep.job.kept.dim[0].stride[GR_OUT]};
    gr_copy_block(out, (gr_block){results, 0, size}, 1, self->outputs, size, false);
    return settled == self->outputs;
}

static bool deposit_totals(block *self) {
    bool all = true;
    pthread_mutex_lock(self->options->state_lock);
    for (int lane = 0; lane < self->outputs; lane++) {
        gr_total total = gr_lane_total(self->recipe, &self->space->lanes, lane);
        bool exact = gr_deposit_total(self->recipe, total, (int64_t *)output_address(self, lane));
        self->space->settled[lane] = exact;
        all &= exact;
    }
    pthread_mutex_unlock(self->options->state_lock);
    return all;
}

// The outputs of a block that are redone together.
typedef struct {
    block *owner;
    int first, outputs;
} window;

GR_INLINE void add_exactly(int64_t *state, const char *values, int64_t stride, int count,
                           gr_type type, int lowest) {
    for (int i = 0; i < count; i++) {
        uint64_t bits = gr_load_bits(values + i * stride, gr_type_size(type));
        gr_term term = gr_term_of_double(gr_real_value(type, bits), lowest);
        for (int digit = 0; digit < GR_TERM_DIGITS; digit++)
            state[term.word + digit] += term.digit[digit];
    }
}

static void add_tile_exactly(void *context, const gr_tile *tile, const gr_tile *kept) {
    (void)kept; // masked elements are zeros by now, and the first pass has counted the others
    window *self = context;
    gr_workspace *space = self->owner->space;
    int size = gr_type_size(tile->x_type);
    int64_t lane_stride = tile->by_rows ? tile->x_pitch : size;
    int64_t stride = tile->by_rows ? size : tile->x_pitch;
    int count = tile->by_rows ? tile->width : tile->rows;
    int lowest = gr_lowest_exponent(self->owner->recipe);
    for (int lane = 0; lane < gr_tile_lanes(tile); lane++) {
        int output = lane % self->outputs;
        if (space->settled[self->first + output])
            continue;
        const char *values = tile->x + lane * lane_stride;
        if (tile->x_type == GR_FLOAT32)
            add_exactly(space->states[output], values, stride, count, GR_FLOAT32, lowest);
        else
            add_exactly(space->states[output], values, stride, count, GR_FLOAT64, lowest);
    }
}

static void conclude_exactly(block *self, int lane, int64_t *state) {
    state[GR_COUNT_WORD] = self->space->lanes.count[lane];
    char *out = output_address(self, lane);
    if (self->sweep.job.task == GR_REDUCE) {
        gr_store_bits(out, gr_type_size(self->recipe->result_type),
                      gr_round_state(self->recipe, state, 1));
    } else {
        pthread_mutex_lock(self->options->state_lock);
        gr_state_merge((int64_t *)out, state, gr_state_words(self->recipe));
        pthread_mutex_unlock(self->options->state_lock);
    }
}

static void exact_pass(block *self) {
    const uint8_t *settled = self->space->settled;
    for (int first = 0; first < self->outputs; first += GR_EXACT_LANES) {
        window part = {self, first, (int)gr_min(GR_EXACT_LANES, self->outputs - first)};
        if (!memchr(settled + first, 0, (size_t)part.outputs))
            continue;
        int64_t origin[GR_OPERANDS];
        for (int operand = 0; operand < GR_OPERANDS; operand++)
            origin[operand] =
                self->origin[operand] + first * self->sweep.job.kept.dim[0].stride[operand];
        memset(self->space->states, 0, (size_t)part.outputs * sizeof *self->space->states);
        gr_sweep_outputs(&self->sweep, origin, part.outputs, add_tile_exactly, &part);
        int count = 0;
        for (int i = 0; i < part.outputs; i++) {
            if (!settled[first + i]) {
                conclude_exactly(self, first + i, self->space->states[i]);
                count++;
            }
        }
        atomic_fetch_add(&redone, count);
    }
}

static void reduce_block(block *self) {
    first_pass(self);
    if (self->options->keeps_totals) {
        for (int lane = 0; lane < self->outputs; lane++)
            *(gr_total *)output_address(self, lane) =
                gr_lane_total(self->recipe, &self->space->lanes, lane);
    } else if (!(self->sweep.job.task == GR_REDUCE ? round_totals(self) : deposit_totals(self))) {
        exact_pass(self);
    }
}

void gr_walk(const gr_job *job, const gr_walk_options *options, gr_workspace *space) {
    block self;
    self.options = options;
    self.recipe = &job->recipe;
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
