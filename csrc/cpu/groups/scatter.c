// Runs a scatter (reducers/scatter.h) in pieces. Each piece has some groups and columns to itself,
// with their slots and their exact pass, so nothing is atomic and nothing is merged.
//
// A piece finds its rows by reading all labels. Sums that are added to their results' cells come
// here with segments too, since the usual walk cannot start from a cell.
#include "cpu/tasks.h"

#include "cpu/exact/pass.h"
#include "cpu/load/prefetch.h"
#include "numeric/float_mode.h"
#include "plan/flag.h"
#include "plan/plan.h"
#include "plan/segments.h"
#include "threads/pool.h"

enum {
    WORD = sizeof(double),
    // A piece of segments reads only its own rows, so its slots may as well fit the first caches.
    SEGMENT_SLOTS = 2048,
    // Another thread costs another reading of the labels, which a small table does not repay.
    FEWEST_THREAD_SLOTS = 1 << 14,
    THREAD_ELEMENTS = 1 << 17,
    CACHED_BYTES = 1 << 20,
};

// The pieces are a grid: each line of the kept space is cut into blocks of columns, and the groups
// into windows.
typedef struct {
    const gr_loops *loops;
    const gr_job *job;
    gr_scatter_format format;
    int64_t columns, blocks; // of a piece, and of a line
    int64_t window, windows;
    int64_t pieces;
    int64_t plane; // the words from one level of a slot to the next
    int threads;
} grid;

typedef struct {
    const grid *all;
    const gr_job *job;
    int worker;
    int64_t origin[GR_MOST_OPERANDS];
    int columns;
    int64_t first_group, groups;
    bool has_bad_label;

    // The rows that have been found and not yet visited.
    gr_scattered_rows rows;
    uint32_t row[GR_STRETCH], entry[GR_STRETCH];
    uint8_t keep[GR_STRETCH];

    // The exact pass has states for `numbered` of the unproved slots, from `first_number` on.
    int64_t *states;
    uint32_t first_number, numbered;
} piece;

typedef void row_visitor(piece *self);

static bool has_segments(const gr_job *job) {
    return job->task == GR_REDUCE_SEGMENTS;
}

// The table is [word][group][column].
static double *word_of(const piece *self, int word, int64_t slot) {
    return self->rows.table + word * self->rows.plane + slot;
}

static char *cell_of(const piece *self, int64_t group, int column) {
    const gr_job *job = self->job;
    return job->operand[GR_OUT].data + self->origin[GR_OUT] +
           (self->first_group + group) * job->group_step + column * job->kept.dim[0].stride[GR_OUT];
}

static gr_factor_rows rows_of(const piece *self, int input) {
    const gr_job *job = self->job;
    return (gr_factor_rows){job->operand[input].data + self->origin[input],
                            job->operand[input].by_entry ? self->entry : self->row,
                            job->reduced.dim[0].stride[input], job->kept.dim[0].stride[input]};
}

static const char *element_of(gr_factor_rows rows, int row, int column) {
    return rows.data + rows.row[row] * rows.pitch + column * rows.stride;
}

static void apply_masks(piece *self) {
    const gr_job *job = self->job;
    const int count = self->rows.count;
    const int columns = self->columns;
    memset(self->keep, true, sizeof self->keep);
    for (int mask = GR_FIRST_LISTED; mask < job->operands; mask++) {
        const gr_factor_rows bytes = rows_of(self, mask);
        const bool is_missing = job->operand[mask].is_missing;
        for (int c = 0; c < columns; c++)
            for (int r = 0; r < count; r++)
                self->keep[r * columns + c] &= (*element_of(bytes, r, c) != 0) != is_missing;
    }
}

static void visit_rows(piece *self, row_visitor *visit) {
    if (self->rows.keep)
        apply_masks(self);
    visit(self);
    self->rows.count = 0;
}

