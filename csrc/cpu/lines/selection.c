// A piece turns the elements of a few neighbouring lines into keys. It either holds all their keys
// and selects among them, or counts their digits as it goes. Many quantiles are found by a sort.
#include "cpu/tasks.h"

#include <pthread.h>
#include <stdlib.h>

#include "cpu/lines/order.h"
#include "numeric/float_mode.h"
#include "plan/plan.h"
#include "threads/pool.h"

enum {
    LONGEST_WHOLE_LINE = 1 << 15, // whose keys stay in the second cache
    // A sort costs as much as so many selections, of keys that are held and of a longer line.
    SORT_OF_HELD = 4,
    SORT_OF_LONG = 16,
    CELL_BITS = 13,
    STRIP = 16,           // columns, which share their cache lines
    STRIP_ROWS = 128,     // of which the first cache holds so many
    BLOCK = GR_KEY_BLOCK, // keys of a row
    PIECE_ELEMENTS = 1 << 17,
};

// One thread sorts a line, where all threads would share the passes of a selection.
static bool sorts_long_lines(const gr_job *job) {
    const bool is_held = !job->segments && gr_space_size(&job->reduced) <= GR_MOST_HELD_KEYS;
    return job->result_axis.length * gr_min(gr_space_size(&job->kept), job->threads) >=
           (int64_t)(is_held ? SORT_OF_HELD : SORT_OF_LONG) * job->threads;
}

gr_selection_plan gr_cpu_selection_plan(GR_UNUSED const gr_backend *backend, const gr_job *job) {
    const bool sorts = sorts_long_lines(job);
    const bool is_short = gr_space_size(&job->reduced) <= LONGEST_WHOLE_LINE;
    return (gr_selection_plan){job->segments || is_short || sorts, CELL_BITS,
                               sorts ? 0 : GR_MOST_HELD_KEYS};
}

// A unit is a strip of lines, or one column of a group, or a range of either that is counted.
typedef struct {
    const gr_cpu_backend *cpu;
    const gr_job *job;
    int64_t lanes, strips; // the lines of a strip, and the strips across the innermost dimension
    int64_t ranges, units, piece_units;
    pthread_mutex_t lock; // of the searches
} selection_grid;

typedef struct {
    int64_t at[GR_MOST_OPERANDS];
    int64_t count; // of its keys
    int64_t nans;
} line;

typedef struct {
    selection_grid *grid;
    line line[STRIP];
    int lanes;
    gr_range entries;
    uint64_t *memory;
    int64_t room;
    gr_ordering ordering;
} selection_piece;

static bool make_room(selection_piece *self, int64_t words, gr_error *error) {
    if (self->memory && words <= self->room)
        return true;
    free(self->memory);
    self->room = words;
    self->memory = malloc((size_t)(words + 1) * sizeof *self->memory);
    return self->memory || GR_FAIL(error, GR_MEMORY_ERROR, "no memory for %lld keys to select from",
                                   (long long)words);
}

// Writes the keys of those of `count` entries that are neither masked nor NaN, and returns how
// many.
static int load_keys(const selection_grid *grid, line *current, uint32_t first, int count,
                     uint64_t *keys) {
    const gr_job *job = grid->job;
    const gr_segments *segments = job->segments;
    const gr_operand *values = &job->operand[GR_VALUES];
    const char *from = values->data + current->at[GR_VALUES];
    int64_t stride = job->reduced.dim[0].stride[GR_VALUES];
    if (gr_has_masks(job) || (segments && segments->indices.data)) {
        int kept = 0;
        for (uint32_t entry = first; entry < first + (uint32_t)count; entry++) {
            const uint64_t row = segments ? gr_row_of(segments, entry) : entry;
            if (segments && row >= segments->rows)
                continue;
            keys[kept] = gr_load_bits(from + (int64_t)row * stride, values->size);
            kept += gr_masks_keep(job, current->at, (int64_t)row);
        }
        from = (const char *)keys;
        stride = sizeof *keys;
        first = 0;
        count = kept;
    }
    const int made =
        grid->cpu->loops->make_keys(keys, from + first * stride, stride, job->recipe.x_type, count);
    current->nans += count - made;
    return made;
}

