// These kernels read the rows of a covariance: the survey, and the products of a tile.
#include "device/covariance/stages.cuh"
#include "reducers/covariance/terms.h"

GR_KERNEL_OF(gr_covariance_args, gr_survey_variables, 3) {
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
        for (; !has_gaps && row + (GR_SURVEY_ITEMS - 1) * seat.lanes < end;
             row += GR_SURVEY_ITEMS * seat.lanes) {
            Elements<GR_SURVEY_ITEMS> elements;
            double values[GR_SURVEY_ITEMS];
            elements.load(x, row, seat.lanes);
            elements.to_doubles(x.type, values);
            GR_UNROLL
            for (int i = 0; i < GR_SURVEY_ITEMS; i++)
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

    GR_METHOD void take_stage(const Shared &shared, int stage) {
        if (!shared.product.needs_tails) {
            multiply<false>(shared, shared.stage[stage % 2]);
            return;
        }
        multiply<true>(shared, shared.stage[stage % 2]);
        if (stage % TAIL_STAGES == 0)
            carry();
    }
};

// Most products are the first pass of floats with no gaps. This takes their whole stages with few
// instructions. Half of the warps stage the next rows before they
// multiply and half after, so that the multipliers never run dry.
template <gr_type TYPE, class Word>
GR_INLINE void run_plain_stages(Shared &shared, Patch &patch) {
    const int &stages = shared.plain_stages;
    const Role &role = shared.role[thread_index()];
    Word words[COUNT] = {};
    // Stores the stage that was loaded, and loads the next.
    const auto feed = [&](int stage) {
        if (stage > 0 && stage <= stages && role.has_variable) {
            const gr_scale &scale = shared.scale[role.side][role.place];
            double *slot = shared.stage[stage % 2]->of + role.slot;
            double values[COUNT];
            for_each_item([&](int i) {
                values[i] = gr_scaled(gr_real_value(TYPE, words[i]), scale.shift,
                                      gr_power_of_two(-scale.top));
            });
            store_features(shared, values, slot);
        }
        for_each_item([&](int i) { words[i] = 0; });
        if (stage < stages && role.has_variable) {
            const gr_variable &x = shared.variable[role.side][role.place];
            const char *at = x.values + (first_row_of(shared, stage + 1) + role.lane) * x.step;
            const int64_t step = shared.layout.lanes * x.step;
            for_each_item([&](int i) { words[i] = load_element<Word>(at + i * step); });
        }
    };
    feed(0);
    const bool feeds_first = thread_index() < GR_BLOCK / 2;
    GR_NO_UNROLL
    for (int stage = 0; stage <= stages; stage++) {
        if (feeds_first)
            feed(stage + 1);
        if (stage > 0)
            patch.take_stage(shared, stage);
        if (!feeds_first)
            feed(stage + 1);
        sync_block();
    }
}

// One thread moves the block on to the next run of its product, or to the next product.
GR_NOINLINE void plan_run(const gr_covariance_args &args, Shared &shared) {
    const gr_covariance_job &job = args.job;
    if (shared.products > 0 && first_row_of(shared, RUN_STAGES + 1) < shared.layout.end) {
        shared.first = first_row_of(shared, RUN_STAGES + 1);
    } else {
        shared.has_run = gr_find_product(&job, shared.tile.x == shared.tile.y, shared.side[0],
                                         shared.side[1], shared.products++, &shared.product);
        if (!shared.has_run)
            return;
        shared.layout = layout_of(shared.tile, shared.product, end_row_of_block(args));
        shared.first = first_row_of_block(args);
    }
    const gr_type type = job.source[0].type;
    const bool is_plain = !job.is_exact && (shared.side[0].holds | shared.side[1].holds) == 0 &&
                          gr_is_native_real(type) && job.source[1].type == type;
    const int whole = (shared.layout.end - shared.first) / (COUNT * shared.layout.lanes);
    shared.plain_stages = !is_plain ? 0 : whole < RUN_STAGES ? whole : RUN_STAGES;
}

// Each stage is loaded while the one before it is multiplied.
GR_INLINE void take_run(const gr_covariance_args &args, Shared &shared) {
    Patch patch;
    patch.begin();
    shared.sum_of_x[thread_index()] = gr_begin_run();
    if (shared.plain_stages > 0 && args.job.source[0].type == GR_FLOAT32)
        run_plain_stages<GR_FLOAT32, uint32_t>(shared, patch);
    else if (shared.plain_stages > 0)
        run_plain_stages<GR_FLOAT64, uint64_t>(shared, patch);
    int stage = shared.plain_stages + 1;
    Elements<COUNT> elements = load_stage(shared, first_row_of(shared, stage));
    for (; stage <= RUN_STAGES && first_row_of(shared, stage) < shared.layout.end; stage++) {
        store_stage(args.job, shared, elements, first_row_of(shared, stage),
                    shared.stage[stage % 2]);
        elements = load_stage(shared, first_row_of(shared, stage + 1));
        sync_block();
        patch.take_stage(shared, stage);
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
    if (thread == 0) {
        shared.tile = tile;
        shared.products = 0;
    }
    if (side < 2 && thread % GR_TILE_SIDE == 0)
        shared.side[side] = gr_side_of(shared.scale[side], count);
    sync_block();
    if (gr_adds_terms(&job, shared.side[0], shared.side[1]))
        add_terms(args, shared.tile);
    for (;;) {
        sync_block();
        if (thread_index() == 0)
            plan_run(args, shared);
        sync_block();
        if (!shared.has_run)
            return;
        take_role(args, shared);
        take_run(args, shared);
    }
}
