// Takes expansions a block of outputs at a time, so that their levels stay in the first cache.
#include "cpu/exact/expansions.h"

#include "base/integers.h"
#include "cpu/workspace.h"
#include "numeric/float_mode.h"

enum { BLOCK = 256 };

static gr_expansion_step step_of(gr_expansions before, gr_expansions after, int64_t first,
                                 int level, double *lost) {
    const int64_t start = level * before.outputs + first;
    return (gr_expansion_step){before.level + start, after.level + start, before.outputs,
                               (int)gr_min(BLOCK, before.outputs - first), lost};
}

static void take(const gr_loops *loops, gr_expansion_step *step, gr_expansion_kind kind,
                 const double *values) {
    loops->expand(step, kind, values);
    step->before = step->after;
}

static int64_t mark_outgrown(const double *lost, int count, bool *outgrown) {
    static const double nothing[BLOCK];
    if (memcmp(lost, nothing, (size_t)count * sizeof *lost) == 0) {
        memset(outgrown, false, (size_t)count);
        return 0;
    }
    int64_t marked = 0;
    for (int i = 0; i < count; i++)
        marked += outgrown[i] = lost[i] != 0;
    return marked;
}

int64_t gr_add_to_expansions(const gr_loops *loops, gr_expansions before, gr_element_rows more,
                             gr_expansions after, bool *outgrown) {
    gr_float_mode callers;
    gr_enter_float_mode(&callers);
    int64_t marked = 0;
    for (int64_t first = 0; first < before.outputs; first += BLOCK) {
        double lost[BLOCK] = {0};
        double converted[BLOCK];
        gr_expansion_step sums = step_of(before, after, first, 0, lost);
        gr_expansion_step squares =
            step_of(before, after, first, before.has_squares ? GR_SUM_LEVELS : 0, lost);
        for (int64_t row = 0; row < more.count; row++) {
            const char *elements = more.first + row * more.pitch + first * gr_type_size(more.type);
            if (more.type != GR_FLOAT64)
                loops->convert(converted, GR_FLOAT64, elements, more.type, sums.count);
            const double *values = more.type == GR_FLOAT64 ? (const double *)elements : converted;
            take(loops, &sums, GR_EXPAND_ELEMENTS, values);
            if (before.has_squares)
                take(loops, &squares, GR_EXPAND_SQUARES, values);
        }
        // An integer that no double holds was converted to NaN.
        for (int i = 0; gr_is_long_integer(more.type) && i < sums.count; i++)
            lost[i] += sums.after[i] != sums.after[i];
        marked += mark_outgrown(lost, sums.count, outgrown + first);
    }
    gr_restore_float_mode(&callers);
    return marked;
}

int64_t gr_merge_expansions(const gr_loops *loops, gr_expansions before, gr_expansions more,
                            gr_expansions after, bool *outgrown) {
    gr_float_mode callers;
    gr_enter_float_mode(&callers);
    int64_t marked = 0;
    for (int64_t first = 0; first < before.outputs; first += BLOCK) {
        double lost[BLOCK] = {0};
        const double *values = more.level + first;
        gr_expansion_step step = step_of(before, after, first, 0, lost);
        for (int k = 0; k < GR_SUM_LEVELS; k++)
            take(loops, &step, GR_MERGE_SUM_LEVEL, values + k * more.outputs);
        if (before.has_squares) {
            step = step_of(before, after, first, GR_SUM_LEVELS, lost);
            for (int k = GR_SUM_LEVELS; k < GR_SUM_LEVELS + GR_SQUARE_LEVELS; k++)
                take(loops, &step, GR_MERGE_SQUARE_LEVEL, values + k * more.outputs);
        }
        marked += mark_outgrown(lost, step.count, outgrown + first);
    }
    gr_restore_float_mode(&callers);
    return marked;
}

static void widen(const gr_recipe *recipe, gr_expansions all, int64_t output, int64_t count,
                  int64_t *state) {
    const int levels = GR_SUM_LEVELS + (recipe->traits.squares ? GR_SQUARE_LEVELS : 0);
    for (int k = 0; k < levels; k++)
        gr_add_term(state, gr_term_of_double(all.level[k * all.outputs + output],
                                             recipe->sum[k >= GR_SUM_LEVELS]));
    state[GR_COUNT_WORD] = count;
}

