// Adds a tile of rows to enclosures, by folding each row into columns that vector lanes can share.
#include "cpu/vector/enclosures.h"

// There are enough columns to hide the latency of their additions, and in short rows few to merge.
enum { MOST_COLUMNS = 32, FEWEST_COLUMNS = 4, LEAST_DEPTH = 8 };

static gr_enclosure enclose_row(const gr_tile *tile, int row, double shift,
                                gr_add_columns *add_columns) {
    int width = MOST_COLUMNS;
    while (width > FEWEST_COLUMNS && width * LEAST_DEPTH > tile->width)
        width /= 2;
    gr_enclosures *columns = &tile->scratch->row_columns;
    gr_clear_enclosures(columns, width);
    double shifts[MOST_COLUMNS];
    for (int i = 0; i < width; i++)
        shifts[i] = shift;

    gr_tile parts[2];
    for (int i = 0, count = gr_fold_row(tile, row, width, parts); i < count; i++)
        add_columns(columns, &parts[i], shifts);

    for (int half = width / 2; half > 0; half /= 2) {
        GR_SIMD
        for (int i = 0; i < half; i++)
            gr_merge_enclosure(columns, i, gr_get_enclosure(columns, i + half));
    }
    return gr_get_enclosure(columns, 0);
}

void GR_FOR_ISA(gr_add_enclosures)(gr_enclosures *sums, const gr_tile *tile, const double *shift,
                                   gr_add_columns *add_columns) {
    if (!tile->by_rows) {
        add_columns(sums, tile, shift);
        return;
    }
    for (int row = 0; row < tile->rows; row++)
        gr_merge_enclosure(sums, row, enclose_row(tile, row, shift[row], add_columns));
}
