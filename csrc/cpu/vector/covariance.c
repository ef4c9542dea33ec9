// These are the loops of covariances. A panel has a row for each variable, so vectors run along the
// observations, and no lane is idle however few the variables are.
#include <stdlib.h>

#include "cpu/covariance/panel.h"
#include "cpu/vector/vector.h"

#ifdef __AVX512F__
enum { LANES = 8 };
#elif defined(__AVX2__)
enum { LANES = 4 };
#else
enum { LANES = 2 };
#endif
enum { TAIL_ROWS = 30 * LANES, LINE_ROWS = 8 };

_Static_assert(TAIL_ROWS / LANES <= GR_TAIL_PRODUCTS && GR_PANEL_ROWS / LANES <= GR_RUN_PRODUCTS,
               "a lane would take too many products");

typedef double panel_row[GR_PANEL_PITCH];

GR_INLINE void gather_as(gr_type type, panel_row *restrict to, const gr_strided_matrix *from,
                         int count, int rows) {
    const int size = gr_type_size(type);
    const int64_t step = from->row_step;
    for (int v = 0; step == size && v < count; v++) {
        const char *first = from->data + v * from->variable_step;
        GR_SIMD
        for (int row = 0; row < rows; row++)
            to[v][row] = gr_nearest_double(type, gr_load_bits(first + (ptrdiff_t)row * size, size));
    }
    // Rows that lie apart are read a few at a time, so that each line of the cache is used up.
    for (int start = 0; step != size && start < rows; start += LINE_ROWS) {
        const char *first = from->data + start * step;
        const int last = rows - start - 1;
        for (int row = 0; row < LINE_ROWS && llabs(from->variable_step) == size; row++)
            gr_prefetch(first + row * step, 4 * step * LINE_ROWS, (int64_t)count * size, false);
        for (int v = 0; v < count; v++, first += from->variable_step) {
            GR_PRAGMA(GCC unroll 8)
            for (int row = 0; row < LINE_ROWS; row++)
                to[v][start + row] = gr_nearest_double(
                    type, gr_load_bits(first + (row < last ? row : last) * step, size));
        }
    }
}

#define GATHER_CASE(type, ...)                                                                     \
    case type: gather_as(type, to, &from, count, rows); break;

static void gather_of_source(const gr_covariance_job *job, panel_row *to, const double **values,
                             int32_t first, int count, int32_t start, int rows) {
    const gr_variable head = gr_variable_at(job, first);
    const gr_variables *source = &job->source[first >= job->first_variables];
    const gr_strided_matrix from = {head.values + start * head.step, source->values.variable_step,
                                    head.step};
    const bool skips_nan = job->skips_nan;
    const bool marks_gaps = head.missing || (job->is_pairwise && !skips_nan);
    const bool is_ready = head.type == GR_FLOAT64 && head.step == sizeof(double) && !marks_gaps;
    for (int v = 0; v < count; v++)
        values[v] = is_ready ? (const double *)(from.data + v * from.variable_step) : to[v];
    if (is_ready)
        return;
    switch (head.type) {
        GR_TYPE_TABLE(GATHER_CASE)
    default: __builtin_unreachable();
    }
    for (int v = 0; marks_gaps && v < count; v++) {
        const char *missing = gr_variable_at(job, first + v).missing;
        for (int row = 0; row < rows; row++)
            to[v][row] = gr_with_gap(skips_nan, to[v][row],
                                     missing && missing[(start + row) * head.missing_step]);
    }
}

// Points `values` to some rows of `count` variables as doubles, with gaps as NaNs. They are copied
// to the panel, unless they lie so already.
static void gather(const gr_covariance_job *job, panel_row *to, const double **values,
                   int32_t first, int count, int32_t start, int rows) {
    const int of_first = (int)gr_max(0, gr_min(count, job->first_variables - first));
    if (of_first > 0)
        gather_of_source(job, to, values, first, of_first, start, rows);
    if (of_first < count)
        gather_of_source(job, to + of_first, values + of_first, first + of_first, count - of_first,
                         start, rows);
}

static int rows_from(const gr_panel *panel, int32_t start) {
    return (int)gr_min(GR_PANEL_ROWS, panel->end_row - start);
}

static int whole_vectors(int rows) {
    return (rows + LANES - 1) / LANES * LANES;
}

static void survey_row(gr_running_survey *survey, const double *values, int rows) {
    double greatest = survey->greatest;
    double least = survey->least;
    double finest = survey->finest;
    uint64_t has_nan = survey->has_nan;
    uint64_t has_infinity = survey->has_infinity;
    GR_PRAGMA(omp simd reduction(max : greatest) reduction(min : least, finest) reduction(| : has_nan, has_infinity))
    for (int row = 0; row < rows; row++) {
        const gr_running_survey one = gr_survey_element(gr_begin_survey(), values[row]);
        greatest = one.greatest > greatest ? one.greatest : greatest;
        least = one.least < least ? one.least : least;
        finest = one.finest < finest ? one.finest : finest;
        has_nan |= one.has_nan;
        has_infinity |= one.has_infinity;
    }
    *survey = (gr_running_survey){greatest, least, finest, has_nan, has_infinity};
}