// Lists those of some neighbouring rows whose labels name one of the piece's groups.
static void find_labelled_rows(piece *self, int64_t first, int count) {
    const gr_job *job = self->job;
    const gr_groups *groups = &job->groups;
    const int size = job->operand[GR_LABELS].size;
    const int64_t pitch = job->reduced.dim[0].stride[GR_LABELS];
    char *labels = job->operand[GR_LABELS].data + first * pitch;
    uint64_t *packed = self->rows.scratch->any;
    if (pitch != size) {
        gr_copy_block((gr_block){(char *)packed, 0, size}, (gr_block){labels, 0, pitch}, 1, count,
                      size, false);
        labels = (char *)packed;
    }
    uint32_t *group_of = (uint32_t *)(packed + GR_STRETCH);
    int missed = self->all->loops->find_groups(groups, labels, count, group_of);
    const bool has_gaps = missed > 0;
    for (int i = 0; missed > 0 && i < count; i++) {
        if (group_of[i] != GR_NO_GROUP)
            continue;
        bool is_bad = false;
        const uint64_t group =
            gr_group_of_label(groups, gr_has_edges(&groups->spec.edges), groups->spec.label_type,
                              gr_load_bits(labels + (ptrdiff_t)i * size, size), &is_bad);
        group_of[i] = is_bad ? GR_NO_GROUP : (uint32_t)group;
        self->has_bad_label |= is_bad;
        missed--;
    }
    const uint32_t first_group = (uint32_t)self->first_group;
    const uint32_t window = (uint32_t)self->groups;
    const uint32_t columns = (uint32_t)self->columns;
    int found = self->rows.count;
    self->rows.are_neighbours = found == 0 && !has_gaps && window == groups->table.window;
    if (self->rows.are_neighbours) {
        for (int i = 0; i < count; i++) {
            self->row[i] = (uint32_t)first + i;
            self->rows.slot[i] = group_of[i] * columns;
        }
        found = count;
    }
    for (int i = 0; !self->rows.are_neighbours && i < count; i++) {
        const uint32_t group = group_of[i] - first_group;
        self->row[found] = (uint32_t)(first + i);
        self->rows.slot[found] = group * columns;
        found += group < window;
    }
    self->rows.count = found;
    gr_prefetch_after(labels, (int64_t)count * size);
}

static bool visit_labelled_rows(piece *self, row_visitor *visit, gr_error *error) {
    const int64_t rows = self->job->reduced.dim[0].extent;
    const int room = GR_STRETCH / self->columns;
    for (int64_t first = 0, checked = 0; first < rows;) {
        const int count = (int)gr_min(room - self->rows.count, rows - first);
        find_labelled_rows(self, first, count);
        first += count;
        if (self->rows.count > room / 2 || first == rows)
            visit_rows(self, visit);
        if ((first - checked) * self->columns < GR_MOST_PIECE_ELEMENTS / 8)
            continue;
        checked = first;
        if (!gr_may_continue(self->job, self->worker, error))
            return false;
    }
    return true;
}

static gr_range entries_of(const piece *self, int64_t group) {
    return gr_segment_of(self->job->segments, (uint32_t)(self->first_group + group));
}

static void visit_members(piece *self, row_visitor *visit) {
    const gr_segments segments = *self->job->segments;
    const int room = GR_STRETCH / self->columns;
    for (int64_t group = 0; group < self->groups; group++) {
        const gr_range entries = entries_of(self, group);
        for (uint32_t entry = entries.begin; entry < entries.end; entry++) {
            const uint64_t row = gr_row_of(&segments, entry);
            const int at = self->rows.count;
            self->row[at] = (uint32_t)row;
            self->entry[at] = entry;
            self->rows.slot[at] = (uint32_t)(group * self->columns);
            if (row < segments.rows && ++self->rows.count == room)
                visit_rows(self, visit);
        }
    }
    visit_rows(self, visit);
}

static bool visit_all_rows(piece *self, row_visitor *visit, gr_error *error) {
    if (!has_segments(self->job))
        return visit_labelled_rows(self, visit, error);
    visit_members(self, visit);
    return true;
}

