// The extremes and their positions share these parts of their loops. All types of one width share a
// loop, by way of their keys. A masked tile's y is all ones where an element is left out, which
// makes its key the lowest.
#pragma once

#include "cpu/vector/vector.h"

#define KEY(kind, x, tile)                                                                         \
    _Generic((x),                                                                                  \
        uint8_t: gr_##kind##_key8,                                                                 \
        uint16_t: gr_##kind##_key16,                                                               \
        uint32_t: gr_##kind##_key32,                                                               \
        uint64_t: gr_##kind##_key64)((tile).keys, x)

// A long row's greatest and least keys, ordered or ranked, belong to its extremes as signed or as
// unsigned integers, which are cheaper to find. AVX2 has no such instructions for 64 bits.
enum { CANDIDATES = 4 };
#ifdef __AVX512F__
enum { WIDEST_COMPARED = 8 };
#else
enum { WIDEST_COMPARED = 4 };
#endif

// Returns a tile of those candidates, or the tile itself if it has no long rows.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define DEFINE_SHORTLIST(Word, Signed)                                                             \
    static gr_tile shortlist_##Word(const gr_tile *tile, Word candidates[][CANDIDATES]) {          \
        gr_tile list = *tile;                                                                      \
        if (sizeof(Word) > WIDEST_COMPARED || !list.by_rows || list.masked ||                      \
            list.width < GR_LONG_ROW)                                                              \
            return list;                                                                           \
        for (int row = 0; row < list.rows; row++) {                                                \
            const Word *x = GR_ROW(Word, tile, x, row);                                            \
            Word high = x[0], low = x[0];                                                          \
            Signed signed_high = (Signed)x[0], signed_low = (Signed)x[0];                          \
            for (int start = 0, end = 0; start < list.width; start = end) {                        \
                end = gr_next_piece(&list, row, start, sizeof(Word));                              \
                GR_PRAGMA(GCC unroll 2)                                                                          \
                for (int i = start; i < end; i++) {                                                \
                    high = x[i] > high ? x[i] : high;                                              \
                    low = x[i] < low ? x[i] : low;                                                 \
                    signed_high = (Signed)x[i] > signed_high ? (Signed)x[i] : signed_high;         \
                    signed_low = (Signed)x[i] < signed_low ? (Signed)x[i] : signed_low;            \
                }                                                                                  \
            }                                                                                      \
            memcpy(candidates[row], (Word[]){high, low, (Word)signed_high, (Word)signed_low},      \
                   sizeof *candidates);                                                            \
        }                                                                                          \
        list.x = list.y = (const char *)candidates;                                                \
        list.x_pitch = list.y_pitch = sizeof *candidates;                                          \
        list.x_ahead = 0;                                                                          \
        list.width = CANDIDATES;                                                                   \
        return list;                                                                               \
    }
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_SHORTLIST(uint8_t, int8_t)
DEFINE_SHORTLIST(uint16_t, int16_t)
DEFINE_SHORTLIST(uint32_t, int32_t)
DEFINE_SHORTLIST(uint64_t, int64_t)
