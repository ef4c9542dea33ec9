// Shares rolling windows among threads. A piece is a range of tiles of one line, whose batches have
// consecutive tiles in their lanes, or of some neighbouring lines, whose batches have a tile of
// each.
#include "cpu/lines/windows.h"

#include "cpu/exact/pass.h"
#include "cpu/lines/window_extremes.h"
#include "cpu/tasks.h"
#include "numeric/float_mode.h"
#include "plan/plan.h"
#include "plan/window_tiles.h"
#include "threads/pool.h"

enum {
    PIECE_ELEMENTS = 1 << 16,
    // Neighbouring lines lie in one row of memory, of which a batch should take several cache
    // lines.
    LONGEST_TILE_ACROSS_LINES = 128,
    FEWEST_LANES = 8,
};

typedef struct {
    const gr_cpu_backend *cpu;
    const gr_job *job;
    gr_window_tiles tiles;
    bool across_lines;
    int lanes;                 // the most of a batch
    int64_t strips;            // the pieces across the innermost kept dimension
    int64_t piece_tiles, cuts; // the tiles of each line in a piece, and the pieces along a line
} window_grid;

typedef struct {
    const window_grid *grid;
    const gr_job *job;
    gr_window_batch *batch;
    int64_t origin[GR_MOST_OPERANDS];
    int64_t line, first_tile, end_tile;
    int lines;
} window_piece;

// Some steps of some lanes, all of which lie within their lines. The first is at `position`.
typedef struct {
    gr_cells cells;
    int64_t position;
} box;

static int64_t stride_along(const gr_job *job, int operand) {
    return operand == GR_OUT ? job->result_axis.step : job->reduced.dim[0].stride[operand];
}

static char *address_of(const window_piece *self, int operand, int64_t line, int64_t position) {
    const gr_job *job = self->job;
    return job->operand[operand].data + self->origin[operand] +
           line * job->kept.dim[0].stride[operand] + position * stride_along(job, operand);
}

// Its rows are the steps.
static gr_block block_of(const window_piece *self, int operand, box part) {
    const int64_t along = stride_along(self->job, operand);
    return (gr_block){address_of(self, operand, 0, part.position), along,
                      self->grid->across_lines ? self->job->kept.dim[0].stride[operand]
                                               : along * self->grid->tiles.length};
}

static void load_box(const window_piece *self, box part) {
    const gr_job *job = self->job;
    const gr_loops *loops = self->grid->cpu->loops;
    loops->load_tiles(self->batch, part.cells, block_of(self, GR_VALUES, part));
    for (int mask = GR_FIRST_LISTED; mask < job->operands; mask++)
        loops->mask_tiles(self->batch, part.cells, block_of(self, mask, part),
                          job->operand[mask].is_missing);
}

static void store_box(const window_piece *self, box part) {
    self->grid->cpu->loops->store_tiles(self->batch, part.cells, block_of(self, GR_OUT, part));
}

// Visits the parts of some tiles that lie from 0 to `end`. The first tile starts at `position`.
static void for_each_box(const window_piece *self, double *cells, int lanes, int64_t position,
                         int64_t end, void (*visit)(const window_piece *, box)) {
    const int64_t length = self->grid->tiles.length;
    for (int lane = 0, alike = 0; lane < lanes; lane += alike, position += alike * length) {
        const int64_t first = gr_max(-position, 0);
        const int64_t steps = gr_min(end - position, length) - first;
        alike = self->grid->across_lines ? lanes
                : steps < length         ? 1
                                         : (int)gr_min(lanes - lane, (end - position) / length);
        if (steps > 0)
            visit(self, (box){{cells + first * self->batch->pitch + lane, alike, (int)steps},
                              position + first});
    }
}