static void add_to_slots(piece *self) {
    self->all->loops->add_scattered(&self->rows);
}

// The cells of a group with no member need not be touched, and nor need its slots.
static bool is_skipped(const piece *self, int64_t group) {
    return has_segments(self->job) && self->columns > 1 &&
           entries_of(self, group).begin == entries_of(self, group).end;
}

// Returns how many slots are unproved.
static uint32_t round_slots(const piece *self) {
    const gr_job *job = self->job;
    // The slots of a row, or of the groups of one column, have results that are evenly spaced.
    const bool is_one_run =
        self->columns == 1 ||
        (!has_segments(job) && job->group_step == self->columns * job->kept.dim[0].stride[GR_OUT]);
    const int64_t length = is_one_run ? self->groups * self->columns : self->columns;
    gr_scattered_slots slots = {.recipe = &job->recipe,
                                .format = self->all->format,
                                .scratch = self->rows.scratch,
                                .plane = self->rows.plane,
                                .out_step = self->columns == 1 ? job->group_step
                                                               : job->kept.dim[0].stride[GR_OUT]};
    uint32_t unproved = 0;
    for (int64_t group = 0; group < (is_one_run ? 1 : self->groups); group++) {
        for (int64_t at = 0; at < length && !is_skipped(self, group); at += GR_STRETCH) {
            slots.count = (int)gr_min(GR_STRETCH, length - at);
            slots.first = word_of(self, 0, group * self->columns + at);
            slots.out = cell_of(self, group, 0) + at * slots.out_step;
            unproved = self->all->loops->round_scattered(&slots, unproved);
        }
    }
    return unproved;
}

// Returns the place of a slot's state, or `numbered` if the exact pass is not taking that slot.
static uint32_t place_of(const piece *self, int64_t slot) {
    return gr_place_of_unproved(*word_of(self, GR_ERROR_BOUND, slot), self->first_number,
                                self->numbered);
}

static int64_t *state_at(const piece *self, uint32_t place) {
    return self->states + (size_t)place * self->job->recipe.state_words;
}

static void add_to_states(piece *self) {
    const gr_scattered_rows *rows = &self->rows;
    const gr_recipe *recipe = rows->recipe;
    for (int r = 0; r < rows->count; r++) {
        for (int c = 0; c < self->columns; c++) {
            const uint32_t place = place_of(self, (int64_t)rows->slot[r] + c);
            if (place == self->numbered || (rows->keep && !rows->keep[r * self->columns + c]))
                continue;
            const uint64_t x =
                gr_load_bits(element_of(rows->x, r, c), gr_type_size(recipe->x_type));
            if (recipe->skips_nan && gr_is_nan(recipe->x_type, x))
                continue;
            const gr_exact_terms terms = gr_exact_terms_of(
                recipe, x, gr_load_bits(element_of(rows->y, r, c), gr_type_size(recipe->y_type)));
            int64_t *state = state_at(self, place);
            state[GR_COUNT_WORD]++;
            for (int i = 0; i < 3; i++)
                gr_add_term(state, terms.term[i]);
        }
    }
}

static void round_states(const piece *self) {
    const gr_job *job = self->job;
    for (int64_t group = 0; group < self->groups; group++) {
        for (int c = 0; c < self->columns && !is_skipped(self, group); c++) {
            const uint32_t place = place_of(self, group * self->columns + c);
            char *cell = cell_of(self, group, c);
            if (place < self->numbered)
                gr_store_bits(cell, job->operand[GR_OUT].size,
                              gr_round_unproved(&job->recipe, state_at(self, place), 1,
                                                gr_initial_at(job, cell)));
        }
    }
}

