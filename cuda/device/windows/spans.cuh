// A block takes a span of the results of some lines. It stages all their elements in shared memory,
// and stores the results from there. For both, neighbouring threads take neighbours in memory.
#pragma once

#include "device/windows/elements.cuh"

template <class Word>
constexpr int ITEMS = sizeof(Word) == 4 ? GR_NARROW_WINDOW_ITEMS : GR_WIDE_WINDOW_ITEMS;

template <class Word>
constexpr int CELLS = sizeof(Word) == 4 ? GR_NARROW_WINDOW_CELLS : GR_WIDE_WINDOW_CELLS;

constexpr int MOVED_AT_ONCE = GR_WINDOW_CELLS_AT_ONCE;

struct Span {
    uint32_t first_line, number;
};

GR_INLINE Span span_of_block(const gr_window_args &plan) {
    const uint32_t row = divide(tile_index(), plan.band_strips);
    const uint32_t band = divide(row, plan.spans);
    const uint32_t strip = tile_index() + (band - row) * plan.band_strips.value;
    return {strip * (GR_BLOCK >> plan.line_bits), row - band * plan.spans.value};
}

// A thread moves every 2^line_bits-th cell of one line, from `first` on.
template <class Word>
struct Mover {
    uint32_t line;
    int32_t first;
    bool has_line;
    char *cells;
    uint32_t cell_step;

    GR_METHOD Mover(const gr_window_args &plan, Span span, Word *all_cells) {
        const uint32_t thread = not_hoisted(thread_index());
        const uint32_t lines = GR_BLOCK >> plan.line_bits;
        const uint32_t own = plan.along_rows ? thread >> plan.line_bits : thread & (lines - 1);
        first = (int32_t)(plan.along_rows ? thread & ((1U << plan.line_bits) - 1)
                                          : (thread << plan.line_bits) / GR_BLOCK);
        has_line = span.first_line + own < plan.lines.value;
        line = has_line ? span.first_line + own : 0;
        cells = reinterpret_cast<char *>(all_cells + (int32_t)own * plan.pitch + first);
        cell_step = not_hoisted(sizeof(Word) << plan.line_bits);
    }

    GR_METHOD Word &cell(uint32_t i) const {
        return *reinterpret_cast<Word *>(cells + i * cell_step);
    }
};

// The elements of the cells that a thread stages in one sweep.
struct Sources {
    int32_t first, count;
    uint64_t inside; // a bit for each that lies in its line
};

// Copies the elements to their cells from FIRST on, and returns whether any of those is not yet
// staged as it should be. It calls itself between its loads and its stores, so all loads are under
// way at once.
template <class Kind, class Stored, int FIRST, class Word>
GR_INLINE bool copy_from(const gr_window_args &plan, const Mover<Word> &mover, Sources sources,
                         const char *address, int64_t step) {
    const gr_recipe &recipe = plan.reduction.recipe;
    constexpr int COUNT = CELLS<Word> - FIRST < MOVED_AT_ONCE ? CELLS<Word> - FIRST : MOVED_AT_ONCE;
    Word x[COUNT];
    GR_UNROLL
    for (int i = 0; i < COUNT; i++, address += step)
        x[i] = sources.inside >> (FIRST + i) & 1 ? load_element<Stored>(address) : 0;
    bool is_odd = false;
    if constexpr (FIRST + COUNT < CELLS<Word>)
        if (FIRST + COUNT < sources.count)
            is_odd = copy_from<Kind, Stored, FIRST + COUNT>(plan, mover, sources, address, step);
    const Word sign = Kind::SUMS ? 0 : (Word)gr_staged_sign(&recipe, STAGED_TYPE<Word>);
    GR_UNROLL
    for (int i = 0; i < COUNT; i++) {
        const Word word = sizeof(Stored) == 2 && sizeof(Word) == 4 ? converted(recipe, x[i]) : x[i];
        is_odd |= (real_in(word) != real_in(word)) | may_be_out_of_range<Kind>(plan, word);
        mover.cell(FIRST + i) = Kind::cell_of(word ^ sign);
    }
    return is_odd;
}

template <class Kind, class Stored, class Word>
GR_INLINE bool copy_in(const gr_window_args &plan, const Mover<Word> &mover, Sources sources) {
    const int64_t stride = plan.reduction.slab.reduced.step[0][GR_VALUES];
    const char *first = origin_of(plan.reduction, GR_VALUES, mover.line) + sources.first * stride;
    return copy_from<Kind, Stored, 0>(plan, mover, sources, first,
                                      stride * (int32_t)(mover.cell_step / sizeof(Word)));
}

template <class Kind, class Word>
GR_NOINLINE bool copy_other_type_in(const gr_window_args &plan, Mover<Word> mover,
                                    Sources sources) {
    bool is_odd = true;
    with_word_of_size(plan.reduction.slab.operand[GR_VALUES].size, [&](auto stored) {
        if constexpr (sizeof(Word) == 4 ? sizeof stored == 2 : sizeof stored < 8)
            is_odd = copy_in<Kind, decltype(stored)>(plan, mover, sources) || sizeof(Word) == 8;
    });
    return is_odd;
}

