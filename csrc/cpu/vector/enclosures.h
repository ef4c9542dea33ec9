// These are the loops of the reducers that add into enclosures, whose additions a compiler may
// not reorder.
#pragma once

#include "base/integers.h"
#include "cpu/vector/vector.h"

// Adds column i of a tile to enclosure i. `shift` has one value for each column.
typedef void gr_add_columns(gr_enclosures *sums, const gr_tile *columns, const double *shift);

// Adds any tile: a row is read as a few columns, which are then merged.
void GR_FOR_ISA(gr_add_enclosures)(gr_enclosures *sums, const gr_tile *tile, const double *shift,
                                   gr_add_columns *add_columns);

// Adds a tile's x to the lanes' first enclosure.
gr_add_tile GR_FOR_ISA(gr_add_reals);

// The same, and adds its squares to the lanes' levels with no rounding.
gr_add_tile GR_FOR_ISA(gr_add_exact_squares);

// Adds the products of a tile's x and y to enclosures.
void GR_FOR_ISA(gr_add_products)(gr_enclosures *sums, const gr_tile *tile, const double *shift);

// Rounds those of a float32 tile, or their root for a norm.
gr_round_tile GR_FOR_ISA(gr_round_products);

// Rounds enclosures, or their means for that finalizer, as a gr_round_lanes does.
int GR_FOR_ISA(gr_round_sums)(const gr_rounding *wanted, const gr_enclosures *sums,
                              const int32_t *counts);

// Defines name(running, tile, shift), which does step(running, i, x, y, shift[i]) down each column
// i. Bands of rows keep a column's running values in registers.
#define GR_DEFINE_COLUMN_STEPS(name, Running, Element, step)                                       \
    GR_INLINE void name##_of_band(Running running[restrict], const gr_tile *tile,                  \
                                  const double *shift, int row, int depth) {                       \
        const gr_tile band = *tile;                                                                \
        for (int down = 0; down < depth; down++)                                                   \
            gr_read_ahead(&band, row + down, 0, band.width * sizeof(Element));                     \
        GR_SIMD                                                                                    \
        for (int i = 0; i < band.width; i++) {                                                     \
            GR_PRAGMA(GCC unroll 4)                                                                              \
            for (int down = 0; down < depth; down++)                                               \
                step(running, i, GR_ROW(Element, &band, x, row + down)[i],                         \
                     GR_ROW(Element, &band, y, row + down)[i], shift[i]);                          \
        }                                                                                          \
    }                                                                                              \
    static void name(Running running[restrict], const gr_tile *tile, const double *shift) {        \
        int row = 0;                                                                               \
        for (; row + 4 <= tile->rows; row += 4)                                                    \
            name##_of_band(running, tile, shift, row, 4);                                          \
        for (; row < tile->rows; row++)                                                            \
            name##_of_band(running, tile, shift, row, 1);                                          \
    }

// Rows are summed several ways each, in registers. The ways of many rows then merge side by side.
enum { GR_WAYS = 8, GR_ROWS_OF_WAYS = GR_LANES / GR_WAYS };

// Defines name(sums, tile), which sets enclosure i to the sum of row i. step(sum, x, y) returns a
// sum with one more element, and merge(sum, other) joins two.
#define GR_DEFINE_ROW_STEPS(name, Element, step, merge)                                            \
    GR_INLINE void name##_of_row(const gr_tile *tile, int row, gr_enclosures *ways, int place) {   \
        const Element *x = GR_ROW(Element, tile, x, row);                                          \
        const Element *y = GR_ROW(Element, tile, y, row);                                          \
        double head[GR_WAYS] = {0}, tail[GR_WAYS] = {0}, error[GR_WAYS] = {0};                     \
        int i = 0;                                                                                 \
        for (const int width = tile->width; i + GR_WAYS <= width; i += GR_WAYS) {                  \
            gr_read_ahead(tile, row, i * sizeof *x, GR_WAYS * sizeof *x);                          \
            GR_SIMD                                                                                \
            for (int way = 0; way < GR_WAYS; way++) {                                              \
                const gr_enclosure sum = step(gr_enclosure_of(head[way], tail[way], error[way]),   \
                                              x[i + way], y[i + way]);                             \
                head[way] = sum.head, tail[way] = sum.tail, error[way] = sum.error_bound;          \
            }                                                                                      \
        }                                                                                          \
        for (int way = 0; way < GR_WAYS; way++, i++) {                                             \
            const gr_enclosure sum = gr_enclosure_of(head[way], tail[way], error[way]);            \
            gr_set_enclosure(ways, way * GR_ROWS_OF_WAYS + place,                                  \
                             i < tile->width ? step(sum, x[i], y[i]) : sum);                       \
        }                                                                                          \
    }                                                                                              \
    static void name(gr_enclosures *restrict sums, const gr_tile *given) {                         \
        const gr_tile tile = *given;                                                               \
        gr_enclosures *ways = &tile.scratch->row_columns;                                          \
        for (int first = 0; first < tile.rows; first += GR_ROWS_OF_WAYS) {                         \
            const int rows = (int)gr_min(GR_ROWS_OF_WAYS, tile.rows - first);                      \
            for (int row = 0; row < rows; row++)                                                   \
                name##_of_row(&tile, first + row, ways, row);                                      \
            for (int half = GR_WAYS / 2 * GR_ROWS_OF_WAYS; half >= GR_ROWS_OF_WAYS; half /= 2) {   \
                for (int start = 0; start < half; start += GR_ROWS_OF_WAYS) {                      \
                    GR_SIMD                                                                        \
                    for (int i = start; i < start + rows; i++)                                     \
                        gr_set_enclosure(                                                          \
                            ways, i,                                                               \
                            merge(gr_get_enclosure(ways, i), gr_get_enclosure(ways, i + half)));   \
                }                                                                                  \
            }                                                                                      \
            for (int row = 0; row < rows; row++)                                                   \
                gr_set_enclosure(sums, first + row, gr_get_enclosure(ways, row));                  \
        }                                                                                          \
    }
