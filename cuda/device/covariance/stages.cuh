// A block stages the features of some rows in shared memory. Each thread multiplies a patch of 4 by
// 4 entries in registers, and the teams of threads that cover the tile take turns along the rows.
#pragma once

#include "device/covariance/columns.cuh"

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
    int products;     // that have been begun
    int first;        // row of the run
    int plain_stages; // with which it starts
    bool has_run;
};

// The stages of a run count from 1.
GR_INLINE int first_row_of(const Shared &shared, int stage) {
    return shared.first + (stage - 1) * COUNT * shared.layout.lanes;
}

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

template <class Visit>
GR_INLINE void for_each_item(Visit visit) {
    GR_UNROLL
    for (int i = 0; i < COUNT; i++)
        visit(i);
}

// Turns values into features, as gr_feature_of does. Returns false for the rare kinds.
GR_INLINE bool make_features(const gr_covariance_job &job, gr_feature feature,
                             const gr_scale &scale, double (&values)[COUNT]) {
    if (feature.kind <= GR_OF_SQUARE && !job.is_exact) {
        const double factor = gr_power_of_two(-scale.top);
        for_each_item([&](int i) { values[i] = gr_scaled(values[i], scale.shift, factor); });
        if (scale.holds != 0)
            for_each_item([&](int i) { values[i] = gr_finite_or_zero(values[i]); });
        if (feature.kind == GR_OF_SQUARE)
            for_each_item([&](int i) { values[i] = gr_part_of_square(values[i], feature.digit); });
    } else if (feature.kind == GR_OF_VALUE && !scale.is_rounded) {
        const int exponent = gr_feature_exponent(&job, feature, scale.top);
        for_each_item([&](int i) { values[i] = gr_digit_of_double(values[i], exponent); });
    } else if (feature.kind == GR_OF_GAP) {
        for_each_item([&](int i) { values[i] = values[i] != values[i]; });
    } else {
        return false;
    }
    return true;
}

GR_INLINE void store_features(Shared &shared, const double (&values)[COUNT], double *slot) {
    const int lanes = shared.layout.lanes;
    for_each_item([&](int i) { slot[i * lanes] = values[i]; });
    if (shared.product.sums_x) {
        gr_pair64 sum = shared.sum_of_x[thread_index()];
        for_each_item([&](int i) { sum = gr_add_to_run(sum, values[i], 1, true); });
        shared.sum_of_x[thread_index()] = gr_carry_run(sum);
    }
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
        for_each_item([&](int i) {
            values[i] = gr_with_gap(job.skips_nan, values[i],
                                    i * lanes < rows && is_missing(x, row + i * lanes));
        });
    if (!make_features(job, feature, scale, values)) {
        GR_NO_UNROLL
        for (int at = 0; at < COUNT * lanes && at < rows; at += lanes) {
            Elements<1> again;
            again.load(x, row + at, 0);
            slot[at] = gr_feature_of(&job, feature, &scale, x.type, again.bits[0],
                                     is_missing(x, row + at));
        }
        for_each_item([&](int i) { values[i] = slot[i * lanes]; });
    }
    if (rows < COUNT * lanes)
        for_each_item([&](int i) { values[i] = i * lanes < rows ? values[i] : 0; });
    store_features(shared, values, slot);
}