// Returns whether the elements spoil a batch.
static bool stage(const window_piece *self, double *cells, int lanes, int64_t position,
                  int64_t elements) {
    gr_window_batch *batch = self->batch;
    const int64_t length = self->grid->tiles.length;
    if (position < 0 || position + (self->grid->across_lines ? 1 : lanes) * length > elements)
        memset(cells, 0xFF, sizeof *cells * (size_t)(length * batch->pitch));
    batch->is_spoilt = false;
    for_each_box(self, cells, lanes, position, elements, load_box);
    return batch->is_spoilt;
}

static window_piece piece_of(const window_grid *grid, int64_t index, int worker, int64_t tiles) {
    const gr_job *job = grid->job;
    const int64_t width = job->kept.dim[0].extent;
    const int64_t lines = grid->across_lines ? grid->lanes : 1;
    const int64_t strip = index / grid->cuts;
    const int64_t column = strip % grid->strips * lines;
    gr_workspace *space = grid->cpu->spaces[worker];
    _Static_assert(sizeof(gr_window_batch) <= sizeof space->packed, "the workspace is too small");
    window_piece piece = {grid,
                          job,
                          (gr_window_batch *)space->packed,
                          .line = strip / grid->strips * width + column,
                          .first_tile = index % grid->cuts * grid->piece_tiles,
                          .lines = (int)gr_min(lines, width - column)};
    piece.end_tile = gr_min(piece.first_tile + grid->piece_tiles, tiles);
    gr_space_locate(&job->kept, 0, piece.line, piece.origin);
    piece.batch->recipe = &job->recipe;
    piece.batch->tiles = &grid->tiles;
    piece.batch->pitch = grid->lanes + GR_ROW_PADDING;

    return piece;
}

// Readies the batch that starts at a tile, and returns how many tiles of a line it has.
static int64_t begin_batch(const window_piece *self, int64_t tile) {
    const window_grid *grid = self->grid;
    gr_window_batch *batch = self->batch;
    const ptrdiff_t total = gr_total_at(&grid->tiles, self->line, tile);
    batch->lanes =
        grid->across_lines ? self->lines : (int)gr_min(grid->lanes, self->end_tile - tile);
    batch->totals = grid->tiles.totals ? grid->tiles.totals + total : NULL;
    batch->middles = grid->tiles.totals ? grid->tiles.middles + total : NULL;
    batch->has_unproved = false;
    return grid->across_lines ? 1 : batch->lanes;
}

static void total_tiles(const window_grid *grid, int64_t index, int worker) {
    const gr_window_tiles *tiles = &grid->tiles;
    const window_piece self = piece_of(grid, index, worker, gr_totals_of_line(tiles));
    gr_window_batch *batch = self.batch;
    for (int64_t tile = self.first_tile, taken = 0; tile < self.end_tile; tile += taken) {
        taken = begin_batch(&self, tile);
        stage(&self, batch->staged[0], batch->lanes,
              tiles->lead + (tile - tiles->between - 1) * tiles->length, tiles->elements);
        batch->entering = batch->staged[0];
        grid->cpu->loops->total_tiles(batch);
    }
}

// A piece of this stage has the stretches that start among its tiles.
static void complete_middles(const window_grid *grid, int64_t index, int worker) {
    const gr_window_tiles *tiles = &grid->tiles;
    const window_piece self = piece_of(grid, index, worker, tiles->count);
    const int32_t first = (int32_t)gr_ceil_div(self.first_tile, tiles->between) * tiles->between;
    const gr_window_total none = {0};
    for (int line = 0; line < self.lines; line++)
        for (int32_t begin = first; begin < self.end_tile; begin += tiles->between)
            gr_complete_middles(&self.job->recipe, tiles, self.line + line, begin,
                                begin + tiles->between, none);
}

