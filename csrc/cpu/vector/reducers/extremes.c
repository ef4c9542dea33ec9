// Finds the least and the greatest key of each lane of a tile.
#include "cpu/vector/reducers/keys.h"

GR_INLINE void merge_into_lane(gr_lanes *lanes, int lane, uint64_t greatest, uint64_t not_least) {
    const gr_extremes_total before = {lanes->word[0][lane], lanes->word[1][lane]};
    const gr_extremes_total merged =
        gr_extremes_merge(before, 0, (gr_extremes_total){greatest, not_least}, 0);
    lanes->word[0][lane] = merged.greatest;
    lanes->word[1][lane] = merged.not_least;
}

#define HIGHEST(x, y, tile, lane, step) (KEY(ordered, x, tile) & ~(y))
#define LOWEST(x, y, tile, lane, step) (~(KEY(ordered, x, tile) | (y)))
// This undoes an ordered key.
#define ELEMENT_OF(key) ((key) ^ (((key) & bias ? 0 : of_real) | bias))

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#define DEFINE_EXTREMES(Word)                                                                      \
    GR_DEFINE_MARKED_REDUCTION(keys_of_##Word, Word, Word, max, 2, HIGHEST, LOWEST)                \
    static void find_keys_##Word(const gr_tile *tile, Word *highest, Word *lowest) {               \
        Word candidates[GR_MOST_LONG_ROWS][CANDIDATES];                                            \
        const gr_tile list = shortlist_##Word(tile, candidates);                                   \
        keys_of_##Word(&list, highest, lowest);                                                    \
    }                                                                                              \
    static void join_initial_##Word(const gr_rounding *wanted, Word *highest, Word *lowest) {      \
        const gr_recipe *recipe = wanted->recipe;                                                  \
        const Word key =                                                                           \
            (Word)(gr_key_of_element(recipe->x_type, recipe->initial) >> (64 - 8 * sizeof(Word))); \
        for (int i = 0, count = wanted->count; i < count; i++) {                                   \
            GR_COMBINE_max(Word, highest[i], key);                                                 \
            GR_COMBINE_max(Word, lowest[i], ~key);                                                 \
        }                                                                                          \
    }                                                                                              \
    static void round_keys_##Word(const gr_rounding *wanted, Word *highest, Word *lowest) {        \
        if (wanted->recipe->has_initial)                                                           \
            join_initial_##Word(wanted, highest, lowest);                                          \
        const gr_key_masks masks = gr_key_masks_for(wanted->recipe);                               \
        const Word bias = (Word)masks.bias, of_real = (Word)masks.of_real;                         \
        const Word infinity = (Word)masks.infinity, largest = (Word)masks.largest;                 \
        const Word nan = of_real ? (Word)gr_nan_bits(wanted->recipe->x_type) : 0;                  \
        const bool takes_least = wanted->finalizer == GR_LEAST;                                    \
        const int count = wanted->count;                                                           \
        Word *results = wanted->results;                                                           \
        GR_SIMD                                                                                    \
        for (int i = 0; i < count; i++) {                                                          \
            const Word greatest = ELEMENT_OF(highest[i]), least = ELEMENT_OF((Word)~lowest[i]);    \
            const Word chosen = takes_least ? least : greatest;                                    \
            const bool is_nan =                                                                    \
                ((Word)(greatest & ~bias) > infinity) | ((Word)(least & ~bias) > infinity);        \
            results[i] = is_nan ? nan : sizeof(Word) == 1 && chosen > largest ? largest : chosen;  \
        }                                                                                          \
    }                                                                                              \
    static void round_tile_##Word(const gr_rounding *wanted, const gr_tile *tile) {                \
        GR_SCRATCH(Word, highest, tile);                                                           \
        find_keys_##Word(tile, highest, highest + GR_LANE_ROOM);                                   \
        round_keys_##Word(wanted, highest, highest + GR_LANE_ROOM);                                \
    }                                                                                              \
    static void round_lanes_##Word(const gr_rounding *wanted, const gr_lanes *lanes) {             \
        GR_SCRATCH(Word, highest, wanted);                                                         \
        Word *lowest = highest + GR_LANE_ROOM;                                                     \
        for (int i = 0, count = wanted->count; i < count; i++) {                                   \
            highest[i] = (Word)(lanes->word[0][i] >> (64 - 8 * sizeof(Word)));                     \
            lowest[i] = (Word)(lanes->word[1][i] >> (64 - 8 * sizeof(Word)));                      \
        }                                                                                          \
        round_keys_##Word(wanted, highest, lowest);                                                \
    }                                                                                              \
    static void add_##Word(gr_lanes *lanes, const gr_tile *tile) {                                 \
        GR_SCRATCH(Word, highest, tile);                                                           \
        Word *lowest = highest + GR_LANE_ROOM;                                                     \
        find_keys_##Word(tile, highest, lowest);                                                   \
        const int shift = 64 - 8 * sizeof(Word);                                                   \
        const int count = gr_tile_lanes(tile);                                                     \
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
    GR_BY_WIDTH(add, tile->x_type)(lanes, tile);
}

static int round_tile(const gr_rounding *wanted, const gr_tile *tile) {
    if (wanted->recipe->result_type != tile->x_type)
        return 0;
    GR_BY_WIDTH(round_tile, tile->x_type)(wanted, tile);
    return wanted->count;
}

static int round_lanes(const gr_rounding *wanted, const gr_lanes *lanes) {
    if (wanted->recipe->result_type != wanted->recipe->x_type)
        return 0;
    GR_BY_WIDTH(round_lanes, wanted->recipe->x_type)(wanted, lanes);
    return wanted->count;
}

const gr_reducer_loops GR_FOR_ISA(gr_extremes_loops) = {
    .add = add, .round_lanes = round_lanes, .round_tile = round_tile};
