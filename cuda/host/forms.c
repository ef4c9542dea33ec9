// A form has few values for each field, so that calls on similar arrays share a kernel.
#include "host/forms.h"

#include "host/tasks.h"
#include "host/terms.h"
#include "host/tuning.h"
#include "plan/segments.h"

static bool has_walk(const gr_job *job) {
    const gr_recipe *recipe = &job->recipe;
    switch (job->task) {
    case GR_REDUCE:
    case GR_SCATTER: return true;
    case GR_ADD_TO_STATES: return !recipe->traits.squares;
    case GR_GROUP: return !job->members;
    case GR_ADD_TO_GROUPS: return !job->groups.table.members;
    case GR_REDUCE_SEGMENTS:
        return gr_program_of(job) && !recipe->traits.compares &&
               !gr_takes_an_end(recipe->finalizer[0]);
    default: return false;
    }
}

const char *gr_why_not_compiled(const gr_device *device, const gr_job *job) {
    const gr_recipe *recipe = &job->recipe;
    if (job->task == GR_COPY)
        return gr_why_not_fused(device, job);
    if (!has_walk(job) || job->strategy != GR_AUTO || recipe->joins_x || recipe->joins_y)
        return "this reduction has no fused kernel";
    if (job->kept.ndim > GR_FUSED_DIMS || job->reduced.ndim > GR_FUSED_DIMS)
        return "the arrays have too many axes that do not merge";
    return gr_exact_pass_shared_bytes(device, job) +
                       gr_temporaries_of(job) * GR_FEW_TEMPORARY_BYTES >
                   device->most_shared_bytes
               ? "the formula is long"
               : NULL;
}

static void plan_evaluation(gr_form_planner *self) {
    gr_form *form = self->form;
    const gr_term_array out = gr_describe_out(self->slab);
    form->along_rows = form->outputs = 1;
    gr_choose_pack(self, true);
    while (form->pack * out.size > GR_PACK_BYTES)
        form->pack /= 2;
    gr_describe_sources(self);
    form->out = gr_form_of_array(self, &out);
    form->items = (int32_t)gr_most_items(self);
    gr_choose_blocks(self);
    self->plan->config.tiles =
        gr_ceil_div(self->length, (int64_t)GR_BLOCK * form->items * form->pack);
}

static void describe_labels(const gr_form_planner *self) {
    const gr_grouping *spec = &self->slab->groups.spec;
    gr_describe_recipe(self);
    self->form->label_type = (int32_t)spec->label_type;
    self->form->has_bins = gr_has_edges(&spec->edges);
}

// The grid and the cache are those that stored terms would have.
static bool plan_grouping(gr_form_planner *self, gr_error *error) {
    const gr_job *slab = self->slab;
    gr_form *form = self->form;
    gr_launch_config *config = &self->plan->config;
    if (!gr_configure_groups(self->device, slab, config, error))
        return false;
    describe_labels(self);
    form->slot_kind = (int32_t)slab->groups.slot.kind;
    form->caches_all = config->args.cache.holds_all;
    form->has_values = gr_has(slab, GR_VALUES);
    form->shared_bytes = config->kernel.shared_bytes;
    form->blocks = (int32_t)gr_min(config->kernel.resident_blocks / self->device->processors,
                                   GR_USUAL_COMPILED_BLOCKS);
    form->along_rows = config->args.grid.lanes.value == 1;
    form->outputs = form->pack = form->is_long = 1;
    form->leader = GR_NO_SOURCE;
    self->cost += form->slot_kind == GR_SLOT_COUNT ? GR_COST_OF_COUNTING : GR_COST_OF_GROUPING;
    if (form->along_rows)
        gr_choose_pack(self, true);
    gr_describe_sources(self);
    form->items = (int32_t)gr_most_items(self);
    return true;
}

// These two are the walks of stored terms with another loader, so their launchers lay out the grid.
static void plan_scattering(const gr_form_planner *self) {
    gr_form *form = self->form;
    describe_labels(self);
    form->blocks = form->outputs = form->pack = form->along_rows = 1;
    form->leader = GR_NO_SOURCE;
    form->kept_dims = self->outputs > 1 ? self->slab->kept.ndim : 0;
    gr_describe_sources(self);
}

static void plan_gathering(const gr_form_planner *self) {
    gr_form *form = self->form;
    const gr_job *slab = self->slab;
    const int widest = gr_widest_pack_of_members(slab);
    gr_describe_recipe(self);
    form->is_typed = widest > 0;
    form->adds_to_out = slab->recipe.adds_to_out;
    form->masks_members = gr_is_masked(slab) || gr_has_list(slab->members, GR_ENTRY_MASK);
    form->outputs = 1;
    gr_choose_pack(self, false);
    form->pack = (int32_t)gr_min(form->pack, gr_max(widest, 1));
    gr_describe_sources(self);
    // These are the batches and the blocks of the kernels for arrays, as far as the sources allow.
    const int64_t members = slab->members ? slab->members->entries : self->length;
    const bool are_tiny = members <= 2 * slab->groups.spec.size;
    const int64_t useful = are_tiny ? 2 : form->pack > 1 || widest == 0 ? 4 : 8;
    form->items = (int32_t)gr_min(gr_most_items(self), useful);
    // Either row of a tiny group has a copy of the formula, which takes time to compile.
    const int64_t affordable = gr_max(GR_MOST_UNROLLED_COST / (2 * self->cost * form->pack), 1);
    if (are_tiny && form->is_typed && self->outputs / form->pack >= GR_WARP)
        form->row_packs =
            (int32_t)gr_min(gr_min(gr_most_items(self), affordable), GR_TINY_GROUP_PACKS);
    const gr_traits traits = slab->recipe.traits;
    const bool is_wide = widest == 0 || form->x_type == GR_FLOAT64;
    const bool has_large_totals =
        traits.squares ? is_wide || form->pack > 1 : traits.weighs && is_wide;
    const int64_t held = gr_max(form->items, form->row_packs) * gr_size_of_item(self, true);
    form->blocks = has_large_totals || held > GR_MOST_HELD_WORDS / 2 ? 2 : 3;
}

static int32_t walk_of(gr_task task) {
    switch (task) {
    case GR_COPY: return GR_EVALUATION;
    case GR_ADD_TO_GROUPS: return GR_GROUPING;
    case GR_SCATTER: return GR_SCATTERING;
    case GR_REDUCE_SEGMENTS: return GR_GATHERING;
    default: return GR_REDUCTION;
    }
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
    gr_form_planner self = {.slab = slab,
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
    self.cost = gr_copy_programs(slab, &self.terms, word, key) + GR_COST_OF_ADDING;
    for (int d = 0; d < GR_TERM_DIMS; d++) {
        const gr_space *space = stores || d >= GR_KEPT_DIM ? &slab->kept : &slab->reduced;
        const int own = d % self.position_dims;
        self.extent[d] = own < space->ndim ? space->dim[own].extent : 1;
    }
    gr_error ignored; // the interpreter meets the same failure, and reports it
    switch (key->form.walk = walk_of(slab->task)) {
    case GR_EVALUATION: plan_evaluation(&self); break;
    case GR_GROUPING: return plan_grouping(&self, &ignored) ? NULL : "its kernels did not load";
    case GR_SCATTERING: plan_scattering(&self); break;
    case GR_GATHERING: plan_gathering(&self); break;
    default: gr_plan_reduction(&self);
    }
    return NULL;
}
