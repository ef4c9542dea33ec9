// Finds the best key of each lane of a tile, and then the first position that has it.
#include "cpu/vector/reducers/keys.h"
#include "cpu/vector/results.h"

// Returns the tile to search for each lane's `best` key. In place of positions, its steps have
// small numbers: from 1 up, with the greatest for the earliest position.
GR_INLINE gr_tile numbered(const gr_tile *tile, const void *best) {
    gr_tile searched = *tile;
    searched.of_lanes = best;
    searched.position = tile->position_step < 0 ? 1 : gr_tile_steps(tile);
    searched.position_step = tile->position_step < 0 ? 1 : -1;
    return searched;
}

GR_INLINE uint64_t complement_of_position(const gr_tile *tile, int number) {
    int step = tile->position_step < 0 ? number - 1 : gr_tile_steps(tile) - number;
    return ~(uint64_t)(tile->position + step * tile->position_step);
}

GR_INLINE void merge_into_lane(gr_lanes *lanes, int lane, uint64_t key, uint64_t not_position) {
    const gr_position_total before = {lanes->word[0][lane], lanes->word[1][lane]};
    const gr_position_total merged =
        gr_position_merge(before, 0, (gr_position_total){key, not_position}, 0);
    lanes->word[0][lane] = merged.key;
    lanes->word[1][lane] = merged.not_position;
}

#define RANKED(x, y, tile, lane, step) (KEY(ranked, x, tile) & ~(y))
#define IS_BEST(x, y, tile, lane)                                                                  \
    (((KEY(ranked, x, tile) ^ ((const __typeof__(x) *)(tile).of_lanes)[lane]) | (y)) == 0)
#define NUMBER_IF_BEST(x, y, tile, lane, step)                                                     \
    (-IS_BEST(x, y, tile, lane) & ((int)(tile).position + (int)(tile).position_step * (step)))

enum { SEARCHED_BYTES = 256 };

// A position is looked for only in a tile that can improve on some lane's. The search of a long row
// ends at the first stretch that has the key.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define DEFINE_POSITION(Word, Number)                                                              \
    GR_DEFINE_MARKED_REDUCTION(best_of_##Word, Word, Word, max, 1, RANKED, RANKED)                 \
    GR_DEFINE_MARKED_REDUCTION(find_##Word, Word, Number, max, 1, NUMBER_IF_BEST, NUMBER_IF_BEST)  \
    static int first_best_##Word(const gr_tile *given, int row) {                                  \
        const gr_tile tile = *given;                                                               \
        const Word *x = GR_ROW(Word, &tile, x, row);                                               \
        int step = 0;                                                                              \
        for (Word seen = 0; step + (int)(SEARCHED_BYTES / sizeof(Word)) <= tile.width;             \
             step += SEARCHED_BYTES / sizeof(Word)) {                                              \
            for (int i = 0; i < (int)(SEARCHED_BYTES / sizeof(Word)); i++)                         \
                seen |= -(Word)IS_BEST(x[step + i], 0, tile, row);                                 \
            if (seen)                                                                              \
                break;                                                                             \
        }                                                                                          \
        while (step + 1 < tile.width && !IS_BEST(x[step], 0, tile, row))                           \
            step++;                                                                                \
        return step;                                                                               \
    }                                                                                              \
    static void add_##Word(gr_lanes *lanes, const gr_tile *tile) {                                 \
        GR_SCRATCH(Word, best, tile);                                                              \
        Word candidates[GR_MOST_LONG_ROWS][CANDIDATES];                                            \
        const gr_tile list = shortlist_##Word(tile, candidates);                                   \
        best_of_##Word(&list, best, NULL);                                                         \
        const int shift = 64 - 8 * sizeof(Word);                                                   \
        const int count = gr_tile_lanes(&list);                                                    \
        const uint64_t earliest = complement_of_position(tile, gr_tile_steps(tile));               \
        int64_t improves = 0;                                                                      \
        GR_SIMD_REDUCE(+, improves)                                                                \
        for (int i = 0; i < count; i++) {                                                          \
            uint64_t key = (uint64_t)best[i] << shift;                                             \
            improves += (key > lanes->word[0][i]) |                                                \
                        ((key == lanes->word[0][i]) & (earliest > lanes->word[1][i]));             \
        }                                                                                          \
        if (improves == 0)                                                                         \
            return;                                                                                \
        const gr_tile searched = numbered(tile, best);                                             \
        if (tile->by_rows && !tile->masked && tile->width >= GR_LONG_ROW &&                        \
            tile->position_step > 0) {                                                             \
            for (int i = 0; i < count; i++)                                                        \
                merge_into_lane(lanes, i, (uint64_t)best[i] << shift,                              \
                                ~(uint64_t)(tile->position + first_best_##Word(&searched, i) *     \
                                                                 tile->position_step));            \
            return;                                                                                \
        }                                                                                          \
        Number *number = (Number *)(best + GR_LANE_ROOM);                                          \
        find_##Word(&searched, number, NULL);                                                      \
        for (int i = 0; i < count; i++)                                                            \
            if (number[i] != 0)                                                                    \
                merge_into_lane(lanes, i, (uint64_t)best[i] << shift,                              \
                                complement_of_position(tile, (int)number[i]));                     \
    }
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_POSITION(uint8_t, uint16_t)
DEFINE_POSITION(uint16_t, uint16_t)
DEFINE_POSITION(uint32_t, uint32_t)
DEFINE_POSITION(uint64_t, uint64_t)

// Returns the step of the first true element, or the width if there is none.
static int first_true(const uint8_t *row, int width) {
    int step = 0;
    while (step + 8 <= width && gr_load_bits((const char *)row + step, 8) == 0)
        step += 8;
    while (step < width && row[step] == 0)
        step++;
    return step;
}

// In a row of bools, the search ends at the first true one.
static void add_rows_of_bools(gr_lanes *lanes, const gr_tile *tile) {
    for (int row = 0; row < tile->rows; row++) {
        const int step = first_true(GR_ROW(uint8_t, tile, x, row), tile->width);
        const bool found = step < tile->width;
        merge_into_lane(lanes, row, (uint64_t)gr_ranked_key8(tile->keys, found) << 56,
                        ~(uint64_t)(tile->position + (found ? step : 0) * tile->position_step));
    }
}

static bool seeks_true(const gr_recipe *recipe) {
    return recipe->x_type == GR_BOOL && recipe->finalizer[0] == GR_GREATEST;
}

static void add(gr_lanes *lanes, const gr_tile *tile) {
    if (seeks_true(tile->recipe) && tile->by_rows && !tile->masked && tile->position_step > 0)
        add_rows_of_bools(lanes, tile);
    else
        GR_BY_WIDTH(add, tile->x_type)(lanes, tile);
}

static int round_lanes(const gr_rounding *wanted, const gr_lanes *lanes) {
    if (wanted->recipe->result_type != GR_INT64 || gr_takes_an_end(wanted->finalizer))
        return 0;
    GR_ROUND_EACH(wanted, i, gr_result_of(~lanes->word[1][i], true));
    return GR_FOR_ISA(gr_store_integers)(wanted, gr_result_words(wanted));
}

const gr_reducer_loops GR_FOR_ISA(gr_position_loops) = {.add = add, .round_lanes = round_lanes};
