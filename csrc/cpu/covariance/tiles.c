// Shares a step of a covariance among threads. A piece is some rows of one tile.
#include "cpu/covariance/panel.h"
#include "cpu/exact/pass.h"
#include "cpu/tasks.h"
#include "numeric/float_mode.h"
#include "reducers/covariance/terms.h"
#include "threads/pool.h"

// Waking a thread takes about as long as this many products, and rounding an entry as this many.
enum { PRODUCTS_PER_THREAD = 1 << 18, PRODUCTS_PER_ROUNDING = 256, PRODUCTS_PER_ELEMENT = 4 };

typedef struct {
    const gr_cpu_backend *cpu;
    const gr_job *job;
    int64_t tiles, piece_rows;
    bool shares_entries; // several threads may add to one
} shared_step;

static void raise_to(uint64_t *word, uint64_t value) {
    uint64_t seen = __atomic_load_n(word, __ATOMIC_RELAXED);
    while (seen < value && !__atomic_compare_exchange_n(word, &seen, value, true, __ATOMIC_RELAXED,
                                                        __ATOMIC_RELAXED)) {
    }
}

static void survey(const gr_loops *loops, gr_panel *panel) {
    loops->survey_panel(panel);
    for (int v = 0; v < panel->tile.x_count; v++) {
        const gr_survey found = gr_end_survey(panel->job, panel->survey[v]);
        for (int word = 0; word < GR_SURVEY_WORDS; word++)
            raise_to(&panel->job->surveys[panel->tile.x + v].word[word], found.word[word]);
    }
}

static inline void add_to_word(const shared_step *step, gr_entry entry, int word, int64_t amount) {
    if (amount != 0 && step->shares_entries)
        __atomic_fetch_add(&entry.words[word * entry.stride], amount, __ATOMIC_RELAXED);
    else if (amount != 0)
        entry.words[word * entry.stride] += amount;
}

static void deposit(const shared_step *step, gr_entry entry, gr_term_pair terms) {
    for (const gr_term *term = terms.term; term < terms.term + 2; term++)
        for (int i = 0; i < GR_TERM_DIGITS; i++)
            add_to_word(step, entry, term->word + i, term->digit[i]);
}

static void add_terms(const shared_step *step, const gr_panel *panel, int i, int j) {
    const gr_covariance_job *job = panel->job;
    const gr_pair_tile *tile = &panel->tile;
    gr_own_limbs limbs;
    for (int sum = GR_SUM_XY; sum <= gr_last_sum_of_terms(tile, i, j); sum++) {
        gr_sum_terms(job, sum, tile->x + i, tile->y + j, panel->first_row, 1, panel->end_row,
                     &limbs);
        for (int limb = 0; limb < job->sum[sum].limbs; limb++)
            add_to_word(step, gr_entry_at(job, tile, i, j), job->sum[sum].start + limb,
                        limbs.word[GR_FIRST_LIMB + limb]);
    }
}

static bool multiply(const shared_step *step, gr_panel *panel, int worker, gr_error *error) {
    const gr_covariance_job *job = panel->job;
    const gr_pair_tile *tile = &panel->tile;
    const gr_product *product = &panel->product;
    const gr_side x = gr_side_of(panel->scale[0], tile->x_count);
    const gr_side y = gr_side_of(panel->scale[1], tile->y_count);
    const bool adds_terms = gr_adds_terms(job, x, y);
    for (int i = 0; adds_terms && i < tile->x_count; i++)
        for (int j = 0; gr_tile_has(tile, i, j); j++)
            add_terms(step, panel, i, j);
    for (int n = 0; gr_find_product(job, tile->x == tile->y, x, y, n, &panel->product); n++) {
        if (n > 0 && !gr_may_continue(step->job, worker, error))
            return false;
        step->cpu->loops->multiply_panel(panel);
        for (int i = 0; i < tile->x_count; i++) {
            const int of_x = gr_feature_exponent(job, product->x, panel->scale[0][i].top);
            if (product->sums_x)
                deposit(step, gr_totals_of(job, tile->x + i),
                        gr_terms_of_run(panel->of_x[i], of_x, job->sum[GR_SUM_X]));
            for (int j = 0; j < tile->y_count; j++) {
                const int of_y = gr_feature_exponent(job, product->y, panel->scale[1][j].top);
                if (gr_adds_to(product, tile, i, j))
                    deposit(step, gr_entry_at(job, tile, i, j),
                            gr_terms_of_run(panel->products[i][j], of_x + of_y,
                                            job->sum[product->sum]));
            }
        }
    }
    return true;
}

