// A short group is too little for the vector loops. So a piece sorts its groups by length, and
// those of one length are reduced side by side, as the columns of one matrix.
#include "cpu/segments/segments.h"

#include "cpu/segments/members.h"
#include "plan/plan.h"

// A longer group fills the loops by itself.
enum { LONGEST_BATCHED = 255 };

static char *results_of(const gr_segment_piece *piece, uint32_t group) {
    const gr_job *job = piece->job;
    return job->operand[GR_OUT].data + piece->origin[GR_OUT] +
           (piece->first + (int64_t)group) * job->group_step;
}

static bool are_trusted(const gr_segments *segments) {
    return segments->are_sorted || !segments->indices.data;
}

static bool are_in_range(const gr_segments *given, gr_range entries) {
    const gr_segments segments = *given;
    if (are_trusted(given))
        return true;
    bool all = true;
    for (uint32_t entry = entries.begin; entry < entries.end; entry++)
        all &= gr_row_of(&segments, entry) < segments.rows;
    return all;
}

void gr_lay_out_segment(const gr_segment_piece *piece, const gr_range *entries, gr_gather *gather,
                        gr_job *job) {
    const gr_job *source = piece->job;
    *gather = (gr_gather){source, piece->origin, piece->columns, 1, &entries->begin};
    gr_lay_out_gather(gather, entries->end - entries->begin,
                      are_in_range(source->segments, *entries), job);
    job->operand[GR_OUT] = source->operand[GR_OUT];
    job->operand[GR_OUT].data = results_of(piece, 0);
    job->kept.dim[0].stride[GR_OUT] = source->kept.dim[0].stride[GR_OUT];
    job->threads = source->threads;
    job->caller = source->caller;
    gr_plan(job);
}

typedef struct {
    const gr_segment_piece *piece;
    const gr_reader *reader;
    const gr_walk_options *options;
    gr_segment_scratch *scratch;
} worker;

static void reduce_alone(const worker *self, uint32_t group) {
    gr_segment_piece only = *self->piece;
    only.first += group;
    gr_gather gather;
    GR_NEW_JOB(job, 0, 0);
    gr_lay_out_segment(&only, &self->scratch->entries[group], &gather, &job);
    gr_walk(&job, self->reader, self->options);
}

GR_INLINE void scatter_elements(char *to, int64_t step, const uint16_t *groups, int count,
                                const char *from, int64_t pitch, int size) {
    for (int i = 0; i < count; i++)
        gr_store_bits(to + groups[i] * step, size, gr_load_bits(from + i * pitch, size));
}

// Copies a row of `results` to each of the groups.
static void scatter(const gr_segment_piece *piece, const uint16_t *groups, int count,
                    gr_block results) {
    const gr_job *job = piece->job;
    const int size = job->operand[GR_OUT].size;
    char *first = results_of(piece, 0);
    if (piece->columns == 1 && size == 8)
        scatter_elements(first, job->group_step, groups, count, results.data, results.row_stride,
                         8);
    else if (piece->columns == 1)
        scatter_elements(first, job->group_step, groups, count, results.data, results.row_stride,
                         size);
    for (int i = 0; piece->columns > 1 && i < count; i++)
        gr_copy_block((gr_block){results_of(piece, groups[i]), 0, job->kept.dim[0].stride[GR_OUT]},
                      (gr_block){results.data + i * results.row_stride, 0, results.stride}, 1,
                      piece->columns, size, false);
}

static void end_empty_groups(const worker *self, const uint16_t *groups, int count) {
    const gr_recipe *recipe = &self->piece->job->recipe;
    if (self->piece->job->keeps_states || count == 0)
        return;
    const int size = gr_type_size(recipe->result_type);
    const uint64_t bits = gr_round_nothing(recipe);
    char *row = (char *)self->scratch->results;
    for (int64_t column = 0; column < self->piece->columns; column++)
        gr_store_bits(row + column * size, size, bits);
    scatter(self->piece, groups, count, (gr_block){row, 0, size});
}

