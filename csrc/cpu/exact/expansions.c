// Takes expansions (reducers/expansions.h) a block of outputs at a time, so that their levels stay
// in the cache while they take all their elements.
#include "cpu/tasks.h"
#include "cpu/walk/sweep.h"

enum { SHORTEST_BLOCK = 16 };

typedef struct {
    const gr_job *job;
    const gr_expansion_job *all;
    const gr_reader *reader;
    gr_sweep sweep; // if the job adds elements
    int64_t origin[GR_MOST_OPERANDS];
    int64_t first, step; // the number of the first output, and from one to the next
    int outputs;
    gr_expansion_step sums, squares;
} block;

static int64_t output_at(const block *self, int lane) {
    return self->first + lane * self->step;
}

static gr_block rows_of(const double *levels, int64_t pitch, int64_t step) {
    const int64_t size = sizeof(double);
    return (gr_block){(char *)levels, pitch * size, step * size};
}

static void expand(const block *self, gr_expansion_step *step, gr_expansion_kind kind,
                   const double *values) {
    self->reader->loops->expand(step, kind, values);
    step->before = step->after;
}

// What a mask leaves out is zero by now.
static void add_tile(void *context, const gr_tile *tile, const gr_tile *kept) {
    block *self = context;
    gr_lanes *lanes = &self->reader->space->lanes;
    for (int row = 0; row < tile->rows; row++) {
        const char *elements = tile->x + row * tile->x_pitch;
        const double *values = (const double *)elements;
        if (tile->x_type != GR_FLOAT64) {
            self->reader->loops->convert(lanes->levels[0].tail, GR_FLOAT64, elements, tile->x_type,
                                         tile->width);
            values = lanes->levels[0].tail;
        }
        expand(self, &self->sums, GR_EXPAND_VALUES, values);
        if (self->all->levels.squares > 0)
            expand(self, &self->squares, self->all->levels.squaring, values);
    }
    if (kept)
        self->reader->loops->count_kept(lanes, kept);
}

static void add_elements(block *self) {
    int32_t *kept = self->reader->space->lanes.count;
    memset(kept, 0, (size_t)self->outputs * sizeof *kept);
    gr_sweep_outputs(&self->sweep, self->origin, self->outputs, add_tile, self);
    const int64_t unmasked = gr_is_masked(self->job) ? 0 : gr_space_size(&self->job->reduced);
    const gr_expansions before = self->all->before;
    int64_t *counts = self->all->after.counts;
    for (int64_t i = 0, at = self->first, step = self->step; counts && i < self->outputs; i++)
        counts[at + i * step] = gr_count_in(&before, at + i * step) + unmasked + kept[i];
    // An integer that no double holds was converted to NaN.
    for (int i = 0; !gr_trusts_nan(&self->job->recipe) && i < self->outputs; i++)
        self->sums.lost[i] += self->sums.after[i] != self->sums.after[i];
}

static void add_more(block *self) {
    const gr_expansion_job *all = self->all;
    for (int k = 0; k < gr_level_count(all); k++)
        expand(self, k < all->levels.sum ? &self->sums : &self->squares, GR_EXPAND_VALUES,
               all->more.levels + k * all->outputs + self->first);
    for (int64_t at = self->first; all->after.counts && at < self->first + self->outputs; at++)
        all->after.counts[at] = gr_count_in(&all->before, at) + gr_count_in(&all->more, at);
    for (int i = 0; all->more.states && i < self->outputs; i++)
        self->sums.lost[i] += gr_state_in(all, &all->more, self->first + i) != NULL;
}

static void mark_outgrown(const block *self) {
    static const double nothing[GR_LANES];
    if (memcmp(self->sums.lost, nothing, (size_t)self->outputs * sizeof(double)) == 0)
        return;
    int64_t marked = 0;
    for (int i = 0; i < self->outputs; i++) {
        if (self->sums.lost[i] != 0) {
            gr_mark_outgrown(self->all, output_at(self, i));
            marked++;
        }
    }
    __atomic_fetch_add(self->all->marked, marked, __ATOMIC_RELAXED);
}