static void slide(const window_piece *self, const int64_t *origin, int64_t *state, int64_t begin,
                  int64_t end, int64_t sign) {
    const gr_job *job = self->job;
    const gr_operand *values = &job->operand[GR_VALUES];

    gr_pending_terms pending = {0};
    for (int64_t at = gr_max(begin, 0); at < gr_min(end, self->grid->tiles.elements); at++)
        if (gr_masks_keep(job, origin, at))
            gr_hold_element(
                &job->recipe, &pending, state, 1,
                gr_load_bits(values->data + origin[GR_VALUES] + at * stride_along(job, GR_VALUES),
                             values->size),
                sign);
    gr_settle_terms(&pending, state, 1);
}

// The state slides from one unproved window to the next, or starts afresh where that is less work.
static void round_exactly(const window_piece *self, int line) {
    const gr_job *job = self->job;
    const gr_window_tiles *tiles = &self->grid->tiles;
    const int size = job->operand[GR_OUT].size;
    int64_t origin[GR_MOST_OPERANDS];
    gr_space_locate(&job->kept, 0, self->line + line, origin);
    int64_t state[GR_MOST_WORDS];
    int64_t held = 0; // the position after the window that the state has
    int64_t rounded = 0;
    const int64_t last = gr_min(self->end_tile * tiles->length, tiles->results);
    for (int64_t at = self->first_tile * tiles->length; at < last; at++) {
        char *result = address_of(self, GR_OUT, line, at);
        if (!gr_is_unproved(gr_load_bits(result, size), size))
            continue;
        const int64_t end = at + tiles->lead + 1;
        if (rounded++ == 0 || 2 * (end - held) > tiles->window) {
            memset(state, 0, (size_t)gr_state_bytes(&job->recipe));
            slide(self, origin, state, end - tiles->window, end, 1);
        } else {
            slide(self, origin, state, held, end, 1);
            slide(self, origin, state, held - tiles->window, end - tiles->window, -1);
        }
        held = end;
        gr_store_bits(result, size, gr_round_window_state(&job->recipe, tiles, state, 1));
    }
    gr_count_exact_outputs(rounded);
}

// Without a middle, what leaves one tile is what entered the tile before, and is staged only once.
static void roll_tiles(const window_grid *grid, int64_t index, int worker) {
    const gr_window_tiles *tiles = &grid->tiles;
    const window_piece self = piece_of(grid, index, worker, tiles->count);
    gr_window_batch *batch = self.batch;
    const bool tiles_touch = tiles->window - 1 == tiles->length;
    bool has_unproved = false;
    bool was_spoilt = false;
    for (int64_t tile = self.first_tile, taken = 0; tile < self.end_tile; tile += taken) {
        taken = begin_batch(&self, tile);
        const int64_t position = tiles->lead + tile * tiles->length;
        const int64_t behind = position - (tiles->window - 1);
        double *leaving = batch->staged[tile % 2];
        double *entering = batch->staged[1 - tile % 2];
        if (tiles_touch && !grid->across_lines) {
            stage(&self, leaving, batch->lanes + 1, behind, tiles->elements);
            entering = leaving + 1;
        } else {
            const bool is_spoilt = tiles_touch && tile > self.first_tile
                                       ? was_spoilt
                                       : stage(&self, leaving, batch->lanes, behind,
                                               tiles->window > 1 ? tiles->elements : 0);
            was_spoilt = stage(&self, entering, batch->lanes, position, tiles->elements);
            batch->is_spoilt |= is_spoilt;
        }
        batch->leaving = leaving;
        batch->entering = entering;
        grid->cpu->loops->roll_tiles(batch);
        for_each_box(&self, batch->results, batch->lanes, tile * tiles->length, tiles->results,
                     store_box);
        has_unproved |= batch->has_unproved;
    }
    for (int line = 0; has_unproved && line < self.lines; line++)
        round_exactly(&self, line);
}

typedef struct {
    const window_grid *grid;
    void (*work)(const window_grid *grid, int64_t index, int worker);
} window_stage;

static bool run_piece(void *context, int64_t index, int worker, gr_error *error) {
    const window_stage *stage = context;
    if (!gr_may_continue(stage->grid->job, worker, error))
        return false;
    gr_float_mode callers;
    gr_enter_float_mode(&callers);
    stage->work(stage->grid, index, worker);
    gr_restore_float_mode(&callers);
    return true;
}

