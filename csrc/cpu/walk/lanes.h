// Moves one output's total in and out of the lanes, and from there into an exact state.
#pragma once

#include "cpu/loops.h"
#include "reducers/state.h"

GR_INLINE gr_total gr_lane_total(const gr_recipe *recipe, const gr_lanes *lanes, int lane) {
    gr_total total = {.count = lanes->count[lane]};
    for (int i = 0; i < recipe->traits.total_words; i++)
        total.word[i] = lanes->word[i][lane];
    return total;
}

GR_INLINE void gr_set_lane(const gr_recipe *recipe, gr_lanes *lanes, int lane,
                           const gr_total *total) {
    lanes->count[lane] = total->count;
    for (int i = 0; i < recipe->traits.total_words; i++)
        lanes->word[i][lane] = total->word[i];
}

static inline void gr_clear_lanes(const gr_recipe *recipe, gr_lanes *lanes, int count) {
    memset(lanes->count, 0, (size_t)count * sizeof *lanes->count);
    for (int i = 0; i < recipe->traits.total_words; i++)
        memset(lanes->word[i], 0, (size_t)count * sizeof *lanes->word[i]);
    // Every loop over enclosures reads the shifts, even if its total has none.
    if (recipe->traits.encloses)
        memset(lanes->shift, 0, (size_t)count * sizeof *lanes->shift);
}

// These two return false, and add nothing, unless the lane's total is exact.
static inline bool gr_deposit_lane(const gr_recipe *recipe, const gr_lanes *lanes, int lane,
                                   int64_t *state) {
    const gr_total total = gr_lane_total(recipe, lanes, lane);
    if (recipe->traits.sums == 0) {
        gr_merge_state(recipe, state, (const int64_t *)total.word);
        return true;
    }
    const gr_deposit deposit = gr_deposit_total(recipe, &total);
    for (int i = 0; deposit.exact && i < recipe->traits.sums; i++)
        gr_add_terms(state, deposit.sum[i]);
    state[GR_COUNT_WORD] += deposit.exact ? total.count : 0;
    return deposit.exact;
}

static inline bool gr_deposit_levels(const gr_recipe *recipe, const gr_lanes *lanes, int lane,
                                     int64_t *state) {
    // A NaN or an infinity is in the first level, and makes the others meaningless.
    const bool special = !gr_is_finite(lanes->levels[0].head[lane]);
    const int levels = special ? 1 : GR_LEVELS;
    const gr_enclosure sum = gr_get_enclosure(&lanes->first, lane);
    bool exact = gr_enclosure_is_exact(sum) && (!special || gr_trusts_nan(recipe));
    for (int level = 0; level < levels; level++)
        exact &= gr_enclosure_is_exact(gr_get_enclosure(&lanes->levels[level], lane));
    if (!exact)
        return false;
    state[GR_COUNT_WORD] += lanes->count[lane];
    gr_add_terms(state, gr_terms_of_enclosure(sum, recipe->sum[0]));
    for (int level = 0; level < levels; level++)
        gr_add_terms(state, gr_terms_of_enclosure(gr_get_enclosure(&lanes->levels[level], lane),
                                                  recipe->sum[1]));
    return true;
}
