// Adds a value to each of many expansions (reducers/expansions.h).
#include "cpu/vector/vector.h"

GR_INLINE void expand(gr_expansion_step step, int levels, gr_expansion_kind kind,
                      const double *values) {
    GR_SIMD
    for (int i = 0; i < step.count; i++) {
        gr_expansion sum = gr_load_expansion(step.before + i, step.pitch, levels);
        sum.lost = step.lost[i];
        sum = gr_expansion_add(sum, levels, kind, values[i]);
        gr_store_expansion(step.after + i, step.pitch, levels, sum);
        step.lost[i] = sum.lost;
    }
}

GR_INLINE void expand_kind(gr_expansion_step step, gr_expansion_kind kind, const double *values) {
    switch (step.levels) {
    case 1: expand(step, 1, kind, values); break;
    case 2: expand(step, 2, kind, values); break;
    case 3: expand(step, 3, kind, values); break;
    default: expand(step, GR_MOST_LEVELS, kind, values); break;
    }
}

void GR_FOR_ISA(gr_expand_outputs)(const gr_expansion_step *step, gr_expansion_kind kind,
                                   const double *values) {
    switch (kind) {
    case GR_EXPAND_VALUES: expand_kind(*step, GR_EXPAND_VALUES, values); break;
    case GR_EXPAND_SQUARES: expand_kind(*step, GR_EXPAND_SQUARES, values); break;
    default: expand_kind(*step, GR_EXPAND_LONG_SQUARES, values); break;
    }
}