static bool run_stage(window_stage stage, gr_error *error) {
    const gr_job *job = stage.grid->job;
    const int64_t lines = gr_space_size(&job->kept);
    const int64_t pieces = lines / job->kept.dim[0].extent * stage.grid->strips * stage.grid->cuts;
    const int64_t threads = gr_ceil_div(lines * stage.grid->tiles.results, PIECE_ELEMENTS);
    return gr_parallel_for(pieces, (int)gr_min(job->threads, threads), run_piece, &stage, error);
}

static window_grid grid_of(const gr_cpu_backend *cpu, const gr_job *job) {
    const int64_t width = job->kept.dim[0].extent;
    const int64_t results = job->result_axis.length;
    const int64_t reach = gr_max(job->window.length - 1, 1);
    const int64_t tiles = gr_ceil_div(results, gr_min(reach, GR_LONGEST_TILE));
    const bool across_lines = gr_walks_rows(job) ? tiles / 2 < FEWEST_LANES && width > tiles
                                                 : width >= FEWEST_LANES || width > tiles;
    const int64_t length =
        gr_min(reach, across_lines ? LONGEST_TILE_ACROSS_LINES : GR_LONGEST_TILE);
    window_grid grid = {
        cpu, job,
        gr_tiles_of(job->window, job->reduced.dim[0].extent, results, length, reach - length,
                    across_lines ? gr_space_size(&job->kept) : 0),
        across_lines,
        .lanes =
            (int)gr_min(GR_BATCH_ELEMENTS / length / FEWEST_LANES * FEWEST_LANES, GR_BATCH_LANES)};
    const int64_t lines = across_lines ? gr_min(grid.lanes, width) : 1;
    const int64_t batch_tiles = across_lines ? 1 : grid.lanes;
    // The exact pass reads a whole window to begin a piece, so a piece should be several long.
    const int64_t piece = gr_min(gr_max(PIECE_ELEMENTS / lines, 4 * reach),
                                 gr_max(GR_MOST_PIECE_ELEMENTS / lines, reach / 16));
    grid.strips = gr_ceil_div(width, lines);
    grid.piece_tiles = gr_max(piece / (batch_tiles * length), 1) * batch_tiles;
    grid.cuts = gr_ceil_div(grid.tiles.count + grid.tiles.between, grid.piece_tiles);
    return grid;
}

bool gr_share_windows(gr_cpu_backend *cpu, const gr_job *job, gr_error *error) {
    window_grid grid = grid_of(cpu, job);
    gr_window_tiles *tiles = &grid.tiles;
    const int64_t totals = gr_space_size(&job->kept) * gr_totals_of_line(tiles);
    const int64_t bytes = 2 * totals * (int64_t)sizeof(gr_window_total);
    if (job->report) {
        gr_report_line(job->report, "kernel: %s loops over tiles of %d windows", cpu->loops->name,
                       tiles->length);
        gr_report_line(job->report, "scratch: %lld bytes, for the totals of tiles",
                       (long long)bytes);
        return true;
    }
    bool is_done = false;
    if (!gr_try_plain_extremes(job, &is_done, error) || is_done)
        return is_done;
    if (totals == 0)
        return run_stage((window_stage){&grid, roll_tiles}, error);
    char *memory = NULL;
    if (!cpu->backend.allocate(&cpu->backend, bytes, false, &memory, error))
        return false;
    tiles->totals = (gr_window_total *)memory;
    tiles->middles = tiles->totals + totals;
    const bool ok =
        run_stage((window_stage){&grid, total_tiles}, error) &&
        (tiles->between == 0 || run_stage((window_stage){&grid, complete_middles}, error)) &&
        run_stage((window_stage){&grid, roll_tiles}, error);
    cpu->backend.release(&cpu->backend, memory);
    return ok;
}
