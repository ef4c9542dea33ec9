// Each column has a lane, whose two words are a gr_position_total, or whose first is a count.
#include "cpu/segments/members.h"

#include "cpu/load/prefetch.h"
#include "cpu/walk/lanes.h"

enum { ROWS_AHEAD = 8 };

typedef struct {
    const gr_job *job;
    const int64_t *origin;
    int columns;
    uint64_t *first_word, *second_word;
} member_walk;

static const char *address_of(const member_walk *self, int input, uint32_t entry, uint64_t row) {
    const gr_operand *operand = &self->job->operand[input];
    return operand->data + self->origin[input] +
           (int64_t)(operand->by_entry ? entry : row) * self->job->reduced.dim[0].stride[input];
}

GR_INLINE uint64_t ranked_key(gr_key_masks masks, uint64_t bits, int size) {
    return size == 1   ? (uint64_t)gr_ranked_key8(masks, (uint8_t)bits) << 56
           : size == 2 ? (uint64_t)gr_ranked_key16(masks, (uint16_t)bits) << 48
           : size == 4 ? (uint64_t)gr_ranked_key32(masks, (uint32_t)bits) << 32
                       : gr_ranked_key64(masks, bits);
}

GR_INLINE void merge_into_lane(const member_walk *self, int lane, gr_position_total total) {
    const gr_position_total before = {self->first_word[lane], self->second_word[lane]};
    const gr_position_total after = gr_position_merge(before, 0, total, 0);
    self->first_word[lane] = after.key;
    self->second_word[lane] = after.not_position;
}

// With a constant size, a compiler makes vector code of this.
GR_INLINE void rank_row(member_walk self, gr_key_masks masks, const char *values, int64_t stride,
                        uint64_t position, int size) {
    for (int lane = 0; lane < self.columns; lane++) {
        const uint64_t bits = gr_load_bits(values + lane * stride, size);
        merge_into_lane(&self, lane, (gr_position_total){ranked_key(masks, bits, size), ~position});
    }
}

static void take_any_row(const member_walk *self, gr_key_masks masks, uint32_t entry,
                         uint64_t row) {
    const gr_job *job = self->job;
    const gr_recipe *recipe = &job->recipe;
    const int64_t *stride = job->kept.dim[0].stride;
    const int size = job->operand[GR_VALUES].size;
    const char *values = address_of(self, GR_VALUES, entry, row);
    const uint64_t position = (uint64_t)gr_first_position(job) + row;
    for (int lane = 0; lane < self->columns; lane++) {
        const uint64_t bits = gr_load_bits(values + lane * stride[GR_VALUES], size);
        bool counts = !(recipe->skips_nan && gr_is_nan(recipe->x_type, bits));
        for (int mask = GR_FIRST_LISTED; mask < job->operands; mask++)
            counts &= (address_of(self, mask, entry, row)[lane * stride[mask]] != 0) !=
                      job->operand[mask].is_missing;
        if (!counts)
            continue;
        if (!recipe->traits.finds_positions)
            self->first_word[lane]++;
        else if (gr_takes_an_end(recipe->finalizer[0]))
            merge_into_lane(self, lane, gr_total_of_end(recipe->finalizer[0], position, bits));
        else
            merge_into_lane(self, lane,
                            (gr_position_total){ranked_key(masks, bits, size), ~position});
    }
}

static void take_rows(const member_walk *self, gr_range entries) {
    const gr_job *job = self->job;
    const gr_segments segments = *job->segments;
    const gr_key_masks masks = gr_key_masks_for(&job->recipe);
    const int64_t stride = job->kept.dim[0].stride[GR_VALUES];
    const int size = job->operand[GR_VALUES].size;
    const bool is_plain = !gr_is_masked(job) && gr_gives_positions(&job->recipe);
    for (uint32_t entry = entries.begin; entry < entries.end; entry++) {
        const uint64_t row = gr_row_of(&segments, entry);
        if (row >= segments.rows)
            continue;
        if (entry + ROWS_AHEAD < segments.entries)
            gr_prefetch(address_of(self, GR_VALUES, 0, 0),
                        (int64_t)(uint32_t)gr_row_of(&segments, entry + ROWS_AHEAD) *
                            job->reduced.dim[0].stride[GR_VALUES],
                        stride == size ? gr_min((int64_t)self->columns * size, 256) : 1, true);
        const char *values = address_of(self, GR_VALUES, entry, row);
        const uint64_t position = (uint64_t)gr_first_position(job) + row;
        if (is_plain && size == 4)
            rank_row(*self, masks, values, stride, position, 4);
        else if (is_plain && size == 8)
            rank_row(*self, masks, values, stride, position, 8);
        else
            take_any_row(self, masks, entry, row);
    }
}

// Without masks, all columns have the same count, and the same first and last member.
static void take_unmasked(const member_walk *self, gr_range entries) {
    const gr_segments segments = *self->job->segments;
    const gr_finalizer finalizer = self->job->recipe.finalizer[0];
    gr_position_total end = {0, 0};
    uint64_t count = 0;
    for (uint32_t entry = entries.begin; entry < entries.end; entry++) {
        const uint64_t row = gr_row_of(&segments, entry);
        if (row < segments.rows)
            end = gr_position_merge(end, 0, gr_total_of_end(finalizer, row, entry), 0);
        count += row < segments.rows;
    }
    if (gr_takes_an_end(finalizer) && count > 0)
        take_rows(self, (gr_range){(uint32_t)end.not_position, (uint32_t)end.not_position + 1});
    for (int lane = 0; !gr_takes_an_end(finalizer) && lane < self->columns; lane++)
        self->first_word[lane] = count;
}

void gr_take_members(const gr_job *job, const int64_t origin[GR_MOST_OPERANDS], int columns,
                     gr_range entries, gr_lanes *lanes, char *out) {
    const gr_recipe *recipe = &job->recipe;
    const member_walk self = {job, origin, columns, lanes->word[0], lanes->word[1]};
    for (int lane = 0; lane < columns; lane++)
        self.first_word[lane] = self.second_word[lane] = 0;
    const bool needs_values = gr_is_masked(job) || gr_gives_positions(recipe);
    (needs_values ? take_rows : take_unmasked)(&self, entries);
    for (int lane = 0; lane < columns; lane++, out += job->kept.dim[0].stride[GR_OUT]) {
        const gr_position_total best = {self.first_word[lane], self.second_word[lane]};
        const bool has_some = (best.key | best.not_position) != 0;
        lanes->count[lane] = recipe->traits.finds_positions ? has_some : (int32_t)best.key;
        if (job->keeps_states)
            gr_deposit_lane(recipe, lanes, lane, (int64_t *)out);
        else
            gr_store_bits(out, job->operand[GR_OUT].size,
                          recipe->fills && !has_some ? recipe->fill
                          : recipe->traits.finds_positions
                              ? gr_position_round(recipe, recipe->finalizer[0], best, 0).bits
                              : gr_count_round(recipe, GR_TOTAL, best.key, 0).bits);
    }
}