static bool run_tile(const shared_step *step, gr_panel *panel, int worker, gr_error *error) {
    const gr_covariance_job *job = panel->job;
    const gr_pair_tile *tile = &panel->tile;
    if (job->step == GR_CARRY_TILES) {
        for (int i = 0; i < tile->x_count; i++)
            for (int j = 0; gr_tile_has(tile, i, j); j++)
                gr_carry_entry(job, tile, i, j);
        return true;
    }
    for (int v = 0; job->surveys && v < tile->x_count; v++)
        panel->scale[0][v] = gr_scale_of(job, tile->x + v);
    for (int v = 0; job->surveys && v < tile->y_count; v++)
        panel->scale[1][v] = gr_scale_of(job, tile->y + v);
    if (job->step == GR_MULTIPLY_TILES)
        return multiply(step, panel, worker, error);
    step->cpu->loops->round_panel(panel);
    if (job->is_exact)
        gr_count_exact_outputs(gr_outputs_of_tile(tile));
    return true;
}

// Tiles that read the same rows run together, so that those stay in the cache.
static bool run_piece(void *context, int64_t index, int worker, gr_error *error) {
    const shared_step *step = context;
    const gr_covariance_job *job = step->job->covariance;
    const int32_t number = (int32_t)(index % step->tiles);
    if (job->step != GR_SURVEY_VARIABLES && gr_skips_tile(job, number))
        return true;
    if (!gr_may_continue(step->job, worker, error))
        return false;
    _Static_assert(sizeof(gr_panel) <= sizeof((gr_workspace){0}.packed), "a panel is too large");
    gr_panel *panel = (gr_panel *)step->cpu->spaces[worker]->packed;
    panel->job = job;
    panel->first_row = (int32_t)(index / step->tiles * step->piece_rows);
    panel->end_row = (int32_t)gr_min(panel->first_row + step->piece_rows, job->rows);
    gr_float_mode callers;
    gr_enter_float_mode(&callers);
    bool ok = true;
    if (job->step == GR_SURVEY_VARIABLES) {
        panel->tile.x = number * GR_TILE_SIDE;
        panel->tile.x_count = gr_tile_side(job, panel->tile.x);
        survey(step->cpu->loops, panel);
    } else {
        panel->tile = gr_pair_tile_at(job, number);
        ok = run_tile(step, panel, worker, error);
    }
    gr_restore_float_mode(&callers);
    return ok;
}

bool gr_share_tiles(gr_cpu_backend *cpu, const gr_job *job, gr_error *error) {
    const gr_covariance_job *work = job->covariance;
    const bool surveys = work->step == GR_SURVEY_VARIABLES;
    const bool reads_rows = surveys || work->step == GR_MULTIPLY_TILES;
    shared_step step = {cpu, job,
                        surveys ? gr_ceil_div(work->variables, GR_TILE_SIDE) : work->tiles,
                        GR_MOST_PIECE_ROWS, false};
    const int64_t of_row =
        PRODUCTS_PER_ELEMENT * gr_tile_side(work, 0) + (surveys ? 0 : gr_tile_entries(work) / 2);
    const int64_t products =
        step.tiles * of_row * (reads_rows ? work->rows : PRODUCTS_PER_ROUNDING);
    const int threads = (int)gr_max(1, gr_min(job->threads, products / PRODUCTS_PER_THREAD));
    if (threads > 1) {
        const int64_t splits = gr_ceil_div((int64_t)threads * GR_PIECES_PER_THREAD, step.tiles);
        step.piece_rows = gr_min(GR_PANEL_ROWS * gr_ceil_div(work->rows, splits * GR_PANEL_ROWS),
                                 GR_MOST_PIECE_ROWS);
    }
    const int64_t splits = reads_rows ? gr_ceil_div(work->rows, step.piece_rows) : 1;
    step.shares_entries = threads > 1 && splits > 1;
    if (job->report && work->step == GR_MULTIPLY_TILES && !work->is_exact)
        gr_report_line(job->report, "kernel: %s loops over %lld tile(s), on %d thread(s)",
                       cpu->loops->name, (long long)step.tiles, threads);
    return job->report || gr_parallel_for(step.tiles * splits, threads, run_piece, &step, error);
}
