#include "cpu/tiles.h"

#include "cpu/prefetch.h"
#include "numeric/compare.h"
#include "plan/copy.h"

static bool fits(gr_type type, gr_type real) {
    int size = gr_type_size(type);
    return gr_is_real(type) ? size <= gr_type_size(real) : size < gr_type_size(real);
}

static gr_type widest_of_kind(gr_type type) {
    return gr_is_real(type) ? GR_FLOAT64 : type == GR_UINT64 ? GR_UINT64 : GR_INT64;
}

// The type that the loops compare `type` in: if there is one, a type that holds both exactly.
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

static gr_type stored_type(const gr_job *job, int input) {
    return input == GR_X                   ? job->recipe.x_type
           : input > GR_Y                  ? GR_BOOL
           : job->task == GR_ADD_TO_GROUPS ? job->groups.label_type
                                           : job->recipe.y_type;
}

// No x is neutral for these, so their y marks the elements that are left out.
static bool marks_exclusions(const gr_recipe *recipe) {
    return gr_selects(recipe) || recipe->accumulator == GR_MOMENTS;
}

static void choose_comparison(gr_tiler *tiler, const gr_recipe *recipe) {
    tiler->type[GR_X] = comparison_type(recipe->x_type, recipe->y_type);
    tiler->type[GR_Y] = comparison_type(recipe->y_type, recipe->x_type);
    // A masked pair becomes one that fails the comparison.
    if (!(recipe->relations & GR_GREATER))
        tiler->neutral[GR_X] = bits_of_one(tiler->type[GR_X]);
    else if (!(recipe->relations & GR_LESS))
        tiler->neutral[GR_Y] = bits_of_one(tiler->type[GR_Y]);
}

