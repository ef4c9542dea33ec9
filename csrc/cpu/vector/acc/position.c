// Extremes and their positions. All types of one width share a loop, by way of their keys. A masked
// tile's y is all ones where an element is left out, which makes its key the lowest.
#include "cpu/vector/vector.h"

// Steps are numbered from 1, in descending order of their positions: the first is the greatest.
GR_INLINE int number_of_step(const gr_tile *tile, int step) {
    bool descends = tile->position_step < 0;
    return (descends ? 1 : gr_tile_steps(tile)) + (descends ? 1 : -1) * step;
}

GR_INLINE uint64_t complement_of_position(const gr_tile *tile, int number) {
    int step = tile->position_step < 0 ? number - 1 : gr_tile_steps(tile) - number;
    return ~(uint64_t)(tile->position + step * tile->position_step);
}

GR_INLINE void select_into_lane(gr_accumulator accumulator, gr_lanes *lanes, int lane,
                                gr_selection other) {
    gr_selection own = gr_selection_of(lanes->low[lane], (uint64_t)lanes->high[lane]);
    own = gr_selection_merge(accumulator, own, other);
    lanes->low[lane] = own.first;
    lanes->high[lane] = (int64_t)own.second;
}

#define KEY(kind, x, tile)                                                                         \
    _Generic((x),                                                                                  \
        uint8_t: gr_##kind##_key8,                                                                 \
        uint16_t: gr_##kind##_key16,                                                               \
        uint32_t: gr_##kind##_key32,                                                               \
        uint64_t: gr_##kind##_key64)((tile).keys, x)
#define HIGHEST(x, y, tile, lane, step) (KEY(ordered, x, tile) & ~(y))
#define LOWEST(x, y, tile, lane, step) (~(KEY(ordered, x, tile) | (y)))
#define RANKED(x, y, tile, lane, step) (KEY(ranked, x, tile) & ~(y))
#define IS_BEST(x, y, tile, lane)                                                                  \
    (((KEY(ranked, x, tile) ^ ((const __typeof__(x) *)(tile).of_lanes)[lane]) | (y)) == 0)
#define NUMBER_IF_BEST(x, y, tile, lane, step)                                                     \
    (-IS_BEST(x, y, tile, lane) & number_of_step(&(tile), step))

// A long row's greatest and least keys, of either kind, are among those of its extremes as signed
// and as unsigned integers, which are cheaper to find. AVX2 has no such instructions for 64 bits.
enum { LONG_ROW = 512, CANDIDATES = 4 };

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define DEFINE_SHORTLIST(Word, Signed)                                                             \
    static gr_tile shortlist_##Word(const gr_tile *tile, Word candidates[][CANDIDATES]) {          \
        gr_tile list = *tile;                                                                      \
        if (sizeof(Word) == 8 || !list.by_rows || list.masked || list.width < LONG_ROW)            \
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

// A position is looked for only in a tile that can improve on some lane's.
#define DEFINE_SELECTIONS(Word, Signed, Number)                                                    \
    DEFINE_SHORTLIST(Word, Signed)                                                                 \
    GR_DEFINE_MARKED_REDUCTION(keys_of_##Word, Word, Word, max, 2, HIGHEST, LOWEST)                \
    GR_DEFINE_MARKED_REDUCTION(best_of_##Word, Word, Word, max, 1, RANKED, RANKED)                 \
    GR_DEFINE_MARKED_REDUCTION(find_##Word, Word, Number, max, 1, NUMBER_IF_BEST, NUMBER_IF_BEST)  \
    static void extremes_of_##Word(gr_lanes *lanes, const gr_tile *tile) {                         \
        Word highest[GR_LANE_ROOM];                                                                \
        Word lowest[GR_LANE_ROOM];                                                                 \
        Word candidates[GR_TILE_ELEMENTS / LONG_ROW][CANDIDATES];                                  \
        const gr_tile list = shortlist_##Word(tile, candidates);                                   \
        keys_of_##Word(&list, highest, lowest);                                                    \
        const int shift = 64 - 8 * sizeof(Word);                                                   \
        const int count = gr_tile_lanes(&list);                                                    \
        GR_SIMD                                                                                    \
        for (int i = 0; i < count; i++)                                                            \
            select_into_lane(                                                                      \
                GR_EXTREMES, lanes, i,                                                             \
                gr_selection_of((uint64_t)highest[i] << shift, (uint64_t)lowest[i] << shift));     \
    }                                                                                              \
    static void position_of_##Word(gr_lanes *lanes, const gr_tile *tile) {                         \
        Word best[GR_LANE_ROOM];                                                                   \
        Word candidates[GR_TILE_ELEMENTS / LONG_ROW][CANDIDATES];                                  \
        const gr_tile list = shortlist_##Word(tile, candidates);                                   \
        best_of_##Word(&list, best, NULL);                                                         \
        const int shift = 64 - 8 * sizeof(Word);                                                   \
        const int count = gr_tile_lanes(&list);                                                    \
        const uint64_t earliest = complement_of_position(tile, gr_tile_steps(tile));               \
        int64_t improves = 0;                                                                      \
        GR_SIMD_REDUCE(+, improves)                                                                \
        for (int i = 0; i < count; i++) {                                                          \
            uint64_t key = (uint64_t)best[i] << shift;                                             \
            improves += (key > lanes->low[i]) |                                                    \
                        ((key == lanes->low[i]) & (earliest > (uint64_t)lanes->high[i]));          \
        }                                                                                          \
        if (improves == 0)                                                                         \
            return;                                                                                \
        gr_tile searched = *tile;                                                                  \
        searched.of_lanes = best;                                                                  \
        Number number[GR_LANE_ROOM];                                                               \
        find_##Word(&searched, number, NULL);                                                      \
        for (int i = 0; i < count; i++)                                                            \
            if (number[i] != 0)                                                                    \
                select_into_lane(GR_POSITION, lanes, i,                                            \
                                 gr_selection_of((uint64_t)best[i] << shift,                       \
                                                 complement_of_position(tile, (int)number[i])));   \
    }
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_SELECTIONS(uint8_t, int8_t, uint16_t)
DEFINE_SELECTIONS(uint16_t, int16_t, uint16_t)
DEFINE_SELECTIONS(uint32_t, int32_t, uint32_t)
DEFINE_SELECTIONS(uint64_t, int64_t, uint64_t)

void GR_FOR_ISA(gr_add_extremes)(gr_lanes *lanes, const gr_tile *tile) {
    static gr_add_tile *const by_size[] = {[1] = extremes_of_uint8_t,
                                           [2] = extremes_of_uint16_t,
                                           [4] = extremes_of_uint32_t,
                                           [8] = extremes_of_uint64_t};
    by_size[gr_type_size(tile->x_type)](lanes, tile);
}

void GR_FOR_ISA(gr_add_position)(gr_lanes *lanes, const gr_tile *tile) {
    static gr_add_tile *const by_size[] = {[1] = position_of_uint8_t,
                                           [2] = position_of_uint16_t,
                                           [4] = position_of_uint32_t,
                                           [8] = position_of_uint64_t};
    by_size[gr_type_size(tile->x_type)](lanes, tile);
}
