// The exact pass of rolling windows. A crew takes the marked range of one line, and each of its
// threads slides a state over a run of that. It starts from the window before the range, which the
// crew sums together, and from what the runs before its own have changed.
#include "device/windows/crew.cuh"
#include "device/windows/elements.cuh"

namespace {

constexpr int BATCH = 4;

struct Limb {
    static constexpr int WORDS = 2;
    int64_t value;
};

struct Line {
    uint32_t number;
    int64_t *state; // the thread's own
    ptrdiff_t stride;
};

// Adds `count` elements, `step` apart, to the thread's state, or takes them out.
GR_NOINLINE void slide(const gr_window_args &plan, Line line, int32_t first, int32_t step,
                       int32_t count, int64_t sign) {
    const gr_args &args = plan.reduction;
    const char *origin = origin_of(args, GR_VALUES, line.number);
    gr_pending_terms pending = {};
    for (; count > 0; count -= BATCH, first += BATCH * step) {
        uint32_t kept = 0;
        GR_UNROLL
        for (int i = 0; i < BATCH; i++)
            kept |= i < count && (uint32_t)(first + i * step) < (uint32_t)plan.tiles.elements
                        ? 1U << i
                        : 0;
        kept = apply_masks<BATCH>(args, line.number, kept, [&](int i) { return first + i * step; });
        uint64_t bits[BATCH];
        with_word_of_size(args.slab.operand[GR_VALUES].size, [&](auto stored) {
            GR_UNROLL
            for (int i = 0; i < BATCH; i++)
                bits[i] =
                    kept >> i & 1
                        ? load_element<decltype(stored)>(
                              origin + (first + i * step) * args.slab.reduced.step[0][GR_VALUES])
                        : 0;
        });
        GR_NO_UNROLL
        for (int i = 0; i < BATCH; i++)
            if (kept >> i & 1)
                gr_hold_element(&args.recipe, &pending, line.state, line.stride, bits[i], sign);
    }
    gr_settle_terms(&pending, line.state, line.stride);
}

// Slides the state from the window before that of result `begin` to the window before that of
// `end`.
GR_INLINE void slide_over(const gr_window_args &plan, Line line, int32_t begin, int32_t end) {
    slide(plan, line, begin + plan.tiles.lead, 1, end - begin, 1);
    slide(plan, line, begin + plan.tiles.lead - plan.tiles.window, 1, end - begin, -1);
}

// Adds the states of the lanes before this one to it. With `gathers`, the first lane gets all the
// others' instead, which are left empty.
GR_NOINLINE void share(const gr_window_args &plan, Line line, bool gathers) {
    const Crew crew(plan.exact.crew_bits);
    const auto added = [](Limb a, Limb b) { return Limb{a.value + b.value}; };
    const int words = plan.reduction.recipe.state_words;
    for (int word = 0; word < words; word++) {
        // Most words are zeros, and several of them load in the time of one.
        constexpr int AHEAD = 8;
        int64_t ahead = 0;
        GR_UNROLL
        for (int i = 0; i < AHEAD; i++)
            ahead |= line.state[least(word + i, words - 1) * line.stride];
        if (!any_in_block(ahead != 0)) {
            word += AHEAD - 1;
            continue;
        }
        const int64_t own = line.state[word * line.stride];
        if (!any_in_block(own != 0))
            continue;
        const Limb sum =
            crew.with_others(Limb{own}, {gathers ? own : 0}, {gathers ? 0 : own}, added);
        line.state[word * line.stride] = gathers && crew.lane > 0 ? 0 : sum.value;
    }
}

GR_INLINE void round_unit(const gr_window_args &plan, uint32_t unit) {
    const gr_args &args = plan.reduction;
    const gr_window_tiles &tiles = plan.tiles;
    const Crew crew(plan.exact.crew_bits);
    const uint32_t own_line = (unit / plan.exact.cuts * GR_BLOCK + thread_index()) / crew.size;
    const Line line = {least(own_line, plan.lines.value - 1),
                       plan.exact.states + output_of_thread(), (ptrdiff_t)tile_count() * GR_BLOCK};
    for (int word = 0; word < args.recipe.state_words; word++)
        line.state[word * line.stride] = 0;
    const int32_t first = (int32_t)~plan.exact.marked[unit].not_begin;
    const int32_t last = (int32_t)plan.exact.marked[unit].end;
    const int32_t oldest = greatest(first + tiles.lead - tiles.window, 0) + (int32_t)crew.lane;
    slide(plan, line, oldest, (int32_t)crew.size,
          steps_before(first + tiles.lead, oldest, plan.exact.crew_bits), 1);
    share(plan, line, true);

    const int32_t each = steps_before(last, first, plan.exact.crew_bits);
    const int32_t begin = first + (int32_t)crew.lane * each;
    const int32_t end = own_line == line.number ? least(begin + each, last) : 0;
    if (last - first > 1) {
        slide_over(plan, line, greatest(begin - each, first), least(begin, end));
        share(plan, line, false);
    }

    const int size = args.slab.operand[GR_OUT].size;
    int64_t rounded = 0;
    char *result = origin_of(args, GR_OUT, line.number) + begin * plan.step;
    for (int32_t at = begin, held = begin; at < end; at++, result += plan.step) {
        uint64_t bits = 0;
        with_word_of_size(
            size, [&](auto stored) { bits = *reinterpret_cast<const decltype(stored) *>(result); });
        if (!gr_is_unproved(bits, size))
            continue;
        slide_over(plan, line, held, at + 1);
        held = at + 1;
        store_element(result, size,
                      gr_round_window_state(&args.recipe, &tiles, line.state, line.stride));
        rounded++;
    }
    if (args.exact.counter && rounded > 0)
        atomic_add((int64_t *)args.exact.counter, rounded);
}

} // namespace

GR_KERNEL_OF(gr_window_args, gr_exact_windows, 2) {
    wait_for_earlier_kernel();
    bool has_work = false;
    for (uint32_t unit = tile_index() + thread_index() * tile_count(); unit < args.exact.units;
         unit += GR_BLOCK * tile_count())
        has_work |= args.exact.marked[unit].end != 0;
    if (!any_in_block(has_work))
        return;
    for (uint32_t unit = tile_index(); unit < args.exact.units; unit += tile_count())
        if (args.exact.marked[unit].end != 0)
            round_unit(args, unit);
}