static int block_at(const selection_piece *self, uint32_t first) {
    return (int)gr_min(self->lanes > 1 ? STRIP_ROWS : BLOCK, self->entries.end - first);
}

static void store_quantile(const gr_job *job, int64_t offset, int64_t which, gr_neighbours found) {
    const gr_operand *out = &job->operand[GR_OUT];
    gr_store_bits(out->data + offset + which * job->result_axis.step, out->size,
                  gr_round_quantile(&job->recipe, found));
}

static void store_ordered(const selection_piece *self, const line *current) {
    const gr_job *job = self->grid->job;
    for (int64_t which = 0; which < job->result_axis.length; which++) {
        gr_neighbours found = self->ordering.wanted[which].found;
        found.has_nan = current->nans > 0;
        store_quantile(job, current->at[GR_OUT], which, found);
    }
}

static int read_keys(void *context, int64_t first, uint64_t *keys) {
    selection_piece *self = context;
    const uint32_t entry = self->entries.begin + (uint32_t)first;
    return load_keys(self->grid, self->line, entry, block_at(self, entry), keys);
}

static bool sort_long_line(selection_piece *self, gr_error *error) {
    if (!gr_order_long_line(&self->ordering, read_keys, self,
                            self->entries.end - self->entries.begin, error))
        return false;
    store_ordered(self, self->line);
    return true;
}

static bool select_from_lines(selection_piece *self, gr_error *error) {
    const gr_job *job = self->grid->job;
    // The engine searches the long groups that are not sorted here.
    if (self->entries.end - self->entries.begin > GR_MOST_HELD_KEYS)
        return (job->segments && !sorts_long_lines(job)) || sort_long_line(self, error);
    // Lines that lie a power of two apart would evict each other.
    const int64_t pitch = self->entries.end - self->entries.begin + 8;
    if (!make_room(self, pitch * (self->lanes + 1), error))
        return false;
    for (uint32_t first = self->entries.begin; first < self->entries.end;
         first += (uint32_t)block_at(self, first))
        for (line *current = self->line; current < self->line + self->lanes; current++)
            current->count +=
                load_keys(self->grid, current, first, block_at(self, first),
                          self->memory + (current - self->line) * pitch + current->count);
    for (const line *current = self->line; current < self->line + self->lanes; current++) {
        if (job->result_axis.length >= SORT_OF_HELD) {
            if (!gr_order_keys(&self->ordering, self->memory + (current - self->line) * pitch,
                               current->count, error))
                return false;
            store_ordered(self, current);
            continue;
        }
        for (int64_t which = 0; which < job->result_axis.length; which++) {
            const gr_search search =
                gr_begin_search(&job->recipe, current->count, job->quantiles.fraction[which]);
            gr_neighbours found = {0, 0, search.weight, current->count == 0, current->nans > 0};
            if (!found.is_empty && (!found.has_nan || job->recipe.skips_nan))
                self->grid->cpu->loops->select_keys(self->memory + (current - self->line) * pitch,
                                                    current->count, (int64_t)search.rank,
                                                    self->memory + self->lanes * pitch, &found);
            store_quantile(job, current->at[GR_OUT], which, found);
        }
    }
    return true;
}

static gr_line_searches *searches_at(const gr_job *job, int operand, int64_t offset) {
    return (gr_line_searches *)(job->operand[operand].data + offset);
}