void GR_FOR_ISA(gr_survey_panel)(gr_panel *panel) {
    const gr_pair_tile *tile = &panel->tile;
    for (int v = 0; v < tile->x_count; v++)
        panel->survey[v] = gr_begin_survey();
    for (int32_t start = panel->first_row; start < panel->end_row; start += GR_PANEL_ROWS) {
        const double *values[GR_TILE_SIDE] = {0};
        gather(panel->job, panel->feature[0], values, tile->x, tile->x_count, start,
               rows_from(panel, start));
        for (int v = 0; v < tile->x_count; v++)
            survey_row(&panel->survey[v], values[v], rows_from(panel, start));
    }
}

// Turns a row of values into features. The rare kinds are made from the elements themselves.
static void make_features(const gr_covariance_job *job, gr_feature feature, const gr_scale *scale,
                          int32_t number, int32_t start, int rows, const double *values,
                          double *row) {
    if (feature.kind <= GR_OF_SQUARE && !job->is_exact) {
        const double shift = scale->shift;
        const double factor = gr_power_of_two(-scale->top);
        GR_SIMD
        for (int i = 0; i < rows; i++)
            row[i] = gr_finite_or_zero(gr_scaled(values[i], shift, factor));
        const int squared = feature.kind == GR_OF_SQUARE ? rows : 0;
        GR_SIMD
        for (int i = 0; i < squared; i++)
            row[i] = gr_part_of_square(row[i], feature.digit);
    } else if (feature.kind == GR_OF_VALUE && !scale->is_rounded) {
        const int exponent = gr_feature_exponent(job, feature, scale->top);
        GR_SIMD
        for (int i = 0; i < rows; i++)
            row[i] = gr_digit_of_double(values[i], exponent);
    } else if (feature.kind == GR_OF_GAP) {
        GR_SIMD
        for (int i = 0; i < rows; i++)
            row[i] = values[i] != values[i] ? 1 : 0;
    } else {
        const gr_variable x = gr_variable_at(job, number);
        for (int i = 0; i < rows; i++)
            row[i] =
                gr_feature_of(job, feature, scale, x.type,
                              gr_load_bits(x.values + (start + i) * x.step, gr_type_size(x.type)),
                              x.missing && x.missing[(start + i) * x.missing_step]);
    }
    for (int i = rows; i < whole_vectors(rows); i++)
        row[i] = 0;
}

static void fill_side(gr_panel *panel, int side, int32_t start, int rows) {
    const int32_t first = side ? panel->tile.y : panel->tile.x;
    const int count = side ? panel->tile.y_count : panel->tile.x_count;
    const double *values[GR_TILE_SIDE] = {0};
    gather(panel->job, panel->feature[side], values, first, count, start, rows);
    for (int v = 0; v < count; v++)
        make_features(panel->job, side ? panel->product.y : panel->product.x,
                      &panel->scale[side][v], first + v, start, rows, values[v],
                      panel->feature[side][v]);
    if (count % 2 != 0) // variables are taken in twos
        memset(panel->feature[side][count], 0, (size_t)whole_vectors(rows) * sizeof(double));
}

// These are four running sums for each lane, which are enough to hide the latency of their heads.
typedef struct {
    double high[4][LANES], low[4][LANES];
} runs;

#define FOR_EACH_RUN(DO) DO(0) DO(1) DO(2) DO(3)
#define LOAD_RUN(k) gr_pair64 run##k = {all->high[k][lane], all->low[k][lane]};
#define ADD_TO_RUN(k)                                                                              \
    run##k = gr_add_to_run(run##k, x[(int64_t)(k) / 2 * GR_PANEL_PITCH + at],                      \
                           y[(int64_t)(k) % 2 * GR_PANEL_PITCH + at], needs_tails);
#define STORE_RUN(k)                                                                               \
    run##k = gr_carry_run(run##k);                                                                 \
    all->high[k][lane] = run##k.high;                                                              \
    all->low[k][lane] = run##k.low;

// Multiplies two rows of x by two of y. Compilers vectorise the outer loop only if each run is a
// variable of its own.
GR_INLINE void extend_runs(runs *restrict all, const double *x, const double *y, int64_t steps,
                           bool needs_tails) {
    GR_SIMD
    for (int64_t lane = 0; lane < LANES; lane++) {
        FOR_EACH_RUN(LOAD_RUN)
        int64_t step = 0;
        do {
            const int64_t at = step * LANES + lane;
            FOR_EACH_RUN(ADD_TO_RUN)
        } while (++step < steps);
        FOR_EACH_RUN(STORE_RUN)
    }
}

