// Chooses what every compiled walk has: a pack, the way to load each source, and a batch.
#include "host/form_planner.h"

#include "host/tuning.h"

enum { WIDEST_PACK = 8 };

int64_t gr_stride_along(const gr_form_planner *self, const gr_term_array *array, int d) {
    int64_t stride = 0;
    for (int inner = d - d % self->position_dims; inner <= d; inner++)
        stride = array->step[inner] + (stride != 0 ? self->extent[inner - 1] * stride : 0);
    return self->extent[d] > 1 ? stride : 0;
}

int64_t gr_elements_of(const gr_form_planner *self, const gr_term_array *array) {
    int64_t elements = 1;
    for (int d = 0; d < GR_TERM_DIMS; d++)
        elements *= gr_stride_along(self, array, d) != 0 ? self->extent[d] : 1;
    return elements;
}

static bool moves_along_positions(const gr_form_planner *self, const gr_array_form *array) {
    return (array->steps & ((1 << self->position_dims) - 1)) != 0;
}

static int pack_dim(const gr_form_planner *self) {
    return self->form->along_rows ? 0 : GR_KEPT_DIM;
}

int gr_find_leader(const gr_form_planner *self) {
    int leader = GR_NO_SOURCE;
    int64_t most = 0;
    for (int s = 0; s < self->form->sources; s++) {
        const gr_term_array *source = &self->terms.source[s];
        const int64_t bytes = gr_elements_of(self, source) * source->size;
        if (source->step[pack_dim(self)] == source->size && bytes > most) {
            leader = s;
            most = bytes;
        }
    }
    return leader;
}

// Whether all the array's runs start at packs, or else as far from them as those of `leader` do.
static bool is_in_phase(const gr_form_planner *self, const gr_term_array *array,
                        const gr_term_array *leader, int pack) {
    uint64_t bits = (uintptr_t)array->data / array->size -
                    (leader ? (uintptr_t)leader->data / leader->size : 0);
    for (int d = 0; d < GR_TERM_DIMS; d++)
        if (d != pack_dim(self))
            bits |= (uint64_t)(gr_stride_along(self, array, d) / array->size -
                               (leader ? gr_stride_along(self, leader, d) / leader->size : 0));
    return bits % (uint64_t)pack == 0;
}

// Whether the array's runs are made of whole packs.
static bool are_whole(const gr_form_planner *self, const gr_term_array *array, int64_t pack) {
    return self->extent[pack_dim(self)] % pack == 0 && is_in_phase(self, array, NULL, (int)pack);
}

// Whether every dense source is in phase with the leader.
static bool share_phase(const gr_form_planner *self, const gr_term_array *leader, int64_t pack) {
    for (int s = 0; s < self->form->sources; s++) {
        const gr_term_array *source = &self->terms.source[s];
        if (source->step[pack_dim(self)] == source->size &&
            !is_in_phase(self, source, leader, (int)pack))
            return false;
    }
    return true;
}

void gr_choose_pack(const gr_form_planner *self, bool may_have_edges) {
    gr_form *form = self->form;
    const int leader = gr_find_leader(self);
    form->pack = 1;
    form->leader = GR_NO_SOURCE;
    if (leader == GR_NO_SOURCE)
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
    // Half a pack that all sources have whole beats a full one that some must load in pieces.
    if (pack * source->size == GR_PACK_BYTES && !share_phase(self, source, pack) &&
        are_whole(self, source, pack / 2) && share_phase(self, source, pack / 2))
        pack /= 2;
    if (!are_whole(self, source, pack) && may_have_edges && form->along_rows &&
        run == self->length && run >= GR_SHORTEST_RUN_WITH_EDGES) {
        form->leader = leader;
    } else {
        while (pack > 1 && !are_whole(self, source, pack))
            pack /= 2;
    }
    form->pack = (int32_t)pack;
}

gr_array_form gr_form_of_array(const gr_form_planner *self, const gr_term_array *array) {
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

void gr_describe_sources(const gr_form_planner *self) {
    for (int s = 0; s < self->form->sources; s++)
        self->form->source[s] = gr_form_of_array(self, &self->terms.source[s]);
}

int64_t gr_size_of_item(const gr_form_planner *self, bool in_registers) {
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

int64_t gr_most_items(const gr_form_planner *self) {
    const gr_form *form = self->form;
    const int64_t terms = (int64_t)form->pack * form->outputs;
    const int64_t wanted = gr_ceil_div(GR_BYTES_IN_FLIGHT, gr_size_of_item(self, false));
    const int64_t held = GR_MOST_HELD_WORDS / gr_size_of_item(self, true);
    // A short output is unrolled whole, so only a longer one's loop can afford more code.
    const bool loops =
        form->walk == GR_REDUCTION && self->length > GR_LONGEST_SHORT_OUTPUT && !self->is_tiled;
    const int64_t unrolled =
        gr_min((GR_MOST_UNROLLED_COST << loops) / self->cost, GR_MOST_UNROLLED_TERMS);
    return gr_max(gr_min(gr_min(gr_max(wanted, 2), held), unrolled / terms), 1);
}

void gr_choose_blocks(const gr_form_planner *self) {
    gr_form *form = self->form;
    const gr_traits traits = self->slab->recipe.traits;
    const int64_t outputs = form->outputs * gr_pack_outputs(form);
    const bool is_wide = gr_type_size((gr_type)form->x_type) == 8 || !form->is_typed;
    // Short moments need few registers for the walk. Those that take one batch end one after
    // another, in the registers of their loads.
    const bool are_short = gr_has_short_moments(self);
    const bool end_in_turn =
        are_short && form->items * (form->along_rows ? form->pack : 1) >= form->length;
    const int64_t running = form->walk == GR_EVALUATION || end_in_turn ? 0
                            : traits.sums < 2                          ? 4 + 4 * is_wide
                            : is_wide                                  ? 18
                            : are_short                                ? 8
                                                                       : 12;
    const int64_t registers = (are_short ? 16 : 24) + form->items * gr_size_of_item(self, true) +
                              outputs * running +
                              2 * (int64_t)form->sources * (self->is_tiled ? 1 : form->outputs) +
                              gr_min(self->cost / 4, 16);
    // Threads that share their loads wait for arithmetic, which more of them hide better.
    form->blocks = registers <= (self->is_tiled ? 84 : 64)    ? 4
                   : registers <= (self->is_tiled ? 104 : 84) ? 3
                                                              : 2;
}

void gr_describe_recipe(const gr_form_planner *self) {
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
