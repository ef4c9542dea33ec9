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
    const int32_t count = steps_before(plan.halo, first, plan.crew_bits);
    for (int32_t i = 0; i < count; i++)
        body(first + (i << plan.crew_bits));
}

// `tile` has what leaves, then the staged middle, and then what enters. The shift is one that every
// window has, or else the nearest to those.
template <class How, class Word>
GR_INLINE Outset outset_of(const gr_window_args &plan, const Crew &crew, const Word *tile) {
    if constexpr (!How::COUNTS)
        return {{real_in(tile[plan.halo]), TINY * 0x1p-53, 0x1p400}, true};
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
    typename Kind::Total suffix[ITEMS<Word>];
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

GR_INLINE const gr_window_total *middle_of(const gr_window_args &plan, Span span) {
    const uint32_t line = span.first_line + (thread_index() >> plan.line_bits);
    return plan.tiles.middles
               ? plan.tiles.middles +
                     gr_total_at(&plan.tiles, least(line, plan.lines.value - 1), span.number)
               : nullptr;
}

// Returns whether any of the block's results is unproved.
template <class How, class Word>
GR_INLINE bool roll_span(const gr_window_args &plan, Span span, Word *cells) {
    const Crew crew(plan.crew_bits);
    const uint32_t own_crew = (thread_index() & ((1U << plan.line_bits) - 1)) >> plan.crew_bits;
    Word *first =
        cells + (thread_index() >> plan.line_bits) * plan.pitch + own_crew * plan.tiles.length;
    const gr_window_total *middle = middle_of(plan, span);
    const int32_t round = plan.items << plan.line_bits;
    bool is_unproved = false;
    // The last tiles go first, since their results overwrite nothing that the others need.
    GR_NO_UNROLL
    for (int32_t at = plan.span - round; at >= 0; at -= round)
        is_unproved |= roll<How>(plan, crew, first + at, middle);
    return any_in_block(is_unproved);
}

template <class How, class Word>
GR_NOINLINE bool roll_span_with_care(const gr_window_args &plan, Span span, Word *cells,
                                     bool restages) {
    if (restages) {
        stage<typename How::Kind>(plan, span, cells);
        sync_block();
    }
    return roll_span<How>(plan, span, cells);
}

// A narrow kind leaves a few blocks in a hundred to the wide one, which can use its middles. The
// exact pass would have to read a whole window.
template <class Kind, class Wider = Kind>
GR_INLINE void roll_windows(const gr_window_args &plan) {
    using Word = typename Kind::Word;
    GR_SHARED Word cells[GR_BLOCK * (CELLS<Word> + 1)];
    const Span span = span_of_block(plan);
    wait_for_earlier_kernel();
    uint32_t oddities = plan.tiles.min_count > plan.tiles.window ? LACKS_ELEMENTS : 0;
    oddities |= Kind::SUMS && plan.reduction.recipe.force_exact ? HAS_HUGE : 0;
    if (const gr_window_total *middle = middle_of(plan, span))
        oddities |= (middle->count < plan.tiles.window - plan.halo ? LACKS_ELEMENTS : 0) |
                    (middle->is_spoilt ? HAS_HUGE : 0);
    oddities |= stage<Kind>(plan, span, cells);

    const bool is_odd = any_in_block(oddities != 0);
    if (is_odd && any_in_block(oddities & HAS_HUGE)) {
        for (uint32_t at = thread_index(); at < sizeof cells / sizeof(Word); at += GR_BLOCK)
            cells[at] = (Word)GR_UNPROVED;
        sync_block();
        store(plan, span, cells, true);
        return;
    }
    bool is_unproved = is_odd || roll_span<Way<Kind, false, true>>(plan, span, cells);
    // A survey finds the grain, which proves ties.
    if (is_odd || (Kind::SURVEYS && is_unproved))
        is_unproved = roll_span_with_care<Way<Kind, true, true>>(plan, span, cells, !is_odd);
    if constexpr (sizeof(typename Wider::Total) > sizeof(typename Kind::Total))
        if (is_unproved)
            is_unproved = roll_span_with_care<Way<Wider, true, false>>(plan, span, cells, true);
    store(plan, span, cells, is_unproved);
}

} // namespace

GR_KERNEL_OF(gr_window_args, gr_windows_real_sum_float32, 3) {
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
