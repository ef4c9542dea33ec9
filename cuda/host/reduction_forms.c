// The choices go from the pack to a thread's outputs, then to an output's threads, and to the
// batch.
#include "host/reduction_forms.h"

#include "host/arguments.h"
#include "host/packs.h"
#include "host/tuning.h"
#include "plan/plan.h"

// `loads` is the packs that a thread takes of each output.
static void choose_items(const gr_form_planner *self, int64_t loads) {
    gr_form *form = self->form;
    const int64_t most = gr_most_items(self);
    form->is_long = form->length == 0 && most > 1 && loads >= GR_BATCHES_OF_LONG_WALK * most;
    // The batches of a shorter walk are made equal.
    const int64_t batches = gr_ceil_div(loads, form->length > 0 ? 2 * most : most + most / 2);
    form->items = (int32_t)(form->is_long ? most : gr_ceil_div(loads, batches));
}

// This holds if no output is split. `loads` is as above.
static int64_t count_sure_items(const gr_form_planner *self, int64_t loads, int64_t members) {
    const gr_form *form = self->form;
    const int64_t width = form->along_rows ? form->pack : 1;
    const int64_t in_edges = form->leader == GR_NO_SOURCE ? 0 : 2 * (width - 1);
    const int64_t fewest = (self->length - in_edges) / width / members;
    return form->is_long ? 0 : gr_max(fewest - (loads - 1) / form->items * form->items, 0);
}

// Terms that far outnumber the elements of every source are bound by instructions.
static bool has_small_sources(const gr_form_planner *self) {
    for (int s = 0; s < self->form->sources; s++)
        if (gr_elements_of(self, &self->terms.source[s]) * GR_TILED_OUTPUTS >
            self->outputs * self->length)
            return false;
    return true;
}

// Whether outputs along the outermost kept dimension read the same elements of some source.
static bool can_share_loads(const gr_form_planner *self) {
    const int outermost = GR_KEPT_DIM + self->form->kept_dims - 1;
    bool is_shared = false;
    for (int s = 0; s < self->form->sources; s++) {
        const gr_term_array *source = &self->terms.source[s];
        is_shared |= source->step[0] != 0 && gr_stride_along(self, source, outermost) == 0;
    }
    return is_shared && self->extent[outermost] >= GR_TILED_OUTPUTS;
}

static void share_sources(const gr_form_planner *self, bool along_outer_dim) {
    for (int s = 0; s < self->form->sources; s++) {
        const gr_term_array *source = &self->terms.source[s];
        self->form->source[s].is_shared = gr_stride_along(self, source, GR_KEPT_DIM + 1) == 0 &&
                                          (along_outer_dim || source->step[GR_KEPT_DIM] == 0);
    }
}

static int64_t resident_threads(const gr_form_planner *self) {
    return (int64_t)self->device->processors * GR_USUAL_COMPILED_BLOCKS * GR_BLOCK;
}

// A thread that has few loads of each output takes several outputs, to fill its bytes in flight.
static void add_outputs(const gr_form_planner *self, int64_t loads, int64_t members) {
    gr_form *form = self->form;
    const int64_t columns = gr_pack_outputs(form);
    // The totals of two sums would take so many registers that too few threads fit.
    const bool keeps_two_sums = self->slab->recipe.traits.sums == 2 && !gr_has_short_moments(self);
    const int most = GR_QUICK_OUTPUTS / (keeps_two_sums ? 2 : 1);
    while (form->leader == GR_NO_SOURCE && form->outputs * columns < most &&
           form->outputs * columns * 2 * resident_threads(self) <= self->outputs * members &&
           gr_most_items(self) >= 2 * loads)
        form->outputs *= 2;
}

// Blocks that share rows with no packs drift apart, and then each fetches the lines between them.
// So a thread takes a column of several tiles. Narrow elements gain only if that makes whole rows.
static void join_tiles(const gr_form_planner *self) {
    const int64_t tiles = gr_ceil_div(self->outputs, self->plan->config.args.grid.lanes.value);
    const int64_t most = gr_max(gr_min(GR_THREAD_COLUMNS, GR_MOST_UNROLLED_COST / self->cost), 1);
    const bool is_narrow = self->plan->term_bytes / self->form->sources < (int64_t)sizeof(float);
    if (self->slab->recipe.traits.sums < 2 && !gr_has_small_columns(self->slab) &&
        (tiles <= most || !is_narrow))
        self->form->outputs = (int32_t)gr_ceil_div(tiles, gr_ceil_div(tiles, most));
}

