// Makes tiles, in the types that the loops take. The loops know nothing of masks, so an element
// that is left out is replaced by one that changes no total.
#include "cpu/load/tiles.h"

#include "numeric/compare.h"

static bool fits(gr_type type, gr_type real) {
    int size = gr_type_size(type);
    return gr_is_real(type) ? size <= gr_type_size(real) : size < gr_type_size(real);
}

static gr_type widest_of_kind(gr_type type) {
    return gr_is_real(type) ? GR_FLOAT64 : type == GR_UINT64 ? GR_UINT64 : GR_INT64;
}

// Returns the type in which the loops read `type` to compare it with `other`. If some type holds
// both exactly, it is that one.
static gr_type comparison_type(gr_type type, gr_type other) {
    if (type == other && type != GR_FLOAT16 && type != GR_BFLOAT16)
        return type == GR_BOOL ? GR_UINT8 : type;
    if (fits(type, GR_FLOAT32) && fits(other, GR_FLOAT32))
        return GR_FLOAT32;
    if (fits(type, GR_FLOAT64) && fits(other, GR_FLOAT64))
        return GR_FLOAT64;
    return widest_of_kind(type);
}

static uint64_t bits_of_one(gr_type type) {
    return gr_is_real(type) ? gr_round_double_to(type, 1) : 1;
}

// No x is neutral for an extreme or for squares, so the tile's y marks what is left out.
static bool marks_exclusions(const gr_recipe *recipe) {
    return recipe->traits.selects || recipe->traits.squares;
}

static bool tests_truth(const gr_job *job) {
    const int relations = job->recipe.relations;
    return gr_has(job, GR_COMPARED) && job->operand[GR_COMPARED].place == GR_IMMEDIATE &&
           job->immediate == 0 &&
           (relations == GR_EQUAL || relations == GR_ANY_RELATION - GR_EQUAL);
}

static void choose_comparison(gr_tiler *tiler, const gr_recipe *recipe) {
    if (!tiler->tests_truth) {
        tiler->type[GR_VALUES] = comparison_type(recipe->x_type, recipe->y_type);
        tiler->type[GR_COMPARED] = comparison_type(recipe->y_type, recipe->x_type);
    }
    // A masked pair becomes one that fails the comparison.
    if (!(recipe->relations & GR_GREATER))
        tiler->neutral_x = bits_of_one(tiler->type[GR_VALUES]);
    else if (!(recipe->relations & GR_LESS))
        tiler->neutral_y = bits_of_one(tiler->type[GR_COMPARED]);
}

static void widen_factors(gr_tiler *tiler) {
    tiler->type[GR_VALUES] = widest_of_kind(tiler->type[GR_VALUES]);
    tiler->type[GR_WEIGHTS] = widest_of_kind(tiler->type[GR_WEIGHTS]);
}

void gr_tiler_choose_types(gr_tiler *tiler, bool exact) {
    const gr_job *job = tiler->job;
    const gr_recipe *recipe = &job->recipe;
    const bool grouped = job->task == GR_ADD_TO_GROUPS; // takes every type as it is
    const bool narrow = fits(recipe->x_type, GR_FLOAT32) && fits(recipe->y_type, GR_FLOAT32);
    // Moments that are not bound for states have loops for 64-bit integers.
    const bool keeps_long = exact || (recipe->traits.squares && job->task == GR_REDUCE);
    for (int input = GR_FIRST_INPUT; input < job->operands; input++) {
        const gr_type type = gr_stored_type(job, input);
        const bool as_real = !grouped && recipe->traits.encloses &&
                             (input == GR_VALUES || input == GR_WEIGHTS) &&
                             !(keeps_long && gr_is_long_integer(type));
        tiler->type[input] = !as_real ? type : narrow ? GR_FLOAT32 : GR_FLOAT64;
        tiler->held[input].source = NULL;
    }
    if (gr_has(job, GR_COMPARED))
        choose_comparison(tiler, recipe);
    else if (recipe->traits.weighs && !recipe->traits.encloses && recipe->x_type != recipe->y_type)
        widen_factors(tiler);
    else if (marks_exclusions(recipe))
        tiler->neutral_y = ~(uint64_t)0;
}

