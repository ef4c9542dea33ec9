// Adds elements to a table of groups, and rounds its slots. Each row of a tile is taken in short
// stretches: the groups of a stretch are found first, and then its values are added.
#include "cpu/groups/groups.h"

#include "base/bytes.h"
#include "cpu/load/prefetch.h"
#include "cpu/walk/sweep.h"
#include "reducers/group_rounding.h"

// A stretch's elements.
typedef struct {
    const gr_job *job;
    const gr_loops *loops;
    const char *values, *labels, *keep;
    int64_t position, position_step;
} elements;

static void report_label(const gr_table *table, int64_t position) {
    uint64_t *fault = table->fault;
    if (table->flag)
        __atomic_store_n(table->flag, 1, __ATOMIC_RELAXED);
    uint64_t seen = __atomic_load_n(fault, __ATOMIC_RELAXED);
    while (seen < ~(uint64_t)position &&
           !__atomic_compare_exchange_n(fault, &seen, ~(uint64_t)position, false, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED)) {
    }
}

// Whether the labels that missed the table all plainly belong to those of other passes.
static bool misses_are_for_other_passes(const elements *from, int count) {
    if (from->job->groups.table.window >= from->job->groups.spec.size ||
        from->job->groups.table.all_in_one)
        return false;
    gr_groups all = from->job->groups;
    all.table.first = 0;
    all.table.window = (uint32_t)gr_min(all.spec.size, INT32_MAX);
    uint32_t group_of[GR_STRETCH];
    return from->loops->find_groups(&all, from->labels, count, group_of) == 0;
}

// Returns false if there is certainly nothing to add.
static bool find_groups(const elements *from, gr_stretch *stretch) {
    const gr_groups *groups = &from->job->groups;
    const int size = gr_type_size(groups->spec.label_type);
    int missed = from->loops->find_groups(groups, from->labels, stretch->count, stretch->group_of);
    stretch->has_gaps = missed > 0 || from->keep;
    if (missed > 0 && misses_are_for_other_passes(from, stretch->count)) {
        if (missed == stretch->count)
            return false;
        missed = 0;
    }
    for (int i = 0; (missed > 0 || from->keep) && i < stretch->count; i++) {
        const bool is_missed = missed > 0 && stretch->group_of[i] == GR_NO_GROUP;
        missed -= is_missed;
        if (from->keep && !from->keep[i]) {
            stretch->group_of[i] = GR_NO_GROUP;
        } else if (is_missed) {
            bool out_of_range = false;
            uint64_t group = gr_group_of_label(
                groups, gr_has_edges(&groups->spec.edges), groups->spec.label_type,
                gr_load_bits(from->labels + (ptrdiff_t)i * size, size), &out_of_range);
            stretch->group_of[i] = group < groups->table.window ? (uint32_t)group : GR_NO_GROUP;
            if (out_of_range && groups->spec.raises)
                report_label(&groups->table, from->position + i * from->position_step);
        }
    }
    return groups->table.window > 0;
}

// Adds what the vector loops leave: squares, and the sums of narrow floats that go with them.
static void add_one_by_one(const elements *from, const gr_stretch *stretch, bool sums_are_done) {
    const gr_recipe recipe = from->job->recipe;
    const gr_sum_layout first = recipe.sum[0];
    const gr_sum_layout second = recipe.sum[1];
    const int size = gr_type_size(recipe.x_type);
    for (int i = 0; i < stretch->count; i++) {
        if (stretch->group_of[i] == GR_NO_GROUP)
            continue;
        int64_t *slot = stretch->slots +
                        (size_t)stretch->group_of[i] * from->job->groups.table.group_stride +
                        (size_t)i * stretch->slot_step;
        const uint64_t bits = gr_load_bits(from->values + (ptrdiff_t)i * size, size);
        const gr_factor factor = gr_factor_of(recipe.x_type, bits);
        if (!sums_are_done)
            gr_add_term(slot, gr_term_of_factor(factor, first));
        if (recipe.traits.sums == 2)
            gr_add_terms(slot, gr_terms_of_product(factor, factor, second));
    }
}

// A label may have changed since it was counted, so the list may be full.
static void place_stretch(const elements *from, const gr_stretch *stretch) {
    const gr_table table = from->job->groups.table;
    uint32_t group_of[GR_STRETCH];
    int32_t position_of[GR_STRETCH];
    int count = 0;
    for (int i = 0; i < stretch->count; i++) {
        group_of[count] = stretch->group_of[i];
        position_of[count] = (int32_t)(from->position + i * from->position_step);
        count += stretch->group_of[i] != GR_NO_GROUP;
    }
    // All places are taken first, so that the misses of each step overlap.
    uint64_t place_of[GR_STRETCH];
    for (int i = 0; i < count; i++)
        __builtin_prefetch(table.start + group_of[i], 1);
    for (int i = 0; i < count; i++) {
        place_of[i] = (uint64_t)table.start[group_of[i]]++;
        __builtin_prefetch(table.members + (place_of[i] < table.member_room ? place_of[i] : 0), 1);
    }
    for (int i = 0; i < count; i++)
        if (place_of[i] < table.member_room)
            table.members[place_of[i]] = position_of[i];
}

