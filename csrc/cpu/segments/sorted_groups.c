// Shares the subjobs of the sorted plan among threads. No two threads write to one group, so
// nothing is atomic and nothing is merged. The exception is a very long group, which becomes an
// ordinary job for all the threads.
#include "cpu/tasks.h"

#include <stdatomic.h>

#include "cpu/groups/groups.h"
#include "cpu/segments/segments.h"
#include "numeric/float_mode.h"
#include "plan/plan.h"
#include "threads/pool.h"

enum {
    // Each thread reads all labels to place those of its own groups, so it needs enough of both.
    FEWEST_PLACED_GROUPS = 1 << 14,
    FEWEST_PLACED_LABELS = 1 << 17,
    MOST_PLACING_THREADS = 8,
    PIECE_ELEMENTS = 1 << 17,
    // Where the labelled axis is the inner one, a piece's columns all fit the second cache.
    CACHED_BYTES = 256 << 10,
};

void gr_scan_counts(const gr_job *job) {
    int64_t *counts = (int64_t *)job->operand[GR_OUT].data;
    for (int64_t i = 0, end = job->report ? 0 : job->kept.dim[0].extent, sum = 0; i < end; i++) {
        const int64_t count = counts[i];
        counts[i] = sum;
        sum += count;
    }
}

typedef struct {
    const gr_cpu_backend *cpu;
    const gr_job *job;
    int64_t window; // the groups of one thread
} placing;

static bool place_window(void *context, int64_t index, int worker, GR_UNUSED gr_error *error) {
    const placing *self = context;
    GR_COPY_JOB(narrowed, self->job);
    gr_table *table = &narrowed.groups.table;
    const int64_t skipped = index * self->window;
    table->first += skipped;
    table->window = (uint32_t)gr_min(self->window, table->window - skipped);
    narrowed.operand[GR_OUT].data = (char *)(table->start += skipped);
    gr_float_mode callers;
    gr_enter_float_mode(&callers);
    gr_add_to_groups(&narrowed, &(gr_reader){self->cpu->loops, self->cpu->spaces[worker]});
    gr_restore_float_mode(&callers);
    return true;
}

bool gr_place_members(gr_cpu_backend *cpu, const gr_job *job, gr_error *error) {
    const int64_t groups = job->groups.table.window;
    const int64_t useful =
        gr_min(groups / FEWEST_PLACED_GROUPS, gr_space_size(&job->reduced) / FEWEST_PLACED_LABELS);
    const int threads = (int)gr_max(gr_min(gr_min(job->threads, MOST_PLACING_THREADS), useful), 1);
    const int64_t window = gr_ceil_div(groups, threads);
    gr_cut cut;
    gr_cut_job(job, &(gr_limits){.elements = GR_MOST_PIECE_ELEMENTS}, &cut);
    for (int64_t index = 0; !job->report && index < cut.slabs; index++) {
        GR_SLAB(slab, job, &cut, index);
        if (!gr_may_continue(job, 0, error) ||
            !gr_parallel_for(gr_ceil_div(groups, window), threads, place_window,
                             &(placing){cpu, &slab, window}, error))
            return false;
    }
    return true;
}

// The pieces are a grid: each line of the kept space is cut into blocks of columns, and the groups
// into ranges.
typedef struct {
    gr_cpu_backend *cpu;
    const gr_job *job;
    int64_t columns, blocks; // of a piece, and of a line
    int64_t groups, ranges;
    int64_t longest; // the entries of a group that a piece takes
    atomic_bool has_longer;
    gr_walk_options options;
} segment_grid;