// A processor reads a single stream ahead only within a page, and not far enough to hide memory's
// latency. Columns of wide rows are read as several streams instead.
static int64_t distance_ahead(const gr_tiler *tiler, int input) {
    enum { DISTANCE = 2 * GR_PAGE_BYTES, SHORTEST_STREAM = 4 * DISTANCE, CACHED_BYTES = 4 << 20 };
    const gr_job *job = tiler->job;
    const int64_t size = job->operand[input].size;
    const int64_t pitch = tiler->down.stride[input];
    const bool along = tiler->by_rows && tiler->along.extent * size >= SHORTEST_STREAM;
    const bool down =
        tiler->down.extent * pitch >= SHORTEST_STREAM && (tiler->by_rows || pitch < GR_PAGE_BYTES);
    if (!(along || down) ||
        gr_space_size(&job->kept) * gr_space_size(&job->reduced) * size < CACHED_BYTES)
        return 0;
    return along ? DISTANCE : gr_ceil_div(DISTANCE, pitch) * pitch;
}

void gr_tiler_init(gr_tiler *tiler, const gr_job *job, const gr_reader *reader, const gr_dim *along,
                   const gr_dim *down, bool by_rows) {
    tiler->job = job;
    tiler->reader = *reader;
    // A plain count by group has only labels, which are then both sides of its tiles.
    tiler->first = gr_has(job, GR_VALUES) ? GR_VALUES : GR_LABELS;
    tiler->tests_truth = tests_truth(job);
    tiler->is_careful = job->task != GR_REDUCE;
    tiler->second =
        gr_has(job, GR_VALUES) && !tiler->tests_truth ? gr_second_input(job) : GR_NO_OPERAND;
    tiler->along = *along;
    tiler->down = *down;
    tiler->by_rows = by_rows;
    tiler->packs = gr_is_masked(job);
    tiler->neutral_x = tiler->neutral_y = 0;
    tiler->keys = gr_key_masks_for(&job->recipe);
    gr_tiler_choose_types(tiler, false);
    for (int input = GR_FIRST_INPUT; input < job->operands; input++) {
        if (!gr_has(job, input))
            continue;
        tiler->dense[input] =
            !job->operand[input].terms && job->operand[input].place != GR_GATHERED &&
            gr_is_native(job, input) && along->stride[input] == job->operand[input].size;
        bool as_stored = tiler->dense[input] && tiler->type[input] == gr_stored_type(job, input);
        tiler->ahead[input] = as_stored && !gr_is_masked(job) ? distance_ahead(tiler, input) : 0;
        tiler->packs |= !as_stored && (down->stride[input] != 0 || along->stride[input] != 0);
    }
}

// Copies rows into the packed buffer of `input`, with `neutral` in place of what is not kept.
static gr_rows blank(gr_tiler *tiler, int input, gr_type type, uint64_t neutral, gr_rows from,
                     gr_rows keep, int rows, int width) {
    int size = gr_type_size(type);
    char *packed = tiler->reader.space->packed[input];
    int64_t pitch = (int64_t)width * size;
    int together = from.pitch == pitch && keep.pitch == width ? rows : 1;
    // The last row goes first: a broadcast operand's only row may be the first row of `packed`.
    for (int row = rows - together; row >= 0; row -= together)
        tiler->reader.loops->blank(packed + row * pitch, from.data + row * from.pitch, size,
                                   (const uint8_t *)keep.data + row * keep.pitch, neutral,
                                   together * width);
    tiler->held[input].source = NULL;
    return (gr_rows){packed, pitch};
}

static gr_rows exclude(gr_tiler *tiler, gr_rows keep, gr_rows missing, int rows, int width) {
    char *merged = tiler->reader.space->merged_mask;
    int together = missing.pitch == width && (!keep.data || keep.pitch == width) ? rows : 1;
    for (int64_t row = 0; row < rows; row += together)
        tiler->reader.loops->exclude(merged + row * width,
                                     keep.data ? keep.data + row * keep.pitch : NULL,
                                     missing.data + row * missing.pitch, together * width);
    return (gr_rows){merged, width};
}

static gr_rows mark_nan(gr_tiler *tiler, gr_rows x, int rows, int width) {
    char *marks = tiler->reader.space->gathered;
    gr_type type = tiler->type[tiler->first];
    int together = x.pitch == (int64_t)width * gr_type_size(type) ? rows : 1;
    for (int64_t row = 0; row < rows; row += together)
        tiler->reader.loops->mark_nan(marks + row * width, x.data + row * x.pitch, type,
                                      together * width);
    return (gr_rows){marks, width};
}