// The loops need neighbouring outputs. Any others are copied to the words of the lanes, and back.
static void first_pass(block *self) {
    const gr_expansion_job *all = self->all;
    gr_lanes *lanes = &self->reader->space->lanes;
    const int levels = gr_level_count(all);
    const size_t bytes = (size_t)self->outputs * sizeof(double);
    const bool is_apart = self->step != 1;
    double *after = is_apart ? (double *)lanes->word : all->after.levels + self->first;
    const ptrdiff_t pitch = is_apart ? GR_LANE_ROOM : all->outputs;
    const double *before = all->before.levels ? all->before.levels + self->first : NULL;
    for (int k = 0; !before && k < levels; k++)
        memset(after + k * pitch, 0, bytes);
    if (before && is_apart)
        gr_copy_block(rows_of(after, pitch, 1), rows_of(before, all->outputs, self->step), levels,
                      self->outputs, sizeof(double), false);
    self->sums = (gr_expansion_step){before && !is_apart ? before : after,
                                     after,
                                     pitch,
                                     all->levels.sum,
                                     self->outputs,
                                     lanes->levels[0].head};
    self->squares = self->sums;
    self->squares.before += all->levels.squares > 0 ? all->levels.sum * pitch : 0;
    self->squares.after += all->levels.squares > 0 ? all->levels.sum * pitch : 0;
    self->squares.levels = all->levels.squares;
    memset(self->sums.lost, 0, bytes);
    if (all->more.levels)
        add_more(self);
    else
        add_elements(self);
    if (is_apart)
        gr_copy_block(rows_of(all->after.levels + self->first, all->outputs, self->step),
                      rows_of(after, pitch, 1), levels, self->outputs, sizeof(double), false);
    mark_outgrown(self);
}

// The lanes that are not settled are the marked ones.
static void add_tile_to_states(void *context, const gr_tile *tile, GR_UNUSED const gr_tile *kept) {
    const block *self = context;
    const int size = gr_type_size(tile->x_type);
    for (int i = 0; i < tile->width; i++) {
        if (self->reader->space->settled[i])
            continue;
        int64_t *state = gr_state_in(self->all, &self->all->after, output_at(self, i));
        for (int row = 0; row < tile->rows; row++)
            gr_add_element_to_state(
                tile->recipe, tile->x_type,
                gr_load_bits(tile->x + row * tile->x_pitch + (ptrdiff_t)i * size, size), state);
    }
}

static void second_pass(block *self) {
    const gr_expansion_job *all = self->all;
    uint8_t *settled = self->reader->space->settled;
    int64_t *slots = all->after.slots;
    for (int i = 0; i < self->outputs; i++) {
        const int64_t output = output_at(self, i);
        settled[i] = !gr_is_outgrown(all, output);
        if (settled[i])
            continue;
        if (slots && slots[output] == 0)
            slots[output] = __atomic_add_fetch(&slots[all->outputs], 1, __ATOMIC_RELAXED);
        gr_outgrow(&self->job->recipe, all, output, gr_state_in(all, &all->after, output));
    }
    if (!all->more.levels && memchr(settled, 0, (size_t)self->outputs))
        gr_sweep_outputs(&self->sweep, self->origin, self->outputs, add_tile_to_states, self);
}

static void widen(block *self) {
    const gr_job *job = self->job;
    char *states = job->operand[GR_OUT].data + self->origin[GR_OUT];
    for (int i = 0; i < self->outputs; i++)
        gr_widen(&job->recipe, self->all, &self->all->before, self->first + i,
                 (int64_t *)(states + i * job->kept.dim[0].stride[GR_OUT]));
}

static void enclose(const block *self, gr_enclosures *sums, int first_level, int levels) {
    const int count = self->outputs;
    gr_clear_enclosures(sums, count);
    for (int k = first_level; k < first_level + levels; k++) {
        const double *level = self->all->before.levels + k * self->all->outputs + self->first;
        for (int i = 0; i < count; i++)
            gr_set_enclosure(sums, i, gr_enclosure_add(gr_get_enclosure(sums, i), level[i]));
    }
}

// Rounds in vector lanes, and marks the outputs that it proves. Returns how many those are.
static int round_in_lanes(const block *self, gr_finalizer finalizer) {
    const gr_levels levels = self->all->levels;
    gr_workspace *space = self->reader->space;
    gr_lanes *lanes = &space->lanes;
    enclose(self, &lanes->first, 0, levels.sum);
    if (gr_needs_squares(finalizer)) {
        enclose(self, &lanes->second, levels.sum, levels.squares);
        memset(lanes->shift, 0, (size_t)self->outputs * sizeof *lanes->shift);
    }
    const gr_expansions sums = self->all->before;
    for (int i = 0, count = self->outputs; i < count; i++)
        lanes->count[i] = (int32_t)gr_count_in(&sums, self->first + i);
    const gr_rounding wanted = {&self->job->recipe, finalizer,      self->outputs,
                                space->results[0],  space->settled, &space->loops};
    // The loop of the moments rounds sums and means too.
    return self->reader->loops->of[GR_MOMENTS]->round_lanes(&wanted, lanes);
}