static bool run_segment_piece(void *context, int64_t index, int worker, gr_error *error) {
    segment_grid *grid = context;
    const gr_job *job = grid->job;
    if (!gr_may_continue(job, worker, error))
        return false;
    const int64_t line = job->kept.dim[0].extent;
    const int64_t block = index / grid->ranges;
    const int64_t column = block % grid->blocks * grid->columns;
    const int64_t first = index % grid->ranges * grid->groups;
    gr_segment_piece piece = {.job = job,
                              .columns = gr_min(grid->columns, line - column),
                              .first = (uint32_t)first,
                              .groups =
                                  (uint32_t)gr_min(grid->groups, job->segments->groups - first)};
    gr_space_locate(&job->kept, 0, block / grid->blocks * line + column, piece.origin);
    gr_float_mode callers;
    gr_enter_float_mode(&callers);
    const gr_reader reader = {grid->cpu->loops, grid->cpu->spaces[worker]};
    if (gr_reduce_segments(&piece, grid->longest, &reader, &grid->options))
        atomic_store(&grid->has_longer, true);
    gr_restore_float_mode(&callers);
    return true;
}

static bool reduce_long_groups(const segment_grid *grid, gr_error *error) {
    const gr_job *job = grid->job;
    const int64_t line = job->kept.dim[0].extent;
    for (uint32_t group = 0; group < job->segments->groups; group++) {
        const gr_range entries = gr_segment_of(job->segments, group);
        for (int64_t column = 0;
             entries.end - entries.begin > grid->longest && column < gr_space_size(&job->kept);
             column += line) {
            gr_segment_piece piece = {.job = job, .columns = line, .first = group, .groups = 1};
            gr_space_locate(&job->kept, 0, column, piece.origin);
            gr_gather gather;
            GR_NEW_JOB(gathered, 0, 0);
            gr_lay_out_segment(&piece, &entries, &gather, &gathered);
            if (!(job->keeps_states ? gr_run_slabs : gr_drive_reduction)(&grid->cpu->backend,
                                                                         &gathered, error))
                return false;
        }
    }
    return true;
}

bool gr_share_segments(gr_cpu_backend *cpu, const gr_job *job, gr_error *error) {
    if (job->recipe.adds_to_out && !job->keeps_states)
        return gr_share_scatter(cpu, job, error);
    const gr_segments *segments = job->segments;
    const int64_t line = job->kept.dim[0].extent;
    const int64_t size = job->operand[GR_VALUES].size;
    // An output is about as much work as a few elements.
    const int64_t length = segments->mean_length + 2;
    const int64_t elements = length * segments->groups * gr_space_size(&job->kept);
    const int threads = (int)gr_max(gr_min(job->threads, elements / PIECE_ELEMENTS), 1);
    const int64_t widest =
        gr_walks_rows(job) ? CACHED_BYTES / size / (segments->rows + 1) : GR_LANES;
    pthread_mutex_t state_lock = PTHREAD_MUTEX_INITIALIZER;
    segment_grid grid = {cpu, job, .options = {.state_lock = &state_lock}};
    grid.columns = gr_max(gr_min(gr_min(line, widest), GR_LANES), 1);
    grid.blocks = gr_ceil_div(line, grid.columns);
    grid.groups = gr_max(gr_min(PIECE_ELEMENTS / (length * grid.columns), GR_PIECE_GROUPS), 1);
    grid.ranges = gr_ceil_div(segments->groups, grid.groups);
    const int64_t share = threads > 1 ? elements / threads / GR_PIECES_PER_THREAD : elements;
    // This limit is over a thousand entries, so a longer group is in no batch.
    grid.longest =
        gr_min(gr_max(share, GR_BYTES_PER_THREAD), GR_MOST_PIECE_ELEMENTS) / grid.columns;
    if (job->report) {
        gr_report_line(job->report, "kernel: %s loops over gathered rows", cpu->loops->name);
        gr_report_line(job->report, "threads: %d", threads);
        return true;
    }
    const int64_t pieces = gr_space_size(&job->kept) / line * grid.blocks * grid.ranges;
    return gr_parallel_for(pieces, threads, run_segment_piece, &grid, error) &&
           (!atomic_load(&grid.has_longer) || reduce_long_groups(&grid, error));
}
