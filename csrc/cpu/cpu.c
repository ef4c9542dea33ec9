// The CPU back end cuts each slab into pieces, and shares those among threads.
#include "cpu/cpu.h"

#include <stdlib.h>

#include "base/bytes.h"
#include "cpu/groups/groups.h"
#include "cpu/tasks.h"
#include "cpu/terms/computed.h"
#include "cpu/walk/walk.h"
#include "numeric/float_mode.h"
#include "plan/copy.h"
#include "plan/plan.h"
#include "plan/terms.h"
#include "reducers/complex.h"
#include "reducers/in_place.h"
#include "threads/pool.h"

enum { MOST_PIECE_OUTPUTS = 1 << 18 };

// These are fitted to `python -m benchmarks.plans cpu` on one thread of a 2.6 GHz EPYC.
static const gr_group_costs group_costs = {
    .packed_byte = 300,
    .table = {.pass = {5e6, 5e6},
              .word = 2700,
              .near_slots = {8000, 8000, 8000, 8000, 8000},
              .element = {1500, 2700, 2400, 3500, 18000},
              .far_element = {2000, 2100, 7000, 4000, 50000}},
    .sorted = {.start = 2e7,
               .label = 8000,
               .far_label = 5000,
               .group = 12000,
               .missed_row = 16000,
               .byte = 125,
               .element = {300, 3000},
               .output = {800, 15000}}};

typedef struct {
    const gr_cpu_backend *cpu;
    const gr_job *job;
    gr_cut cut;
    gr_walk_options options;
    int64_t totals_bytes; // of one part, when totals are kept
    int64_t **tables;     // of groups: one for each thread, if they share outputs
} shared_slab;

static int threads_for(const gr_job *job) {
    int64_t elements = gr_space_size(&job->kept) * gr_space_size(&job->reduced);
    int element_bytes = 0;
    for (int input = GR_FIRST_INPUT; input < GR_FIRST_LISTED; input++) {
        const gr_terms *terms = job->operand[input].terms;
        // A word of a program takes about as long as reading a byte.
        element_bytes += job->operand[input].size + (terms ? terms->program->words : 0);
    }
    const bool only_writes = gr_tasks[job->task].only_writes;
    int64_t per_thread =
        GR_BYTES_PER_THREAD / (only_writes ? job->operand[GR_OUT].size : element_bytes);
    if (job->task == GR_REDUCE && elements >= per_thread)
        per_thread = GR_BYTES_PER_REDUCING_THREAD / element_bytes;
    return (int)gr_max(1,
                       gr_min(gr_min(job->threads, GR_MOST_BUSY_THREADS), elements / per_thread));
}

static void cut_into_pieces(const gr_job *job, int threads, gr_cut *cut) {
    int64_t elements = gr_space_size(&job->kept) * gr_space_size(&job->reduced);
    int64_t share =
        threads > 1 ? gr_ceil_div(elements, (int64_t)threads * GR_PIECES_PER_THREAD) : elements;
    gr_limits limits = {.elements = gr_min(share, GR_MOST_PIECE_ELEMENTS),
                        .outputs = MOST_PIECE_OUTPUTS};
    gr_cut_job(job, &limits, cut);
}

static void store_result(const gr_job *job, const int64_t *offset, int result, uint64_t bits) {
    const gr_operand *out = &job->operand[GR_OUT + result];
    gr_store_bits(out->data + offset[GR_OUT + result], out->size, bits);
}

static void finalize_states(const gr_job *job) {
    for (int64_t output = 0, outputs = gr_space_size(&job->kept); output < outputs; output++) {
        int64_t offset[GR_MOST_OPERANDS];
        gr_space_locate(&job->kept, 0, output, offset);
        const int64_t *state = (const int64_t *)(job->operand[GR_VALUES].data + offset[GR_VALUES]);
        if (job->task == GR_MERGE_STATES) {
            gr_merge_state(&job->recipe, (int64_t *)(job->operand[GR_OUT].data + offset[GR_OUT]),
                           state);
            continue;
        }
        const uint64_t initial = gr_initial_at(job, job->operand[GR_OUT].data + offset[GR_OUT]);
        for (int i = 0; i < gr_result_count(&job->recipe); i++)
            store_result(job, offset, i,
                         job->recipe.adds_to_out
                             ? gr_round_state_onto(&job->recipe, state, 1, initial)
                         : job->task == GR_ROUND_JOINED
                             ? gr_round_joined(&job->recipe, state)
                             : gr_round_state(&job->recipe, job->recipe.finalizer[i], state));
    }
}