void gr_widen_expansions(const gr_recipe *recipe, gr_expansions all, gr_counts counts,
                         int64_t *states) {
    for (int64_t output = 0; output < all.outputs; output++)
        widen(recipe, all, output, counts.counts[output * counts.step],
              states + output * recipe->state_words);
}

static void enclose(gr_enclosures *sums, const double *level, int64_t pitch, int levels,
                    int count) {
    gr_clear_enclosures(sums, count);
    for (int k = 0; k < levels; k++)
        for (int i = 0; i < count; i++)
            gr_set_enclosure(sums, i,
                             gr_enclosure_add(gr_get_enclosure(sums, i), level[k * pitch + i]));
}

// Rounds some outputs from their enclosures into the workspace, and marks those that it proves.
static void round_enclosures(const gr_loops *loops, const gr_recipe *recipe, gr_expansions all,
                             int64_t first, int count, gr_workspace *space) {
    gr_lanes *lanes = &space->lanes;
    const bool is_spread = recipe->finalizer[0] != GR_TOTAL && recipe->finalizer[0] != GR_MEAN;
    enclose(&lanes->first, all.level + first, all.outputs, GR_SUM_LEVELS, count);
    if (is_spread) {
        enclose(&lanes->second, all.level + GR_SUM_LEVELS * all.outputs + first, all.outputs,
                GR_SQUARE_LEVELS, count);
        memset(lanes->shift, 0, (size_t)count * sizeof *lanes->shift);
    }
    const gr_rounding wanted = {recipe,         recipe->finalizer[0], count, space->results[0],
                                space->settled, &space->loops};
    // The loop of the moments rounds sums and means too.
    if (loops->of[GR_MOMENTS]->round_lanes(&wanted, lanes) == count) {
        memset(space->settled, true, (size_t)count);
        return;
    }
    const int size = gr_type_size(recipe->result_type);
    for (int i = 0; i < count; i++) {
        if (space->settled[i])
            continue;
        const gr_moments_total total = {gr_get_enclosure(&lanes->first, i),
                                        gr_get_enclosure(&lanes->second, i), 0};
        const gr_result result =
            is_spread ? gr_round_moments_in_full(recipe, wanted.finalizer, total, lanes->count[i])
                      : gr_real_sum_round(recipe, wanted.finalizer, total.sum, lanes->count[i]);
        gr_store_bits((char *)wanted.results + (ptrdiff_t)i * size, size, result.bits);
        space->settled[i] = result.proved;
    }
}

bool gr_round_expansions(const gr_loops *loops, const gr_recipe *recipe, gr_expansions all,
                         gr_counts counts, char *results) {
    gr_workspace *space = NULL;
    if (!gr_take_workspaces(&space, 1))
        return false;
    gr_float_mode callers;
    gr_enter_float_mode(&callers);
    const int size = gr_type_size(recipe->result_type);
    for (int64_t first = 0; first < all.outputs; first += BLOCK) {
        const int count = (int)gr_min(BLOCK, all.outputs - first);
        bool encloses = gr_is_real(recipe->result_type) && !recipe->force_exact;
        for (int i = 0; i < count; i++) {
            space->lanes.count[i] = (int32_t)counts.counts[(first + i) * counts.step];
            encloses &= counts.counts[(first + i) * counts.step] <= INT32_MAX;
        }
        if (encloses) {
            round_enclosures(loops, recipe, all, first, count, space);
            memcpy(results + first * size, space->results[0], (size_t)count * size);
        }
        for (int64_t output = first; output < first + count; output++) {
            if (encloses && space->settled[output - first])
                continue;
            memset(space->states, 0, (size_t)recipe->state_words * sizeof *space->states);
            widen(recipe, all, output, counts.counts[output * counts.step], space->states);
            gr_store_bits(results + output * size, size,
                          gr_round_state(recipe, recipe->finalizer[0], space->states));
        }
    }
    gr_restore_float_mode(&callers);
    gr_return_workspaces(&space, 1);
    return true;
}
