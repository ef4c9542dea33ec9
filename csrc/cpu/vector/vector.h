// What the files of this folder share. Each is compiled once per instruction set, named by GR_ISA.
#ifndef GR_CPU_VECTOR_H
#define GR_CPU_VECTOR_H

#include "cpu/loops.h"

#define GR_PASTE_EXPANDED(a, b) a##_##b
#define GR_PASTE(a, b) GR_PASTE_EXPANDED(a, b)
#define GR_FOR_ISA(name) GR_PASTE(name, GR_ISA)

#define GR_PRAGMA(text) _Pragma(#text)
#define GR_SIMD GR_PRAGMA(omp simd)
#define GR_SIMD_REDUCE(...) GR_PRAGMA(omp simd reduction(+ : __VA_ARGS__))

gr_add_tile GR_FOR_ISA(gr_add_reals);
gr_add_tile GR_FOR_ISA(gr_add_wholes);
gr_add_tile GR_FOR_ISA(gr_add_counts);
gr_add_tile GR_FOR_ISA(gr_count_kept);
gr_round_lanes GR_FOR_ISA(gr_round_reals);
gr_convert GR_FOR_ISA(gr_convert_elements);
gr_blank GR_FOR_ISA(gr_blank_elements);
gr_exclude GR_FOR_ISA(gr_exclude_missing);

#define GR_ROW(Element, tile, operand, row)                                                        \
    ((const Element *)((tile)->operand + (int64_t)(row) * (tile)->operand##_pitch))

// Defines name(tile, first, second), the row and column loops of every accumulator. Lane by lane,
// `first` becomes the plain sum of first_term(x, y, relations), and with two `sums` so does
// `second`. The loops add in any order, so the terms must be ones whose sum is exact.
#define GR_DEFINE_TILE_SUM(name, Element, Sum, sums, first_term, second_term)                      \
    __attribute__((noinline)) static void name##_of_rows(const gr_tile *tile, Sum first[restrict], \
                                                         Sum second[restrict]) {                   \
        const int relations = tile->relations;                                                     \
        const int width = tile->width;                                                             \
        for (int row = 0; row < tile->rows; row++) {                                               \
            const Element *x = GR_ROW(Element, tile, x, row);                                      \
            const Element *y = GR_ROW(Element, tile, y, row);                                      \
            Sum a = 0;                                                                             \
            Sum b = 0;                                                                             \
            GR_SIMD_REDUCE(a, b)                                                                   \
            for (int i = 0; i < width; i++) {                                                      \
                a += first_term(x[i], y[i], relations);                                            \
                b += (sums) == 2 ? second_term(x[i], y[i], relations) : 0;                         \
            }                                                                                      \
            first[row] = a;                                                                        \
            if ((sums) == 2)                                                                       \
                second[row] = b;                                                                   \
        }                                                                                          \
    }                                                                                              \
    GR_INLINE void name##_of_band(const gr_tile *tile, int row, int depth, Sum first[restrict],    \
                                  Sum second[restrict]) {                                          \
        const gr_tile band = *tile;                                                                \
        GR_SIMD                                                                                    \
        for (int i = 0; i < band.width; i++) {                                                     \
            GR_PRAGMA(GCC unroll 4)                                                                              \
            for (int step = 0; step < depth; step++) {                                             \
                Element x = GR_ROW(Element, &band, x, row + step)[i];                              \
                Element y = GR_ROW(Element, &band, y, row + step)[i];                              \
                first[i] += first_term(x, y, band.relations);                                      \
                if ((sums) == 2)                                                                   \
                    second[i] += second_term(x, y, band.relations);                                \
            }                                                                                      \
        }                                                                                          \
    }                                                                                              \
    __attribute__((noinline)) static void name##_of_columns(                                       \
        const gr_tile *tile, Sum first[restrict], Sum second[restrict]) {                          \
        memset(first, 0, (size_t)tile->width * sizeof(Sum));                                       \
        if ((sums) == 2)                                                                           \
            memset(second, 0, (size_t)tile->width * sizeof(Sum));                                  \
        int row = 0;                                                                               \
        for (; row + 4 <= tile->rows; row += 4)                                                    \
            name##_of_band(tile, row, 4, first, second);                                           \
        for (; row < tile->rows; row++)                                                            \
            name##_of_band(tile, row, 1, first, second);                                           \
    }                                                                                              \
    GR_INLINE void name(const gr_tile *tile, Sum first[restrict], Sum second[restrict]) {          \
        (tile->by_rows ? name##_of_rows : name##_of_columns)(tile, first, second);                 \
    }

#define GR_ELEMENT(x, y, relations) ((void)(y), (void)(relations), (x))

GR_INLINE void gr_add_to_lane(gr_lanes *lanes, int lane, gr_wide value) {
    gr_wide sum = gr_wide_add(gr_wide_of(lanes->low[lane], lanes->high[lane]), value);
    lanes->low[lane] = sum.low;
    lanes->high[lane] = sum.high;
}

// Defines name(lanes, tile) for integer terms whose sums over one tile fit `Sum`.
#define GR_DEFINE_ADD_WHOLES(name, Element, Sum, term)                                             \
    GR_DEFINE_TILE_SUM(name##_sum, Element, Sum, 1, term, term)                                    \
    static void name(gr_lanes *lanes, const gr_tile *tile) {                                       \
        Sum sums[GR_LANES];                                                                        \
        name##_sum(tile, sums, NULL);                                                              \
        const int count = gr_tile_lanes(tile);                                                     \
        GR_SIMD                                                                                    \
        for (int i = 0; i < count; i++)                                                            \
            gr_add_to_lane(lanes, i, gr_wide_shifted((int64_t)sums[i], 0));                        \
    }

#endif