static void round_result(const block *self, int result) {
    const gr_job *job = self->job;
    const gr_recipe *recipe = &job->recipe;
    const gr_finalizer finalizer = recipe->finalizer[result];
    const gr_expansions *sums = &self->all->before;
    const int size = gr_type_size(recipe->result_type);
    gr_workspace *space = self->reader->space;
    char *results = (char *)space->results[0];
    const bool encloses = gr_is_real(recipe->result_type) && !recipe->force_exact;
    const int proved = encloses ? round_in_lanes(self, finalizer) : 0;
    if (proved == 0 || proved == self->outputs)
        memset(space->settled, proved > 0, (size_t)self->outputs);
    const bool is_done = proved == self->outputs && !sums->states && sums->count <= INT32_MAX;
    for (int i = 0; !is_done && i < self->outputs; i++) {
        gr_result found = {0, false};
        if (gr_can_enclose(recipe, self->all, self->first + i)) {
            if (space->settled[i])
                continue;
            const gr_moments_total total = {gr_get_enclosure(&space->lanes.first, i),
                                            gr_get_enclosure(&space->lanes.second, i), 0};
            found = gr_round_enclosed(recipe, finalizer, total, space->lanes.count[i]);
        }
        gr_store_bits(results + (ptrdiff_t)i * size, size,
                      found.proved ? found.bits
                                   : gr_round_widened(recipe, finalizer, self->all, self->first + i,
                                                      space->states));
    }
    const gr_block out = {job->operand[GR_OUT + result].data + self->origin[GR_OUT + result], 0,
                          job->kept.dim[0].stride[GR_OUT + result]};
    gr_copy_block(out, (gr_block){results, 0, size}, 1, self->outputs, size, false);
}

static void round_results(block *self) {
    for (int result = 0; result < gr_result_count(&self->job->recipe); result++)
        round_result(self, result);
}

// Neighbouring lanes take neighbouring outputs where they can, whatever the order of the elements.
static void begin_sweep(block *self, gr_job *job) {
    gr_dim *lanes = &job->kept.dim[0];
    for (gr_dim *dim = lanes + 1; dim < lanes + job->kept.ndim; dim++) {
        if (lanes->extent < SHORTEST_BLOCK
                ? dim->extent > lanes->extent
                : dim->extent >= SHORTEST_BLOCK && dim->stride[GR_OUT] == sizeof(double)) {
            const gr_dim better = *dim;
            *dim = *lanes;
            *lanes = better;
        }
    }
    self->sweep.job = job;
    self->sweep.fold = 1;
    gr_tiler_init(&self->sweep.tiler, job, self->reader, lanes, &job->reduced.dim[0], false);
    // The second pass needs integers as they are.
    if (!gr_is_real(job->recipe.x_type))
        self->sweep.tiler.type[GR_VALUES] = job->recipe.x_type;
}

void gr_work_on_expansions(gr_job *job, const gr_reader *reader) {
    const gr_expansion_job *all = job->expansions;
    block self = {.job = job, .all = all, .reader = reader};
    if (job->task == GR_ADD_TO_EXPANSIONS)
        begin_sweep(&self, job);
    void (*work)(block *) = job->task == GR_ROUND_EXPANSIONS   ? round_results
                            : job->task == GR_WIDEN_EXPANSIONS ? widen
                            : all->is_second_pass              ? second_pass
                                                               : first_pass;
    // One operand is a row of heads, and an address in it gives the number of an output.
    const int heads = all->after.levels ? GR_OUT : GR_VALUES;
    const double *start = all->after.levels ? all->after.levels : all->before.levels;
    const int64_t line = job->kept.dim[0].extent;
    self.step = job->kept.dim[0].stride[heads] / (int64_t)sizeof(double);
    for (int64_t done = 0; done < gr_space_size(&job->kept); done += self.outputs) {
        self.outputs = (int)gr_min(GR_LANES, line - done % line);
        gr_space_locate(&job->kept, 0, done, self.origin);
        self.first = (const double *)(job->operand[heads].data + self.origin[heads]) - start;
        work(&self);
    }
}
