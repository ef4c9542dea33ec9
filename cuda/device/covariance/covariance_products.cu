// These kernels read the rows of a covariance: the survey, and the products of a tile.
//
// A block stages the features of some rows in shared memory. Each thread multiplies a patch of 4 by
// 4 entries in registers, and the threads that have the same patch take turns along the rows.
#include "device/covariance/columns.cuh"
#include "reducers/covariance/terms.h"

GR_KERNEL_OF(gr_covariance_args, gr_survey_variables, 3) {
    constexpr int COUNT = GR_SURVEY_ITEMS;
    GR_SHARED gr_survey surveys[GR_BLOCK];
    const gr_covariance_job &job = args.job;
    const int first = (int)tile_index() * GR_TILE_SIDE;
    const int columns = gr_tile_side(&job, first);
    const Seat seat(args, columns);
    let_next_kernel_start();
    if (seat.column >= 0) {
        const gr_variable x = gr_variable_at(&job, first + seat.column);
        const bool has_gaps = x.missing || (job.is_pairwise && !job.skips_nan);
        const int end = end_row_of_block(args);
        gr_running_survey survey = gr_begin_survey();
        int row = first_row_of_block(args) + seat.lane;
        for (; !has_gaps && row + (COUNT - 1) * seat.lanes < end; row += COUNT * seat.lanes) {
            Elements<COUNT> elements;
            double values[COUNT];
            elements.load(x, row, seat.lanes, INT32_MAX);
            elements.to_doubles(x.type, values);
            GR_UNROLL
            for (int i = 0; i < COUNT; i++)
                survey = gr_survey_element(survey, values[i]);
        }
        for (; row < end; row += 4 * seat.lanes) {
            Elements<4> elements;
            double values[4];
            elements.load(x, row, seat.lanes, end);
            elements.to_doubles(x.type, values);
            GR_UNROLL
            for (int i = 0; i < 4; i++)
                if (const int at = row + i * seat.lanes; at < end)
                    survey = gr_survey_element(
                        survey, gr_with_gap(job.skips_nan, values[i], is_missing(x, at)));
        }
        surveys[seat.lane * columns + seat.column] = gr_end_survey(&job, survey);
    }
    sync_block();
    const int column = (int)thread_index() / GR_SURVEY_WORDS;
    const int word = (int)thread_index() % GR_SURVEY_WORDS;
    if (column >= columns)
        return;
    uint64_t greatest = 0;
    for (int lane = 0; lane < seat.lanes; lane++) {
        const uint64_t other = surveys[lane * columns + column].word[word];
        greatest = other > greatest ? other : greatest;
    }
    if (greatest != 0)
        atomic_max(&job.surveys[first + column].word[word], greatest);
}

namespace {

constexpr int SIDE = GR_PATCH_SIDE;
// A thread takes at most 10 rows of a stage, since the patches of a tile never leave it fewer than
// 7 turns in 64 rows.
constexpr int MOST_TURNS = 10;
constexpr int TAIL_STAGES = GR_TAIL_PRODUCTS / MOST_TURNS;
constexpr int RUN_STAGES = GR_RUN_PRODUCTS / MOST_TURNS;
// A row has two spare doubles, so that threads which read different rows use different banks.
constexpr int STAGE_DOUBLES = GR_STAGE_ITEMS * GR_BLOCK / SIDE * (SIDE + 2);

struct alignas(16) Two {
    double of[2];
};

struct Shared {
    union {
        Two stage[STAGE_DOUBLES / 2];
        gr_fixed_sum sums[SIDE + 1][GR_BLOCK];
    };
    gr_scale scale[2][GR_TILE_SIDE];
    gr_pair_tile tile;
    gr_side side[2];
    gr_product product;
    bool has_product;
};

// This is how the threads share one product.
struct Layout {
    int x_quads, y_quads;
    int columns; // that are staged: those of x, and then those of y unless they are the same
    int patches, teams;

    GR_METHOD explicit Layout(const Shared &shared)
        : x_quads((shared.tile.x_count + SIDE - 1) / SIDE),
          y_quads((shared.tile.y_count + SIDE - 1) / SIDE),
          columns(SIDE * (shared.product.is_symmetric ? x_quads : x_quads + y_quads)),
          patches(shared.tile.x == shared.tile.y ? x_quads * (x_quads + 1) / 2 : x_quads * y_quads),
          teams(GR_BLOCK / patches) {}

