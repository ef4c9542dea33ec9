// These two kernels make the middles of long windows (reducers/window.h). In the first, a team
// makes the total of one tile. In the second, a crew completes one stretch of the middles.
#include "device/windows/crew.cuh"
#include "device/windows/kinds.cuh"

namespace {

// A thread has so many loads under way.
template <class Word>
constexpr int BATCH = 64 / sizeof(Word);

// A team's tile starts at `first`.
struct Tile {
    uint32_t line;
    int32_t first;
    const char *origin;
};

// Stages a batch of any type, with its masks. Only the positions in `inside` exist.
template <class Word>
GR_NOINLINE void load_with_care(const gr_window_args &plan, uint32_t line, int32_t first,
                                const char *address, int64_t step, uint32_t inside, Word *x) {
    const gr_args &args = plan.reduction;
    const uint32_t kept = apply_masks<BATCH<Word>>(
        args, line, inside, [&](int i) { return first + (i << plan.total_bits); });
    with_word_of_size(args.slab.operand[GR_VALUES].size, [&](auto stored) {
        if constexpr (sizeof stored <= sizeof(Word)) {
            GR_UNROLL
            for (int i = 0; i < BATCH<Word>; i++, address += step)
                x[i] = kept >> i & 1 ? load_element<decltype(stored)>(address) : 0;
        }
    });
    for (int i = 0; i < BATCH<Word>; i++) {
        const Word word =
            args.recipe.x_type == STAGED_TYPE<Word> ? x[i] : converted(args.recipe, x[i]);
        x[i] = inside >> i & 1 ? staged(plan, word, kept >> i & 1) : (Word)GR_NO_ELEMENT;
    }
}

// Calls visit(staged element, offset) for the lane's share of a tile, from offset `begin` to `end`.
template <class Word, class Visit>
GR_INLINE void for_elements(const gr_window_args &plan, const Team &team, Tile tile, int32_t begin,
                            int32_t end, Visit visit) {
    const gr_args &args = plan.reduction;
    const uint32_t bits = plan.total_bits;
    const int64_t stride = args.slab.reduced.step[0][GR_VALUES];
    const int64_t step = stride * (1 << bits);
    const bool is_plain =
        args.recipe.x_type == STAGED_TYPE<Word> && args.slab.operands == GR_FIRST_LISTED;
    begin = greatest(begin, -tile.first);
    end = least(end, plan.tiles.elements - tile.first);
    GR_NO_UNROLL
    for (int32_t at = begin + (int32_t)team.lane; at < end; at += BATCH<Word> << bits) {
        const int32_t count = least(steps_before(end, at, bits), BATCH<Word>);
        const char *address = tile.origin + (tile.first + at) * stride;
        Word x[BATCH<Word>];
        bool is_odd = !is_plain;
        if (is_plain) {
            const Word sign = (Word)gr_staged_sign(&args.recipe, STAGED_TYPE<Word>);
            GR_UNROLL
            for (int i = 0; i < BATCH<Word>; i++)
                x[i] =
                    i < count ? load_element<Word>(address + i * step) ^ sign : (Word)GR_NO_ELEMENT;
            GR_UNROLL
            for (int i = 0; i < BATCH<Word>; i++)
                is_odd |= (i < count) & (real_in(x[i]) != real_in(x[i]));
        }
        if (is_odd) {
            Word loaded[BATCH<Word>];
            load_with_care(plan, tile.line, tile.first + at, address, step, (1U << count) - 1,
                           loaded);
            GR_UNROLL
            for (int i = 0; i < BATCH<Word>; i++)
                x[i] = loaded[i];
        }
        GR_UNROLL
        for (int i = 0; i < BATCH<Word>; i++)
            visit(x[i], at + (i << bits));
    }
}

template <class Kind>
GR_INLINE void total_tile(const gr_window_args &plan) {
    using Word = typename Kind::Word;
    using Part = Counted<Kind, true>;
    const gr_window_tiles &tiles = plan.tiles;
    const Team team(1U << plan.total_bits, plan.along_rows);
    const uint32_t number = divide(team.number, plan.lines);
    const uint32_t line = team.number - number * plan.lines.value;
    const bool exists = (int32_t)number < tiles.count + tiles.between;
    const Tile tile = {line, tiles.lead + ((int32_t)number - tiles.between - 1) * tiles.length,
                       origin_of(plan.reduction, GR_VALUES, line)};
    const int32_t length = exists ? tiles.length : 0;

    // The shift is the last finite element, so that it lies in the rest if any does. Floats need no
    // scale, so they are surveyed only if they end in something else.
    Outset outset = {};
    if constexpr (Kind::SURVEYS) {
        Survey<Word> own = {};
        const auto survey = [&](int32_t begin) {
            for_elements<Word>(plan, team, tile, begin, length,
                               [&](Word x, int32_t at) { own.add(x, at + 1); });
            own = team.combine(
                own, [](Survey<Word> a, Survey<Word> b) { return Survey<Word>::merge(a, b); });
        };
        GR_NO_UNROLL
        for (int whole = sizeof(Word) == 8; whole < 2 && !all_in_warp(own.rank != 0); whole++)
            survey(whole ? 0 : greatest(length - 1, 0));
        outset.survey = own.found();
        outset.survey.grain = sizeof(Word) == 8 ? outset.survey.grain : 0x1p-149;
    }
    Framed framed;
    Kind kind = {};
    Part own = {kind.begin(plan, outset, nullptr, framed), 0};
    const int32_t split = greatest(length - tiles.rest, 0);
    int32_t is_spoilt = false;
    GR_NO_UNROLL
    for (int whole = 0; whole < 2; whole++) {
        for_elements<Word>(plan, team, tile, whole ? 0 : split, whole ? split : length,
                           [&](Word x, int32_t) {
                               own.add(kind, Kind::cell_of(x));
                               if constexpr (Kind::SUMS && sizeof(Word) == 8)
                                   is_spoilt |= gr_is_huge(tiles.huge, real_in(x));
                           });
        const Part all = team.combine(own, [](Part a, Part b) { return Part::merge(a, b); });
        gr_window_total kept = {};
        kept.survey = outset.survey;
        kept.count = all.count;
        if constexpr (Kind::SUMS && sizeof(Word) == 8)
            kept.is_spoilt = team.combine(is_spoilt, [](int32_t a, int32_t b) { return a | b; });
        Kind::keep(all.total, framed, kept);
        if (exists && team.lane == 0)
            (whole ? tiles.totals : tiles.middles)[gr_total_at(&tiles, line, number)] = kept;
    }
}

struct Stretch {
    static constexpr int WORDS = sizeof(gr_window_total) / 4;
    gr_window_total total;
};

} // namespace

