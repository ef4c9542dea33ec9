// A form has few values for each field, so that calls on similar arrays share a kernel.
#include "host/forms.h"

#include "host/arguments.h"
#include "host/packs.h"
#include "host/terms.h"
#include "host/tuning.h"
#include "plan/plan.h"

enum { KEPT = GR_FUSED_DIMS, NO_SOURCE = -1, WIDEST_PACK = 8 };

typedef struct {
    const gr_job *slab;
    gr_device *device;
    gr_term_sources terms;
    int64_t extent[GR_TERM_DIMS];
    int64_t outputs, length; // an evaluation has one output
    int position_dims;
    int cost;      // of a term, in instructions
    bool is_tiled; // the sources are small beside the terms, so arithmetic takes the time
    gr_compiled_plan *plan;
    gr_form *form;
} planner;

const char *gr_why_not_compiled(const gr_device *device, const gr_job *job) {
    const gr_recipe *recipe = &job->recipe;
    if (job->task == GR_COPY)
        return gr_why_not_fused(device, job);
    // These have running values in device/reducers/compiled_kinds.cuh.
    const bool has_kind =
        recipe->traits.fuses || (recipe->traits.weighs && recipe->traits.encloses);
    const bool reduces = job->task == GR_REDUCE || job->task == GR_ADD_TO_STATES;
    const bool fills_table = (job->task == GR_GROUP && !job->members) ||
                             (job->task == GR_ADD_TO_GROUPS && !job->groups.table.members);
    if ((!reduces && !fills_table) || job->strategy != GR_AUTO || !has_kind || recipe->joins_x ||
        recipe->joins_y || (job->task == GR_ADD_TO_STATES && recipe->traits.squares))
        return "this reduction has no fused kernel";
    if (job->kept.ndim > GR_FUSED_DIMS || job->reduced.ndim > GR_FUSED_DIMS)
        return "the arrays have too many axes that do not merge";
    return gr_reduction_shared_bytes(recipe) + gr_temporaries_of(job) * GR_FEW_TEMPORARY_BYTES >
                   device->most_shared_bytes
               ? "the formula is long"
               : NULL;
}

static int64_t stride_of(const planner *self, const gr_term_array *array, int d) {
    int64_t stride = 0;
    for (int inner = d - d % self->position_dims; inner <= d; inner++)
        stride = array->step[inner] + (stride != 0 ? self->extent[inner - 1] * stride : 0);
    return self->extent[d] > 1 ? stride : 0;
}

static int64_t elements_of(const planner *self, const gr_term_array *array) {
    int64_t elements = 1;
    for (int d = 0; d < GR_TERM_DIMS; d++)
        elements *= stride_of(self, array, d) != 0 ? self->extent[d] : 1;
    return elements;
}

static bool moves_along_positions(const planner *self, const gr_array_form *array) {
    return (array->steps & ((1 << self->position_dims) - 1)) != 0;
}

static int pack_dim(const planner *self) {
    return self->form->along_rows ? 0 : KEPT;
}

// The outputs that one pack covers.
static int64_t pack_outputs(const gr_form *form) {
    return form->along_rows ? 1 : form->pack;
}

// Returns the largest source that is dense along the packs.
static int find_leader(const planner *self) {
    int leader = NO_SOURCE;
    int64_t most = 0;
    for (int s = 0; s < self->form->sources; s++) {
        const gr_term_array *source = &self->terms.source[s];
        const int64_t bytes = elements_of(self, source) * source->size;
        if (source->step[pack_dim(self)] == source->size && bytes > most) {
            leader = s;
            most = bytes;
        }
    }
    return leader;
}

// Whether all the array's runs start at packs, or else as far from them as those of `leader` do.
static bool is_in_phase(const planner *self, const gr_term_array *array,
                        const gr_term_array *leader, int pack) {
    uint64_t bits = (uintptr_t)array->data / array->size -
                    (leader ? (uintptr_t)leader->data / leader->size : 0);
    for (int d = 0; d < GR_TERM_DIMS; d++)
        if (d != pack_dim(self))
            bits |= (uint64_t)(stride_of(self, array, d) / array->size -
                               (leader ? stride_of(self, leader, d) / leader->size : 0));
    return bits % (uint64_t)pack == 0;
}