    // Gives the place of a patch in the tile. On the diagonal, only the lower triangle has any.
    GR_METHOD void locate(const Shared &shared, int patch, int &x_quad, int &y_quad) const {
        const bool is_triangle = shared.tile.x == shared.tile.y;
        x_quad = is_triangle ? ((int)sqrtf(8.0F * (float)patch + 1.5F) - 1) / 2 : patch / y_quads;
        y_quad = patch - (is_triangle ? x_quad * (x_quad + 1) / 2 : x_quad * y_quads);
    }
};

GR_NOINLINE void deposit(gr_entry entry, gr_fixed_sum sum, int exponent, gr_limb_range limbs) {
    const gr_term_pair terms = gr_terms_of_run(sum, exponent, limbs);
    for (const gr_term &term : terms.term)
        for (int i = 0; i < GR_TERM_DIGITS; i++)
            if (term.digit[i] != 0)
                atomic_add(entry.words + (term.word + i) * entry.stride, term.digit[i]);
}

GR_INLINE gr_fixed_sum add_up(const gr_fixed_sum *first, int count, int step) {
    gr_fixed_sum total = {0, 0};
    for (const gr_fixed_sum *sum = first; sum < first + count * step; sum += step) {
        total.head += sum->head;
        total.tail += sum->tail;
    }
    return total;
}

// Adds to the entries what the threads have left of one row of their patches. The sums of x come
// with the first row.
GR_NOINLINE void deposit_row(const gr_covariance_args &args, const Shared &shared, int row) {
    const gr_covariance_job &job = args.job;
    const gr_product &product = shared.product;
    const Layout layout(shared);
    const int thread = (int)thread_index();
    int x_quad = 0;
    int y_quad = 0;
    layout.locate(shared, thread / SIDE, x_quad, y_quad);
    const int i = SIDE * x_quad + row;
    const int j = SIDE * y_quad + thread % SIDE;
    if (thread / SIDE < layout.patches && gr_adds_to(&product, &shared.tile, i, j))
        deposit(gr_entry_at(&job, &shared.tile, i, j),
                add_up(&shared.sums[thread % SIDE][thread / SIDE], layout.teams, layout.patches),
                gr_feature_exponent(&job, product.x, shared.scale[0][i].top) +
                    gr_feature_exponent(&job, product.y, shared.scale[1][j].top),
                job.sum[product.sum]);
    const int column = GR_BLOCK - 1 - thread;
    const int lanes = GR_BLOCK / layout.columns;
    if (row == 0 && product.sums_x && column < shared.tile.x_count)
        deposit(gr_totals_of(&job, shared.tile.x + column),
                args.rows_lie_inside ? add_up(&shared.sums[SIDE][column * lanes], lanes, 1)
                                     : add_up(&shared.sums[SIDE][column], lanes, layout.columns),
                gr_feature_exponent(&job, product.x, shared.scale[0][column].top),
                job.sum[GR_SUM_X]);
}

// A feeder brings one column of each stage from memory. It loads a stage ahead of the products.
struct Feeder {
    Seat seat;
    int side, place; // in the tile
    int end;         // of the rows, or zero for a column that only fills up a patch
    bool is_plain;   // its features are scaled values
    gr_variable x;
    double *slot;
    int slot_step;
    Elements<GR_STAGE_ITEMS> elements;
    gr_pair64 sum;

    GR_METHOD Feeder(const gr_covariance_args &args, Shared &shared, const Layout &layout)
        : seat(args, layout.columns), side(seat.column >= SIDE * layout.x_quads),
          place(seat.column - side * SIDE * layout.x_quads), sum(gr_begin_run()) {
        const gr_pair_tile &tile = shared.tile;
        const bool is_real = place >= 0 && place < (side ? tile.y_count : tile.x_count);
        place = is_real ? place : 0;
        end = is_real ? end_row_of_block(args) : 0;
        x = gr_variable_at(&args.job, (side ? tile.y : tile.x) + place);
        is_plain = !args.job.is_exact && !x.missing &&
                   (side ? shared.product.y : shared.product.x).kind == GR_OF_VALUE;
        // The halves of a quad lie apart, so that neighbouring patches read neighbouring words.
        const int column = seat.column < 0 ? 0 : seat.column;
        slot = shared.stage[0].of + seat.lane * (layout.columns + 2) + column / SIDE * 2 +
               column % 2 + column / 2 % 2 * layout.columns / 2;
        slot_step = seat.lanes * (layout.columns + 2);
    }

