#include "cpu/tiles.h"

#include "acc/compare.h"
#include "core/copy.h"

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

static void choose_types(gr_tiler *tiler, const gr_recipe *recipe) {
    for (int mask = GR_WHERE; mask < GR_INPUTS; mask++)
        tiler->type[mask] = GR_BOOL;
    tiler->neutral[GR_X] = tiler->neutral[GR_Y] = 0;
    if (recipe->accumulator != GR_COUNT) {
        bool narrow = recipe->x_type == GR_FLOAT16 || recipe->x_type == GR_BFLOAT16;
        tiler->type[GR_X] = tiler->type[GR_Y] = narrow ? GR_FLOAT32 : recipe->x_type;
        return;
    }
    tiler->type[GR_X] = comparison_type(recipe->x_type, recipe->y_type);
    tiler->type[GR_Y] = comparison_type(recipe->y_type, recipe->x_type);
    // A masked pair becomes one that fails the comparison.
    if (!(recipe->relations & GR_GREATER))
        tiler->neutral[GR_X] = bits_of_one(tiler->type[GR_X]);
    else if (!(recipe->relations & GR_LESS))
        tiler->neutral[GR_Y] = bits_of_one(tiler->type[GR_Y]);
}

static gr_type stored_type(const gr_job *job, int input) {
    return input == GR_X ? job->recipe.x_type : input == GR_Y ? job->recipe.y_type : GR_BOOL;
}

void gr_tiler_init(gr_tiler *tiler, const gr_job *job, const gr_loops *loops, gr_workspace *space,
                   const gr_dim *along, const gr_dim *down, bool by_rows) {
    *tiler = (gr_tiler){.job = job,
                        .loops = loops,
                        .space = space,
                        .along = *along,
                        .down = *down,
                        .by_rows = by_rows,
                        .packs = gr_is_masked(job)};
    choose_types(tiler, &job->recipe);
    for (int input = 0; input < GR_INPUTS; input++) {
        if (!gr_has(job, input))
            continue;
        tiler->dense[input] =
            gr_is_native(job, input) && along->stride[input] == job->operand[input].size;
        bool as_stored = tiler->dense[input] && tiler->type[input] == stored_type(job, input);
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
        gr_copy_block((gr_block){gathered, row_bytes, operand->size},
                      (gr_block){source, from.pitch, tiler->along.stride[input]}, rows, width,
                      operand->size, operand->swapped);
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

// Nonzero for the elements that every mask lets through.
static dense_rows merge_masks(gr_tiler *tiler, const int64_t offset[GR_OPERANDS], int rows,
                              int width) {
    dense_rows keep = {NULL, 0};
    if (gr_has(tiler->job, GR_WHERE))
        keep = fetch(tiler, GR_WHERE, offset[GR_WHERE], rows, width);
    for (int mask = GR_X_MISSING; mask < GR_INPUTS; mask++) {
        if (!gr_has(tiler->job, mask))
            continue;
        dense_rows missing = fetch(tiler, mask, offset[mask], rows, width);
        char *merged = tiler->space->merged_mask;
        for (int64_t row = 0; row < rows; row++)
            tiler->loops->exclude(merged + row * width,
                                  keep.data ? keep.data + row * keep.pitch : NULL,
                                  missing.data + row * missing.pitch, width);
        keep = (dense_rows){merged, width};
    }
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
                     .x_type = tiler->type[GR_X],
                     .y_type = tiler->type[GR_Y],
                     .relations = tiler->job->recipe.relations};
}

void gr_make_tile(gr_tiler *tiler, const int64_t offset[GR_OPERANDS], int rows, int width,
                  gr_tile *tile, gr_tile *kept) {
    bool has_y = gr_has(tiler->job, GR_Y);
    dense_rows x = fetch(tiler, GR_X, offset[GR_X], rows, width);
    dense_rows y = has_y ? fetch(tiler, GR_Y, offset[GR_Y], rows, width) : x;
    if (gr_is_masked(tiler->job)) {
        dense_rows keep = merge_masks(tiler, offset, rows, width);
        *kept = tile_of(tiler, keep, keep, rows, width);
        x = blank(tiler, GR_X, x, keep, rows, width);
        y = has_y ? blank(tiler, GR_Y, y, keep, rows, width) : x;
    }
    *tile = tile_of(tiler, x, y, rows, width);
}