// Returns how many threads share a row. Each takes enough of it to pay for merging its total.
static int64_t lanes_of_row(const gr_form_planner *self, int64_t loads) {
    const gr_form *form = self->form;
    const int64_t term_bytes = self->plan->term_bytes;
    const bool has_two_sums = self->slab->recipe.traits.sums == 2;
    const int64_t lane_terms = has_two_sums      ? GR_LANE_TERMS_OF_TWO_SUMS
                               : term_bytes >= 4 ? gr_ceil_div(GR_LEAST_LANE_BYTES, term_bytes)
                                                 : GR_LEAST_LANE_BYTES;
    const int64_t coalescing =
        self->is_tiled
            ? 1
            : gr_power_of_two_at_least(gr_min(self->length / lane_terms, GR_ROW_LANES) + 1) / 2;
    const int64_t each = form->pack > 1 ? GR_ROW_LOADS_PER_THREAD : GR_LONGEST_SHORT_OUTPUT;
    const int64_t thrifty = gr_min(gr_max(gr_ceil_div(loads, each), coalescing),
                                   gr_most_thrifty_threads(&self->plan->config));
    const int64_t filling = resident_threads(self) * form->outputs / self->outputs;
    const int64_t lanes = gr_max(thrifty, gr_min(filling, gr_ceil_div(loads, gr_most_items(self))));
    return gr_power_of_two_at_least(gr_min(lanes, GR_BLOCK));
}

static bool rounds_quickly(const gr_recipe *recipe, const gr_form *form) {
    const bool keeps_type =
        form->is_typed && recipe->result_type == recipe->x_type && gr_is_real(recipe->x_type);
    const gr_traits traits = recipe->traits;
    const bool is_plain_sum = traits.encloses && traits.sums == 1;
    if (form->ending != GR_TO_RESULTS || gr_result_count(recipe) > 1 ||
        (recipe->has_initial && !is_plain_sum))
        return false;
    if (traits.weighs)
        return keeps_type && recipe->finalizer[0] == GR_DOT;
    if (traits.encloses)
        return gr_is_real(recipe->result_type) && (is_plain_sum || recipe->finalizer[0] != GR_MEAN);
    return keeps_type || !traits.selects || traits.finds_positions;
}

static void split_outputs(const gr_job *slab, gr_compiled_plan *plan) {
    gr_launch_config *config = &plan->config;
    if (plan->key.form.length == 0)
        gr_split_outputs(&config->args, gr_choose_splits(slab, config, plan->term_bytes),
                         plan->sweep);
}

// Chooses the pack, and the outputs that share a thread's loads. Returns whether there are such.
static bool choose_tile(gr_form_planner *self) {
    gr_form *form = self->form;
    self->is_tiled = has_small_sources(self);
    const bool shares_loads = self->is_tiled && can_share_loads(self);
    // A pack of columns is already several outputs along the inner dimension.
    form->outputs =
        shares_loads && (form->along_rows || form->kept_dims > 1) ? GR_TILED_OUTPUTS : 1;
    // The edges must be the same for all of a thread's outputs.
    const int leader = gr_find_leader(self);
    const int64_t *step = self->terms.source[gr_max(leader, 0)].step;
    gr_choose_pack(self,
                   form->outputs == 1 || (step[GR_KEPT_DIM] == 0 && step[GR_KEPT_DIM + 1] == 0));
    while (form->outputs > 1 && (form->outputs * gr_pack_outputs(form) > GR_MOST_TILED_OUTPUTS ||
                                 form->outputs * form->pack * self->cost > GR_MOST_UNROLLED_COST))
        form->outputs /= 2;
    gr_describe_sources(self);
    share_sources(self, shares_loads && form->kept_dims > 1);
    const int64_t bytes = gr_size_of_item(self, false) / ((int64_t)form->pack * form->outputs);
    self->plan->term_bytes = gr_max(bytes, shares_loads ? sizeof(float) : 1);
    return shares_loads;
}

