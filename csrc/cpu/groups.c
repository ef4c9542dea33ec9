#include "cpu/groups.h"

#include "acc/slots.h"
#include "core/copy.h"
#include "cpu/sweep.h"

// Labels are turned into slots this many at a time, and then their values added.
enum { STRETCH = 512 };

// Neighbours along a row of a tile.
typedef struct {
    const gr_job *job;
    const char *values, *labels, *keep;
    int count;
    int64_t position, position_step;
    int64_t *slots;    // of the first element's output
    int64_t slot_step; // from one element's output to the next
    int found;
    uint32_t slot[STRETCH], element[STRETCH]; // of those that count
} stretch;

static void report_stray(uint64_t *fault, int64_t position) {
    uint64_t seen = __atomic_load_n(fault, __ATOMIC_RELAXED);
    while (seen < ~(uint64_t)position &&
           !__atomic_compare_exchange_n(fault, &seen, ~(uint64_t)position, false, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED)) {
    }
}

GR_INLINE void find_slots_of(stretch *self, bool binned, gr_type type) {
    const gr_groups groups = self->job->groups;
    const char *labels = self->labels;
    const char *keep = self->keep;
    const uint32_t slot_step = (uint32_t)self->slot_step;
    int found = 0;
    for (int i = 0, count = self->count; i < count; i++) {
        if (keep && !keep[i])
            continue;
        bool stray = false;
        uint64_t bits =
            gr_load_bits(labels + (ptrdiff_t)i * gr_type_size(type), gr_type_size(type));
        uint64_t row = gr_row_of_label(&groups, binned, type, bits, &stray);
        self->slot[found] = (uint32_t)row * groups.group_stride + (uint32_t)i * slot_step;
        self->element[found] = (uint32_t)i;
        found += row < groups.window;
        if (!binned && stray && groups.raises)
            report_stray(groups.fault, self->position + i * self->position_step);
    }
    self->found = found;
}

static void find_slots(stretch *self) {
    const gr_type type = self->job->groups.label_type;
    const bool binned = self->job->groups.edges.bits != NULL;
    if (type == GR_FLOAT64)
        find_slots_of(self, true, GR_FLOAT64);
    else if (type == GR_FLOAT32)
        find_slots_of(self, true, GR_FLOAT32);
    else if (binned)
        find_slots_of(self, true, type);
    else if (type == GR_INT64)
        find_slots_of(self, false, GR_INT64);
    else if (type == GR_INT32)
        find_slots_of(self, false, GR_INT32);
    else
        find_slots_of(self, false, type);
}

GR_INLINE uint64_t value_of(const stretch *self, gr_type type, int i) {
    return gr_load_bits(self->values + (size_t)self->element[i] * gr_type_size(type),
                        gr_type_size(type));
}

GR_INLINE void add_to_bins(const stretch *self, gr_type type) {
    const gr_groups groups = self->job->groups;
    int64_t *slots = self->slots;
    for (int i = 0, found = self->found; i < found; i++) {
        gr_digit digit =
            gr_digit_of_float(&groups, gr_narrow_value(type, (uint32_t)value_of(self, type, i)));
        slots[self->slot[i] + digit.word] += digit.value;
    }
}

// A state has room above the highest bit of one value, so its three digits are always within it.
GR_INLINE void add_to_sums(const stretch *self, gr_type type) {
    const gr_section section = {0, 0, gr_lowest_exponent(type)};
    int64_t *slots = self->slots;
    for (int i = 0, found = self->found; i < found; i++) {
        gr_term term = gr_term_of_factor(gr_factor_of(type, value_of(self, type, i)), section);
        int64_t *words = slots + self->slot[i] + term.word;
        for (int digit = 0; digit < GR_TERM_DIGITS; digit++)
            words[digit] += term.digit[digit];
    }
}

static void add_to_squares(const stretch *self, gr_type type) {
    const gr_section section = gr_second_section(&self->job->recipe);
    for (int i = 0; i < self->found; i++) {
        gr_factor factor = gr_factor_of(type, value_of(self, type, i));
        gr_deposit square = gr_deposit_of_product(factor, factor, section);
        gr_state_add(self->slots + self->slot[i], square.term[0]);
        gr_state_add(self->slots + self->slot[i], square.term[1]);
    }
}

static void add_to_extremes(const stretch *self) {
    const gr_recipe recipe = self->job->recipe;
    uint64_t *slots = (uint64_t *)self->slots;
    for (int i = 0; i < self->found; i++) {
        uint64_t key = gr_extreme_of_element(&recipe, value_of(self, recipe.x_type, i));
        slots[self->slot[i]] = key > slots[self->slot[i]] ? key : slots[self->slot[i]];
    }
}

