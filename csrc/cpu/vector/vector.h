// These are the building blocks of the vector loops. Every file of this folder is compiled once for
// each instruction set, whose name GR_FOR_ISA appends to what the file exports.
#pragma once

#include "cpu/load/prefetch.h"
#include "cpu/loops.h"

#define GR_PASTE_EXPANDED(a, b) a##_##b
#define GR_PASTE(a, b) GR_PASTE_EXPANDED(a, b)
#define GR_FOR_ISA(name) GR_PASTE(name, GR_ISA)

#define GR_PRAGMA(text) _Pragma(#text)
#define GR_SIMD GR_PRAGMA(omp simd)
#define GR_SIMD_REDUCE(op, ...) GR_PRAGMA(omp simd reduction(op : __VA_ARGS__))

#define GR_DECLARE_LOOPS(NAME, name, ...)                                                          \
    extern const gr_reducer_loops GR_FOR_ISA(gr_##name##_loops);
GR_REDUCER_TABLE(GR_DECLARE_LOOPS)

gr_add_tile GR_FOR_ISA(gr_count_kept);
gr_convert GR_FOR_ISA(gr_convert_elements);
gr_blank GR_FOR_ISA(gr_blank_elements);
gr_exclude GR_FOR_ISA(gr_exclude_missing);
gr_mark_nan GR_FOR_ISA(gr_mark_nan_elements);
gr_transpose GR_FOR_ISA(gr_transpose_elements);
gr_find_groups GR_FOR_ISA(gr_find_plain_groups);
gr_count_stretch GR_FOR_ISA(gr_count_in_slots);
gr_add_stretch GR_FOR_ISA(gr_add_to_slots);
gr_add_scattered GR_FOR_ISA(gr_add_scattered_rows);
gr_round_scattered GR_FOR_ISA(gr_round_scattered_slots);
gr_panel_loop GR_FOR_ISA(gr_survey_panel);
gr_panel_loop GR_FOR_ISA(gr_multiply_panel);
gr_panel_loop GR_FOR_ISA(gr_round_panel);
gr_compute_chunk GR_FOR_ISA(gr_interpret);
gr_expand GR_FOR_ISA(gr_expand_outputs);
gr_extend_sums GR_FOR_ISA(gr_extend_scan);
gr_window_loop GR_FOR_ISA(gr_total_tiles), GR_FOR_ISA(gr_roll_tiles);
gr_cell_mover GR_FOR_ISA(gr_load_tiles), GR_FOR_ISA(gr_store_tiles);
gr_cell_masker GR_FOR_ISA(gr_mask_tiles);
gr_key_maker GR_FOR_ISA(gr_make_keys);
gr_key_selector GR_FOR_ISA(gr_select_keys);
gr_digit_counter GR_FOR_ISA(gr_count_digits);

// Declares `name` as a pointer to a `Type` in the tile's scratch.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#define GR_SCRATCH(Type, name, tile)                                                               \
    _Static_assert(sizeof(Type) <= sizeof((tile)->scratch->any), "the scratch is too small");      \
    Type *restrict name = (Type *)(tile)->scratch->any
// NOLINTEND(bugprone-macro-parentheses)

#define GR_ROW(Element, tile, operand, row)                                                        \
    ((const Element *)((tile)->operand + (int64_t)(row) * (tile)->operand##_pitch))

// Asks for what will be read some time after these bytes of a row.
GR_INLINE void gr_read_ahead(const gr_tile *tile, int row, size_t start, size_t bytes) {
    if (tile->x_ahead)
        gr_prefetch(GR_ROW(char, tile, x, row) + start, tile->x_ahead, (int64_t)bytes, false);
    if (tile->y_ahead)
        gr_prefetch(GR_ROW(char, tile, y, row) + start, tile->y_ahead, (int64_t)bytes, false);
}

// Returns where the next piece of a row ends, having read ahead of it. Pieces are short, so that
// the prefetches overlap the arithmetic.
GR_INLINE int gr_next_piece(const gr_tile *tile, int row, int start, size_t size) {
    enum { PIECE_BYTES = 1024 };
    if (!(tile->x_ahead | tile->y_ahead))
        return tile->width;
    const int most = (int)(PIECE_BYTES / size);
    const int length = tile->width - start < most ? tile->width - start : most;
    gr_read_ahead(tile, row, (size_t)start * size, (size_t)length * size);
    return start + length;
}

// Folds one row of a tile into a tile of `width` columns, and a second for what is left over.
// Returns how many of the two there are.
GR_INLINE int gr_fold_row(const gr_tile *tile, int row, int width, gr_tile parts[2]) {
    gr_tile part = *tile;
    part.by_rows = false;
    part.x = GR_ROW(char, tile, x, row);
    part.y = GR_ROW(char, tile, y, row);
    part.x_pitch = part.y_pitch = (int64_t)width * gr_type_size(tile->x_type);
    part.rows = tile->width / width;
    part.width = width;
    int count = 0;
    if (part.rows > 0)
        parts[count++] = part;
    part.x += part.rows * part.x_pitch;
    part.y += part.rows * part.y_pitch;
    part.rows = 1;
    part.width = tile->width % width;
    if (part.width > 0)
        parts[count++] = part;
    return count;
}

// Rows that follow one another closely are read in turn. Side by side, they would hide from the
// processor that they are one stream.
GR_INLINE bool gr_takes_bands(const gr_tile *tile) {
    return tile->x_pitch >= GR_PAGE_BYTES;
}

// Compilers vectorise an integer maximum unasked, and combine its lanes better without the pragma.
#define GR_SIMD_sum(...) GR_SIMD_REDUCE(+, __VA_ARGS__)
#define GR_SIMD_max(...)
#define GR_SIMD_or(...)
#define GR_COMBINE_or(Sum, total, term) ((total) |= (Sum)(term))
#define GR_COMBINE_sum(Sum, total, term) ((total) += (term))
#define GR_COMBINE_max(Sum, total, term)                                                           \
    do {                                                                                           \
        Sum next = (Sum)(term);                                                                    \
        (total) = next > (total) ? next : (total);                                                 \
    } while (0)

// Defines name(tile, first, second), with the row and column loops of a reduction that may be done
// in any order: by `sum`, of terms whose sum is exact, or by `max` or `or`, of unsigned ones. For
// each lane, `first` becomes the reduction of first_term(x, y, tile, lane, step). With two
// `results`, `second` becomes that of second_term.
#define GR_DEFINE_TILE_REDUCTION(...) GR_DEFINE_REDUCTION_LOOPS(__VA_ARGS__, true)
#define GR_DEFINE_REDUCTION_LOOPS(name, Element, Sum, op, results, first_term, second_term,        \
                                  reads_y)                                                         \
    __attribute__((noinline)) static void name##_of_rows(                                          \
        const gr_tile *given, Sum first[restrict], Sum second[restrict]) {                         \
        const gr_tile tile = *given;                                                               \
        for (int row = 0; row < tile.rows; row++) {                                                \
            const Element *xs = GR_ROW(Element, &tile, x, row);                                    \
            const Element *ys = GR_ROW(Element, &tile, y, row);                                    \
            Sum a = 0;                                                                             \
            Sum b = 0;                                                                             \
            for (int start = 0, end = 0; start < tile.width; start = end) {                        \
                end = gr_next_piece(&tile, row, start, sizeof(Element));                           \
                GR_SIMD_##op(a, b) for (int i = start; i < end; i++) {                             \
                    Element x = xs[i];                                                             \
                    Element y = (reads_y) ? ys[i] : 0;                                             \
                    GR_COMBINE_##op(Sum, a, first_term(x, y, tile, row, i));                       \
                    if ((results) == 2)                                                            \
                        GR_COMBINE_##op(Sum, b, second_term(x, y, tile, row, i));                  \
                }                                                                                  \
            }                                                                                      \
            first[row] = a;                                                                        \
            if ((results) == 2)                                                                    \
                second[row] = b;                                                                   \
        }                                                                                          \
    }                                                                                              \
    GR_INLINE void name##_of_band(const gr_tile *given, int row, int depth, Sum first[restrict],   \
                                  Sum second[restrict]) {                                          \
        const gr_tile tile = *given;                                                               \
        GR_SIMD                                                                                    \
        for (int i = 0; i < tile.width; i++) {                                                     \
            GR_PRAGMA(GCC unroll 4)                                                                              \
            for (int down = 0; down < depth; down++) {                                             \
                Element x = GR_ROW(Element, &tile, x, row + down)[i];                              \
                Element y = (reads_y) ? GR_ROW(Element, &tile, y, row + down)[i] : 0;              \
                GR_COMBINE_##op(Sum, first[i], first_term(x, y, tile, i, row + down));             \
                if ((results) == 2)                                                                \
                    GR_COMBINE_##op(Sum, second[i], second_term(x, y, tile, i, row + down));       \
            }                                                                                      \
        }                                                                                          \
    }                                                                                              \
    __attribute__((noinline)) static void name##_of_columns(                                       \
        const gr_tile *tile, Sum first[restrict], Sum second[restrict]) {                          \
        memset(first, 0, (size_t)tile->width * sizeof(Sum));                                       \
        if ((results) == 2)                                                                        \
            memset(second, 0, (size_t)tile->width * sizeof(Sum));                                  \
        int row = 0;                                                                               \
        for (; gr_takes_bands(tile) && row + 4 <= tile->rows; row += 4)                            \
            name##_of_band(tile, row, 4, first, second);                                           \
        for (; (tile->x_ahead | tile->y_ahead) && row < tile->rows; row++) {                       \
            gr_read_ahead(tile, row, 0, tile->width * sizeof(Element));                            \
            name##_of_band(tile, row, 1, first, second);                                           \
        }                                                                                          \
        for (; row < tile->rows; row++)                                                            \
            name##_of_band(tile, row, 1, first, second);                                           \
    }                                                                                              \
    static inline void name(const gr_tile *tile, Sum first[restrict], Sum second[restrict]) {      \
        (tile->by_rows ? name##_of_rows : name##_of_columns)(tile, first, second);                 \
    }

// Defines two such loops as one, for terms that take a tile's y as the marks of the elements left
// out. The loop for an unmasked tile has zeros in their place.
#define GR_DEFINE_MARKED_REDUCTION(name, Element, Sum, op, results, first_term, second_term)       \
    GR_DEFINE_REDUCTION_LOOPS(name##_marked, Element, Sum, op, results, first_term, second_term,   \
                              true)                                                                \
    GR_DEFINE_REDUCTION_LOOPS(name##_plain, Element, Sum, op, results, first_term, second_term,    \
                              false)                                                               \
    GR_INLINE void name(const gr_tile *tile, Sum first[restrict], Sum second[restrict]) {          \
        (tile->masked ? name##_marked : name##_plain)(tile, first, second);                        \
    }

#define GR_ELEMENT(x, y, ...) ((void)(y), (x))

// Defines name(lanes, tile), which sums integer terms. Their sum over one tile must fit `Sum`, and
// add(lanes, lane, sum) takes it to the lane's total.
#define GR_DEFINE_ADD_INTEGERS(name, Element, Sum, term, add)                                      \
    GR_DEFINE_TILE_REDUCTION(name##_sum, Element, Sum, sum, 1, term, term)                         \
    static void name(gr_lanes *lanes, const gr_tile *tile) {                                       \
        GR_SCRATCH(Sum, sums, tile);                                                               \
        name##_sum(tile, sums, NULL);                                                              \
        const int count = gr_tile_lanes(tile);                                                     \
        GR_SIMD                                                                                    \
        for (int i = 0; i < count; i++)                                                            \
            add(lanes, i, (int64_t)sums[i]);                                                       \
    }

// Chooses among name_uint8_t and its like, by the width of a type.
#define GR_BY_WIDTH(name, type)                                                                    \
    (gr_type_size(type) == 1   ? name##_uint8_t                                                    \
     : gr_type_size(type) == 2 ? name##_uint16_t                                                   \
     : gr_type_size(type) == 4 ? name##_uint32_t                                                   \
                               : name##_uint64_t)

#define GR_TRUTH(x, y, ...) (GR_ELEMENT(x, y, 0) != 0)
