// A piece is one part of some neighbouring lines. It goes tile by tile: a loop extends each line's
// enclosure over the tile, and another loop rounds the enclosure of every prefix.
#include "cpu/tasks.h"

#include "cpu/exact/pass.h"
#include "numeric/float_mode.h"
#include "plan/plan.h"
#include "threads/pool.h"

enum {
    // An enclosure loosens as it runs, and an unproved prefix has its whole part done again.
    LONGEST_PART = 1 << 16,
    SHORTEST_PART = 1 << 12,
};

int64_t gr_cpu_scan_part(GR_UNUSED const gr_backend *backend, const gr_job *job) {
    return gr_walks_rows(job) ? LONGEST_PART
                              : gr_max(LONGEST_PART / job->kept.dim[0].extent, SHORTEST_PART);
}

typedef struct {
    const gr_cpu_backend *cpu;
    const gr_job *job;
    int64_t lanes;  // the lines of a piece
    int64_t strips; // the pieces across the innermost kept dimension
} scan_grid;

typedef struct {
    const gr_job *job;
    gr_reader reader;
    int64_t origin[GR_MOST_OPERANDS];
    const int64_t *carry_ins; // or NULL
    int lanes, length;
    uint8_t is_unproved[GR_LANES];
} scan_piece;

static const int64_t *carry_in_of(const scan_piece *self, int lane) {
    return self->carry_ins ? self->carry_ins + (ptrdiff_t)lane * self->job->recipe.state_words
                           : NULL;
}

static void locate(const scan_piece *self, int lane, int step, int64_t at[GR_MOST_OPERANDS]) {
    const gr_job *job = self->job;
    for (int operand = 0; operand < GR_MOST_OPERANDS; operand++)
        at[operand] = self->origin[operand] + lane * job->kept.dim[0].stride[operand] +
                      step * job->reduced.dim[0].stride[operand];
    at[GR_OUT] += step * job->result_axis.step;
}

static void sum_exactly(const scan_piece *self, int lane) {
    const gr_job *job = self->job;
    const gr_operand *out = &job->operand[GR_OUT];
    const gr_operand *values = &job->operand[GR_VALUES];
    gr_exact_prefix prefix;
    gr_begin_exact_prefix(&job->recipe, &prefix, carry_in_of(self, lane));
    int64_t at[GR_MOST_OPERANDS];
    locate(self, lane, 0, at);
    for (int64_t step = 0; step < self->length; step++) {
        const uint64_t x = gr_load_bits(values->data + at[GR_VALUES] +
                                            step * job->reduced.dim[0].stride[GR_VALUES],
                                        values->size);
        const bool counts = gr_masks_keep(job, at, step) &&
                            !(job->recipe.skips_nan && gr_is_nan(job->recipe.x_type, x));
        gr_store_bits(out->data + at[GR_OUT] + step * job->result_axis.step, out->size,
                      gr_extend_exactly(&job->recipe, &prefix, counts ? x : 0));
    }
    gr_count_exact_outputs(self->length);
}

// Rounds the prefixes that the vector loop left, and marks the lines of those that stay unproved.
static void round_the_rest(scan_piece *self, const gr_tile *tile, const gr_rounding *wanted) {
    const gr_recipe *recipe = wanted->recipe;
    const int size = gr_type_size(recipe->result_type);
    for (int i = 0; i < wanted->count; i++) {
        if (wanted->proved[i])
            continue;
        const gr_enclosure sum = gr_get_enclosure(&self->reader.space->lanes.second, i);
        const gr_result result =
            sum.head != sum.head
                ? gr_result_of(gr_nan_bits(recipe->result_type), gr_is_real(recipe->x_type))
                : gr_round_real_total(GR_TOTAL, recipe->result_type, sum, 1);
        gr_store_bits((char *)wanted->results + (ptrdiff_t)i * size, size, result.bits);
        if (!result.proved)
            self->is_unproved[tile->by_rows ? i / tile->width : i % tile->width] = true;
    }
}

static void sum_tile(scan_piece *self, gr_tiler *tiler, int first, int steps) {
    const gr_job *job = self->job;
    gr_workspace *space = self->reader.space;
    const bool by_rows = tiler->by_rows;
    int64_t at[GR_MOST_OPERANDS];
    locate(self, 0, first, at);
    gr_tile tile;
    gr_tile kept;
    gr_make_tile(tiler, at, by_rows ? self->lanes : steps, by_rows ? steps : self->lanes, &tile,
                 &kept);
    const int size = job->operand[GR_OUT].size;
    const int64_t across = job->kept.dim[0].stride[GR_OUT];
    const int64_t along = job->result_axis.step;
    const gr_block to = {job->operand[GR_OUT].data + at[GR_OUT], by_rows ? across : along,
                         by_rows ? along : across};
    const int64_t row_bytes = (int64_t)tile.width * size;
    const bool is_dense = to.stride == size && (tile.rows == 1 || to.row_stride == row_bytes);
    const gr_rounding wanted = {&job->recipe,        GR_TOTAL,
                                self->lanes * steps, is_dense ? (void *)to.data : space->results[0],
                                space->settled,      &space->loops};
    const int proved = self->reader.loops->extend_scan(&space->lanes, &tile, &wanted);
    if (proved < wanted.count)
        round_the_rest(self, &tile, &wanted);
    if (!is_dense)
        gr_copy_block(to, (gr_block){wanted.results, row_bytes, size}, tile.rows, tile.width, size,
                      false);
}