    GR_METHOD void load(int first) {
        elements.load(x, first + seat.lane, seat.lanes, end);
    }

    GR_METHOD void stage(const gr_covariance_job &job, const Shared &shared, int first) {
        if (seat.column < 0)
            return;
        const gr_scale &scale = shared.scale[side][place];
        const int rows = end - first - seat.lane;
        if (is_plain) {
            const double shift = scale.shift;
            const double factor = gr_power_of_two(-scale.top);
            double values[GR_STAGE_ITEMS];
            elements.to_doubles(x.type, values);
            GR_UNROLL
            for (int i = 0; i < GR_STAGE_ITEMS; i++)
                slot[i * slot_step] =
                    i * seat.lanes < rows ? gr_scaled(values[i], shift, factor) : 0;
        } else {
            GR_UNROLL
            for (int i = 0; i < GR_STAGE_ITEMS; i++)
                slot[i * slot_step] = gr_double_of_bits(elements.bits[i]);
            const gr_feature feature = side ? shared.product.y : shared.product.x;
            GR_NO_UNROLL
            for (int i = 0; i < GR_STAGE_ITEMS; i++) {
                double &cell = slot[i * slot_step];
                cell = i * seat.lanes < rows
                           ? gr_feature_of(&job, feature, &scale, x.type, gr_bits_of_double(cell),
                                           is_missing(x, first + seat.lane + i * seat.lanes))
                           : 0;
            }
        }
        if (shared.product.sums_x) {
            GR_UNROLL
            for (int i = 0; i < GR_STAGE_ITEMS; i++)
                sum = gr_add_to_run(sum, slot[i * slot_step], 1, true);
            sum = gr_carry_run(sum);
        }
    }
};

struct Patch {
    gr_pair64 run[SIDE][SIDE];

    GR_METHOD void begin() {
        GR_UNROLL
        for (int k = 0; k < SIDE * SIDE; k++)
            run[k / SIDE][k % SIDE] = gr_begin_run();
    }

    // `half` is how far the second half of a quad lies from its first.
    template <bool NEEDS_TAILS>
    GR_METHOD void multiply(const Two *x_at, const Two *end, int to_y, int half, int step) {
        GR_NO_UNROLL
        for (; x_at < end; x_at += step) {
            const Two x[] = {x_at[0], x_at[half]};
            const Two y[] = {x_at[to_y], x_at[to_y + half]};
            GR_UNROLL
            for (int k = 0; k < SIDE * SIDE; k++) {
                const int i = k / SIDE;
                const int j = k % SIDE;
                run[i][j] =
                    gr_add_to_run(run[i][j], x[i / 2].of[i % 2], y[j / 2].of[j % 2], NEEDS_TAILS);
            }
        }
    }

