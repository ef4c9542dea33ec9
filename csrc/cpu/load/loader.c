// Loads the rows of a tile. They are read straight from the caller's memory where it is dense,
// native and of the right type. Otherwise they are gathered or computed, and converted, in the
// workspace.
#include "cpu/load/tiles.h"

#include "base/bytes.h"
#include "cpu/load/gather.h"
#include "cpu/load/prefetch.h"
#include "cpu/terms/computed.h"

gr_rows gr_load_rows(gr_tiler *tiler, int input, const int64_t offset[GR_MOST_OPERANDS], int rows,
                     int width) {
    const gr_job *job = tiler->job;
    const gr_operand *operand = &job->operand[input];
    char *source =
        operand->place == GR_IMMEDIATE ? (char *)&job->immediate : operand->data + offset[input];
    gr_rows from = {source, tiler->down.stride[input]};
    gr_type from_type = gr_stored_type(job, input);
    gr_type type = tiler->type[input];
    if (tiler->dense[input] && type == from_type)
        return from;

    char *packed = tiler->reader.space->packed[input];
    gr_rows to = {packed, from.pitch == 0 ? 0 : (int64_t)width * gr_type_size(type)};
    rows = from.pitch == 0 ? 1 : rows;
    if (tiler->held[input].source == source && tiler->held[input].rows == rows &&
        tiler->held[input].width == width)
        return to;
    tiler->held[input].source = source;
    tiler->held[input].rows = rows;
    tiler->held[input].width = width;

    int64_t row_bytes = (int64_t)width * operand->size;
    char *gathered = type == from_type ? packed : tiler->reader.space->gathered;
    const gr_block place = {source, from.pitch, tiler->along.stride[input]};
    if (operand->terms) {
        // The reducer's loop reads ahead in a source, so that memory is not idle meanwhile.
        const char *next =
            gr_compute_tile(job, input, place, rows, width, &tiler->reader, gathered);
        tiler->ahead[input] = next && gathered == packed ? (intptr_t)next - (intptr_t)packed : 0;
        from = (gr_rows){gathered, row_bytes};
    } else if (operand->place == GR_GATHERED) {
        gr_gather_tile(job, input, place, rows, width, gathered);
        from = (gr_rows){gathered, row_bytes};
    } else if (!tiler->dense[input]) {
        bool crosswise = from.pitch == operand->size && place.stride == rows * from.pitch &&
                         gr_is_native(job, input);
        if (!crosswise ||
            !tiler->reader.loops->transpose(gathered, source, operand->size, rows, width))
            gr_copy_block((gr_block){gathered, row_bytes, operand->size}, place, rows, width,
                          operand->size, operand->swapped);
        if (crosswise)
            gr_prefetch_after(source, rows * row_bytes);
        from = (gr_rows){gathered, row_bytes};
    }
    if (type != from_type) {
        int together = from.pitch == row_bytes ? rows : 1;
        for (int row = 0; row < rows; row += together)
            tiler->reader.loops->convert(packed + row * to.pitch, type,
                                         from.data + row * from.pitch, from_type, together * width);
    }
    return to;
}