static void reduce_batch(const worker *self, const uint16_t *groups, int count, int length,
                         bool in_range) {
    const gr_segment_piece *piece = self->piece;
    const int size = piece->job->operand[GR_OUT].size;
    gr_segment_scratch *scratch = self->scratch;
    for (int i = 0; i < count; i++)
        scratch->begin[i] = scratch->entries[groups[i]].begin;
    const gr_gather gather = {piece->job, piece->origin, piece->columns, count, scratch->begin};
    GR_NEW_JOB(job, 0, 0);
    gr_lay_out_gather(&gather, length, in_range, &job);
    job.operand[GR_OUT] = gr_operand_at(scratch->results, GR_ON_HOST, size);
    job.kept.dim[0].stride[GR_OUT] = size;
    gr_plan(&job);
    gr_walk(&job, self->reader, self->options);
    scatter(piece, groups, count,
            (gr_block){(char *)scratch->results, piece->columns * size, size});
}

static int length_of(gr_range entries) {
    return (int)gr_min(entries.end - entries.begin, LONGEST_BATCHED + 1);
}

// Afterwards the groups of length n end at end[n]. Returns the entries that they all span.
static gr_range sort_by_length(const worker *self, uint16_t end[LONGEST_BATCHED + 2]) {
    const gr_segment_piece *piece = self->piece;
    const gr_segments segments = *piece->job->segments;
    gr_range *entries = self->scratch->entries;
    gr_range span = {UINT32_MAX, 0};
    memset(end, 0, (LONGEST_BATCHED + 2) * sizeof *end);
    for (uint32_t group = 0; group < piece->groups; group++) {
        entries[group] = gr_segment_of(&segments, piece->first + group);
        span.begin = entries[group].begin < span.begin ? entries[group].begin : span.begin;
        span.end = entries[group].end > span.end ? entries[group].end : span.end;
        end[length_of(entries[group])]++;
    }
    for (int length = 0, sum = 0; length <= LONGEST_BATCHED + 1; length++) {
        const int count = end[length];
        end[length] = (uint16_t)sum;
        sum += count;
    }
    for (uint32_t group = 0; group < piece->groups; group++)
        self->scratch->by_length[end[length_of(entries[group])]++] = (uint16_t)group;
    return span;
}

bool gr_reduce_segments(const gr_segment_piece *piece, int64_t longest, const gr_reader *reader,
                        const gr_walk_options *options) {
    const gr_job *job = piece->job;
    const worker self = {piece, reader, options, &reader->space->segments};
    // Positions and counts take the members one by one, instead of gathering them into jobs.
    if (job->recipe.traits.finds_positions || job->recipe.traits.compares) {
        for (uint32_t group = 0; group < piece->groups; group++)
            gr_take_members(job, piece->origin, (int)piece->columns,
                            gr_segment_of(job->segments, piece->first + group),
                            &reader->space->lanes, results_of(piece, group));
        return false;
    }
    uint16_t end[LONGEST_BATCHED + 2];
    const gr_range span = sort_by_length(&self, end);
    const uint16_t *groups = self.scratch->by_length;
    end_empty_groups(&self, groups, end[0]);

    // States are too large to pass through a buffer.
    const int together = job->keeps_states ? 1 : (int)(GR_LANES / piece->columns);
    const int batched = together > 1 ? LONGEST_BATCHED : 0;
    // Where the piece spans more than its short groups can, a mask costs less than looking.
    const bool in_range =
        end[batched] > end[0] && (span.end - span.begin <= GR_PIECE_GROUPS * LONGEST_BATCHED
                                      ? are_in_range(job->segments, span)
                                      : are_trusted(job->segments));
    for (int length = 1; length <= batched; length++)
        for (int at = end[length - 1]; at < end[length]; at += together)
            reduce_batch(&self, groups + at, (int)gr_min(together, end[length] - at), length,
                         in_range);

    bool leaves_some = false;
    for (uint32_t at = end[batched]; at < piece->groups; at++) {
        const gr_range entries = self.scratch->entries[groups[at]];
        if (entries.end - entries.begin > longest)
            leaves_some = true;
        else
            reduce_alone(&self, groups[at]);
    }
    return leaves_some;
}