// Returns bytes that are nonzero for the elements that count.
static gr_rows merge_masks(gr_tiler *tiler, const int64_t offset[GR_MOST_OPERANDS], gr_rows x,
                           int rows, int width) {
    const gr_job *job = tiler->job;
    gr_rows keep = {NULL, 0};
    for (int mask = GR_FIRST_LISTED; mask < job->operands; mask++) {
        const gr_rows bytes = gr_load_rows(tiler, mask, offset, rows, width);
        GR_ASSERT(job->operand[mask].is_missing || mask == GR_FIRST_LISTED);
        keep = job->operand[mask].is_missing ? exclude(tiler, keep, bytes, rows, width) : bytes;
    }
    return job->recipe.skips_nan
               ? exclude(tiler, keep, mark_nan(tiler, x, rows, width), rows, width)
               : keep;
}

static gr_tile tile_of(const gr_tiler *tiler, gr_rows x, gr_rows y, int rows, int width) {
    return (gr_tile){.x = x.data,
                     .y = y.data,
                     .x_pitch = x.pitch,
                     .y_pitch = y.pitch,
                     .rows = rows,
                     .width = width,
                     .by_rows = tiler->by_rows,
                     .masked = gr_is_masked(tiler->job),
                     .is_careful = tiler->is_careful,
                     .tests_truth = tiler->tests_truth,
                     .x_type = tiler->type[tiler->first],
                     .y_type =
                         tiler->type[tiler->second == GR_NO_OPERAND ? tiler->first : tiler->second],
                     .recipe = &tiler->job->recipe,
                     .scratch = &tiler->reader.space->loops,
                     .relations = tiler->job->recipe.relations,
                     .keys = tiler->keys};
}

// These zeros are never written. If they were const, they would take room in the binary.
static uint64_t zeros[GR_TILE_ELEMENTS];

static void apply_mask(gr_tiler *tiler, gr_rows keep, gr_tile *tile) {
    const gr_rows no_marks = {(const char *)zeros, 0};
    if (tile->relations == GR_ANY_RELATION) {
        // No pair fails, as in "int != 0.5", so the mask itself is counted.
        *tile = tile_of(tiler, keep, no_marks, tile->rows, tile->width);
        tile->x_type = tile->y_type = GR_UINT8;
        tile->relations = GR_GREATER;
        return;
    }
    const gr_rows x = blank(tiler, tiler->first, tile->x_type, tiler->neutral_x,
                            (gr_rows){tile->x, tile->x_pitch}, keep, tile->rows, tile->width);
    gr_rows y = x;
    if (tiler->second != GR_NO_OPERAND)
        y = blank(tiler, tiler->second, tile->y_type, tiler->neutral_y,
                  (gr_rows){tile->y, tile->y_pitch}, keep, tile->rows, tile->width);
    else if (marks_exclusions(tile->recipe)) // in the buffer of the weights, which it lacks
        y = blank(tiler, GR_WEIGHTS, tile->y_type, tiler->neutral_y, no_marks, keep, tile->rows,
                  tile->width);
    *tile = tile_of(tiler, x, y, tile->rows, tile->width);
}

void gr_make_tile(gr_tiler *tiler, const int64_t offset[GR_MOST_OPERANDS], int rows, int width,
                  gr_tile *tile, gr_tile *kept) {
    const gr_job *job = tiler->job;
    const bool has_second = tiler->second != GR_NO_OPERAND;
    const gr_rows x = gr_load_rows(tiler, tiler->first, offset, rows, width);
    const gr_rows y = has_second ? gr_load_rows(tiler, tiler->second, offset, rows, width) : x;
    *tile = tile_of(tiler, x, y, rows, width);
    if (gr_is_masked(job)) {
        const gr_rows keep = merge_masks(tiler, offset, x, rows, width);
        *kept = tile_of(tiler, keep, keep, rows, width);
        // Groups are handed the mask itself.
        if (job->task != GR_ADD_TO_GROUPS)
            apply_mask(tiler, keep, tile);
    }
    tile->x_ahead = tiler->ahead[tiler->first];
    tile->y_ahead = has_second ? tiler->ahead[tiler->second] : 0;
    tile->position = gr_first_position(job) + offset[GR_POSITIONS];
    tile->position_step = (tiler->by_rows ? &tiler->along : &tiler->down)->stride[GR_POSITIONS];
}