static bool run_exact_pass(piece *self, uint32_t unproved, int64_t room, gr_error *error) {
    gr_count_exact_outputs(unproved);
    for (self->first_number = 0; self->first_number < unproved; self->first_number += room) {
        self->numbered = (uint32_t)gr_min(room, unproved - self->first_number);
        memset(self->states, 0, (size_t)self->numbered * gr_state_bytes(&self->job->recipe));
        if (!visit_all_rows(self, add_to_states, error))
            return false;
        round_states(self);
    }
    return true;
}

static bool reduce_piece(piece *self, int64_t states, gr_error *error) {
    const gr_job *job = self->job;
    const int second = job->recipe.traits.weighs ? GR_WEIGHTS : GR_VALUES;
    self->rows.recipe = &job->recipe;
    self->rows.format = self->all->format;
    self->rows.x = rows_of(self, GR_VALUES);
    self->rows.y = rows_of(self, second);
    self->rows.keep = gr_has_masks(job) ? self->keep : NULL;
    self->rows.columns = self->columns;
    for (int64_t group = 0; has_segments(job) && self->columns > 1 && group < self->groups; group++)
        for (int word = 0; word < self->all->format.words && !is_skipped(self, group); word++)
            memset(word_of(self, word, group * self->columns), 0, (size_t)self->columns * WORD);
    if (!visit_all_rows(self, add_to_slots, error))
        return false;
    // Every piece reads every label, so none writes anything after a bad one.
    if (self->has_bad_label && job->groups.spec.raises) {
        __atomic_store_n(job->groups.table.flag, 1, __ATOMIC_RELAXED);
        return true;
    }
    return run_exact_pass(self, round_slots(self), states, error);
}

// A thread keeps one table for all its pieces. All memory is allocated before any result is
// written, but the states are seldom touched, and so seldom take any.
typedef struct {
    grid all;
    int64_t table_bytes;
    int64_t room; // for states, of each thread
    double **tables;
    int64_t *states;
    bool *is_used;
    gr_workspace **spaces;
} shared_grid;

static bool run_piece(void *context, int64_t index, int worker, gr_error *error) {
    const shared_grid *shared = context;
    const grid *all = &shared->all;
    const gr_job *job = all->job;
    const int64_t line = job->kept.dim[0].extent;
    const int64_t block = index / all->windows;
    const int64_t column = block % all->blocks * all->columns;
    const int64_t size = has_segments(job) ? job->segments->groups : job->groups.spec.size;
    piece self = {all,
                  job,
                  worker,
                  .columns = (int)gr_min(all->columns, line - column),
                  .first_group = index % all->windows * all->window,
                  .rows = {.scratch = &shared->spaces[worker]->loops,
                           .table = shared->tables[worker],
                           .plane = all->plane},
                  .states = shared->states + worker * shared->room * job->recipe.state_words};
    self.groups = gr_min(all->window, size - self.first_group);
    gr_space_locate(&job->kept, 0, block / all->blocks * line + column, self.origin);
    if (shared->is_used[worker] && !(has_segments(job) && self.columns > 1))
        memset(self.rows.table, 0, (size_t)shared->table_bytes);
    shared->is_used[worker] = true;
    if (!gr_may_continue(job, worker, error))
        return false;
    gr_float_mode callers;
    gr_enter_float_mode(&callers);
    const bool ok = reduce_piece(&self, shared->room, error);
    gr_restore_float_mode(&callers);
    return ok;
}

