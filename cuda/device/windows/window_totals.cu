// These two kernels make the middles of long windows (reducers/window.h). In the first, a team
// makes the total of one tile. In the second, a crew completes one stretch of the middles.
#include "device/windows/crew.cuh"
#include "device/windows/kinds.cuh"

namespace {

// A thread has so many loads under way.
template <class Word>
constexpr int BATCH = sizeof(Word) == 4 ? GR_NARROW_WINDOW_ITEMS : GR_WIDE_WINDOW_ITEMS;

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

// Calls visit(staged elements, offset of the first, whether all are there) for the batches of the
// lane's share of a tile, from offset `begin` to `end`. Each batch is loaded while the last is
// added.
template <class Word, class Visit>
GR_INLINE void for_batches(const gr_window_args &plan, const Team &team, Tile tile, int32_t begin,
                           int32_t end, Visit visit) {
    const gr_args &args = plan.reduction;
    const uint32_t bits = plan.total_bits;
    const int64_t stride = args.slab.reduced.step[0][GR_VALUES];
    const int64_t step = stride * (1 << bits);
    const bool is_plain =
        args.recipe.x_type == STAGED_TYPE<Word> && args.slab.operands == GR_FIRST_LISTED;
    const Word sign = (Word)gr_staged_sign(&args.recipe, STAGED_TYPE<Word>);
    int32_t at = greatest(begin, -tile.first) + (int32_t)team.lane;
    int32_t left = steps_before(least(end, plan.tiles.elements - tile.first), at, bits);
    const char *address = tile.origin + (tile.first + at) * stride;
    Word next[BATCH<Word>];
    const auto load = [&](const char *from, int32_t count) {
        GR_UNROLL
        for (int i = 0; i < BATCH<Word>; i++, from += step)
            next[i] = is_plain && i < count ? load_element<Word>(from) : 0;
    };
    load(address, left);
    GR_NO_UNROLL
    for (; left > 0;
         left -= BATCH<Word>, at += BATCH<Word> << bits, address += BATCH<Word> * step) {
        Word x[BATCH<Word>];
        bool is_odd = !is_plain;
        GR_UNROLL
        for (int i = 0; i < BATCH<Word>; i++) {
            x[i] = next[i] ^ sign;
            is_odd |= real_in(x[i]) != real_in(x[i]);
        }
        load(address + BATCH<Word> * step, left - BATCH<Word>);
        if (is_odd) {
            Word loaded[BATCH<Word>];
            load_with_care(plan, tile.line, tile.first + at, address, step,
                           (1U << least(left, BATCH<Word>)) - 1, loaded);
            GR_UNROLL
            for (int i = 0; i < BATCH<Word>; i++)
                x[i] = loaded[i];
        } else if (left < BATCH<Word>) {
            GR_UNROLL
            for (int i = 0; i < BATCH<Word>; i++)
                x[i] = i < left ? x[i] : (Word)GR_NO_ELEMENT;
        }
        visit(x, at, !is_odd && left >= BATCH<Word>);
    }
}

template <class Kind, class Word>
GR_INLINE void add_batch(const Kind &kind, Counted<Kind, true> &own, const Word (&x)[BATCH<Word>],
                         bool is_full) {
    if (!is_full) {
        GR_UNROLL
        for (const Word element : x)
            own.add(kind, Kind::cell_of(element));
        return;
    }
    own.count += BATCH<Word>;
    // A few floats mostly have a sum that one double holds.
    if constexpr (Kind::SUMS && !Kind::SURVEYS && sizeof(Word) == 4) {
        Bounds sum;
        GR_UNROLL
        for (const Word element : x)
            sum.add(real_in(element));
        if (sum.lower == sum.upper) {
            own.total.add(sum.upper);
            return;
        }
    }
    GR_UNROLL
    for (const Word element : x)
        own.total = kind.add(own.total, Kind::cell_of(element));
}

// The shift is the last finite element, so that it lies in the rest if any does. As a rule that is
// the very last, and no scale is needed. Only otherwise are all the elements surveyed.
template <class Word>
GR_INLINE gr_survey survey_of(const gr_window_args &plan, const Team &team, Tile tile,
                              int32_t length) {
    Survey<Word> own = {};
    GR_NO_UNROLL
    for (int whole = 0; whole < 2; whole++) {
        for_batches<Word>(plan, team, tile, whole ? 0 : greatest(length - 1, 0), length,
                          [&](const auto &x, int32_t at, bool) {
                              GR_UNROLL
                              for (int i = 0; i < BATCH<Word>; i++)
                                  own.add(x[i], at + (i << plan.total_bits) + 1);
                          });
        own = team.combine(
            own, [](Survey<Word> a, Survey<Word> b) { return Survey<Word>::merge(a, b); });
        if (all_in_warp(!whole && own.rank != 0 &&
                        (sizeof(Word) == 4 || fabs(real_in(own.shift)) >= TINY)))
            return usual_survey(real_in(own.shift));
    }
    return own.found();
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
    Outset outset = {};
    if constexpr (Kind::SURVEYS)
        outset.survey = survey_of<Word>(plan, team, tile, length);
    Framed framed;
    Kind kind = {};
    Part own = {kind.begin(plan, outset, nullptr, framed), 0};
    const int32_t split = greatest(length - tiles.rest, 0);
    uint32_t oddities = 0;
    GR_NO_UNROLL
    for (int whole = 0; whole < 2; whole++) {
        for_batches<Word>(plan, team, tile, whole ? 0 : split, whole ? split : length,
                          [&](const auto &x, int32_t, bool is_full) {
                              add_batch(kind, own, x, is_full);
                              bool is_odd = false;
                              GR_UNROLL
                              for (const Word element : x)
                                  is_odd |= may_be_out_of_range<Kind>(plan, element);
                              GR_UNROLL
                              for (int i = 0; is_odd && i < BATCH<Word>; i++)
                                  oddities |= oddities_of<Kind>(plan, x[i]);
                          });
        const Part all = team.combine(own, [](Part a, Part b) { return Part::merge(a, b); });
        if constexpr (Kind::SUMS && sizeof(Word) == 8)
            oddities = team.combine(oddities, [](uint32_t a, uint32_t b) { return a | b; });
        gr_window_total kept = {};
        kept.survey = outset.survey;
        if ((oddities & HAS_TINY) && outset.survey.largest == usual_survey(0).largest) {
            kept.survey.grain = 0;
            framed.frame = gr_window_frame_of(true, kept.survey);
        }
        kept.count = all.count;
        kept.is_spoilt = (oddities & HAS_HUGE) != 0;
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
TILE_KERNEL(moments_float32, WideSpreads<uint32_t>, 2)
TILE_KERNEL(moments_float64, WideSpreads<uint64_t>, 2)
TILE_KERNEL(extremes_float32, Extremes<uint32_t>, 4)
TILE_KERNEL(extremes_float64, Extremes<uint64_t>, 3)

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