// Stages the cells from what `copy_in` left there, and returns their oddities.
template <class Kind, class Word>
GR_NOINLINE uint32_t restage(const gr_window_args &plan, Mover<Word> mover, Sources sources) {
    const gr_args &args = plan.reduction;
    const Word sign = (Word)gr_staged_sign(&args.recipe, STAGED_TYPE<Word>);
    const bool converts = sizeof(Word) == 8 && args.recipe.x_type != GR_FLOAT64;
    constexpr int BATCH = 2 * MOVED_AT_ONCE;
    uint32_t oddities = 0;
    for (int first = 0; first < sources.count; first += BATCH) {
        const uint32_t kept =
            apply_masks<BATCH>(args, mover.line, (uint32_t)(sources.inside >> first), [&](int i) {
                return sources.first + ((first + i) << plan.line_bits);
            });
        GR_UNROLL
        for (int i = 0; i < BATCH; i++) {
            if (first + i >= sources.count)
                break;
            Word &cell = mover.cell(first + i);
            const Word bits = Kind::element_in(cell) ^ sign;
            const Word x =
                staged(plan, converts ? converted(args.recipe, bits) : bits, kept >> i & 1);
            oddities |= oddities_of<Kind>(plan, x);
            cell = Kind::cell_of(x);
        }
    }
    return oddities;
}

// Returns the oddities of the elements.
template <class Kind, class Word>
GR_INLINE uint32_t sweep(const gr_window_args &plan, const Mover<Word> &mover, int32_t first,
                         int32_t count) {
    const gr_args &args = plan.reduction;
    const Sources sources = {first, count,
                             mover.has_line ? steps_inside(plan, first, plan.line_bits, count) : 0};
    bool is_odd = args.slab.operand[GR_VALUES].size == sizeof(Word)
                      ? copy_in<Kind, Word>(plan, mover, sources)
                      : copy_other_type_in<Kind>(plan, mover, sources);
    is_odd |= args.slab.operands > GR_FIRST_LISTED ||
              (sizeof(Word) == 8 && args.recipe.x_type != GR_FLOAT64);
    if (!mover.has_line)
        return 0;
    if (is_odd)
        return restage<Kind>(plan, mover, sources);
    const Word missing = staged<Word>(plan, 0, false);
    uint32_t oddities = 0;
    for (uint64_t outside = (((uint64_t)1 << count) - 1) & ~sources.inside; outside != 0;) {
        const int last = 63 - gr_leading_zeros(outside);
        outside ^= (uint64_t)1 << last;
        mover.cell(last) = Kind::cell_of(missing);
        oddities = is_there(missing) ? 0 : LACKS_ELEMENTS;
    }
    return oddities;
}

// A second sweep, if there is one, starts past the part of the middle that is not staged.
template <class Kind, class Word>
GR_INLINE uint32_t stage(const gr_window_args &plan, Span span, Word *cells) {
    uint32_t oddities = 0;
    GR_NO_UNROLL
    for (int i = 0; i < 2 && plan.loads[i] > 0; i++) {
        const int32_t skipped = i == 0 ? 0 : plan.loads[0] << plan.line_bits;
        const Mover<Word> mover(plan, span, cells + skipped);
        const int32_t entering = plan.tiles.lead + (int32_t)span.number * plan.span + mover.first;
        const int32_t first = entering + skipped - (i == 0 ? plan.tiles.window : plan.halo);
        oddities |= sweep<Kind>(plan, mover, first, plan.loads[i]);
    }
    return oddities;
}

// Rounds each result to its type, and tells the exact pass of those that are unproved.
template <class Word>
GR_NOINLINE void store_with_care(const gr_window_args &plan, Mover<Word> mover, int32_t first,
                                 int32_t count, char *address) {
    const gr_type type = plan.reduction.recipe.result_type;
    const int size = plan.reduction.slab.operand[GR_OUT].size;
    const uint32_t strip = mover.line / (GR_BLOCK >> plan.exact.crew_bits);
    for (int i = 0; i < count; i++) {
        const Word x = mover.cell(i);
        if (!is_there(x)) {
            const uint32_t position = first + (i << plan.line_bits);
            gr_marked_range *range =
                &plan.exact.marked[strip * plan.exact.cuts + position / plan.exact.length];
            if (load_shared(&range->end) <= position)
                atomic_max(&range->end, position + 1);
            if (load_shared(&range->not_begin) < ~position)
                atomic_max(&range->not_begin, ~position);
        }
        store_element(address + (i << plan.line_bits) * plan.step, size,
                      is_there(x) ? gr_round_double_to(type, real_in(x)) : GR_UNPROVED);
    }
}

template <class Word>
GR_INLINE void store(const gr_window_args &plan, Span span, Word *cells, bool has_unproved) {
    const Mover<Word> mover(plan, span, cells + plan.halo);
    const int32_t start = (int32_t)span.number * plan.span;
    const int32_t end = mover.has_line ? least(start + plan.span, plan.tiles.results) : 0;
    const int32_t first = start + mover.first;
    const int32_t count = steps_before(end, first, plan.line_bits);
    const gr_type type = plan.reduction.recipe.result_type;
    const int64_t step = plan.step * (1 << plan.line_bits);
    char *address = origin_of(plan.reduction, GR_OUT, mover.line) + first * plan.step;
    const auto store_all = [&](auto stored_of) {
        for (int i = 0; i < count; i++, address += step)
            *reinterpret_cast<decltype(stored_of(0)) *>(address) = stored_of(mover.cell(i));
    };
    if (has_unproved || (sizeof(Word) == 8 && type != GR_FLOAT64))
        store_with_care(plan, mover, first, count, address);
    else if (sizeof(Word) == 8 || type == GR_FLOAT32)
        store_all([](Word x) { return x; });
    else if (type == GR_BFLOAT16)
        store_all([](Word x) { return bfloat16_of((uint32_t)x); });
    else
        store_all([](Word x) { return float16_of((uint32_t)x); });
}