static void add_stretch(const elements *from, gr_stretch *stretch) {
    const gr_groups *groups = &from->job->groups;
    const gr_recipe *recipe = &from->job->recipe;
    const bool has_groups = find_groups(from, stretch);
    gr_prefetch_after(from->labels,
                      (int64_t)stretch->count * gr_type_size(groups->spec.label_type));
    if (!has_groups)
        return;
    if (groups->table.members) {
        place_stretch(from, stretch);
        return;
    }
    if (from->values != from->labels)
        gr_prefetch_after(from->values, (int64_t)stretch->count * gr_type_size(recipe->x_type));
    if (groups->slot.counts || groups->slot.kind == GR_SLOT_COUNT)
        from->loops->count_stretch(groups, stretch);
    if (groups->slot.kind == GR_SLOT_BINS) {
        float widened[GR_STRETCH];
        const bool widens = recipe->x_type != GR_FLOAT32;
        if (widens)
            from->loops->convert(widened, GR_FLOAT32, from->values, recipe->x_type, stretch->count);
        from->loops->add_stretch(groups, recipe, stretch,
                                 widens ? (const char *)widened : from->values);
    } else if (groups->slot.kind != GR_SLOT_COUNT) {
        const bool has_loop = groups->slot.kind == GR_SLOT_EXTREME ||
                              recipe->x_type == GR_FLOAT64 || !gr_is_real(recipe->x_type);
        if (has_loop)
            from->loops->add_stretch(groups, recipe, stretch, from->values);
        if (!has_loop || recipe->traits.sums == 2)
            add_one_by_one(from, stretch, has_loop);
    }
}

typedef struct {
    const gr_sweep *sweep;
    int64_t *slots; // of the first output of those being swept
} swept;

static void add_tile(void *context, const gr_tile *tile, const gr_tile *kept) {
    const swept *outputs = context;
    const gr_job *job = outputs->sweep->job;
    const int64_t output_step = job->kept.dim[0].stride[GR_OUT] / (int64_t)sizeof(int64_t);
    gr_stretch stretch;
    stretch.slot_step = tile->by_rows ? 0 : (uint32_t)output_step;
    for (int64_t row = 0; row < tile->rows; row++) {
        for (int64_t at = 0; at < tile->width; at += GR_STRETCH) {
            const elements from = {
                job,
                outputs->sweep->tiler.reader.loops,
                tile->x + row * tile->x_pitch + at * gr_type_size(tile->x_type),
                tile->y + row * tile->y_pitch + at * gr_type_size(job->groups.spec.label_type),
                kept ? kept->x + row * kept->x_pitch + at : NULL,
                tile->position + (tile->by_rows ? at : row) * tile->position_step,
                tile->by_rows ? tile->position_step : 0};
            stretch.count = (int)gr_min(GR_STRETCH, tile->width - at);
            stretch.slots = outputs->slots + (tile->by_rows ? row : at) * output_step;
            add_stretch(&from, &stretch);
        }
    }
}

void gr_add_to_groups(gr_job *job, const gr_reader *reader) {
    gr_sweep sweep;
    gr_sweep_init(&sweep, job, reader);
    const gr_space *kept = &job->kept;
    int64_t line = kept->dim[0].extent;
    for (int64_t first = 0, outputs = gr_space_size(kept); first < outputs;) {
        int count = (int)gr_min(sweep.block, line - first % line);
        int64_t origin[GR_MOST_OPERANDS];
        gr_space_locate(kept, 0, first, origin);
        swept these = {&sweep, (int64_t *)(job->operand[GR_OUT].data + origin[GR_OUT])};
        gr_sweep_outputs(&sweep, origin, count, add_tile, &these);
        first += count;
    }
}

// Ends the slots of one line of the kept space, which starts at `offset`.
static void finalize_line(const gr_job *job, const int64_t *offset) {
    // These copies cannot alias the results, so the loop need not read them again.
    const gr_recipe recipe = job->recipe;
    const gr_groups groups = job->groups;
    const gr_operand out = job->operand[GR_OUT];
    const gr_dim line = job->kept.dim[0];
    char *slots = job->operand[GR_VALUES].data + offset[GR_VALUES];
    const int64_t first_bin = gr_first_position(job) + offset[GR_POSITIONS];
    for (int64_t i = 0; i < line.extent; i++) {
        int64_t *slot = (int64_t *)(slots + i * line.stride[GR_VALUES]);
        char *cell = out.data + offset[GR_OUT] + i * line.stride[GR_OUT];
        const int64_t bin = first_bin + i * line.stride[GR_POSITIONS];
        if (job->task == GR_CARRY_GROUPS)
            gr_carry_slot(&recipe, slot, 1);
        else if (job->keeps_states)
            gr_state_of_slot(&recipe, &groups, slot, (int64_t *)cell);
        else
            gr_store_bits(cell, out.size,
                          groups.spec.density
                              ? gr_round_density(&recipe, &groups, slot, bin)
                              : gr_round_slot(&recipe, &groups, slot, gr_initial_at(job, cell)));
    }
}

void gr_finalize_groups(const gr_job *job) {
    const int64_t outputs = gr_space_size(&job->kept);
    for (int64_t first = 0; first < outputs; first += job->kept.dim[0].extent) {
        int64_t offset[GR_MOST_OPERANDS];
        gr_space_locate(&job->kept, 0, first, offset);
        finalize_line(job, offset);
    }
}

void gr_write_spaced_edges(const gr_job *job) {
    const gr_grouping bins = job->groups.spec;
    const gr_operand out = job->operand[GR_OUT];
    const gr_dim line = job->kept.dim[0];
    const int64_t first = gr_first_position(job);
    for (int64_t i = 0; i < line.extent; i++)
        gr_store_bits(out.data + i * line.stride[GR_OUT], out.size,
                      gr_bits_of_spaced_edge(&bins.edges.spacing, bins.size, first + i));
}

void gr_merge_tables(const gr_groups *groups, int64_t *table, const int64_t *other, int64_t words) {
    if (groups->slot.kind != GR_SLOT_EXTREME) {
        for (int64_t i = 0; i < words; i++)
            table[i] += other[i];
        return;
    }
    for (int64_t i = 0; i < words; i++)
        table[i] = (uint64_t)other[i] > (uint64_t)table[i] ? other[i] : table[i];
}