#define TILE_KERNEL(name, Kind, blocks)                                                            \
    GR_KERNEL_OF(gr_window_args, gr_tile_totals_##name, blocks) {                                  \
        total_tile<Kind>(args);                                                                    \
    }
TILE_KERNEL(real_sum_float32, WideSums<uint32_t>, 3)
TILE_KERNEL(real_sum_float64, WideSums<uint64_t>, 3)
TILE_KERNEL(moments_float32, WideSpreads<uint32_t>, 3)
TILE_KERNEL(moments_float64, WideSpreads<uint64_t>, 3)
TILE_KERNEL(extremes_float32, Extremes<uint32_t>, 4)
TILE_KERNEL(extremes_float64, Extremes<uint64_t>, 4)

GR_KERNEL_OF(gr_window_args, gr_middles, 1) {
    const gr_window_tiles &tiles = args.tiles;
    const gr_recipe *recipe = &args.reduction.recipe;
    const Crew crew(args.middle_bits);
    const uint32_t number = output_of_thread() >> args.middle_bits;
    const uint32_t stretch = divide(number, args.lines);
    const uint32_t line = number - stretch * args.lines.value;
    const int32_t start = (int32_t)stretch * tiles.between;
    const int32_t length = start < tiles.count ? tiles.between : 0;
    const int32_t each = steps_before(length, 0, args.middle_bits);
    const int32_t begin = start + least((int32_t)crew.lane * each, length);
    const int32_t end = least(begin + each, start + length);
    const auto merged = [&](Stretch a, Stretch b) {
        return Stretch{gr_window_merge(recipe, a.total, b.total)};
    };
    wait_for_earlier_kernel();
    Stretch leaving = {};
    Stretch entering = {};
    for (int32_t i = begin; crew.size > 1 && i < end; i++) {
        leaving = merged(leaving, {tiles.totals[gr_total_at(&tiles, line, i)]});
        if (i < tiles.count)
            entering =
                merged(entering, {tiles.totals[gr_total_at(&tiles, line, i + tiles.between)]});
    }
    gr_complete_middles(recipe, &tiles, line, begin, end,
                        crew.with_others(Stretch{}, leaving, entering, merged).total);
}
