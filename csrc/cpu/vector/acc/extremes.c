// Finds the least and the greatest key of each lane of a tile.
#include "cpu/vector/acc/keys.h"

GR_INLINE void merge_into_lane(gr_lanes *lanes, int lane, uint64_t greatest, uint64_t not_least) {
    const gr_extremes_total own = {lanes->word[0][lane], lanes->word[1][lane]};
    const gr_extremes_total merged =
        gr_extremes_merge(own, 0, (gr_extremes_total){greatest, not_least}, 0);
    lanes->word[0][lane] = merged.greatest;
    lanes->word[1][lane] = merged.not_least;
}

#define HIGHEST(x, y, tile, lane, step) (KEY(ordered, x, tile) & ~(y))
#define LOWEST(x, y, tile, lane, step) (~(KEY(ordered, x, tile) | (y)))

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#define DEFINE_EXTREMES(Word)                                                                      \
    GR_DEFINE_MARKED_REDUCTION(keys_of_##Word, Word, Word, max, 2, HIGHEST, LOWEST)                \
    static void add_##Word(gr_lanes *lanes, const gr_tile *tile) {                                 \
        GR_SCRATCH(Word, highest, tile);                                                           \
        Word *lowest = highest + GR_LANE_ROOM;                                                     \
        Word candidates[GR_TILE_ELEMENTS / LONG_ROW][CANDIDATES];                                  \
        const gr_tile list = shortlist_##Word(tile, candidates);                                   \
        keys_of_##Word(&list, highest, lowest);                                                    \
        const int shift = 64 - 8 * sizeof(Word);                                                   \
        const int count = gr_tile_lanes(&list);                                                    \
        GR_SIMD                                                                                    \
        for (int i = 0; i < count; i++)                                                            \
            merge_into_lane(lanes, i, (uint64_t)highest[i] << shift,                               \
                            (uint64_t)lowest[i] << shift);                                         \
    }
// NOLINTEND(bugprone-macro-parentheses)

// The analyzer forgets that a shortlist has a row of candidates for each row that is then read.
// NOLINTBEGIN(clang-analyzer-core.uninitialized.Assign)
DEFINE_EXTREMES(uint8_t)
DEFINE_EXTREMES(uint16_t)
DEFINE_EXTREMES(uint32_t)
DEFINE_EXTREMES(uint64_t)
// NOLINTEND(clang-analyzer-core.uninitialized.Assign)

static void add(gr_lanes *lanes, const gr_tile *tile) {
    static gr_add_tile *const by_size[] = {
        [1] = add_uint8_t, [2] = add_uint16_t, [4] = add_uint32_t, [8] = add_uint64_t};
    by_size[gr_type_size(tile->x_type)](lanes, tile);
}

const gr_accumulator_loops GR_FOR_ISA(gr_extremes_loops) = {.add = add};
