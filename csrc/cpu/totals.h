// One output's first-pass total, of whichever accumulator, outside the vector loops.
#ifndef GR_CPU_TOTALS_H
#define GR_CPU_TOTALS_H

#include "acc/state.h"
#include "cpu/loops.h"

typedef struct {
    union {
        gr_estimate real;
        gr_wide whole;
    };
    int32_t count;
} gr_total;

static inline gr_total gr_lane_total(const gr_recipe *recipe, const gr_lanes *lanes, int lane) {
    gr_total total = {.count = lanes->count[lane]};
    if (recipe->accumulator == GR_REAL_SUM)
        total.real = gr_estimate_of(lanes->head[lane], lanes->tail[lane], lanes->slack[lane]);
    else
        total.whole = gr_wide_of(lanes->low[lane], lanes->high[lane]);
    return total;
}

static inline void gr_set_lane(const gr_recipe *recipe, gr_lanes *lanes, int lane, gr_total total) {
    lanes->count[lane] = total.count;
    if (recipe->accumulator == GR_REAL_SUM) {
        lanes->head[lane] = total.real.head;
        lanes->tail[lane] = total.real.tail;
        lanes->slack[lane] = total.real.slack;
    } else {
        lanes->low[lane] = total.whole.low;
        lanes->high[lane] = total.whole.high;
    }
}

static inline void gr_clear_lanes(gr_lanes *lanes, int count) {
    // The integer fields share their memory with the first two.
    memset(lanes->head, 0, (size_t)count * sizeof *lanes->head);
    memset(lanes->tail, 0, (size_t)count * sizeof *lanes->tail);
    memset(lanes->slack, 0, (size_t)count * sizeof *lanes->slack);
    memset(lanes->count, 0, (size_t)count * sizeof *lanes->count);
}

static inline gr_total gr_merge_totals(const gr_recipe *recipe, gr_total a, gr_total b) {
    a.count += b.count;
    if (recipe->accumulator == GR_REAL_SUM)
        a.real = gr_estimate_merge(a.real, b.real);
    else
        a.whole = gr_wide_add(a.whole, b.whole);
    return a;
}

static inline gr_result gr_round_total(const gr_recipe *recipe, gr_total total) {
    gr_type type = recipe->result_type;
    if (recipe->accumulator != GR_REAL_SUM)
        return (gr_result){gr_round_whole_total(recipe->finish, type, total.whole, total.count),
                           true};
    if (recipe->force_exact)
        return (gr_result){0, false};
    return gr_round_real_total(recipe->finish, type, total.real, total.count);
}

// Returns false, and adds nothing, if the total is not exact.
static inline bool gr_deposit_total(const gr_recipe *recipe, gr_total total, int64_t *state) {
    bool real = recipe->accumulator == GR_REAL_SUM;
    gr_deposit deposit =
        real ? gr_deposit_of_estimate(recipe, total.real) : gr_deposit_of_wide(total.whole);
    if (!deposit.exact || (real && recipe->force_exact))
        return false;
    state[GR_COUNT_WORD] += total.count;
    gr_state_add(state, deposit.term[0]);
    gr_state_add(state, deposit.term[1]);
    return true;
}

#endif