void gr_tiler_choose_types(gr_tiler *tiler, bool exact) {
    const gr_recipe *recipe = &tiler->job->recipe;
    const bool grouped = tiler->job->task == GR_ADD_TO_GROUPS; // takes every type as it is
    bool narrow = fits(recipe->x_type, GR_FLOAT32) && fits(recipe->y_type, GR_FLOAT32);
    for (int input = 0; input < GR_INPUTS; input++) {
        gr_type type = stored_type(tiler->job, input);
        bool as_real =
            !grouped && input <= GR_Y && gr_encloses(recipe) && (!exact || fits(type, GR_FLOAT64));
        tiler->type[input] = !as_real ? type : narrow ? GR_FLOAT32 : GR_FLOAT64;
        tiler->held[input].source = NULL;
    }
    if (recipe->accumulator == GR_COUNT && !grouped)
        choose_comparison(tiler, recipe);
    else if (marks_exclusions(recipe))
        tiler->neutral[GR_Y] = ~(uint64_t)0;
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

void gr_tiler_init(gr_tiler *tiler, const gr_job *job, const gr_loops *loops, gr_workspace *space,
                   const gr_dim *along, const gr_dim *down, bool by_rows) {
    *tiler = (gr_tiler){.job = job,
                        .loops = loops,
                        .space = space,
                        .along = *along,
                        .down = *down,
                        .by_rows = by_rows,
                        .packs = gr_is_masked(job),
                        .keys = gr_key_masks_of(job->recipe.x_type, job->recipe.finish[0])};
    gr_tiler_choose_types(tiler, false);
    for (int input = 0; input < GR_INPUTS; input++) {
        if (!gr_has(job, input))
            continue;
        tiler->dense[input] =
            gr_is_native(job, input) && along->stride[input] == job->operand[input].size;
        bool as_stored = tiler->dense[input] && tiler->type[input] == stored_type(job, input);
        tiler->ahead[input] = as_stored && !gr_is_masked(job) ? distance_ahead(tiler, input) : 0;
        tiler->packs |= !as_stored && (down->stride[input] != 0 || along->stride[input] != 0);
    }
}

typedef struct {
    const char *data;
    int64_t pitch;
} dense_rows;

static dense_rows fetch(gr_tiler *tiler, int input, int64_t offset, int rows, int width) {
    const gr_job *job = tiler->job;
    const gr_operand *operand = &job->operand[input];
    char *source =
        operand->place == GR_IMMEDIATE ? (char *)&job->immediate : operand->data + offset;
    dense_rows from = {source, tiler->down.stride[input]};
    gr_type from_type = stored_type(job, input);
    gr_type type = tiler->type[input];
    if (tiler->dense[input] && type == from_type)
        return from;

    char *packed = tiler->space->packed[input];
    dense_rows to = {packed, from.pitch == 0 ? 0 : (int64_t)width * gr_type_size(type)};
    rows = from.pitch == 0 ? 1 : rows;
    if (tiler->held[input].source == source && tiler->held[input].rows == rows &&
        tiler->held[input].width == width)
        return to;
    tiler->held[input].source = source;
    tiler->held[input].rows = rows;
    tiler->held[input].width = width;

    int64_t row_bytes = (int64_t)width * operand->size;
    if (!tiler->dense[input]) {
        char *gathered = type == from_type ? packed : tiler->space->gathered;
        bool crosswise = from.pitch == operand->size &&
                         tiler->along.stride[input] == rows * from.pitch &&
                         gr_is_native(job, input);
        if (!crosswise || !tiler->loops->transpose(gathered, source, operand->size, rows, width))
            gr_copy_block((gr_block){gathered, row_bytes, operand->size},
                          (gr_block){source, from.pitch, tiler->along.stride[input]}, rows, width,
                          operand->size, operand->swapped);
        if (crosswise)
            gr_prefetch_after(source, rows * row_bytes);
        from = (dense_rows){gathered, row_bytes};
    }
    if (type != from_type) {
        int together = from.pitch == row_bytes ? rows : 1;
        for (int row = 0; row < rows; row += together)
            tiler->loops->convert(packed + row * to.pitch, type, from.data + row * from.pitch,
                                  from_type, together * width);
    }
    return to;
}

static dense_rows blank(gr_tiler *tiler, int input, dense_rows from, dense_rows keep, int rows,
                        int width) {
    int size = gr_type_size(tiler->type[input]);
    char *packed = tiler->space->packed[input];
    int64_t pitch = (int64_t)width * size;
    int together = from.pitch == pitch && keep.pitch == width ? rows : 1;
    // Last row first: a broadcast operand's only row may be the first row of `packed`.
    for (int row = rows - together; row >= 0; row -= together)
        tiler->loops->blank(packed + row * pitch, from.data + row * from.pitch, size,
                            (const uint8_t *)keep.data + row * keep.pitch, tiler->neutral[input],
                            together * width);
    tiler->held[input].source = NULL;
    return (dense_rows){packed, pitch};
}

static dense_rows exclude(gr_tiler *tiler, dense_rows keep, dense_rows missing, int rows,
                          int width) {
    char *merged = tiler->space->merged_mask;
    int together = missing.pitch == width && (!keep.data || keep.pitch == width) ? rows : 1;
    for (int64_t row = 0; row < rows; row += together)
        tiler->loops->exclude(merged + row * width, keep.data ? keep.data + row * keep.pitch : NULL,
                              missing.data + row * missing.pitch, together * width);
    return (dense_rows){merged, width};
}

static dense_rows mark_nan(gr_tiler *tiler, dense_rows x, int rows, int width) {
    char *marks = tiler->space->gathered;
    gr_type type = tiler->type[GR_X];
    int together = x.pitch == (int64_t)width * gr_type_size(type) ? rows : 1;
    for (int64_t row = 0; row < rows; row += together)
        tiler->loops->mark_nan(marks + row * width, x.data + row * x.pitch, type, together * width);
    return (dense_rows){marks, width};
}

// Nonzero for the elements that count.
static dense_rows merge_masks(gr_tiler *tiler, const int64_t offset[GR_OPERANDS], dense_rows x,
                              int rows, int width) {
    dense_rows keep = {NULL, 0};
    if (gr_has(tiler->job, GR_WHERE))
        keep = fetch(tiler, GR_WHERE, offset[GR_WHERE], rows, width);
    for (int mask = GR_X_MISSING; mask < GR_INPUTS; mask++)
        if (gr_has(tiler->job, mask))
            keep = exclude(tiler, keep, fetch(tiler, mask, offset[mask], rows, width), rows, width);
    if (tiler->job->recipe.skips_nan)
        keep = exclude(tiler, keep, mark_nan(tiler, x, rows, width), rows, width);
    return keep;
}

static gr_tile tile_of(const gr_tiler *tiler, dense_rows x, dense_rows y, int rows, int width) {
    return (gr_tile){.x = x.data,
                     .y = y.data,
                     .x_pitch = x.pitch,
                     .y_pitch = y.pitch,
                     .rows = rows,
                     .width = width,
                     .by_rows = tiler->by_rows,
                     .masked = gr_is_masked(tiler->job),
                     .x_type = tiler->type[GR_X],
                     .y_type = tiler->type[GR_Y],
                     .recipe = &tiler->job->recipe,
                     .relations = tiler->job->recipe.relations,
                     .keys = tiler->keys};
}

void gr_make_tile(gr_tiler *tiler, const int64_t offset[GR_OPERANDS], int rows, int width,
                  gr_tile *tile, gr_tile *kept) {
    // Never written: as a constant it would fill the binary.
    static uint64_t zeros[GR_TILE_ELEMENTS];
    const gr_job *job = tiler->job;
    // Groups are handed the mask itself.
    const bool blanks = gr_is_masked(job) && job->task != GR_ADD_TO_GROUPS;
    bool has_y = gr_has(job, GR_Y) || (blanks && marks_exclusions(&job->recipe));
    dense_rows x = fetch(tiler, GR_X, offset[GR_X], rows, width);
    dense_rows y = gr_has(job, GR_Y) ? fetch(tiler, GR_Y, offset[GR_Y], rows, width)
                   : has_y           ? (dense_rows){(const char *)zeros, 0}
                                     : x;
    if (gr_is_masked(job)) {
        dense_rows keep = merge_masks(tiler, offset, x, rows, width);
        *kept = tile_of(tiler, keep, keep, rows, width);
        if (job->recipe.relations == GR_ANY_RELATION) {
            // No pair fails, as in "int != 0.5", so the mask itself is counted.
            *tile = tile_of(tiler, keep, (dense_rows){(const char *)zeros, 0}, rows, width);
            tile->x_type = tile->y_type = GR_UINT8;
            tile->relations = GR_GREATER;
            return;
        }
        if (blanks) {
            x = blank(tiler, GR_X, x, keep, rows, width);
            y = has_y ? blank(tiler, GR_Y, y, keep, rows, width) : x;
        }
    }
    *tile = tile_of(tiler, x, y, rows, width);
    tile->x_ahead = tiler->ahead[GR_X];
    tile->y_ahead = tiler->ahead[GR_Y];
    tile->position =
        (intptr_t)job->operand[GR_POSITIONS].data - GR_POSITION_ORIGIN + offset[GR_POSITIONS];
    tile->position_step = (tiler->by_rows ? &tiler->along : &tiler->down)->stride[GR_POSITIONS];
}