// Lays out the threads, as `walk` in device/compiled/reduction.cuh reads them.
static void choose_grid(const gr_form_planner *self, bool shares_loads) {
    gr_form *form = self->form;
    gr_launch_config *config = &self->plan->config;
    gr_grid *grid = &config->args.grid;
    const int64_t columns = gr_pack_outputs(form);
    const int64_t width = form->pack / columns;
    const bool is_short = self->length <= GR_LONGEST_SHORT_OUTPUT && form->leader == GR_NO_SOURCE;
    if (form->along_rows)
        grid->threads_per_output = (uint32_t)lanes_of_row(self, self->length / width);
    else if (is_short)
        grid->threads_per_output = 1;
    else
        gr_share_columns(self->slab, config, (int)columns,
                         gr_max(self->plan->term_bytes / form->sources, 1));
    const int64_t members = grid->turns = grid->threads_per_output;
    const int64_t loads = gr_ceil_div(self->length / width, members);
    form->lanes = form->along_rows ? (int32_t)members : 0;
    form->length = is_short && members == 1 ? (int32_t)self->length : 0;
    if (!shares_loads)
        add_outputs(self, loads, members);
    if (!form->along_rows && !is_short && form->pack == 1 && form->outputs == 1)
        join_tiles(self);
    choose_items(self, loads);
    // The forms double the code, and a thread needs some packs to learn whether they serve.
    const bool tries_quickly =
        (self->is_tiled || self->cost >= GR_LEAST_QUICK_COST) && self->cost <= GR_MOST_QUICK_COST &&
        loads * form->outputs >= GR_FEWEST_QUICK_PACKS && gr_has_quick_forms(&self->plan->key);
    if (tries_quickly)
        form->quick_items = (int32_t)gr_max(GR_QUICK_TERMS / form->pack / form->outputs, 1);

    const int64_t slots = is_short || form->along_rows ? GR_BLOCK / members : grid->lanes.value;
    const int64_t spread =
        shares_loads && form->kept_dims > 1 ? self->extent[GR_KEPT_DIM] / columns : slots;
    config->spread = gr_divisor_of(spread);
    config->tiles =
        gr_ceil_div(gr_ceil_div(self->outputs / columns, spread * form->outputs) * spread, slots);
    grid->tile_outputs = (uint32_t)(slots * columns * form->outputs);

    // The splits are chosen again once the kernel is loaded. Here they only decide its ending.
    self->plan->sweep = members * form->items * width;
    config->kernel =
        (gr_kernel){.is_fused = true, .resident_blocks = (int)(resident_threads(self) / GR_BLOCK)};
    split_outputs(self->slab, self->plan);
    if (grid->splits == 1)
        form->sure_items = (int32_t)count_sure_items(self, loads, members);
}

void gr_plan_reduction(gr_form_planner *self) {
    const gr_job *slab = self->slab;
    gr_form *form = self->form;
    gr_launch_config *config = &self->plan->config;
    gr_describe_slab(self->device, slab, &config->args);
    config->merges_slowly = slab->recipe.traits.encloses && gr_has_slow_float64(self->device);
    form->kept_dims = slab->kept.ndim;
    form->reduced_dims = slab->reduced.ndim;
    form->along_rows = config->args.grid.along_rows =
        gr_shares_rows(slab) || (gr_walks_rows(slab) && form->reduced_dims == 1);
    config->walk = form->along_rows ? GR_ROW_PACKS_KERNEL : GR_COLUMN_PACKS_KERNEL;
    choose_grid(self, choose_tile(self));

    gr_describe_recipe(self);
    form->ending = (int32_t)(gr_needs_second_stage(config) ? GR_TO_PARTIALS : config->args.ending);
    form->is_typed = gr_has_typed_kernels(slab);
    form->in_float32 =
        form->length == 0 && gr_may_enclose_in_float32(self->device, slab, gr_kernel_type(slab));
    form->rounds_quickly = rounds_quickly(&slab->recipe, form);
    const bool shares_totals = form->along_rows ? form->lanes > GR_WARP : form->length == 0;
    form->shared_bytes = shares_totals ? GR_BLOCK * gr_total_bytes(slab->recipe.traits) : 0;
    gr_choose_blocks(self);
}

void gr_fit_compiled(const gr_job *slab, const gr_kernel *kernel, gr_compiled_plan *plan) {
    gr_launch_config *config = &plan->config;
    config->kernel = *kernel;
    // More splits than one, if it has those already, leave the ending as it is.
    if (plan->key.form.walk == GR_REDUCTION && config->args.grid.splits > 1)
        split_outputs(slab, plan);
}
