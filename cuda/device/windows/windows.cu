// A block's crews roll the windows of one tile after another (reducers/window.h). A thread has a
// run of its crew's tile, and a share of a middle that is short enough to be staged. It goes
// backwards through what leaves, keeping each total, learns from its crew what lies between the two
// ends of its windows, and goes forwards through what enters. Each result takes the cell of what
// entered last.
//
// A block first tries the fastest way that its elements allow, and then more careful ones.
#include "device/windows/crew.cuh"
#include "device/windows/rounding.cuh"
#include "device/windows/spans.cuh"

namespace {

// With COUNTS a window may lack elements, and a variance surveys them. UNROLLED code keeps its
// totals in registers.
template <class OfKind, bool OWN_COUNTS, bool OWN_UNROLLED>
struct Way {
    using Kind = OfKind;
    using Word = typename Kind::Word;
    using Part = Counted<Kind, OWN_COUNTS>;
    static constexpr bool COUNTS = OWN_COUNTS, UNROLLED = OWN_UNROLLED;
};

template <int COUNT>
struct Several {
    static constexpr int SIZE = COUNT;
};

// Calls body(first item, Several) for groups of a thread's items, of which it has one, one and a
// group, or all that it can.
template <class How, bool BACKWARDS, class Body>
GR_INLINE void for_groups(int items, Body body) {
    constexpr int GROUP = GR_FEW_WINDOW_ITEMS - 1;
    constexpr int MOST = ITEMS<typename How::Word>;
    if constexpr (!How::UNROLLED) {
        GR_NO_UNROLL
        for (int i = 0; i < items; i++)
            body(BACKWARDS ? items - 1 - i : i, Several<1>{});
    } else if constexpr (BACKWARDS) {
        if (items == MOST) {
            GR_UNROLL
            for (int first = MOST - GROUP; first > GROUP; first -= GROUP)
                body(first, Several<GROUP>{});
        }
        if (items > 1)
            body(1, Several<GROUP>{});
        body(0, Several<1>{});
    } else {
        body(0, Several<1>{});
        if (items > 1)
            body(1, Several<GROUP>{});
        if (items == MOST) {
            GR_UNROLL
            for (int first = 1 + GROUP; first < MOST; first += GROUP)
                body(first, Several<GROUP>{});
        }
    }
}

template <class How, bool BACKWARDS, class Body>
GR_INLINE void for_items(int items, Body body) {
    for_groups<How, BACKWARDS>(items, [&](int first, auto group) {
        constexpr int SIZE = decltype(group)::SIZE;
        GR_UNROLL
        for (int i = 0; i < SIZE; i++)
            body(first + (BACKWARDS ? SIZE - 1 - i : i));
    });
}

// Calls body(cell of the tile) for the thread's share of the staged middle.
template <class Body>
GR_INLINE void for_share_of_middle(const gr_window_args &plan, const Crew &crew, Body body) {
    const int32_t first = plan.tiles.length + (int32_t)crew.lane;
    const int32_t count = steps_before(plan.reach, first, plan.crew_bits);
    for (int32_t i = 0; i < count; i++)
        body(first + (i << plan.crew_bits));
}

// `tile` has what leaves and then the staged middle, and what enters comes `halo` after it. The
// shift is one that every window has, or else the nearest to those.
template <class How, class Word>
GR_INLINE Outset outset_of(const gr_window_args &plan, const Crew &crew, const Word *tile) {
    if constexpr (!How::COUNTS)
        return {usual_survey(real_in(tile[plan.halo])), true};
    constexpr uint32_t IN_ALL = 1U << 30;
    const int32_t offset = (int32_t)crew.lane * plan.items;
    Survey<Word> own = {};
    for_items<How, false>(plan.items, [&](int i) {
        own.add(tile[offset + i], offset + i + 1);
        own.add(tile[plan.halo + offset + i], IN_ALL - (offset + i));
    });
    for_share_of_middle(plan, crew, [&](int32_t at) { own.add(tile[at], IN_ALL + at); });
    own = crew.all(own, [](Survey<Word> a, Survey<Word> b) { return Survey<Word>::merge(a, b); });
    return {own.found(), own.rank >= IN_ALL};
}

// Returns whether any of the thread's results is unproved.
template <class How, class Word>
GR_INLINE bool roll(const gr_window_args &plan, const Crew &crew, Word *tile,
                    const gr_window_total *middle) {
    using Kind = typename How::Kind;
    using Part = typename How::Part;
    const Word *leaves = tile + crew.lane * plan.items;
    Word *enters = tile + crew.lane * plan.items + plan.halo;
    Framed framed;
    Kind kind = {};
    Outset outset = {};
    if constexpr (Kind::SURVEYS)
        outset = outset_of<How>(plan, crew, tile);
    Part running = {kind.begin(plan, outset, middle, framed), middle ? middle->count : 0};
    const Scaling scaling = scaling_of<Kind>(framed);

    // The thread's share of the middle is in the windows of all lanes, so it goes both ways.
    Part leaving = {};
    for_share_of_middle(plan, crew, [&](int32_t at) { leaving.add(kind, tile[at]); });
    Part entering = leaving;
    if (crew.size > 1)
        for_items<How, false>(ITEMS<Word>, [&](int i) { entering.add(kind, enters[i]); });
    typename Kind::Total suffix[ITEMS<Word>] = {};
    uint32_t are_there = 0;
    for_items<How, true>(plan.items, [&](int i) {
        suffix[i] = leaving.total;
        leaving.add(kind, leaves[i]);
        are_there |= Kind::has_element(leaves[i]) ? 1U << i : 0;
    });
    running = crew.with_others(running, leaving, entering,
                               [](Part a, Part b) { return Part::merge(a, b); });
    running.count += leaving.count;
    sync_block(); // what enters one tile is what leaves the next

    bool is_unproved = false;
    for_groups<How, false>(plan.items, [&](int first, auto group) {
        constexpr int SIZE = decltype(group)::SIZE;
        Part windows[SIZE];
        GR_UNROLL
        for (int i = 0; i < SIZE; i++) {
            running.add(kind, enters[first + i]);
            running.count -= (int32_t)(are_there >> (first + i) & 1);
            windows[i] = {Kind::merge(suffix[first + i], running.total),
                          How::COUNTS ? running.count : plan.tiles.window};
        }
        Word results[SIZE];
        is_unproved |= round_together(plan, windows, scaling, framed, results);
        GR_UNROLL
        for (int i = 0; i < SIZE; i++)
            enters[first + i] = results[i];
    });
    return is_unproved;
}

// A span that has middles has one tile in each round.
GR_INLINE const gr_window_total *middle_of(const gr_window_args &plan, Span span, int32_t round) {
    const int32_t tile = least((int32_t)span.number * plan.rounds + round, plan.tiles.count - 1);
    const uint32_t line = span.first_line + (not_hoisted(thread_index()) >> plan.line_bits);
    return plan.tiles.middles
               ? plan.tiles.middles +
                     gr_total_at(&plan.tiles, least(line, plan.lines.value - 1), tile)
               : nullptr;
}

// Returns whether any of the block's results is unproved.
template <class How, class Word>
GR_INLINE bool roll_span(const gr_window_args &plan, Span span, Word *cells) {
    const Crew crew(plan.crew_bits);
    const uint32_t thread = not_hoisted(thread_index());
    const uint32_t own_crew = (thread & ((1U << plan.line_bits) - 1)) >> plan.crew_bits;
    Word *first = cells + (thread >> plan.line_bits) * plan.pitch + own_crew * plan.tiles.length;

    bool is_unproved = false;
    // The last tiles go first, since their results overwrite nothing that the others need.
    GR_NO_UNROLL
    for (int32_t round = plan.rounds - 1; round >= 0; round--)
        is_unproved |= roll<How>(plan, crew, first + (round * plan.items << plan.line_bits),
                                 middle_of(plan, span, round));
    return any_in_block(is_unproved);
}

GR_INLINE uint32_t oddities_of_middles(const gr_window_args &plan, Span span) {
    const auto round = (int32_t)(thread_index() & ((1U << plan.line_bits) - 1));
    const gr_window_total *middle = round < plan.rounds ? middle_of(plan, span, round) : nullptr;
    if (!middle)
        return 0;
    return (middle->count < plan.tiles.window - plan.reach ? LACKS_ELEMENTS : 0) |
           (middle->is_spoilt ? HAS_HUGE : 0);
}

// A survey finds the grain, which proves ties. A narrow kind leaves a few blocks in a hundred to
// the wide one, which can use its middles, where the exact pass would have to read a whole window.
template <class Kind, class Wider = Kind>
GR_INLINE void roll_windows(const gr_window_args &plan) {
    using Word = typename Kind::Word;
    enum { FULL, COUNTED, WIDER, EXACT };
    constexpr bool HAS_WIDER = sizeof(typename Wider::Total) > sizeof(typename Kind::Total);
    Word *cells = shared_array<Word>();
    const Span span = span_of_block(plan);
    wait_for_earlier_kernel();
    bool is_unproved = true;
    GR_NO_UNROLL
    for (int way = FULL; is_unproved && way < (HAS_WIDER ? EXACT : WIDER); way++) {
        uint32_t oddities = stage<Kind>(plan, span, cells) | oddities_of_middles(plan, span);
        oddities |= plan.tiles.min_count > plan.tiles.window ? LACKS_ELEMENTS : 0;
        oddities |= Kind::SUMS && plan.reduction.recipe.force_exact ? HAS_HUGE : 0;
        if (any_in_block(oddities != 0))
            way = any_in_block(oddities & HAS_HUGE) ? EXACT : greatest<int>(way, COUNTED);
        if (way == FULL) {
            is_unproved = roll_span<Way<Kind, false, true>>(plan, span, cells);
            way += !Kind::SURVEYS;
        } else if (way == COUNTED) {
            is_unproved = roll_span<Way<Kind, true, true>>(plan, span, cells);
        } else if (way == EXACT) {
            for (int32_t at = (int32_t)thread_index();
                 at < (GR_BLOCK >> plan.line_bits) * plan.pitch; at += GR_BLOCK)
                cells[at] = (Word)GR_UNPROVED;
            sync_block();
        } else if constexpr (HAS_WIDER) {
            is_unproved = roll_span<Way<Wider, true, false>>(plan, span, cells);
        }
    }
    store(plan, span, cells, is_unproved);
}

} // namespace

GR_KERNEL_OF(gr_window_args, gr_windows_real_sum_float32, 2) {
    roll_windows<NarrowSums, WideSums<uint32_t>>(args);
}

GR_KERNEL_OF(gr_window_args, gr_windows_real_sum_float64, 2) {
    roll_windows<WideSums<uint64_t>>(args);
}

GR_KERNEL_OF(gr_window_args, gr_windows_moments_float32, 2) {
    roll_windows<NarrowSpreads, WideSpreads<uint32_t>>(args);
}

GR_KERNEL_OF(gr_window_args, gr_windows_moments_float64, 2) {
    roll_windows<WideSpreads<uint64_t>>(args);
}

GR_KERNEL_OF(gr_window_args, gr_windows_extremes_float32, 3) {
    roll_windows<Extremes<uint32_t>>(args);
}

GR_KERNEL_OF(gr_window_args, gr_windows_extremes_float64, 3) {
    roll_windows<Extremes<uint64_t>>(args);
}
