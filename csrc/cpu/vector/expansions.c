// Adds a value to each of many expansions. What one level rounds off goes to the next, and what the
// last one rounds off is lost.
#include "cpu/vector/vector.h"

// Returns the magnitude of what is lost.
GR_INLINE double add_from(double *level, int first, int levels, double value) {
    GR_PRAGMA(GCC unroll 4)
    for (int k = first; k < levels; k++) {
        const gr_pair sum = gr_two_sum(level[k], value);
        level[k] = sum.high;
        value = sum.low;
    }
    return fabs(value);
}

// 2^63 terms in range cannot overflow, and a square in range has an exact error.
GR_INLINE bool is_out_of_range(gr_expansion_kind kind, double x) {
    const double size = fabs(x);
    return kind == GR_EXPAND_ELEMENTS ? (size > 0x1p890) & gr_is_finite(x)
           : kind == GR_EXPAND_SQUARES
               ? ((size > 0x1p440) & gr_is_finite(x)) | ((size < 0x1p-480) & (x != 0))
               : false;
}

GR_INLINE void expand(const gr_expansion_step *given, gr_expansion_kind kind, int levels,
                      const double *values) {
    const gr_expansion_step step = *given;
    GR_SIMD
    for (int i = 0; i < step.count; i++) {
        double level[GR_SQUARE_LEVELS];
        GR_PRAGMA(GCC unroll 4)
        for (int k = 0; k < levels; k++)
            level[k] = step.before[k * step.pitch + i];
        const double x = values[i];
        double lost = add_from(level, 0, levels, kind == GR_EXPAND_SQUARES ? x * x : x);
        if (kind == GR_EXPAND_SQUARES)
            lost += add_from(level, 1, levels, fma(x, x, -(x * x)));
        // A first level that is NaN or infinite is the whole answer.
        lost = gr_is_finite(level[0]) ? lost : 0;
        step.lost[i] += is_out_of_range(kind, x) ? 1 : lost;
        GR_PRAGMA(GCC unroll 4)
        for (int k = 0; k < levels; k++)
            step.after[k * step.pitch + i] = gr_is_finite(level[0]) || k == 0 ? level[k] : 0;
    }
}

void GR_FOR_ISA(gr_expand_outputs)(const gr_expansion_step *step, gr_expansion_kind kind,
                                   const double *values) {
    switch (kind) {
    case GR_EXPAND_ELEMENTS: expand(step, GR_EXPAND_ELEMENTS, GR_SUM_LEVELS, values); break;
    case GR_EXPAND_SQUARES: expand(step, GR_EXPAND_SQUARES, GR_SQUARE_LEVELS, values); break;
    case GR_MERGE_SUM_LEVEL: expand(step, GR_MERGE_SUM_LEVEL, GR_SUM_LEVELS, values); break;
    default: expand(step, GR_MERGE_SQUARE_LEVEL, GR_SQUARE_LEVELS, values); break;
    }
}