static grid cut_into_pieces(const gr_job *job) {
    grid all = {.job = job, .format = gr_scatter_format_of(&job->recipe)};
    const int64_t line = job->kept.dim[0].extent;
    const int64_t lines = gr_space_size(&job->kept) / line;
    const int64_t size = has_segments(job) ? job->segments->groups : job->groups.spec.size;
    const int64_t rows = has_segments(job) ? job->segments->entries : gr_space_size(&job->reduced);
    const int64_t threads = gr_max(gr_min(gr_min(job->threads, GR_MOST_BUSY_THREADS),
                                          (rows + size) * lines * line / THREAD_ELEMENTS),
                                   1);
    all.blocks = gr_ceil_div(line, gr_walks_rows(job) ? 1 : GR_STRETCH);
    all.columns = gr_ceil_div(line, all.blocks);
    all.blocks = gr_ceil_div(line, all.columns);
    const int64_t slots = size * all.columns;
    const int64_t sharing =
        gr_min(gr_ceil_div(threads, lines * all.blocks), slots / FEWEST_THREAD_SLOTS);
    const int64_t most =
        has_segments(job) ? SEGMENT_SLOTS : GR_TABLE_BUDGET / threads / WORD / all.format.words;
    all.window = gr_min(gr_ceil_div(size, gr_max(sharing, 1)), gr_max(most / all.columns, 1));
    all.windows = gr_ceil_div(size, all.window);
    all.window = gr_ceil_div(size, all.windows);
    // Levels that are a multiple of a page apart would stall on each other's stores.
    all.plane = all.window * all.columns / 64 * 64 + 72;
    all.pieces = lines * all.blocks * all.windows;
    all.threads = (int)gr_min(threads, all.pieces);
    return all;
}

// These times, in picoseconds, are fitted to `python -m benchmarks.plans cpu`.
double gr_cpu_scatter_cost(GR_UNUSED const gr_backend *backend, const gr_job *job) {
    const grid all = cut_into_pieces(job);
    const double rows = (double)gr_space_size(&job->reduced);
    const double columns = (double)gr_space_size(&job->kept);
    const double bytes = (double)(all.window * all.columns * all.format.words * WORD);
    const double missed = fmax(0, 1 - CACHED_BYTES / bytes);
    const double element = all.format.sums * 1300 + all.format.has_products * 2000 +
                           all.format.counts * 1300 + missed * all.format.words * 300;
    const double slot = all.format.words * 1500 + (all.format.sums == 2) * 15000;
    // A float64 nearly always leaves something for the tail, and so finds its slot twice.
    const double row = 2000 + (job->recipe.x_type == GR_FLOAT64) * 1000 + missed * 2700;
    return 1e7 + rows * columns * element + (double)job->groups.spec.size * columns * slot +
           (double)all.pieces / all.threads * rows * row;
}

bool gr_share_scatter(gr_cpu_backend *cpu, const gr_job *given, gr_error *error) {
    GR_COPY_JOB(job, given);
    job.groups.table.window = (uint32_t)job.groups.spec.size;
    double *tables[GR_MOST_BUSY_THREADS];
    bool is_used[GR_MOST_BUSY_THREADS] = {false};
    shared_grid shared = {cut_into_pieces(&job), .tables = tables, .is_used = is_used,
                          .spaces = cpu->spaces};
    grid *all = &shared.all;
    all->loops = cpu->loops;
    const int64_t state_bytes = gr_state_bytes(&job.recipe);
    shared.table_bytes = all->plane * all->format.words * WORD;
    shared.room = gr_min(all->window * all->columns, GR_STATE_BUDGET / all->threads / state_bytes);
    const int64_t bytes = shared.table_bytes + shared.room * state_bytes;
    if (job.report) {
        gr_report_line(job.report, "kernel: %s loops over scattered rows", cpu->loops->name);
        gr_report_line(job.report, "threads: %d", all->threads);
        gr_report_line(job.report, "scratch: %lld bytes, for the sums, and the exact pass",
                       (long long)bytes * all->threads);
        return true;
    }
    int threads = 0;
    shared.states = malloc((size_t)(all->threads * shared.room * state_bytes));
    while (shared.states && threads < all->threads &&
           (tables[threads] = gr_allocate_table(shared.table_bytes, true)))
        threads++;
    const bool ok = threads > 0 ? gr_parallel_for(all->pieces, threads, run_piece, &shared, error)
                                : GR_FAIL(error, GR_MEMORY_ERROR,
                                          "no memory for %lld bytes of scratch", (long long)bytes);
    while (threads > 0)
        free(tables[--threads]);
    free(shared.states);
    return ok;
}
