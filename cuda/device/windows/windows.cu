// A block stages a span of some lines in shared memory, and its crews roll the windows of one tile
// after another (reducers/window.h). A thread has a run of its crew's tile. It goes backwards
// through what leaves there, keeping each total, learns from its crew what lies between the two
// ends of its windows, and goes forwards through what enters. Each result takes the cell of what
// entered last.
#include "device/windows/crew.cuh"
#include "device/windows/rounding.cuh"

namespace {

template <class Word>
constexpr int ITEMS = sizeof(Word) == 4 ? GR_NARROW_WINDOW_ITEMS : GR_WIDE_WINDOW_ITEMS;

struct Span {
    uint32_t first_line, number;
};

GR_INLINE Span span_of_block(const gr_window_args &plan) {
    const uint32_t row = divide(tile_index(), plan.band_strips);
    const uint32_t band = divide(row, plan.spans);
    const uint32_t strip = tile_index() + (band - row) * plan.band_strips.value;
    return {strip * (GR_BLOCK >> plan.line_bits), row - band * plan.spans.value};
}

// To load and store, neighbouring threads take elements that are neighbours in memory.
struct Mover {
    uint32_t line;
    int32_t first, cell; // of a span, and of shared memory
    bool has_line;

    GR_METHOD Mover(const gr_window_args &plan, Span span) {
        const uint32_t thread = thread_index();
        const uint32_t lines = GR_BLOCK >> plan.line_bits;
        const uint32_t own = plan.along_rows ? thread >> plan.line_bits : thread & (lines - 1);
        first = (int32_t)(plan.along_rows ? thread & ((1U << plan.line_bits) - 1)
                                          : (thread << plan.line_bits) / GR_BLOCK);
        cell = (int32_t)own * plan.pitch + first;
        has_line = span.first_line + own < plan.lines.value;
        line = has_line ? span.first_line + own : 0;
    }

    GR_METHOD int32_t count_below(const gr_window_args &plan, int32_t end) const {
        return has_line ? steps_before(end, first, plan.line_bits) : 0;
    }
};

// Asks the cache for what a later block will load. A thread names a few of the span's positions.
template <class Word>
GR_INLINE void fetch_ahead(const gr_window_args &plan, const Mover &mover, const char *first) {
    const int64_t stride = plan.reduction.slab.reduced.step[0][GR_VALUES];
    const int32_t step = plan.along_rows ? plan.span : GR_BLOCK;
    const int32_t own = plan.along_rows ? mover.first * ITEMS<Word> : (int32_t)thread_index();
    GR_NO_UNROLL
    for (int32_t at = own; plan.ahead != 0 && at < plan.span; at += step)
        prefetch(first + plan.ahead + at * stride);
}

// Returns whether any of the block's elements is huge.
template <class Kind, int HALO_ITEMS, class Word>
GR_INLINE bool stage(const gr_window_args &plan, Span span, Word *cells) {
    const Mover mover(plan, span);
    const char *origin = origin_of(plan.reduction, GR_VALUES, mover.line);
    const int32_t first = plan.tiles.lead + (int32_t)span.number * plan.span;
    const int32_t position = first + mover.first;
    const Run<Word, ITEMS<Word>> entering(
        plan, origin, {mover.line, position, plan.line_bits, mover.count_below(plan, plan.span)});
    const Run<Word, HALO_ITEMS> halo(plan, origin,
                                     {mover.line, position - (plan.tiles.window - 1),
                                      plan.line_bits, mover.count_below(plan, plan.halo)});
    fetch_ahead<Word>(plan, mover, origin + first * plan.reduction.slab.reduced.step[0][GR_VALUES]);
    bool is_spoilt = false;
    const uint32_t step = sizeof(Word) << plan.line_bits;
    char *cell = reinterpret_cast<char *>(cells + mover.cell + plan.halo);
    GR_UNROLL
    for (int i = 0; i < ITEMS<Word>; i++)
        *reinterpret_cast<Word *>(cell + i * step) =
            entering.template staged<Kind::SUMS>(plan, i, is_spoilt);
    cell = reinterpret_cast<char *>(cells + mover.cell);
    const int32_t in_halo = steps_before(plan.halo, mover.first, plan.line_bits);
    GR_UNROLL
    for (int i = 0; i < HALO_ITEMS; i++) {
        const Word x = halo.template staged<Kind::SUMS>(plan, i, is_spoilt);
        if (i < in_halo)
            *reinterpret_cast<Word *>(cell + i * step) = x;
    }
    return any_in_block(is_spoilt);
}

// A thread's run of a tile. `offset` is that of the run within the tile.
template <class Word>
struct Items {
    const Word *leaving;
    Word *entering;
    int32_t offset, count;
    int32_t leaves; // one fewer than `count`, if the last to leave is the tile's first to enter

    GR_METHOD Word leaving_at(int i) const {
        return i < leaves ? leaving[i] : (Word)GR_NO_ELEMENT;
    }

