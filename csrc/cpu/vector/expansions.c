// Adds a value to each of many expansions (reducers/expansions.h).
#include "cpu/vector/vector.h"

GR_INLINE void expand(double *head, int levels, gr_expansion_kind kind, const double *values,
                      double *lost, int count) {
    GR_SIMD
    for (int i = 0; i < count; i++) {
        const gr_expansion sum = gr_expansion_add(gr_load_expansion(head + i, GR_LANE_ROOM, levels),
                                                  levels, kind, values[i]);
        gr_store_expansion(head + i, GR_LANE_ROOM, levels, sum);
        lost[i] += sum.lost;
    }
}

GR_INLINE void expand_kind(double *head, int levels, gr_expansion_kind kind, const double *values,
                           double *lost, int count) {
    switch (levels) {
    case 1: expand(head, 1, kind, values, lost, count); break;
    case 2: expand(head, 2, kind, values, lost, count); break;
    case 3: expand(head, 3, kind, values, lost, count); break;
    default: expand(head, GR_MOST_LEVELS, kind, values, lost, count); break;
    }
}

void GR_FOR_ISA(gr_expand_outputs)(double *head, int levels, gr_expansion_kind kind,
                                   const double *values, double *lost, int count) {
    if (kind == GR_EXPAND_VALUES)
        expand_kind(head, levels, GR_EXPAND_VALUES, values, lost, count);
    else if (kind == GR_EXPAND_SQUARES)
        expand_kind(head, levels, GR_EXPAND_SQUARES, values, lost, count);
    else
        expand_kind(head, levels, GR_EXPAND_LONG_SQUARES, values, lost, count);
}
