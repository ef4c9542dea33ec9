// One output's first-pass total, of whichever accumulator, outside the vector loops.
#ifndef GR_CPU_TOTALS_H
#define GR_CPU_TOTALS_H

#include "cpu/loops.h"
#include "numeric/limbs.h"

typedef struct {
    union {
        gr_wide whole;
        gr_selection selection;
        gr_moments sums; // a lone sum is the first
    };
    int32_t count;
} gr_total;

static inline gr_total gr_lane_total(const gr_recipe *recipe, const gr_lanes *lanes, int lane) {
    gr_total total;
    total.count = lanes->count[lane];
    if (gr_encloses(recipe))
        total.sums.first = gr_get_enclosure(&lanes->first, lane);
    else // a selection has the same two words
        total.whole = gr_wide_of(lanes->low[lane], lanes->high[lane]);
    if (gr_has_two_sums(recipe)) {
        total.sums.second = gr_get_enclosure(&lanes->second, lane);
        total.sums.shift = lanes->shift[lane];
    }
    return total;
}

static inline void gr_set_lane(const gr_recipe *recipe, gr_lanes *lanes, int lane, gr_total total) {
    lanes->count[lane] = total.count;
    if (gr_encloses(recipe)) {
        gr_set_enclosure(&lanes->first, lane, total.sums.first);
    } else {
        lanes->low[lane] = total.whole.low;
        lanes->high[lane] = total.whole.high;
    }
    if (gr_has_two_sums(recipe)) {
        gr_set_enclosure(&lanes->second, lane, total.sums.second);
        lanes->shift[lane] = total.sums.shift;
    }
}

static inline void gr_clear_lanes(const gr_recipe *recipe, gr_lanes *lanes, int count) {
    gr_clear_enclosures(&lanes->first, count); // and the integers that share its memory
    memset(lanes->count, 0, (size_t)count * sizeof *lanes->count);
    if (gr_has_two_sums(recipe)) {
        gr_clear_enclosures(&lanes->second, count);
        memset(lanes->shift, 0, (size_t)count * sizeof *lanes->shift);
    }
}

static inline gr_total gr_merge_totals(const gr_recipe *recipe, gr_total a, gr_total b) {
    if (gr_has_two_sums(recipe))
        a.sums = gr_moments_merge(a.sums, a.count, b.sums, b.count);
    else if (gr_encloses(recipe))
        a.sums.first = gr_enclosure_merge(a.sums.first, b.sums.first);
    else if (gr_selects(recipe))
        a.selection = gr_selection_merge(recipe->accumulator, a.selection, b.selection);
    else
        a.whole = gr_wide_add(a.whole, b.whole);
    a.count += b.count;
    return a;
}

GR_INLINE gr_result gr_round_total(const gr_recipe *recipe, gr_finish finish,
                                   const gr_total *total) {
    gr_type type = recipe->result_type;
    if (gr_selects(recipe))
        return (gr_result){gr_round_selection(recipe, finish, total->selection), true};
    if (!gr_encloses(recipe))
        return (gr_result){gr_round_integer_total(finish, type, total->whole, total->count), true};
    if (recipe->force_exact)
        return (gr_result){0, false};
    return gr_has_two_sums(recipe)
               ? gr_round_moments(recipe, finish, total->sums, total->count)
               : gr_round_real_total(finish, type, total->sums.first, total->count);
}

// Returns false, and adds nothing, if the lane's total is not exact.
static inline bool gr_deposit_lane(const gr_recipe *recipe, const gr_lanes *lanes, int lane,
                                   int64_t *state) {
    const gr_total total = gr_lane_total(recipe, lanes, lane);
    if (gr_selects(recipe)) {
        gr_state_select(recipe, state, total.selection);
        return true;
    }
    const gr_sum_layout first = gr_first_sum(recipe);
    const gr_sum_layout second = gr_second_sum(recipe);
    gr_deposit parts[1 + GR_LEVELS];
    int count = 1;
    parts[0] = gr_encloses(recipe) ? gr_deposit_of_enclosure(total.sums.first, first)
                                   : gr_deposit_of_wide(total.whole, first);
    bool exact = !(gr_encloses(recipe) && recipe->force_exact);
    if (recipe->accumulator == GR_PRODUCTS) {
        gr_moments sums = total.sums;
        exact &= gr_unshift_moments(recipe, &sums, total.count);
        parts[count++] = gr_deposit_of_enclosure(sums.second, second);
    } else if (recipe->accumulator == GR_MOMENTS) {
        // A NaN or an infinity is in the first level, and makes the others meaningless.
        const bool special = !gr_is_finite(lanes->levels[0].head[lane]);
        exact &= !special || gr_trusts_nan(recipe);
        for (int level = 0; level < (special ? 1 : GR_LEVELS); level++) {
            const gr_enclosure sum = gr_get_enclosure(&lanes->levels[level], lane);
            parts[count++] = gr_deposit_of_enclosure(sum, second);
        }
    }
    for (int i = 0; i < count; i++)
        exact &= parts[i].exact;
    for (int i = 0; exact && i < count; i++) {
        gr_state_add(state, parts[i].term[0]);
        gr_state_add(state, parts[i].term[1]);
    }
    state[GR_COUNT_WORD] += exact ? total.count : 0;
    return exact;
}

#endif
