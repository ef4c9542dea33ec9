// These two kernels make the middles of long windows (reducers/window.h). In the first, a team
// makes the total of one tile. In the second, a crew completes one stretch of the middles.
#include "device/windows/crew.cuh"
#include "device/windows/kinds.cuh"

namespace {

constexpr int BATCH = 8;

// A team's tile starts at `first`.
struct Tile {
    uint32_t line;
    int32_t first;
    const char *origin;
};

// Calls visit(element, offset) for the lane's share of a tile, from offset `begin` to `end`.
template <class Kind, class Visit>
GR_INLINE void for_elements(const gr_window_args &plan, const Team &team, Tile tile, int32_t begin,
                            int32_t end, bool &is_spoilt, Visit visit) {
    const uint32_t bits = plan.total_bits;
    GR_NO_UNROLL
    for (int32_t at = begin + (int32_t)team.lane; at < end; at += BATCH << bits) {
        const Run<typename Kind::Word, BATCH> run(
            plan, tile.origin, {tile.line, tile.first + at, bits, steps_before(end, at, bits)});
        GR_UNROLL
        for (int i = 0; i < BATCH; i++)
            visit(run.template staged<Kind::SUMS>(plan, i, is_spoilt), at + (i << bits));
    }
}

template <class Kind>
GR_INLINE void total_tile(const gr_window_args &plan) {
    using Word = typename Kind::Word;
    using Part = Counted<Kind>;
    const gr_window_tiles &tiles = plan.tiles;
    const Team team(1U << plan.total_bits, plan.along_rows);
    const uint32_t number = divide(team.number, plan.lines);
    const uint32_t line = team.number - number * plan.lines.value;
    const bool exists = (int32_t)number < tiles.count + tiles.between;
    const Tile tile = {line, tiles.lead + ((int32_t)number - tiles.between - 1) * tiles.length,
                       origin_of(plan.reduction, GR_VALUES, line)};
    const int32_t length = exists ? tiles.length : 0;
    bool is_spoilt = false;

    // The shift is the last finite element, so that it lies in the rest if any does.
    Outset outset = {};
    if constexpr (Kind::SURVEYS) {
        Survey<Word> own = {};
        for_elements<Kind>(plan, team, tile, 0, length, is_spoilt,
                           [&](Word x, int32_t at) { own.add(x, at + 1); });
        const auto merged = [](Survey<Word> a, Survey<Word> b) {
            return Survey<Word>::merge(a, b);
        };
        outset.survey = team.combine(own, merged).found();
    }
    Framed framed;
    Kind kind = {};
    Part own = {kind.begin(plan, outset, nullptr, framed), 0};
    const int32_t split = greatest(length - tiles.rest, 0);
    GR_NO_UNROLL
    for (int whole = 0; whole < 2; whole++) {
        for_elements<Kind>(plan, team, tile, whole ? 0 : split, whole ? split : length, is_spoilt,
                           [&](Word x, int32_t) { own.add(kind, x); });
        const Part all = team.combine(own, [](Part a, Part b) { return Part::merge(a, b); });
        gr_window_total kept = {};
        kept.survey = outset.survey;
        kept.count = all.count;
        kept.is_spoilt =
            team.combine((int32_t)is_spoilt, [](int32_t a, int32_t b) { return a | b; });
        Kind::keep(all.total, framed, kept);
        if (exists && team.lane == 0)
            (whole ? tiles.totals : tiles.middles)[gr_first_total(&tiles, line) + number] = kept;
    }
}

struct Stretch {
    static constexpr int WORDS = sizeof(gr_window_total) / 4;
    gr_window_total total;
};

} // namespace

#define TILE_KERNEL(name, Kind)                                                                    \
    GR_KERNEL_OF(gr_window_args, gr_tile_totals_##name, 4) {                                       \
        total_tile<Kind>(args);                                                                    \
    }
TILE_KERNEL(real_sum_float32, WideSums<uint32_t>)
TILE_KERNEL(real_sum_float64, WideSums<uint64_t>)
TILE_KERNEL(moments_float32, WideSpreads<uint32_t>)
TILE_KERNEL(moments_float64, WideSpreads<uint64_t>)
TILE_KERNEL(extremes_float32, Extremes<uint32_t>)
TILE_KERNEL(extremes_float64, Extremes<uint64_t>)

GR_KERNEL_OF(gr_window_args, gr_middles, 1) {
    const gr_window_tiles &tiles = args.tiles;
    const gr_recipe *recipe = &args.reduction.recipe;
    const Crew crew(args.middle_bits);
    const uint32_t number = output_of_thread() >> args.middle_bits;
    const uint32_t stretch = divide(number, args.lines);
    const ptrdiff_t first_total = gr_first_total(&tiles, number - stretch * args.lines.value);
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
    for (int32_t i = begin; i < end; i++) {
        leaving = merged(leaving, {tiles.totals[first_total + i]});
        if (i < tiles.count)
            entering = merged(entering, {tiles.totals[first_total + i + tiles.between]});
    }
    gr_complete_middles(recipe, &tiles, first_total, begin, end,
                        crew.with_others(Stretch{}, leaving, entering, merged).total);
}
