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
            elements.load(x, row, seat.lanes);
            elements.to_doubles(x.type, values);
            GR_UNROLL
            for (int i = 0; i < COUNT; i++)
                survey = gr_survey_element(survey, values[i]);
        }
        for (; row < end; row += 4 * seat.lanes) {
            Elements<4> elements;
            double values[4];
            elements.load_some(x, row, seat.lanes, end);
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
constexpr int COUNT = GR_STAGE_ITEMS;
// A thread takes at most so many rows of a stage. The most is for 7 teams, which share 64 rows.
constexpr int MOST_ROWS = 10;
constexpr int TAIL_STAGES = GR_TAIL_PRODUCTS / MOST_ROWS;
constexpr int RUN_STAGES = GR_RUN_PRODUCTS / MOST_ROWS;
// A stage has a line for each column, in twos of rows. The first columns of all patches come first,
// and so on. Spare places after each line and each such quarter put neighbours in other banks.
constexpr int STAGE_TWOS = COUNT * GR_BLOCK / 2 + 2 * GR_TILE_SIDE + 2 * SIDE;

struct alignas(16) Two {
    double of[2];
};

// This is how the threads share one product.
struct Layout {
    int x_quads, y_quads;
    int columns; // that are staged: those of x, and then those of y unless they are the same
    int lanes;   // the threads that stage one column
    int patches, teams;
    int quarter; // the twos from one line of a patch to its next
    int end;     // of the block's rows
    bool is_triangle;

    // Gives the place of a patch in the tile.
    GR_METHOD void locate(int patch, int &x_quad, int &y_quad) const {
        x_quad = is_triangle ? ((int)sqrtf(8.0F * (float)patch + 1.5F) - 1) / 2 : patch / y_quads;
        y_quad = patch - (is_triangle ? x_quad * (x_quad + 1) / 2 : x_quad * y_quads);
    }
};

GR_INLINE Layout layout_of(const gr_pair_tile &tile, const gr_product &product, int end) {
    const int x_quads = (tile.x_count + SIDE - 1) / SIDE;
    const int y_quads = (tile.y_count + SIDE - 1) / SIDE;
    const int quads = product.is_symmetric ? x_quads : x_quads + y_quads;
    const int lanes = GR_BLOCK / (SIDE * quads);
    const int patches = tile.x == tile.y ? x_quads * (x_quads + 1) / 2 : x_quads * y_quads;
    return {x_quads,
            y_quads,
            SIDE * quads,
            lanes,
            patches,
            GR_BLOCK / patches,
            quads * (COUNT / 2 * lanes + 1) + 2,
            end,
            tile.x == tile.y};
}

// A thread stages some rows of one variable, and multiplies one patch.
struct alignas(4) Role {
    uint8_t lane, side, place;
    bool has_variable; // columns that only fill up a patch are not staged, and their sums not used
    uint16_t slot;     // of its first feature in a stage
    uint16_t of_x, of_y; // the first twos that it multiplies
    uint16_t turns;
};

// The patches fill the registers, so all else that a thread needs for each stage is kept here.
struct Shared {
    union {
        Two stage[2][STAGE_TWOS];
        gr_fixed_sum sums[SIDE + 1][GR_BLOCK];
    };
    gr_pair64 sum_of_x[GR_BLOCK];
    Role role[GR_BLOCK];
    gr_variable variable[2][GR_TILE_SIDE];
    gr_scale scale[2][GR_TILE_SIDE];
    gr_pair_tile tile;
    gr_side side[2];
    gr_product product;
    Layout layout;
    bool has_product;
};

GR_NOINLINE void take_role(const gr_covariance_args &args, Shared &shared) {
    const Layout &layout = shared.layout;
    const Seat seat(args, layout.columns);
    const int side = seat.column >= SIDE * layout.x_quads;
    const int place = seat.column - side * SIDE * layout.x_quads;
    const int pitch = COUNT / 2 * layout.lanes + 1;
    const int team = (int)thread_index() / layout.patches;
    int x_quad = 0;
    int y_quad = 0;
    layout.locate((int)thread_index() % layout.patches, x_quad, y_quad);
    const int line = seat.column / SIDE * pitch + seat.column % SIDE * layout.quarter;
    shared.role[thread_index()] = {
        (uint8_t)seat.lane,
        (uint8_t)side,
        (uint8_t)place,
        place >= 0 && place < (side ? shared.tile.y_count : shared.tile.x_count),
        (uint16_t)(2 * line + seat.lane),
        (uint16_t)(x_quad * pitch + team),
        (uint16_t)((y_quad + (shared.product.is_symmetric ? 0 : layout.x_quads)) * pitch + team),
        (uint16_t)(team < layout.teams ? (pitch - 2 - team + layout.teams) / layout.teams : 0)};
}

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
    const Layout &layout = shared.layout;
    const int thread = (int)thread_index();
    int x_quad = 0;
    int y_quad = 0;
    layout.locate(thread / SIDE, x_quad, y_quad);
    const int i = SIDE * x_quad + row;
    const int j = SIDE * y_quad + thread % SIDE;
    if (thread / SIDE < layout.patches && gr_adds_to(&product, &shared.tile, i, j))
        deposit(gr_entry_at(&job, &shared.tile, i, j),
                add_up(&shared.sums[thread % SIDE][thread / SIDE], layout.teams, layout.patches),
                gr_feature_exponent(&job, product.x, shared.scale[0][i].top) +
                    gr_feature_exponent(&job, product.y, shared.scale[1][j].top),
                job.sum[product.sum]);
    const int column = GR_BLOCK - 1 - thread;
    const int lanes = layout.lanes;
    if (row == 0 && product.sums_x && column < shared.tile.x_count)
        deposit(gr_totals_of(&job, shared.tile.x + column),
                args.rows_lie_inside ? add_up(&shared.sums[SIDE][column * lanes], lanes, 1)
                                     : add_up(&shared.sums[SIDE][column], lanes, layout.columns),
                gr_feature_exponent(&job, product.x, shared.scale[0][column].top),
                job.sum[GR_SUM_X]);
}