static void move_elements(gr_job *job, const gr_reader *reader) {
    if (job->operand[GR_VALUES].terms)
        gr_store_terms(job, reader);
    else
        gr_move_on_host(job);
}

// Each task sets one of these four functions. All but `share` run one thread's piece of a slab.
static const struct {
    void (*walk)(gr_job *piece, const gr_reader *reader, const gr_walk_options *options);
    void (*read)(gr_job *piece, const gr_reader *reader);
    void (*run)(const gr_job *piece); // a task that comes cut is one piece
    gr_job_sharer *share;
} tasks[GR_TASKS] = {
    [GR_REDUCE] = {.walk = gr_walk},
    [GR_ADD_TO_STATES] = {.walk = gr_walk},
    [GR_ROUND_STATES] = {.run = finalize_states},
    [GR_MERGE_STATES] = {.run = finalize_states},
    [GR_ROUND_JOINED] = {.run = finalize_states},
    [GR_ADD_TO_EXPANSIONS] = {.read = gr_work_on_expansions},
    [GR_MERGE_EXPANSIONS] = {.read = gr_work_on_expansions},
    [GR_WIDEN_EXPANSIONS] = {.read = gr_work_on_expansions},
    [GR_ROUND_EXPANSIONS] = {.read = gr_work_on_expansions},
    [GR_COPY] = {.read = move_elements},
    [GR_CAST] = {.read = move_elements},
    [GR_FILL] = {.read = move_elements},
    [GR_WRITE_EDGES] = {.run = gr_write_spaced_edges},
    [GR_ADD_TO_GROUPS] = {.read = gr_add_to_groups},
    [GR_CARRY_GROUPS] = {.run = gr_finalize_groups},
    [GR_ROUND_GROUPS] = {.run = gr_finalize_groups},
    [GR_SCAN_COUNTS] = {.run = gr_scan_counts},
    [GR_REDUCE_SEGMENTS] = {.share = gr_share_segments},
    [GR_SCATTER] = {.share = gr_share_scatter},
    [GR_COVARY] = {.share = gr_share_tiles},
    [GR_TAKE] = {.run = gr_take_on_cpu},
    [GR_ROUND_TALLY] = {.run = gr_read_tally},
    [GR_MERGE_TALLY] = {.run = gr_read_tally},
    [GR_SCAN] = {.share = gr_share_scan},
    [GR_ROLL] = {.share = gr_share_windows},
    [GR_SELECT] = {.share = gr_share_selection},
    [GR_COUNT_KEYS] = {.share = gr_share_selection},
    [GR_NARROW_SEARCHES] = {.run = gr_narrow_searches},
};

static bool run_piece(void *context, int64_t index, int worker, gr_error *error) {
    const shared_slab *slab = context;
    if (!gr_may_continue(slab->job, worker, error))
        return false;
    GR_SLAB(piece, slab->job, &slab->cut, index);
    piece.operand[GR_OUT].data += index % slab->cut.parts * slab->totals_bytes;
    if (slab->tables && worker > 0)
        piece.operand[GR_OUT].data =
            (char *)slab->tables[worker] + (piece.operand[GR_OUT].data - (char *)slab->tables[0]);
    gr_float_mode callers;
    gr_enter_float_mode(&callers);
    const gr_reader reader = {slab->cpu->loops, slab->cpu->spaces[worker]};
    if (tasks[piece.task].walk)
        tasks[piece.task].walk(&piece, &reader, &slab->options);
    else if (tasks[piece.task].read)
        tasks[piece.task].read(&piece, &reader);
    else
        tasks[piece.task].run(&piece);
    gr_restore_float_mode(&callers);
    return true;
}