    GR_METHOD void carry() {
        GR_UNROLL
        for (int k = 0; k < SIDE * SIDE; k++)
            run[k / SIDE][k % SIDE] = gr_carry_run(run[k / SIDE][k % SIDE]);
    }
};

GR_INLINE void run_product(const gr_covariance_args &args, Shared &shared) {
    const Layout layout(shared);
    Feeder feeder(args, shared, layout);
    const int thread = (int)thread_index();
    const int team = thread / layout.patches;
    int x_quad = 0;
    int y_quad = 0;
    layout.locate(shared, thread % layout.patches, x_quad, y_quad);
    const int to_y = y_quad - x_quad + (shared.product.is_symmetric ? 0 : layout.x_quads);
    const int pitch = layout.columns / 2 + 1;
    const int stage_rows = GR_STAGE_ITEMS * feeder.seat.lanes;
    const Two *own = shared.stage + (team < layout.teams ? team : stage_rows) * pitch + x_quad;

    const int end = end_row_of_block(args);
    int first = first_row_of_block(args);
    while (first < end) {
        Patch patch;
        patch.begin();
        feeder.load(first);
        for (int stage = 1; stage <= RUN_STAGES && first < end; stage++, first += stage_rows) {
            feeder.stage(args.job, shared, first);
            if (stage < RUN_STAGES)
                feeder.load(first + stage_rows);
            sync_block();
            const Two *last =
                shared.stage + (end - first < stage_rows ? end - first : stage_rows) * pitch;
            if (shared.product.needs_tails) {
                patch.multiply<true>(own, last, to_y, layout.columns / SIDE, layout.teams * pitch);
                if (stage % TAIL_STAGES == 0)
                    patch.carry();
            } else {
                patch.multiply<false>(own, last, to_y, layout.columns / SIDE, layout.teams * pitch);
            }
            sync_block();
        }
        shared.sums[SIDE][thread] = gr_end_run(feeder.sum);
        feeder.sum = gr_begin_run();
        GR_UNROLL
        for (int i = 0; i < SIDE; i++) {
            GR_UNROLL
            for (int j = 0; j < SIDE; j++)
                shared.sums[j][thread] = gr_end_run(patch.run[i][j]);
            sync_block();
            deposit_row(args, shared, i);
            sync_block();
        }
    }
}

// Threads that outnumber the entries take turns along the rows.
GR_NOINLINE void add_terms(const gr_covariance_args &args, const gr_pair_tile &tile) {
    const gr_covariance_job &job = args.job;
    const int entries = tile.x_count * tile.y_count;
    const int teams = entries < GR_BLOCK ? GR_BLOCK / entries : 1;
    gr_own_limbs limbs;
    for (int task = (int)thread_index(); task < entries * teams; task += GR_BLOCK) {
        const int i = task % entries / tile.y_count;
        const int j = task % tile.y_count;
        const int last = gr_tile_has(&tile, i, j) ? gr_last_sum_of_terms(&tile, i, j) : -1;
        const gr_entry entry = gr_entry_at(&job, &tile, i, j);
        GR_NO_UNROLL
        for (int sum = GR_SUM_XY; sum <= last; sum++) {
            gr_sum_terms(&job, (gr_pair_sum)sum, tile.x + i, tile.y + j,
                         first_row_of_block(args) + task / entries, teams, end_row_of_block(args),
                         &limbs);
            for (int limb = 0; limb < job.sum[sum].limbs; limb++)
                if (const int64_t amount = limbs.word[GR_FIRST_LIMB + limb]; amount != 0)
                    atomic_add(entry.words + (job.sum[sum].start + limb) * entry.stride, amount);
        }
    }
}

} // namespace

GR_KERNEL_OF(gr_covariance_args, gr_multiply_tiles, 2) {
    GR_SHARED Shared shared;
    const gr_covariance_job &job = args.job;
    const gr_pair_tile tile = gr_pair_tile_at(&job, (int32_t)tile_index());
    const int thread = (int)thread_index();
    let_next_kernel_start();
    wait_for_earlier_kernel();
    if (gr_skips_tile(&job, (int32_t)tile_index()))
        return;
    // A warp finds the scales of each side.
    const int side = thread / GR_TILE_SIDE;
    const int count = side ? tile.y_count : tile.x_count;
    if (side < 2 && thread % GR_TILE_SIDE < count)
        shared.scale[side][thread % GR_TILE_SIDE] =
            gr_scale_of(&job, (side ? tile.y : tile.x) + thread % GR_TILE_SIDE);
    sync_block();
    if (thread == 0)
        shared.tile = tile;
    if (side < 2 && thread % GR_TILE_SIDE == 0)
        shared.side[side] = gr_side_of(shared.scale[side], count);
    sync_block();
    if (gr_adds_terms(&job, shared.side[0], shared.side[1]))
        add_terms(args, shared.tile);
    for (int number = 0;; number++) {
        sync_block();
        if (thread == 0)
            shared.has_product =
                gr_find_product(&job, shared.tile.x == shared.tile.y, shared.side[0],
                                shared.side[1], number, &shared.product);
        sync_block();
        if (!shared.has_product)
            return;
        run_product(args, shared);
    }
}
