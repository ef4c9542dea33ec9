// The exact pass of rolling windows. A crew takes a range of one line, and each of its threads
// slides a state over a run of that. It starts from the window before the range, which the crew
// sums together, and from what the runs before its own have changed.
#include "device/lines/team.cuh"
#include "device/windows/crew.cuh"
#include "window_args.h"

namespace {

struct Limb {
    static constexpr int WORDS = 2;
    int64_t value;
};

struct Slider {
    const gr_window_args &plan;
    uint32_t line;
    const char *origin;
    int64_t *state;
    ptrdiff_t stride;

    GR_METHOD void take(int32_t position, int64_t sign) const {
        const gr_args &args = plan.reduction;
        const bool is_inside = (uint32_t)position < (uint32_t)plan.tiles.elements;
        if (!apply_masks<1>(args, line, is_inside, [&](int) { return position; }))
            return;
        uint64_t bits = 0;
        with_word_of_size(args.slab.operand[GR_VALUES].size, [&](auto stored) {
            bits = load_element<decltype(stored)>(origin +
                                                  position * args.slab.reduced.step[0][GR_VALUES]);
        });
        gr_slide_element(&args.recipe, state, stride, bits, sign);
    }

    GR_METHOD void move_to(int32_t result) const {
        take(result + plan.tiles.lead, 1);
        take(result + plan.tiles.lead - plan.tiles.window, -1);
    }

    // Adds the states of the lanes before this one to it. With `gathers`, the first lane gets all
    // the others' instead, which are left empty.
    GR_METHOD void share(const Crew &crew, bool gathers) const {
        const auto added = [](Limb a, Limb b) { return Limb{a.value + b.value}; };
        for (int word = 0; word < plan.reduction.recipe.state_words; word++) {
            const int64_t own = state[word * stride];
            if (!any_in_block(own != 0))
                continue;
            const Limb sum =
                crew.with_others(Limb{own}, {gathers ? own : 0}, {gathers ? 0 : own}, added);
            state[word * stride] = gathers && crew.lane > 0 ? 0 : sum.value;
        }
    }
};

GR_INLINE void round_unit(const gr_window_args &plan, uint32_t unit) {
    const gr_args &args = plan.reduction;
    const gr_window_tiles &tiles = plan.tiles;
    const Crew crew(plan.exact.crew_bits);
    const uint32_t own_line = (unit / plan.exact.cuts * GR_BLOCK + thread_index()) / crew.size;
    const uint32_t line = least(own_line, plan.lines.value - 1);
    const Slider slider = {plan, line, origin_of(args, GR_VALUES, line),
                           plan.exact.states + output_of_thread(),
                           (ptrdiff_t)tile_count() * GR_BLOCK};
    for (int word = 0; word < args.recipe.state_words; word++)
        slider.state[word * slider.stride] = 0;
    const int32_t first = (int32_t)(unit % plan.exact.cuts * plan.exact.length);
    const int32_t after = first + tiles.lead;
    for (int32_t at = greatest(after - tiles.window, 0) + (int32_t)crew.lane; at < after;
         at += (int32_t)crew.size)
        slider.take(at, 1);
    slider.share(crew, true);

    const int32_t each = (int32_t)(plan.exact.length / crew.size);
    const int32_t begin = first + (int32_t)crew.lane * each;
    const int32_t end = own_line == line ? least(begin + each, tiles.results) : 0;
    for (int32_t at = greatest(begin - each, first); at < least(begin, end); at++)
        slider.move_to(at);
    slider.share(crew, false);

    const int size = args.slab.operand[GR_OUT].size;
    int64_t rounded = 0;
    char *result = origin_of(args, GR_OUT, line) + begin * plan.step;
    for (int32_t at = begin; at < end; at++, result += plan.step) {
        slider.move_to(at);
        uint64_t bits = 0;
        with_word_of_size(
            size, [&](auto stored) { bits = *reinterpret_cast<const decltype(stored) *>(result); });
        if (!gr_is_unproved(bits, size))
            continue;
        store_element(result, size,
                      gr_round_window_state(&args.recipe, &tiles, slider.state, slider.stride));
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
        has_work |= args.exact.is_needed[unit] != 0;
    if (!any_in_block(has_work))
        return;
    for (uint32_t unit = tile_index(); unit < args.exact.units; unit += tile_count())
        if (args.exact.is_needed[unit])
            round_unit(args, unit);
}