// A long run that does not start and end at packs has its edges taken singly.
static void choose_pack(const planner *self, bool may_have_edges) {
    gr_form *form = self->form;
    const int leader = find_leader(self);
    form->pack = 1;
    form->leader = NO_SOURCE;
    if (leader == NO_SOURCE)
        return;
    const gr_term_array *source = &self->terms.source[leader];
    const int64_t run = self->extent[pack_dim(self)];
    int64_t pack =
        gr_min(GR_PACK_BYTES / source->size, form->along_rows ? WIDEST_PACK : GR_THREAD_COLUMNS);
    for (int s = 0; s < form->sources; s++)
        if (self->terms.source[s].step[pack_dim(self)] != 0)
            pack = gr_min(pack, GR_PACK_BYTES / self->terms.source[s].size);
    while (pack > 1 && pack * self->cost > GR_MOST_UNROLLED_COST)
        pack /= 2;
    const bool is_whole = run % pack == 0 && is_in_phase(self, source, NULL, (int)pack);
    if (!is_whole && may_have_edges && form->along_rows && run == self->length &&
        run >= GR_SHORTEST_RUN_WITH_EDGES) {
        form->leader = leader;
    } else {
        while (pack > 1 && (run % pack != 0 || !is_in_phase(self, source, NULL, (int)pack)))
            pack /= 2;
    }
    form->pack = (int32_t)pack;
}

static gr_array_form form_of_array(const planner *self, const gr_term_array *array) {
    const gr_form *form = self->form;
    gr_array_form own = {.size = array->size, .is_dense = array->step[0] == array->size};
    for (int d = 0; d < GR_TERM_DIMS; d++)
        own.steps |= (array->step[d] != 0) << d;
    const int64_t step = array->step[pack_dim(self)];
    const gr_term_array *leader = form->leader < 0 ? NULL : &self->terms.source[form->leader];
    const bool is_packed = step == array->size && form->pack * array->size <= GR_PACK_BYTES &&
                           is_in_phase(self, array, leader, form->pack);
    own.access = step == 0 ? GR_REPEATED : is_packed ? GR_PACKED : GR_SPACED;
    return own;
}

// Counts what one item of a batch loads: its bytes, or the registers that hold them.
static int64_t size_of_item(const planner *self, bool in_registers) {
    const gr_form *form = self->form;
    int64_t size = 0;
    for (const gr_array_form *source = form->source; source < form->source + form->sources;
         source++) {
        const int64_t loads = (source->access == GR_SPACED ? form->pack : 1) *
                              (int64_t)(source->is_shared ? 1 : form->outputs);
        const int64_t bytes =
            source->size * (int64_t)(source->access == GR_PACKED ? form->pack : 1);
        if (moves_along_positions(self, source))
            size += loads * (in_registers ? gr_ceil_div(bytes, 4) : bytes);
    }
    return gr_max(size, 1);
}

// A batch puts enough bytes in flight, if the registers hold them and the code stays short.
static int64_t most_items(const planner *self) {
    const gr_form *form = self->form;
    const int64_t terms = (int64_t)form->pack * form->outputs;
    const int64_t wanted = gr_ceil_div(GR_BYTES_IN_FLIGHT, size_of_item(self, false));
    const int64_t held = GR_MOST_HELD_WORDS / size_of_item(self, true);
    const int64_t unrolled = gr_min(GR_MOST_UNROLLED_COST / self->cost, GR_MOST_UNROLLED_TERMS);
    return gr_max(gr_min(gr_min(gr_max(wanted, 2), held), unrolled / terms), 1);
}

// `loads` is the packs that a thread takes of each output.
static void choose_items(const planner *self, int64_t loads) {
    gr_form *form = self->form;
    const int64_t most = most_items(self);
    form->is_long = form->length == 0 && most > 1 && loads >= GR_BATCHES_OF_LONG_WALK * most;
    // The batches of a shorter walk are made equal.
    const int64_t batches = gr_ceil_div(loads, form->length > 0 ? 2 * most : most + most / 2);
    form->items = (int32_t)(form->is_long ? most : gr_ceil_div(loads, batches));
}