static void first_pass(scan_piece *self) {
    const gr_job *job = self->job;
    const bool wraps = gr_scan_wraps(&job->recipe);
    gr_lanes *lanes = &self->reader.space->lanes;
    gr_clear_enclosures(&lanes->first, self->lanes);
    for (int lane = 0; self->carry_ins && lane < self->lanes; lane++) {
        if (wraps)
            lanes->word[0][lane] = gr_wrapped_sum(carry_in_of(self, lane));
        else
            gr_set_enclosure(&lanes->first, lane,
                             gr_enclose_state(&job->recipe, carry_in_of(self, lane)));
    }
    const bool by_rows = gr_walks_rows(job);
    gr_tiler tiler;
    gr_tiler_init(&tiler, job, &self->reader, by_rows ? job->reduced.dim : job->kept.dim,
                  by_rows ? job->kept.dim : job->reduced.dim, by_rows);
    if (!gr_is_real(job->recipe.x_type))
        tiler.type[GR_VALUES] = !wraps                            ? GR_FLOAT64
                                : job->recipe.x_type == GR_UINT64 ? GR_UINT64
                                                                  : GR_INT64;
    const int steps = GR_LANES / self->lanes;
    for (int first = 0; first < self->length; first += steps)
        sum_tile(self, &tiler, first, (int)gr_min(steps, self->length - first));
}

static bool run_piece(void *context, int64_t index, int worker, gr_error *error) {
    const scan_grid *grid = context;
    const gr_job *job = grid->job;
    if (!gr_may_continue(job, worker, error))
        return false;
    const gr_scan_parts *parts = &job->scan.parts;
    const int64_t width = job->kept.dim[0].extent;
    const int64_t part = index % parts->count;
    const int64_t strip = index / parts->count;
    const int64_t column = strip % grid->strips * grid->lanes;
    const int64_t line = strip / grid->strips * width + column;
    const int64_t first = part * parts->length;
    scan_piece piece = {job,
                        {grid->cpu->loops, grid->cpu->spaces[worker]},
                        .lanes = (int)gr_min(grid->lanes, width - column),
                        .length = (int)gr_min(parts->length, job->reduced.dim[0].extent - first)};
    if (parts->carry_ins)
        piece.carry_ins =
            parts->carry_ins + (part * gr_space_size(&job->kept) + line) * job->recipe.state_words;
    gr_space_locate(&job->kept, 0, line, piece.origin);
    locate(&piece, 0, (int)first, piece.origin);
    gr_float_mode callers;
    gr_enter_float_mode(&callers);
    bool needs_states = gr_scan_needs_states(&job->recipe);
    for (int lane = 0; job->recipe.overflow && piece.carry_ins && lane < piece.lanes; lane++)
        needs_states |= !gr_carry_in_fits(&job->recipe, carry_in_of(&piece, lane));
    if (!needs_states)
        first_pass(&piece);
    for (int lane = 0; lane < piece.lanes; lane++)
        if (needs_states || piece.is_unproved[lane])
            sum_exactly(&piece, lane);
    gr_restore_float_mode(&callers);
    return true;
}

bool gr_share_scan(gr_cpu_backend *cpu, const gr_job *job, gr_error *error) {
    if (job->report) {
        gr_report_line(job->report, "kernel: %s loops over %s", cpu->loops->name,
                       gr_walks_rows(job) ? "rows" : "columns");
        return true;
    }
    const gr_scan_parts *parts = &job->scan.parts;
    const int64_t width = job->kept.dim[0].extent;
    scan_grid grid = {cpu, job,
                      .lanes = gr_walks_rows(job) ? gr_max(GR_LANES / parts->length, 1) : GR_LANES};
    grid.strips = gr_ceil_div(width, grid.lanes);
    const int64_t elements = gr_space_size(&job->kept) * gr_space_size(&job->reduced);
    return gr_parallel_for(gr_space_size(&job->kept) / width * grid.strips * parts->count,
                           (int)gr_min(job->threads, gr_ceil_div(elements, LONGEST_PART)),
                           run_piece, &grid, error);
}