// Loads a thread's elements of the stage that starts at the row `first`.
GR_INLINE Elements<COUNT> load_stage(const Shared &shared, int first) {
    const Role &role = shared.role[thread_index()];
    const Layout &layout = shared.layout;
    Elements<COUNT> elements = {};
    if (role.has_variable && first + COUNT * layout.lanes <= layout.end)
        elements.load(shared.variable[role.side][role.place], first + role.lane, layout.lanes);
    else if (role.has_variable)
        elements.load_some(shared.variable[role.side][role.place], first + role.lane, layout.lanes,
                           layout.end);
    return elements;
}

#define FOR_EACH_ITEM(i)                                                                           \
    GR_UNROLL                                                                                      \
    for (int i = 0; (i) < COUNT; (i)++)

// Turns values into features, as gr_feature_of does. Returns false for the rare kinds.
GR_INLINE bool make_features(const gr_covariance_job &job, gr_feature feature,
                             const gr_scale &scale, double (&values)[COUNT]) {
    if (feature.kind <= GR_OF_SQUARE && !job.is_exact) {
        const double factor = gr_power_of_two(-scale.top);
        FOR_EACH_ITEM(i) values[i] = gr_scaled(values[i], scale.shift, factor);
        if (scale.holds != 0)
            FOR_EACH_ITEM(i) values[i] = gr_finite_or_zero(values[i]);
        if (feature.kind == GR_OF_SQUARE)
            FOR_EACH_ITEM(i) values[i] = gr_part_of_square(values[i], feature.digit);
    } else if (feature.kind == GR_OF_VALUE && !scale.is_rounded) {
        const int exponent = gr_feature_exponent(&job, feature, scale.top);
        FOR_EACH_ITEM(i) values[i] = gr_digit_of_double(values[i], exponent);
    } else if (feature.kind == GR_OF_GAP) {
        FOR_EACH_ITEM(i) values[i] = values[i] != values[i];
    } else {
        return false;
    }
    return true;
}

GR_INLINE void store_stage(const gr_covariance_job &job, Shared &shared,
                           const Elements<COUNT> &elements, int first, Two *lines) {
    const Role &role = shared.role[thread_index()];
    if (!role.has_variable)
        return;
    const int lanes = shared.layout.lanes;
    const int row = first + role.lane;
    const int rows = shared.layout.end - row; // that are left
    const gr_variable &x = shared.variable[role.side][role.place];
    const gr_scale &scale = shared.scale[role.side][role.place];
    const gr_feature feature = role.side ? shared.product.y : shared.product.x;
    double *slot = lines->of + role.slot;
    double values[COUNT];
    elements.to_doubles(x.type, values);
    if (scale.holds != 0 && (x.missing || !job.skips_nan))
        FOR_EACH_ITEM(i)
        values[i] = gr_with_gap(job.skips_nan, values[i],
                                i * lanes < rows && is_missing(x, row + i * lanes));
    if (!make_features(job, feature, scale, values)) {
        GR_NO_UNROLL
        for (int at = 0; at < COUNT * lanes && at < rows; at += lanes) {
            Elements<1> again;
            again.load(x, row + at, 0);
            slot[at] = gr_feature_of(&job, feature, &scale, x.type, again.bits[0],
                                     is_missing(x, row + at));
        }
        FOR_EACH_ITEM(i) values[i] = slot[i * lanes];
    }
    if (rows < COUNT * lanes)
        FOR_EACH_ITEM(i) values[i] = i * lanes < rows ? values[i] : 0;
    FOR_EACH_ITEM(i) slot[i * lanes] = values[i];
    if (shared.product.sums_x) {
        gr_pair64 sum = shared.sum_of_x[thread_index()];
        FOR_EACH_ITEM(i) sum = gr_add_to_run(sum, values[i], 1, true);
        shared.sum_of_x[thread_index()] = gr_carry_run(sum);
    }
}

