// These are the loops of the accumulators that add into enclosures, whose additions a compiler may
// not reorder.
#ifndef GR_CPU_VECTOR_ENCLOSURES_H
#define GR_CPU_VECTOR_ENCLOSURES_H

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

// Rounds enclosures, or their means for that finish, as a gr_round_lanes does.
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

#endif
