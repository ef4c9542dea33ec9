// Counts the pairs in a tile that satisfy a comparison.
#include "cpu/vector/results.h"
#include "numeric/compare.h"
#include "numeric/squares.h"

// Selects among values of the lanes' own width, which compiles to compares and blends.
#define HIT(Sum, x, y, relations)                                                                  \
    ((x) < (y)    ? (Sum)((relations) & 1)                                                         \
     : (x) == (y) ? (Sum)((relations) >> 1 & 1)                                                    \
     : (x) > (y)  ? (Sum)((relations) >> 2 & 1)                                                    \
                  : (Sum)((relations) >> 3 & 1))
#define HIT16(x, y, tile, ...) HIT(uint16_t, x, y, (tile).relations)
#define HIT32(x, y, tile, ...) HIT(uint32_t, x, y, (tile).relations)
#define HIT64(x, y, tile, ...) HIT(uint64_t, x, y, (tile).relations)

GR_INLINE void add_hits(gr_lanes *lanes, int lane, int64_t hits) {
    lanes->word[0][lane] += (uint64_t)hits;
}

GR_DEFINE_ADD_INTEGERS(count_int8, int8_t, uint16_t, HIT16, add_hits)
GR_DEFINE_ADD_INTEGERS(count_uint8, uint8_t, uint16_t, HIT16, add_hits)
GR_DEFINE_ADD_INTEGERS(count_int16, int16_t, uint16_t, HIT16, add_hits)
GR_DEFINE_ADD_INTEGERS(count_uint16, uint16_t, uint16_t, HIT16, add_hits)
GR_DEFINE_ADD_INTEGERS(count_int32, int32_t, uint32_t, HIT32, add_hits)
GR_DEFINE_ADD_INTEGERS(count_uint32, uint32_t, uint32_t, HIT32, add_hits)
GR_DEFINE_ADD_INTEGERS(count_int64, int64_t, uint64_t, HIT64, add_hits)
GR_DEFINE_ADD_INTEGERS(count_uint64, uint64_t, uint64_t, HIT64, add_hits)
GR_DEFINE_ADD_INTEGERS(count_float32, float, uint32_t, HIT32, add_hits)
GR_DEFINE_ADD_INTEGERS(count_float64, double, uint64_t, HIT64, add_hits)

// This is for two 64-bit types, neither of which holds all values of the other. Each element is its
// nearest double and a remainder, which decides where those are equal.
GR_INLINE gr_pair64 pair_of(gr_type type, uint64_t bits) {
    const gr_pair64 halves = gr_halves_of_integer(type == GR_INT64, bits);
    const gr_pair64 integer = gr_two_sum64(halves.high, halves.low);
    return (gr_pair64){type == GR_FLOAT64 ? gr_double_of_bits(bits) : integer.high,
                       type == GR_FLOAT64 ? 0 : integer.low};
}

GR_INLINE uint64_t hit_of_pairs(gr_pair64 x, gr_pair64 y, int relations) {
    const double left = x.high == y.high ? x.low : x.high;
    const double other = x.high == y.high ? y.low : y.high;
    return HIT(uint64_t, left, other, relations);
}