struct Patch {
    gr_pair64 run[SIDE][SIDE];

    GR_METHOD void begin() {
        GR_UNROLL
        for (int k = 0; k < SIDE * SIDE; k++)
            run[k / SIDE][k % SIDE] = gr_begin_run();
    }

    // Taking two rows at a time lets each head return to its register without a move.
    template <bool NEEDS_TAILS>
    GR_METHOD void multiply(const Shared &shared, const Two *lines) {
        const Role &role = shared.role[thread_index()];
        const Layout &layout = shared.layout;
        const Two *x = lines + role.of_x;
        const Two *y = lines + role.of_y;
        GR_NO_UNROLL
        for (int turns = role.turns; turns > 0; turns--, x += layout.teams, y += layout.teams) {
            Two ys[SIDE];
            GR_UNROLL
            for (int j = 0; j < SIDE; j++)
                ys[j] = y[j * layout.quarter];
            GR_UNROLL
            for (int i = 0; i < SIDE; i++) {
                const Two xs = x[i * layout.quarter];
                GR_UNROLL
                for (int k = 0; k < 2 * SIDE; k++)
                    run[i][k % SIDE] = gr_add_to_run(run[i][k % SIDE], xs.of[k / SIDE],
                                                     ys[k % SIDE].of[k / SIDE], NEEDS_TAILS);
            }
        }
    }

    GR_METHOD void carry() {
        GR_UNROLL
        for (int k = 0; k < SIDE * SIDE; k++)
            run[k / SIDE][k % SIDE] = gr_carry_run(run[k / SIDE][k % SIDE]);
    }
};

// Takes one run of stages from the row `first` on, and returns the row after it. Each stage is
// loaded while the one before it is multiplied.
GR_INLINE int run_stages(const gr_covariance_args &args, Shared &shared, int first) {
    Patch patch;
    patch.begin();
    shared.sum_of_x[thread_index()] = gr_begin_run();
    Elements<COUNT> elements = load_stage(shared, first);
    for (int stage = 1; stage <= RUN_STAGES && first < shared.layout.end; stage++) {
        Two *lines = shared.stage[stage % 2];
        store_stage(args.job, shared, elements, first, lines);
        elements = load_stage(shared, first + COUNT * shared.layout.lanes);
        sync_block();
        if (shared.product.needs_tails) {
            patch.multiply<true>(shared, lines);
            if (stage % TAIL_STAGES == 0)
                patch.carry();
        } else {
            patch.multiply<false>(shared, lines);
        }
        first += COUNT * shared.layout.lanes;
    }
    sync_block();
    shared.sums[SIDE][thread_index()] = gr_end_run(shared.sum_of_x[thread_index()]);
    GR_UNROLL
    for (int i = 0; i < SIDE; i++) {
        GR_UNROLL
        for (int j = 0; j < SIDE; j++)
            shared.sums[j][thread_index()] = gr_end_run(patch.run[i][j]);
        sync_block();
        deposit_row(args, shared, i);
        sync_block();
    }
    return first;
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
    if (const int place = thread % GR_TILE_SIDE; side < 2 && place < count) {
        shared.scale[side][place] = gr_scale_of(&job, (side ? tile.y : tile.x) + place);
        shared.variable[side][place] = gr_variable_at(&job, (side ? tile.y : tile.x) + place);
    }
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
        if (thread_index() == 0) {
            shared.has_product =
                gr_find_product(&job, shared.tile.x == shared.tile.y, shared.side[0],
                                shared.side[1], number, &shared.product);
            if (shared.has_product)
                shared.layout = layout_of(shared.tile, shared.product, end_row_of_block(args));
        }
        sync_block();
        if (!shared.has_product)
            return;
        take_role(args, shared);
        for (int first = first_row_of_block(args); first < shared.layout.end;)
            first = run_stages(args, shared, first);
    }
}