// Returns false at the first output that is unproved.
static bool round_merged_totals(const gr_job *job, const gr_total *totals, int64_t parts) {
    int64_t outputs = gr_space_size(&job->kept);
    for (int64_t output = 0; output < outputs; output++) {
        gr_total total = totals[output];
        for (int64_t part = 1; part < parts; part++)
            gr_merge_total(&job->recipe, &total, &totals[part * outputs + output]);
        int64_t offset[GR_MOST_OPERANDS];
        gr_space_locate(&job->kept, 0, output, offset);
        for (int i = 0; i < gr_result_count(&job->recipe); i++) {
            gr_result result = gr_round_total(&job->recipe, job->recipe.finalizer[i], &total);
            if (!result.proved)
                return false;
            store_result(job, offset, i, result.bits);
        }
    }
    return true;
}

// Pieces that share outputs leave totals to be merged. If those prove nothing, the slab is done
// again through states, where each piece gives the exact pass only what it could not sum exactly.
static bool reduce_shared_outputs(gr_cpu_backend *cpu, shared_slab *slab, int threads,
                                  gr_error *error) {
    const gr_job *job = slab->job;
    GR_COPY_JOB(to_totals, job);
    slab->options.keeps_totals = true;
    slab->totals_bytes = gr_lay_out_per_output(&to_totals, GR_OUT, sizeof(gr_total));
    gr_total *totals = malloc((size_t)(slab->totals_bytes * slab->cut.parts));
    if (!totals)
        return GR_FAIL(error, GR_MEMORY_ERROR, "no memory for the threads' partial sums");
    to_totals.operand[GR_OUT].data = (char *)totals;
    slab->job = &to_totals;
    bool ok = gr_parallel_for(slab->cut.slabs, threads, run_piece, slab, error);
    slab->job = job;

    gr_float_mode callers;
    gr_enter_float_mode(&callers);
    bool proved = ok && round_merged_totals(job, totals, slab->cut.parts);
    gr_restore_float_mode(&callers);
    free(totals);
    return proved || (ok && gr_reduce_through_states(&cpu->backend, job, error));
}

// Each thread but the first adds into a table of its own. So the threads are limited by the budget
// for tables, by free memory, and by the work of merging the tables.
static bool add_to_shared_groups(shared_slab *slab, int threads, gr_error *error) {
    const gr_groups *groups = &slab->job->groups;
    int64_t words = gr_max((int64_t)groups->table.window * groups->table.group_stride, 1);
    int64_t elements = gr_space_size(&slab->job->kept) * gr_space_size(&slab->job->reduced);
    int64_t most =
        gr_min(GR_TABLE_BUDGET / (words * (int64_t)sizeof(int64_t)), 1 + elements / words);
    int64_t *tables[GR_MOST_BUSY_THREADS];
    tables[0] = groups->table.start;
    int copies = 1;
    while (copies < gr_min(threads, most) &&
           (tables[copies] = gr_allocate_table(words * (int64_t)sizeof(int64_t), true)))
        copies++;
    slab->tables = tables;
    bool ok = gr_parallel_for(slab->cut.slabs, copies, run_piece, slab, error);
    slab->tables = NULL;
    for (int i = 1; i < copies; i++) {
        gr_merge_tables(groups, tables[0], tables[i], words);
        free(tables[i]);
    }
    return ok;
}

static bool run_slab(gr_cpu_backend *cpu, const gr_job *job, gr_error *error) {
    pthread_mutex_t state_lock = PTHREAD_MUTEX_INITIALIZER;
    shared_slab slab;
    slab.cpu = cpu;
    slab.job = job;
    atomic_bool is_decided = false;
    slab.options =
        (gr_walk_options){.state_lock = &state_lock,
                          .is_decided = gr_space_size(&job->kept) == 1 ? &is_decided : NULL};
    slab.totals_bytes = 0;
    slab.tables = NULL;
    int threads = threads_for(job);
    cut_into_pieces(job, threads, &slab.cut);
    if (slab.cut.parts > 1 && job->task == GR_REDUCE)
        return reduce_shared_outputs(cpu, &slab, threads, error);
    if (slab.cut.parts > 1 && job->task == GR_ADD_TO_GROUPS && job->groups.table.window > 0)
        return add_to_shared_groups(&slab, threads, error);
    return gr_parallel_for(slab.cut.slabs, threads, run_piece, &slab, error);
}