#define DEFINE_UNLIKE(name, x_type, y_type)                                                        \
    GR_INLINE uint64_t hit_##name(uint64_t x, uint64_t y, gr_tile tile, GR_UNUSED int lane,        \
                                  GR_UNUSED int step) {                                            \
        return hit_of_pairs(pair_of(x_type, x), pair_of(y_type, y), tile.relations);               \
    }                                                                                              \
    GR_DEFINE_ADD_INTEGERS(count_##name, uint64_t, uint64_t, hit_##name, add_hits)

DEFINE_UNLIKE(int64_uint64, GR_INT64, GR_UINT64)
DEFINE_UNLIKE(int64_float64, GR_INT64, GR_FLOAT64)
DEFINE_UNLIKE(uint64_float64, GR_UINT64, GR_FLOAT64)

static void count_unlike(gr_lanes *lanes, const gr_tile *given) {
    gr_tile tile = *given;
    if (given->x_type == GR_FLOAT64 || given->y_type == GR_INT64) {
        tile.x = given->y, tile.x_pitch = given->y_pitch, tile.x_ahead = given->y_ahead;
        tile.y = given->x, tile.y_pitch = given->x_pitch, tile.y_ahead = given->x_ahead;
        tile.x_type = given->y_type, tile.y_type = given->x_type;
        tile.relations = (given->relations & (GR_EQUAL | GR_UNORDERED)) |
                         (given->relations & GR_LESS ? GR_GREATER : 0) |
                         (given->relations & GR_GREATER ? GR_LESS : 0);
    }
    (tile.y_type == GR_UINT64  ? count_int64_uint64
     : tile.x_type == GR_INT64 ? count_int64_float64
                               : count_uint64_float64)(lanes, &tile);
}

static bool needs_one_hit(const gr_recipe *recipe) {
    return recipe->finalizer[0] == GR_ANY || recipe->finalizer[0] == GR_NONE;
}

// An element is true if it has any bit but a float's sign. All types of one width share a loop.
#define TRUE_BITS(x, y, tile, ...)                                                                 \
    (GR_ELEMENT(x, y, 0) & (__typeof__(x))~((tile).keys.bias & (tile).keys.of_real))
#define IS_FALSE(...) (TRUE_BITS(__VA_ARGS__) == 0)

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define DEFINE_TRUTHS(Word, Sum)                                                                   \
    GR_DEFINE_TILE_REDUCTION(count_false_##Word, Word, Sum, sum, 1, IS_FALSE, IS_FALSE)            \
    GR_DEFINE_TILE_REDUCTION(any_false_##Word, Word, Word, or, 1, IS_FALSE, IS_FALSE)              \
    GR_DEFINE_TILE_REDUCTION(any_true_##Word, Word, Word, or, 1, TRUE_BITS, TRUE_BITS)             \
    static void find_hits_##Word(const gr_tile *tile, bool found, uint8_t *restrict answers) {     \
        GR_SCRATCH(Word, hits, tile);                                                              \
        (tile->relations == GR_EQUAL ? any_false_##Word : any_true_##Word)(tile, hits, NULL);      \
        const int count = gr_tile_lanes(tile);                                                     \
        GR_SIMD                                                                                    \
        for (int i = 0; i < count; i++)                                                            \
            answers[i] = (uint8_t)(hits[i] == 0) ^ (uint8_t)found;                                 \
    }                                                                                              \
    static void count_truths_##Word(gr_lanes *lanes, const gr_tile *tile) {                        \
        GR_SCRATCH(Sum, zeros, tile);                                                              \
        count_false_##Word(tile, zeros, NULL);                                                     \
        const bool counts_zeros = tile->relations == GR_EQUAL;                                     \
        const int64_t steps = gr_tile_steps(tile);                                                 \
        const int count = gr_tile_lanes(tile);                                                     \
        GR_SIMD                                                                                    \
        for (int i = 0; i < count; i++)                                                            \
            add_hits(lanes, i, counts_zeros ? (int64_t)zeros[i] : steps - (int64_t)zeros[i]);      \
    }
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_TRUTHS(uint8_t, uint16_t)
DEFINE_TRUTHS(uint16_t, uint16_t)
DEFINE_TRUTHS(uint32_t, uint32_t)
DEFINE_TRUTHS(uint64_t, uint64_t)

// A lane's answer is `found` if it has a hit, and otherwise the opposite.
static void find_hits(const gr_tile *tile, bool found, uint8_t *answers) {
    GR_BY_WIDTH(find_hits, tile->x_type)(tile, found, answers);
}

static void add_truths(gr_lanes *lanes, const gr_tile *tile) {
    if (!needs_one_hit(tile->recipe)) {
        GR_BY_WIDTH(count_truths, tile->x_type)(lanes, tile);
        return;
    }
    uint8_t hits[GR_LANES];
    find_hits(tile, true, hits);
    for (int i = 0, count = gr_tile_lanes(tile); i < count; i++)
        add_hits(lanes, i, hits[i]);
}

static int round_tile(const gr_rounding *wanted, const gr_tile *tile) {
    if (!tile->tests_truth || !needs_one_hit(tile->recipe) || tile->recipe->result_type != GR_BOOL)
        return 0;
    find_hits(tile, wanted->finalizer == GR_ANY, wanted->results);
    return wanted->count;
}

static int round_lanes(const gr_rounding *wanted, const gr_lanes *lanes) {
    const gr_type type = wanted->recipe->result_type;
    const bool is_none = wanted->finalizer == GR_NONE;
    if (gr_is_real(type))
        return 0;
    if (!needs_one_hit(wanted->recipe) && type != GR_BOOL)
        return GR_FOR_ISA(gr_store_integers)(wanted, lanes->word[0]);
    GR_ROUND_EACH(wanted, i, gr_result_of((uint64_t)(lanes->word[0][i] != 0) ^ is_none, true));
    return GR_FOR_ISA(gr_store_integers)(wanted, gr_result_words(wanted));
}

static bool are_decided(const gr_recipe *recipe, const gr_lanes *lanes, int count) {
    int lane = 0;
    while (needs_one_hit(recipe) && lane < count && lanes->word[0][lane] != 0)
        lane++;
    return lane == count;
}

static void add(gr_lanes *lanes, const gr_tile *tile) {
    static gr_add_tile *const by_type[GR_TYPES] = {
        [GR_INT8] = count_int8,       [GR_UINT8] = count_uint8,   [GR_INT16] = count_int16,
        [GR_UINT16] = count_uint16,   [GR_INT32] = count_int32,   [GR_UINT32] = count_uint32,
        [GR_INT64] = count_int64,     [GR_UINT64] = count_uint64, [GR_FLOAT32] = count_float32,
        [GR_FLOAT64] = count_float64,
    };
    (tile->tests_truth              ? add_truths
     : tile->x_type == tile->y_type ? by_type[tile->x_type]
                                    : count_unlike)(lanes, tile);
}

const gr_reducer_loops GR_FOR_ISA(gr_count_loops) = {
    .add = add, .round_lanes = round_lanes, .round_tile = round_tile, .are_decided = are_decided};
