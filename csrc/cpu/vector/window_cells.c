// Moves elements into the cells of a batch of rolling windows, and results out of them
// (cpu/lines/windows.h). Where the lanes have tiles of one line, that transposes them.
#include "cpu/lines/windows.h"
#include "cpu/vector/vector.h"

// The tiles of one line lie end to end, and so do the next batch's. Their lanes would hide that
// from the processor, so each step asks for its share. Across lines it asks for a later row.
GR_INLINE void fetch_ahead(gr_cells cells, gr_block block, int step, int size) {
    const int64_t bytes = (int64_t)cells.lanes * size;
    if (block.row_stride == size && block.stride == (int64_t)cells.steps * size)
        gr_prefetch(block.data + step * bytes, cells.steps * bytes, bytes, false);
    else if (block.stride == size)
        gr_prefetch(block.data + step * block.row_stride, 8 * block.row_stride, bytes, true);
}

// Returns whether any element is huge.
GR_INLINE bool load(const gr_window_batch *batch, gr_cells cells, gr_block from, gr_type type) {
    const gr_recipe *recipe = batch->recipe;
    const uint64_t sign = gr_staged_sign(recipe, GR_FLOAT64);
    const uint64_t nan = gr_staged_nan(recipe, GR_FLOAT64);
    const double huge = batch->tiles->huge;
    const int size = gr_type_size(type);
    uint64_t has_huge = 0;
    for (int step = 0; step < cells.steps; step++) {
        uint64_t *row = (uint64_t *)cells.first + (ptrdiff_t)step * batch->pitch;
        const char *elements = from.data + step * from.row_stride;
        fetch_ahead(cells, from, step, size);
        GR_SIMD_REDUCE(|, has_huge)
        for (int lane = 0; lane < cells.lanes; lane++) {
            const char *element = elements + lane * from.stride;
            const double x = type == GR_FLOAT64 ? *(const double *)element
                             : type == GR_FLOAT32
                                 ? *(const float *)element
                                 : gr_window_value(recipe, type, gr_load_bits(element, size));
            row[lane] = x == x ? gr_bits_of_double(x) ^ sign : nan;
            if (size == 8)
                has_huge |= gr_is_huge(huge, x) ? UINT64_MAX : 0;
        }
    }
    return has_huge != 0;
}

void GR_FOR_ISA(gr_load_tiles)(gr_window_batch *batch, gr_cells cells, gr_block from) {
    const gr_type type = batch->recipe->x_type;
    batch->is_spoilt |= type == GR_FLOAT64   ? load(batch, cells, from, GR_FLOAT64)
                        : type == GR_FLOAT32 ? load(batch, cells, from, GR_FLOAT32)
                        : type == GR_INT64   ? load(batch, cells, from, GR_INT64)
                        : type == GR_INT32   ? load(batch, cells, from, GR_INT32)
                                             : load(batch, cells, from, type);
}

void GR_FOR_ISA(gr_mask_tiles)(const gr_window_batch *batch, gr_cells cells, gr_block marks,
                               bool is_missing) {
    for (int step = 0; step < cells.steps; step++) {
        uint64_t *row = (uint64_t *)cells.first + (ptrdiff_t)step * batch->pitch;
        const char *mark = marks.data + step * marks.row_stride;
        for (int lane = 0; lane < cells.lanes; lane++)
            row[lane] |= GR_NO_ELEMENT * ((mark[lane * marks.stride] != 0) == is_missing);
    }
}

// With `has_care`, a result may be unproved.
GR_INLINE void store(const gr_window_batch *batch, gr_cells cells, gr_block to, gr_type type,
                     bool has_care) {
    for (int step = 0; step < cells.steps; step++) {
        const double *row = cells.first + (ptrdiff_t)step * batch->pitch;
        char *results = to.data + step * to.row_stride;
        fetch_ahead(cells, to, step, gr_type_size(type));
        GR_SIMD
        for (int lane = 0; lane < cells.lanes; lane++) {
            char *result = results + lane * to.stride;
            if (has_care)
                gr_store_bits(result, gr_type_size(type),
                              gr_bits_of_double(row[lane]) == GR_UNPROVED
                                  ? GR_UNPROVED
                                  : gr_round_double_to(type, row[lane]));
            else if (type == GR_FLOAT32)
                *(float *)result = (float)row[lane];
            else
                *(double *)result = row[lane];
        }
    }
}

void GR_FOR_ISA(gr_store_tiles)(gr_window_batch *batch, gr_cells cells, gr_block to) {
    const gr_type type = batch->recipe->result_type;
    if (type == GR_FLOAT64)
        store(batch, cells, to, GR_FLOAT64, false);
    else if (type == GR_FLOAT32 && !batch->has_unproved)
        store(batch, cells, to, GR_FLOAT32, false);
    else
        store(batch, cells, to, type, true);
}