static bool run_slabs(gr_backend *backend, const gr_job *job, const gr_cut *cut, gr_error *error) {
    for (int64_t index = 0; index < cut->slabs; index++) {
        GR_SLAB(slab, job, cut, index);
        if (!run_slab((gr_cpu_backend *)backend, &slab, error))
            return false;
    }
    return true;
}

static bool run_subjob(gr_backend *backend, const gr_job *job, gr_error *error) {
    gr_cpu_backend *cpu = (gr_cpu_backend *)backend;
    if (job->task == GR_ADD_TO_GROUPS && job->groups.table.members)
        return gr_place_members(cpu, job, error);
    if (!gr_tasks[job->task].comes_cut)
        return job->report || gr_run_slabs(backend, job, error);
    if (tasks[job->task].share)
        return tasks[job->task].share(cpu, job, error);
    // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): a task that comes cut has one of the two
    tasks[job->task].run(job);
    return true;
}

static bool allocate(GR_UNUSED gr_backend *backend, int64_t bytes, bool zeros, char **memory,
                     gr_error *error) {
    *memory = gr_allocate_table(bytes, zeros);
    return *memory ||
           GR_FAIL(error, GR_MEMORY_ERROR, "no memory for %lld bytes of scratch", (long long)bytes);
}

static void release(GR_UNUSED gr_backend *backend, char *memory) {
    free(memory);
}

static bool describe(gr_backend *backend, const gr_job *job, const gr_cut *slabs,
                     GR_UNUSED gr_error *error) {
    const gr_cpu_backend *cpu = (gr_cpu_backend *)backend;
    GR_SLAB(slab, job, slabs, 0);
    const int threads = threads_for(&slab);
    gr_cut cut;
    cut_into_pieces(&slab, threads, &cut);
    gr_report_terms(job, NULL);
    gr_report_line(job->report, "kernel: %s loops over %s", cpu->loops->name,
                   gr_walks_rows(&slab) ? "rows" : "columns");
    gr_report_line(job->report, "threads: %d of %d allowed, chosen by the size of the input",
                   threads, job->threads);
    const int64_t totals = cut.parts > 1 ? cut.parts * gr_space_size(&slab.kept) : 0;
    gr_report_line(job->report,
                   "scratch: %lld bytes for the threads' buffers, and %lld for partial sums",
                   (long long)threads * (long long)sizeof(gr_workspace),
                   (long long)totals * (long long)sizeof(gr_total));
    return true;
}

bool gr_cpu_run(const gr_job *job, const gr_loops *loops, gr_driver *drive, gr_error *error) {
    gr_workspace *spaces[GR_MOST_BUSY_THREADS];
    gr_cpu_backend cpu = {{.limits = {.elements = GR_SLAB_ELEMENTS},
                           .group_costs = &group_costs,
                           .cache_bytes = 8 << 20,
                           .memory = GR_ON_HOST,
                           .run = run_slabs,
                           .describe = describe,
                           .run_subjob = run_subjob,
                           .allocate = allocate,
                           .release = release,
                           .scatter_cost = gr_cpu_scatter_cost,
                           .scan_part = gr_cpu_scan_part,
                           .selection_plan = gr_cpu_selection_plan},
                          loops,
                          spaces};
    if (job->report)
        return drive(&cpu.backend, job, error);
    GR_COPY_JOB(bounded, job);
    // Rounding many groups is work for threads too, and indices may name a row many times.
    bounded.threads =
        job->task == GR_GROUP &&
                (job->members || job->groups.spec.size > GR_BYTES_PER_THREAD / GR_MOST_WORDS)
            ? (int)gr_min(job->threads, GR_MOST_BUSY_THREADS)
            : threads_for(job);
    if (!gr_take_workspaces(spaces, bounded.threads))
        return GR_FAIL(error, GR_MEMORY_ERROR, "no memory for %d threads' tiles", bounded.threads);
    bool ok = drive(&cpu.backend, &bounded, error);
    gr_return_workspaces(spaces, bounded.threads);
    return ok;
}