GR_INLINE void multiply_twos(const panel_row *x, const panel_row *y, int rows, bool needs_tails,
                             gr_fixed_sum *const sums[4]) {
    runs all;
    for (int k = 0; k < 4; k++) {
        GR_SIMD
        for (int lane = 0; lane < LANES; lane++) {
            all.high[k][lane] = GR_BIAS;
            all.low[k][lane] = 0;
        }
    }
    for (int start = 0; start < rows; start += TAIL_ROWS)
        extend_runs(&all, *x + start, *y + start, gr_min(TAIL_ROWS, rows - start) / LANES,
                    needs_tails);
    for (int k = 0; k < 4; k++) {
        int64_t head = 0;
        int64_t tail = 0;
        GR_SIMD_REDUCE(+, head, tail)
        for (int lane = 0; lane < LANES; lane++) {
            const gr_fixed_sum sum = gr_end_run((gr_pair64){all.high[k][lane], all.low[k][lane]});
            head += sum.head;
            tail += sum.tail;
        }
        sums[k]->head += head;
        sums[k]->tail += tail;
    }
}

GR_INLINE void multiply_sides(gr_panel *panel, int rows, bool needs_tails) {
    const gr_pair_tile *tile = &panel->tile;
    const panel_row *y = (const panel_row *)panel->feature[!panel->product.is_symmetric];
    for (int i = 0; i < tile->x_count; i += 2) {
        for (int j = 0; gr_tile_has(tile, i, j); j += 2) {
            gr_fixed_sum *const sums[] = {&panel->products[i][j], &panel->products[i][j + 1],
                                          &panel->products[i + 1][j],
                                          &panel->products[i + 1][j + 1]};
            multiply_twos((const panel_row *)panel->feature[0] + i, y + j, rows, needs_tails, sums);
        }
    }
}

// Each feature is cut into a head and a tail, which are added as integers.
static void add_up(gr_fixed_sum *sum, const double *features, int rows) {
    int64_t head = 0;
    int64_t tail = 0;
    GR_SIMD_REDUCE(+, head, tail)
    for (int row = 0; row < rows; row++) {
        double rest = features[row];
        head += gr_take_digit(&rest, 0x1p-42);
        tail += gr_take_digit(&rest, 0x1p-93);
    }
    // The tail is left with less than one unit of the head.
    tail += sum->tail;
    sum->head += head + (tail >> (GR_TAIL_BITS - GR_HEAD_BITS));
    sum->tail = tail & (((int64_t)1 << (GR_TAIL_BITS - GR_HEAD_BITS)) - 1);
}

void GR_FOR_ISA(gr_multiply_panel)(gr_panel *panel) {
    const int count = panel->tile.x_count;
    memset(panel->products, 0, (size_t)(count + count % 2) * sizeof *panel->products);
    memset(panel->of_x, 0, sizeof panel->of_x);
    for (int32_t start = panel->first_row; start < panel->end_row; start += GR_PANEL_ROWS) {
        const int rows = rows_from(panel, start);
        for (int side = 0; side < (panel->product.is_symmetric ? 1 : 2); side++)
            fill_side(panel, side, start, rows);
        for (int v = 0; panel->product.sums_x && v < count; v++)
            add_up(&panel->of_x[v], panel->feature[0][v], rows);
        if (panel->product.needs_tails)
            multiply_sides(panel, whole_vectors(rows), true);
        else
            multiply_sides(panel, whole_vectors(rows), false);
    }
}

// This is here only so that its fused multiply-adds are instructions.
void GR_FOR_ISA(gr_round_panel)(gr_panel *panel) {
    const gr_covariance_job *job = panel->job;
    const gr_pair_tile *tile = &panel->tile;
    const int size = gr_type_size(job->result_type);
    for (int i = 0; i < tile->x_count; i++) {
        for (int j = 0; gr_tile_has(tile, i, j); j++) {
            const gr_result result =
                gr_round_covariance(job, tile, i, j, &panel->scale[0][i], &panel->scale[1][j],
                                    (gr_rounding_space){panel->work, GR_MOST_ROOM, false});
            const int64_t x = tile->x + i;
            const int64_t y = tile->y + j;
            gr_store_bits(job->results + (x * job->variables + y) * size, size, result.bits);
            gr_store_bits(job->results + (y * job->variables + x) * size, size, result.bits);
            if (!result.proved)
                gr_mark_unproved(job, tile);
            if (job->clears)
                gr_clear_entry(job, tile, i, j);
        }
    }
}