static void add_stretch(stretch *self) {
    const gr_groups *groups = &self->job->groups;
    const gr_type type = self->job->recipe.x_type;
    find_slots(self);
    if (groups->counts || groups->kind == GR_SLOT_COUNT) {
        int64_t *slots = self->slots;
        for (int i = 0, found = self->found; i < found; i++)
            slots[self->slot[i] + GR_COUNT_WORD]++;
    }
    if (groups->kind == GR_SLOT_EXTREME)
        add_to_extremes(self);
    else if (groups->kind == GR_SLOT_BINS)
        type == GR_FLOAT32 ? add_to_bins(self, GR_FLOAT32) : add_to_bins(self, type);
    else if (groups->kind == GR_SLOT_STATE)
        type == GR_FLOAT64 ? add_to_sums(self, GR_FLOAT64) : add_to_sums(self, type);
    if (gr_has_two_sums(&self->job->recipe))
        add_to_squares(self, type);
}

typedef struct {
    const gr_job *job;
    int64_t *slots; // of the first output of those being swept
} swept;

static void add_tile(void *context, const gr_tile *tile, const gr_tile *kept) {
    const swept *outputs = context;
    const gr_job *job = outputs->job;
    const int64_t output_step = job->kept.dim[0].stride[GR_OUT] / (int64_t)sizeof(int64_t);
    stretch part;
    part.job = job;
    part.slot_step = tile->by_rows ? 0 : output_step;
    part.position_step = tile->by_rows ? tile->position_step : 0;
    for (int64_t row = 0; row < tile->rows; row++) {
        for (int64_t at = 0; at < tile->width; at += STRETCH) {
            part.count = (int)gr_min(STRETCH, tile->width - at);
            part.values = tile->x + row * tile->x_pitch + at * gr_type_size(tile->x_type);
            part.labels = tile->y + row * tile->y_pitch + at * gr_type_size(job->groups.label_type);
            part.keep = kept ? kept->x + row * kept->x_pitch + at : NULL;
            part.position = tile->position + (tile->by_rows ? at : row) * tile->position_step;
            part.slots = outputs->slots + (tile->by_rows ? row : at) * output_step;
            add_stretch(&part);
        }
    }
}

void gr_add_to_groups(const gr_job *job, const gr_loops *loops, gr_workspace *space) {
    gr_sweep sweep;
    gr_sweep_init(&sweep, job, loops, space);
    const gr_space *kept = &sweep.job.kept;
    int64_t line = kept->dim[0].extent;
    for (int64_t first = 0, outputs = gr_space_size(kept); first < outputs;) {
        int count = (int)gr_min(sweep.block, line - first % line);
        int64_t origin[GR_OPERANDS];
        gr_space_locate(kept, 0, first, origin);
        swept these = {&sweep.job, (int64_t *)(job->operand[GR_OUT].data + origin[GR_OUT])};
        gr_sweep_outputs(&sweep, origin, count, add_tile, &these);
        first += count;
    }
}

void gr_conclude_groups(const gr_job *job) {
    const gr_operand *out = &job->operand[GR_OUT];
    for (int64_t output = 0, outputs = gr_space_size(&job->kept); output < outputs; output++) {
        int64_t offset[GR_OPERANDS];
        gr_space_locate(&job->kept, 0, output, offset);
        int64_t *slot = (int64_t *)(job->operand[GR_X].data + offset[GR_X]);
        int64_t bin = (intptr_t)job->operand[GR_INDEX].data - GR_INDEX_ORIGIN + offset[GR_INDEX];
        if (job->task == GR_CARRY_GROUPS)
            gr_carry_state(&job->recipe, slot, 1);
        else if (job->groups.keeps_states)
            gr_state_of_slot(&job->recipe, &job->groups, slot,
                             (int64_t *)(out->data + offset[GR_OUT]));
        else
            gr_store_bits(out->data + offset[GR_OUT], out->size,
                          job->groups.density
                              ? gr_round_density(&job->recipe, &job->groups, slot, bin)
                              : gr_round_slot(&job->recipe, &job->groups, slot));
    }
}

void gr_merge_tables(const gr_groups *groups, int64_t *table, const int64_t *other, int64_t words) {
    if (groups->kind != GR_SLOT_EXTREME) {
        for (int64_t i = 0; i < words; i++)
            table[i] += other[i];
        return;
    }
    for (int64_t i = 0; i < words; i++)
        table[i] = (uint64_t)other[i] > (uint64_t)table[i] ? other[i] : table[i];
}