// This holds if no output is split. `loads` is as above.
static int64_t count_sure_items(const planner *self, int64_t loads, int64_t members) {
    const gr_form *form = self->form;
    const int64_t width = form->along_rows ? form->pack : 1;
    const int64_t in_edges = form->leader == NO_SOURCE ? 0 : 2 * (width - 1);
    const int64_t fewest = (self->length - in_edges) / width / members;
    return form->is_long ? 0 : gr_max(fewest - (loads - 1) / form->items * form->items, 0);
}

// Guesses the registers that a thread needs, and so the blocks that fit without spilling them.
static void choose_blocks(const planner *self) {
    gr_form *form = self->form;
    const gr_traits traits = self->slab->recipe.traits;
    const int64_t outputs = form->outputs * pack_outputs(form);
    const bool is_wide = gr_type_size((gr_type)form->x_type) == 8 || !form->is_typed;
    const int64_t running = form->walk == GR_EVALUATION ? 0
                            : traits.sums == 2          ? 12 + 6 * is_wide
                                                        : 4 + 4 * is_wide;
    const int64_t registers = 24 + form->items * size_of_item(self, true) + outputs * running +
                              2 * (int64_t)form->sources * (self->is_tiled ? 1 : form->outputs) +
                              gr_min(self->cost / 4, 16);
    // Threads that share their loads wait for arithmetic, which more of them hide better.
    form->blocks = registers <= (self->is_tiled ? 84 : 64)    ? 4
                   : registers <= (self->is_tiled ? 104 : 84) ? 3
                                                              : 2;
}

static void describe_sources(const planner *self) {
    for (int s = 0; s < self->form->sources; s++)
        self->form->source[s] = form_of_array(self, &self->terms.source[s]);
}

static void plan_evaluation(planner *self) {
    gr_form *form = self->form;
    const gr_term_array out = gr_describe_out(self->slab);
    form->along_rows = form->outputs = 1;
    choose_pack(self, true);
    while (form->pack * out.size > GR_PACK_BYTES)
        form->pack /= 2;
    describe_sources(self);
    form->out = form_of_array(self, &out);
    form->items = (int32_t)most_items(self);
    choose_blocks(self);
    self->plan->config.tiles =
        gr_ceil_div(self->length, (int64_t)GR_BLOCK * form->items * form->pack);
}

// Terms that far outnumber the elements of every source are bound by instructions.
static bool has_small_sources(const planner *self) {
    for (int s = 0; s < self->form->sources; s++)
        if (elements_of(self, &self->terms.source[s]) * GR_TILED_OUTPUTS >
            self->outputs * self->length)
            return false;
    return true;
}

// Whether outputs along the outermost kept dimension read the same elements of some source.
static bool can_share_loads(const planner *self) {
    const int outermost = KEPT + self->form->kept_dims - 1;
    bool is_shared = false;
    for (int s = 0; s < self->form->sources; s++) {
        const gr_term_array *source = &self->terms.source[s];
        is_shared |= source->step[0] != 0 && stride_of(self, source, outermost) == 0;
    }
    return is_shared && self->extent[outermost] >= GR_TILED_OUTPUTS;
}

static void share_sources(const planner *self, bool along_outer_dim) {
    for (int s = 0; s < self->form->sources; s++) {
        const gr_term_array *source = &self->terms.source[s];
        self->form->source[s].is_shared =
            stride_of(self, source, KEPT + 1) == 0 && (along_outer_dim || source->step[KEPT] == 0);
    }
}

static int64_t resident_threads(const planner *self) {
    return (int64_t)self->device->processors * GR_USUAL_COMPILED_BLOCKS * GR_BLOCK;
}

// A thread that has few loads of each output takes several outputs, to fill its bytes in flight.
static void add_outputs(const planner *self, int64_t loads, int64_t members) {
    gr_form *form = self->form;
    const int64_t columns = pack_outputs(form);
    while (form->leader == NO_SOURCE && form->outputs * columns < GR_QUICK_OUTPUTS &&
           form->outputs * columns * 2 * resident_threads(self) <= self->outputs * members &&
           most_items(self) >= 2 * loads)
        form->outputs *= 2;
}

