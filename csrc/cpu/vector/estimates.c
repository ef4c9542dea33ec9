#include "cpu/vector/estimates.h"

// Enough columns to hide the latency of their additions, and in short rows, few to merge.
enum { MOST_COLUMNS = 32, FEWEST_COLUMNS = 4, LEAST_DEPTH = 8 };

static gr_estimate estimate_row(const gr_tile *tile, int row, double shift,
                                gr_add_columns *add_columns) {
    int width = MOST_COLUMNS;
    while (width > FEWEST_COLUMNS && width * LEAST_DEPTH > tile->width)
        width /= 2;
    gr_estimates columns;
    gr_clear_estimates(&columns, width);
    double shifts[MOST_COLUMNS];
    for (int i = 0; i < width; i++)
        shifts[i] = shift;

    gr_tile parts[2];
    for (int i = 0, count = gr_fold_row(tile, row, width, parts); i < count; i++)
        add_columns(&columns, &parts[i], shifts);

    for (int half = width / 2; half > 0; half /= 2) {
        GR_SIMD
        for (int i = 0; i < half; i++)
            gr_merge_estimate(&columns, i, gr_get_estimate(&columns, i + half));
    }
    return gr_get_estimate(&columns, 0);
}

void GR_FOR_ISA(gr_add_estimates)(gr_estimates *sums, const gr_tile *tile, const double *shift,
                                  gr_add_columns *add_columns) {
    if (!tile->by_rows) {
        add_columns(sums, tile, shift);
        return;
    }
    for (int row = 0; row < tile->rows; row++)
        gr_merge_estimate(sums, row, estimate_row(tile, row, shift[row], add_columns));
}