static bool count_keys(selection_piece *self, gr_error *error) {
    const gr_job *job = self->grid->job;
    const gr_radix_pass pass = job->quantiles.pass;
    const int64_t cells = (int64_t)pass.searches << pass.bits;
    if (!make_room(self, BLOCK + self->lanes * cells / 2, error))
        return false;
    uint32_t *counts = memset(self->memory + BLOCK, 0, (size_t)(self->lanes * cells) * 4);
    uint64_t not_gap[STRIP][GR_MOST_FRACTIONS] = {{0}};
    for (uint32_t first = self->entries.begin; first < self->entries.end;
         first += (uint32_t)block_at(self, first)) {
        for (int lane = 0; lane < self->lanes; lane++) {
            line *current = &self->line[lane];
            const int count =
                load_keys(self->grid, current, first, block_at(self, first), self->memory);
            for (int s = 0; s < pass.searches; s++) {
                const uint64_t found = ~self->grid->cpu->loops->count_digits(
                    self->memory, count, pass,
                    searches_at(job, GR_OUT, current->at[GR_OUT])->search[s].prefix,
                    counts + lane * cells + (s << pass.bits));
                not_gap[lane][s] = found > not_gap[lane][s] ? found : not_gap[lane][s];
            }
        }
    }
    pthread_mutex_lock(&self->grid->lock);
    for (int lane = 0; lane < self->lanes; lane++) {
        gr_line_searches *all = searches_at(job, GR_OUT, self->line[lane].at[GR_OUT]);
        all->nans += self->line[lane].nans;
        for (int s = 0; s < pass.searches; s++)
            if (not_gap[lane][s] > all->search[s].not_gap)
                all->search[s].not_gap = not_gap[lane][s];
        for (int64_t cell = 0; cell < cells; cell++)
            ((int64_t *)(all + 1))[cell] += counts[lane * cells + cell];
    }
    pthread_mutex_unlock(&self->grid->lock);
    return true;
}

// Groups are counted one at a time.
static gr_range entries_of_line(const gr_job *job) {
    return job->segments ? gr_segment_of(job->segments, 0)
                         : (gr_range){0, (uint32_t)job->reduced.dim[0].extent};
}

static void take_unit(selection_piece *self, int64_t unit) {
    const selection_grid *grid = self->grid;
    const gr_job *job = grid->job;
    const gr_dim *across = job->kept.dim;
    const int64_t strips = gr_space_size(&job->kept) / across->extent * grid->strips;
    const int64_t range = unit / strips;
    const int64_t column = unit % grid->strips * grid->lanes;
    self->lanes = (int)gr_min(grid->lanes, across->extent - column);
    line *first = self->line;
    first->count = first->nans = 0;
    gr_space_locate(&job->kept, 0, unit % strips / grid->strips * across->extent + column,
                    first->at);
    if (job->segments && job->task != GR_COUNT_KEYS) {
        self->entries = gr_segment_of(job->segments, (uint32_t)range);
        first->at[GR_OUT] += range * job->group_step;
    } else {
        const gr_range all = entries_of_line(job);
        const int64_t length = all.end - all.begin;
        self->entries = (gr_range){all.begin + (uint32_t)(length * range / grid->ranges),
                                   all.begin + (uint32_t)(length * (range + 1) / grid->ranges)};
    }
    for (line *current = first + 1; current < first + self->lanes; current++) {
        *current = current[-1];
        for (int operand = 0; operand < GR_MOST_OPERANDS; operand++)
            current->at[operand] += across->stride[operand];
    }
}

static bool run_piece(void *context, int64_t index, int worker, gr_error *error) {
    const selection_grid *grid = context;
    selection_piece piece = {.grid = context, .ordering = {.job = grid->job, .worker = worker}};
    if (!gr_may_continue(grid->job, worker, error))
        return false;
    gr_float_mode callers;
    gr_enter_float_mode(&callers);
    bool ok = true;
    const int64_t first = index * grid->piece_units;
    for (int64_t unit = first; ok && unit < gr_min(first + grid->piece_units, grid->units);
         unit++) {
        take_unit(&piece, unit);
        ok = (grid->job->task == GR_COUNT_KEYS ? count_keys : select_from_lines)(&piece, error);
    }
    gr_restore_float_mode(&callers);
    free(piece.memory);
    free(piece.ordering.memory);
    return ok;
}

