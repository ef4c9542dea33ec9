// Adds a value to each of many expansions. What one level rounds off goes to the next, and what the
// last one rounds off is lost.
#include "cpu/vector/vector.h"

// Returns what the level rounds off.
GR_INLINE double add_to(double *level, double value) {
    const gr_pair64 sum = gr_two_sum64(*level, value);
    *level = sum.high;
    return sum.low;
}

// 2^63 terms in range cannot overflow, and a square in range has an exact error.
GR_INLINE bool is_out_of_range(gr_expansion_kind kind, double x) {
    const double size = fabs(x);
    return kind == GR_EXPAND_ELEMENTS ? (size > 0x1p890) & gr_is_finite(x)
           : kind == GR_EXPAND_SQUARES
               ? ((size > 0x1p440) & gr_is_finite(x)) | ((size < 0x1p-480) & (x != 0))
               : false;
}

// A mask vectorises where a choice does not.
GR_INLINE double zero_unless(bool keep, double x) {
    return gr_double_of_bits(gr_bits_of_double(x) & -(uint64_t)keep);
}

_Static_assert(GR_SUM_LEVELS == 3 && GR_SQUARE_LEVELS == 4, "an array of them would not vectorise");

GR_INLINE void expand_one(const gr_expansion_step *step, gr_expansion_kind kind, int levels, int i,
                          double x) {
    const ptrdiff_t pitch = step->pitch;
    double a = step->before[i];
    double b = step->before[pitch + i];
    double c = step->before[2 * pitch + i];
    double d = levels == 4 ? step->before[3 * pitch + i] : 0;
    const double rest = add_to(&c, add_to(&b, add_to(&a, kind == GR_EXPAND_SQUARES ? x * x : x)));
    double lost = fabs(levels == 4 ? add_to(&d, rest) : rest);
    if (kind == GR_EXPAND_SQUARES)
        lost += fabs(add_to(&d, add_to(&c, add_to(&b, fma(x, x, -(x * x))))));
    // A first level that is NaN or infinite is the whole answer.
    const bool is_finite = gr_is_finite(a);
    step->lost[i] += zero_unless(is_finite, lost) + zero_unless(is_out_of_range(kind, x), 1);
    step->after[i] = a;
    step->after[pitch + i] = zero_unless(is_finite, b);
    step->after[2 * pitch + i] = zero_unless(is_finite, c);
    if (levels == 4)
        step->after[3 * pitch + i] = zero_unless(is_finite, d);
}

GR_INLINE void expand(const gr_expansion_step *given, gr_expansion_kind kind, int levels,
                      const double *values) {
    const gr_expansion_step step = *given;
    GR_SIMD
    for (int i = 0; i < step.count; i++)
        expand_one(&step, kind, levels, i, values[i]);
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