// Returns how many threads share a row. Each takes enough of it to pay for merging its total.
static int64_t lanes_of_row(const planner *self, int64_t loads) {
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
    const int64_t lanes = gr_max(thrifty, gr_min(filling, gr_ceil_div(loads, most_items(self))));
    return gr_power_of_two_at_least(gr_min(lanes, GR_BLOCK));
}

static void describe_recipe(const planner *self) {
    const gr_job *slab = self->slab;
    const gr_recipe *recipe = &slab->recipe;
    gr_form *form = self->form;
    form->reducer = recipe->reducer;
    form->finalizer[0] = (int32_t)recipe->finalizer[0];
    form->finalizer[1] = (int32_t)recipe->finalizer[1];
    form->x_type = (int32_t)recipe->x_type;
    form->y_type = (int32_t)recipe->y_type;
    form->result_type = (int32_t)recipe->result_type;
    form->relations = recipe->relations;
    form->has_initial = recipe->has_initial;
    form->skips_nan = recipe->skips_nan;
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
static bool choose_tile(planner *self) {
    gr_form *form = self->form;
    self->is_tiled = has_small_sources(self);
    const bool shares_loads = self->is_tiled && can_share_loads(self);
    // A pack of columns is already several outputs along the inner dimension.
    form->outputs =
        shares_loads && (form->along_rows || form->kept_dims > 1) ? GR_TILED_OUTPUTS : 1;
    // The edges must be the same for all of a thread's outputs.
    const int leader = find_leader(self);
    const int64_t *step = self->terms.source[gr_max(leader, 0)].step;
    choose_pack(self, form->outputs == 1 || (step[KEPT] == 0 && step[KEPT + 1] == 0));
    while (form->outputs > 1 && (form->outputs * pack_outputs(form) > GR_MOST_TILED_OUTPUTS ||
                                 form->outputs * form->pack * self->cost > GR_MOST_UNROLLED_COST))
        form->outputs /= 2;
    describe_sources(self);
    share_sources(self, shares_loads && form->kept_dims > 1);
    const int64_t bytes = size_of_item(self, false) / ((int64_t)form->pack * form->outputs);
    self->plan->term_bytes = gr_max(bytes, shares_loads ? sizeof(float) : 1);
    return shares_loads;
}

// Lays out the threads, as `walk` in device/compiled/reduction.cuh reads them.
static void choose_grid(const planner *self, bool shares_loads) {
    gr_form *form = self->form;
    gr_launch_config *config = &self->plan->config;
    gr_grid *grid = &config->args.grid;
    const int64_t columns = pack_outputs(form);
    const int64_t width = form->pack / columns;
    const bool is_short = self->length <= GR_LONGEST_SHORT_OUTPUT && form->leader == NO_SOURCE;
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
    choose_items(self, loads);
    // The forms double the code, and a thread needs some packs to learn whether they serve.
    form->tries_quickly =
        (self->is_tiled || self->cost >= GR_LEAST_QUICK_COST) && self->cost <= GR_MOST_QUICK_COST &&
        loads * form->outputs >= GR_FEWEST_QUICK_PACKS && gr_has_quick_forms(&self->plan->key);

    const int64_t slots = is_short || form->along_rows ? GR_BLOCK / members : grid->lanes.value;
    const int64_t spread =
        shares_loads && form->kept_dims > 1 ? self->extent[KEPT] / columns : slots;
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

static void plan_reduction(planner *self) {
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

    describe_recipe(self);
    form->ending = (int32_t)(gr_needs_second_stage(config) ? GR_TO_PARTIALS : config->args.ending);
    form->is_typed = gr_has_typed_kernels(slab);
    form->in_float32 =
        form->length == 0 && gr_may_enclose_in_float32(self->device, slab, gr_kernel_type(slab));
    form->rounds_quickly = rounds_quickly(&slab->recipe, form);
    const bool shares_totals = form->along_rows ? form->lanes > GR_WARP : form->length == 0;
    form->shared_bytes = shares_totals ? GR_BLOCK * gr_total_bytes(slab->recipe.traits) : 0;
    choose_blocks(self);
}

// The grid and the cache are those that stored terms would have.
static bool plan_grouping(planner *self, gr_error *error) {
    const gr_job *slab = self->slab;
    gr_form *form = self->form;
    gr_launch_config *config = &self->plan->config;
    if (!gr_configure_groups(self->device, slab, config, error))
        return false;
    describe_recipe(self);
    form->y_type = (int32_t)slab->groups.spec.label_type;
    form->slot_kind = (int32_t)slab->groups.slot.kind;
    form->caches_all = config->args.cache.holds_all;
    const gr_edges *edges = &slab->groups.spec.edges;
    form->has_bins = gr_has_edges(edges);
    form->has_rough_edges = edges->bits && edges->type == GR_FLOAT64 &&
                            !slab->groups.table.all_in_one && edges->margin < GR_GUESS_UNIT / 2 &&
                            edges->margin > GR_GUESS_UNIT / GR_ROUGH_EDGE_PARTS;
    form->has_values = gr_has(slab, GR_VALUES);
    form->shared_bytes = config->kernel.shared_bytes;
    form->blocks = (int32_t)gr_min(config->kernel.resident_blocks / self->device->processors,
                                   GR_USUAL_COMPILED_BLOCKS);
    form->along_rows = config->args.grid.lanes.value == 1;
    form->outputs = form->pack = form->is_long = 1;
    form->leader = NO_SOURCE;
    self->cost += form->slot_kind == GR_SLOT_COUNT ? GR_COST_OF_COUNTING : GR_COST_OF_GROUPING;
    if (form->along_rows)
        choose_pack(self, true);
    describe_sources(self);
    form->items = (int32_t)most_items(self);
    return true;
}

const char *gr_plan_compiled(gr_device *device, const gr_job *slab, gr_compiled_plan *plan) {
    const char *why_not = gr_why_not_compiled(device, slab);
    if (why_not)
        return why_not;
    const bool stores = slab->task == GR_COPY;
    gr_kernel_key *key = &plan->key;
    memset(key, 0, offsetof(gr_kernel_key, word));
    key->ordinal = device->ordinal;
    key->architecture = device->architecture;
    planner self = {.slab = slab,
                    .device = device,
                    .outputs = stores ? 1 : gr_space_size(&slab->kept),
                    .length = gr_space_size(stores ? &slab->kept : &slab->reduced),
                    .position_dims = stores ? GR_TERM_DIMS : GR_FUSED_DIMS,
                    .plan = plan,
                    .form = &key->form};
    if (self.outputs == 0 || self.length == 0)
        return "there are no terms";
    uint32_t word[GR_PROGRAM_WORDS];
    if ((key->form.sources = gr_join_inputs(slab, &self.terms, word)) == 0)
        return "the formula is long";
    for (int s = 0; s < key->form.sources; s++)
        if (self.terms.source[s].swapped || self.terms.source[s].unaligned)
            return "an array is unaligned or byte-swapped";
    self.cost = gr_copy_programs(&self.terms, word, key) + GR_COST_OF_ADDING;
    for (int d = 0; d < GR_TERM_DIMS; d++) {
        const gr_space *space = stores || d >= KEPT ? &slab->kept : &slab->reduced;
        const int own = d % self.position_dims;
        self.extent[d] = own < space->ndim ? space->dim[own].extent : 1;
    }
    key->form.walk = stores                           ? GR_EVALUATION
                     : slab->task == GR_ADD_TO_GROUPS ? GR_GROUPING
                                                      : GR_REDUCTION;
    gr_error ignored; // the interpreter meets the same failure, and reports it
    if (key->form.walk == GR_GROUPING)
        return plan_grouping(&self, &ignored) ? NULL : "its kernels did not load";
    (stores ? plan_evaluation : plan_reduction)(&self);
    return NULL;
}

void gr_fit_compiled(const gr_job *slab, const gr_kernel *kernel, gr_compiled_plan *plan) {
    gr_launch_config *config = &plan->config;
    config->kernel = *kernel;
    // More splits than one, if it has those already, leave the ending as it is.
    if (plan->key.form.walk == GR_REDUCTION && config->args.grid.splits > 1)
        split_outputs(slab, plan);
}