    GR_METHOD Word entering_at(int i) const {
        return i < count ? entering[i] : (Word)GR_NO_ELEMENT;
    }
};

// Calls body(first item) for each GROUP items that any thread has. Groups of several are unrolled,
// so that their totals are in registers. Single items are for the second try, which is rare.
template <class Word, int GROUP, bool BACKWARDS, class Body>
GR_INLINE void for_groups(int items, Body body) {
    if constexpr (GROUP > 1) {
        static_assert(ITEMS<Word> % GROUP == 0);
        GR_UNROLL
        for (int i = 0; i < ITEMS<Word>; i += GROUP) {
            const int first = BACKWARDS ? ITEMS<Word> - GROUP - i : i;
            if (first == 0 || first < items)
                body(first);
            else if (!BACKWARDS)
                break;
        }
    } else {
        GR_NO_UNROLL
        for (int i = 0; i < items; i++)
            body(BACKWARDS ? items - 1 - i : i);
    }
}

template <class Word, int GROUP, bool BACKWARDS, class Body>
GR_INLINE void for_items(int items, Body body) {
    for_groups<Word, GROUP, BACKWARDS>(items, [&](int first) {
        GR_UNROLL
        for (int i = 0; i < GROUP; i++)
            body(first + (BACKWARDS ? GROUP - 1 - i : i));
    });
}

// The shift is the first element that enters, which is in every window, or else the nearest to it.
template <int GROUP, class Word>
GR_INLINE Outset outset_of(const gr_window_args &plan, const Crew &crew, Items<Word> items) {
    Survey<Word> own = {};
    for_items<Word, GROUP, false>(plan.items, [&](int i) {
        own.add(items.leaving_at(i), items.offset + i + 1);
        own.add(items.entering_at(i), ~(items.offset + i));
    });
    const auto merged = [](Survey<Word> a, Survey<Word> b) { return Survey<Word>::merge(a, b); };
    return {crew.all(own, merged).found(), real_in(items.entering[-items.offset])};
}

// Returns whether any of the thread's results is unproved.
template <class Kind, int GROUP, class Word>
GR_INLINE bool roll(const gr_window_args &plan, const Crew &crew, Items<Word> items,
                    const gr_window_total *middle) {
    using Part = Counted<Kind>;
    Framed framed;
    Kind kind = {};
    Outset outset = {};
    if constexpr (Kind::SURVEYS)
        outset = outset_of<GROUP>(plan, crew, items);
    Part running = {kind.begin(plan, outset, middle, framed), middle ? middle->count : 0};
    const Scaling scaling = scaling_of<Kind>(framed);
    Part entering = {};
    if (crew.size > 1)
        for_items<Word, GROUP, false>(plan.items,
                                      [&](int i) { entering.add(kind, items.entering_at(i)); });

    typename Kind::Total suffix[ITEMS<Word>];
    Part leaving = {};
    uint32_t are_there = 0;
    for_items<Word, GROUP, true>(plan.items, [&](int i) {
        const Word x = items.leaving_at(i);
        suffix[i] = leaving.total = kind.add(leaving.total, x);
        are_there |= is_there(x) ? 1U << i : 0;
    });
    leaving.count = (int32_t)count_ones(are_there);
    const auto merged = [](Part a, Part b) { return Part::merge(a, b); };
    running = crew.with_others(running, leaving, entering, merged);
    running.count += leaving.count;
    if (crew.size <= GR_WARP) // a larger crew has met since it read what leaves
        sync_block();

    bool is_unproved = false;
    for_groups<Word, GROUP, false>(plan.items, [&](int first) {
        Part windows[GROUP];
        GR_UNROLL
        for (int i = 0; i < GROUP; i++) {
            running.add(kind, items.entering_at(first + i));
            windows[i] = {Kind::merge(suffix[first + i], running.total), running.count};
            running.count -= (int32_t)(are_there >> (first + i) & 1);
        }
        Word results[GROUP];
        is_unproved |= round_together(plan, windows, items.count - first, scaling, framed, results);
        GR_UNROLL
        for (int i = 0; i < GROUP; i++)
            if (first + i < items.count)
                items.entering[first + i] = results[i];
    });
    return is_unproved;
}

// Returns whether any of the block's results is unproved.
template <class Kind, int GROUP, class Word>
GR_INLINE bool roll_span(const gr_window_args &plan, Span span, Word *cells) {
    const gr_window_tiles &tiles = plan.tiles;
    constexpr int FEW = ITEMS<Word> / 3;
    const int32_t halo_items = GROUP > 1 ? steps_before(plan.halo, 0, plan.line_bits) : ITEMS<Word>;
    bool is_spoilt = halo_items <= 1     ? stage<Kind, 1>(plan, span, cells)
                     : halo_items <= FEW ? stage<Kind, FEW>(plan, span, cells)
                                         : stage<Kind, ITEMS<Word>>(plan, span, cells);
    const Crew crew(plan.crew_bits);
    const uint32_t own_line = thread_index() >> plan.line_bits;
    const uint32_t line = least(span.first_line + own_line, plan.lines.value - 1);
    const gr_window_total *middle =
        tiles.middles ? tiles.middles + gr_first_total(&tiles, line) + span.number : nullptr;
    is_spoilt = Kind::SUMS && (is_spoilt || plan.reduction.recipe.force_exact ||
                               (sizeof(Word) == 8 && middle && middle->is_spoilt));
    const int32_t crews = 1 << (plan.line_bits - plan.crew_bits);
    const int32_t own_crew = (int32_t)(thread_index() >> plan.crew_bits) & (crews - 1);
    const int32_t offset = (int32_t)crew.lane * plan.items;
    const int32_t count = greatest(least(tiles.length - offset, plan.items), 0);
    bool is_unproved = is_spoilt;
    // The last tiles go first, since their results overwrite nothing that the others need.
    GR_NO_UNROLL
    for (int32_t round = plan.rounds - 1; round >= 0; round--) {
        Word *run = cells + (int32_t)own_line * plan.pitch +
                    (round * crews + own_crew) * tiles.length + offset;
        const Items<Word> items = {run, run + plan.halo, offset, count,
                                   least(count, tiles.window - 1 - offset)};
        is_unproved |= roll<Kind, GROUP>(plan, crew, items, middle);
        GR_NO_UNROLL
        for (int i = 0; is_spoilt && i < count; i++)
            items.entering[i] = (Word)GR_UNPROVED;
    }
    return any_in_block(is_unproved);
}

template <class Kind, class Word>
GR_NOINLINE bool roll_span_again(const gr_window_args &plan, Span span, Word *cells) {
    return roll_span<Kind, 1>(plan, span, cells);
}

// Rounds each result to its type, and marks the units of the exact pass that have unproved ones.
template <class Word>
GR_NOINLINE void store_with_care(const gr_window_args &plan, Places places, const Word *cell,
                                 char *address) {
    const gr_type type = plan.reduction.recipe.result_type;
    const int size = plan.reduction.slab.operand[GR_OUT].size;
    for (int i = 0; i < places.count; i++) {
        const Word x = cell[i << places.step_bits];
        if (!is_there(x)) {
            const uint32_t strip = places.line / (GR_BLOCK >> plan.exact.crew_bits);
            const uint32_t position = places.first + (i << places.step_bits);
            plan.exact.is_needed[strip * plan.exact.cuts + position / plan.exact.length] = 1;
        }
        store_element(address + (i << places.step_bits) * plan.step, size,
                      is_there(x) ? gr_round_double_to(type, real_in(x)) : GR_UNPROVED);
    }
}

template <class Word>
GR_INLINE void store(const gr_window_args &plan, Span span, const Word *cells, bool has_unproved) {
    const Mover mover(plan, span);
    const int32_t first = (int32_t)span.number * plan.span;
    const int32_t count = mover.count_below(plan, least(plan.span, plan.tiles.results - first));
    const Word *cell = cells + mover.cell + plan.halo;
    char *address =
        origin_of(plan.reduction, GR_OUT, mover.line) + (first + mover.first) * plan.step;
    const gr_type type = plan.reduction.recipe.result_type;
    const int64_t step = plan.step * (1 << plan.line_bits);
    const auto store_all = [&](auto stored_of) {
        const char *from = reinterpret_cast<const char *>(cell);
        GR_UNROLL
        for (int i = 0; i < ITEMS<Word>; i++, address += step) {
            const auto stored = stored_of(*reinterpret_cast<const Word *>(
                from + i * (uint32_t)(sizeof(Word) << plan.line_bits)));
            if (i < count)
                *reinterpret_cast<decltype(stored_of(0)) *>(address) = stored;
        }
    };
    if (has_unproved || (sizeof(Word) == 8 && type != GR_FLOAT64))
        store_with_care(plan, {mover.line, first + mover.first, plan.line_bits, count}, cell,
                        address);
    else if (sizeof(Word) == 8 || type == GR_FLOAT32)
        store_all([](Word x) { return x; });
    else if (type == GR_BFLOAT16)
        store_all([](Word x) { return bfloat16_of((uint32_t)x); });
    else
        store_all([](Word x) { return float16_of((uint32_t)x); });
}

// A narrow kind leaves about one block in a hundred to the wide one, which can use its middles. The
// exact pass would have to read a whole window.
template <class Kind, class Wider = Kind>
GR_INLINE void roll_windows(const gr_window_args &plan) {
    using Word = typename Kind::Word;
    GR_SHARED Word cells[GR_BLOCK * (2 * ITEMS<Word> + 1)];
    const Span span = span_of_block(plan);
    wait_for_earlier_kernel();
    bool has_unproved = roll_span<Kind, 3>(plan, span, cells);
    if constexpr (sizeof(typename Wider::Total) > sizeof(typename Kind::Total))
        if (has_unproved)
            has_unproved = roll_span_again<Wider>(plan, span, cells);
    store(plan, span, cells, has_unproved);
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

GR_KERNEL_OF(gr_window_args, gr_windows_extremes_float32, 4) {
    roll_windows<Extremes<uint32_t>>(args);
}

GR_KERNEL_OF(gr_window_args, gr_windows_extremes_float64, 4) {
    roll_windows<Extremes<uint64_t>>(args);
}