bool gr_share_selection(gr_cpu_backend *cpu, const gr_job *job, gr_error *error) {
    if (job->report) {
        gr_report_line(job->report, "kernel: %s loops that %s", cpu->loops->name,
                       job->task != GR_COUNT_KEYS && job->result_axis.length >= SORT_OF_HELD
                           ? "sort as far as the quantiles need"
                           : "select without sorting");
        return true;
    }
    const gr_segments *segments = job->segments;
    const int64_t width = job->kept.dim[0].extent;
    const int64_t length = segments ? segments->mean_length : job->reduced.dim[0].extent;
    selection_grid grid = {cpu, job, .lock = PTHREAD_MUTEX_INITIALIZER};
    // One group may hold nearly all rows, so its columns are taken one by one.
    grid.lanes = segments || gr_walks_rows(job) ? 1 : gr_min(width, STRIP);
    if (job->task != GR_COUNT_KEYS)
        grid.lanes = gr_max(gr_min(grid.lanes, GR_MOST_HELD_KEYS / (length + 1)), 1);
    grid.strips = gr_ceil_div(width, grid.lanes);
    const int64_t parts = job->task == GR_COUNT_KEYS ? gr_ceil_div(length, PIECE_ELEMENTS) : 1;
    grid.ranges = parts * (segments ? segments->groups : 1);
    grid.units = gr_space_size(&job->kept) / width * grid.strips * grid.ranges;
    grid.piece_units =
        gr_ceil_div(PIECE_ELEMENTS,
                    (length / gr_max(parts, 1) + gr_max(job->result_axis.length, 1)) * grid.lanes);
    return gr_parallel_for(gr_ceil_div(grid.units, grid.piece_units), job->threads, run_piece,
                           &grid, error);
}

// Returns the cell that holds the key of that rank, and makes the rank count from there.
static uint64_t find_cell(const int64_t *cells, uint64_t width, uint64_t *rank) {
    uint64_t cell = 0;
    for (; cell < width && *rank >= (uint64_t)cells[cell]; cell++)
        *rank -= (uint64_t)cells[cell];
    return cell;
}

static void narrow_line(const gr_job *job, gr_line_searches *all, int64_t out) {
    const gr_radix_pass pass = job->quantiles.pass;
    const uint64_t width = (uint64_t)1 << pass.bits;
    int64_t *cells = (int64_t *)(all + 1);
    for (uint64_t cell = 0; pass.known == 0 && cell < width; cell++)
        all->count += cells[cell];
    for (int64_t s = 0; s < job->result_axis.length; s++) {
        gr_search *search = &all->search[s];
        if (pass.known == 0)
            *search = gr_begin_search(&job->recipe, all->count, job->quantiles.fraction[s]);
        const int64_t *counts = cells + (pass.known == 0 ? 0 : s << pass.bits);
        uint64_t next_rank = search->rank + 1;
        const uint64_t lower =
            search->prefix + (find_cell(counts, width, &search->rank) << gr_digit_shift(pass));
        if (pass.is_last) {
            const uint64_t next = find_cell(counts, width, &next_rank);
            const uint64_t upper = next < width ? search->prefix + (next << gr_digit_shift(pass))
                                                : gr_key_beyond(search, pass);
            store_quantile(
                job, out, s,
                (gr_neighbours){lower, upper, search->weight, all->count == 0, all->nans > 0});
        }
        search->prefix = lower;
    }
    memset(cells, 0, (size_t)pass.searches * width * sizeof *cells);
}

void gr_narrow_searches(const gr_job *job) {
    gr_float_mode callers;
    gr_enter_float_mode(&callers);
    for (int64_t output = 0; !job->report && output < gr_space_size(&job->kept); output++) {
        int64_t at[GR_MOST_OPERANDS];
        gr_space_locate(&job->kept, 0, output, at);
        narrow_line(job, searches_at(job, GR_VALUES, at[GR_VALUES]), at[GR_OUT]);
    }
    gr_restore_float_mode(&callers);
}
