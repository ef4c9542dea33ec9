// The products and the moments share these functions. Both keep two enclosures, of elements that
// are read as doubles, and both may divide one by the other.
#pragma once

#include "numeric/algebra.h"
#include "reducers/real_sum.h"

// An element as the first pass takes it. A 64-bit integer that a double may not hold becomes NaN.
GR_INLINE double gr_double_of_element(gr_type type, uint64_t bits) {
    if (gr_is_real(type))
        return gr_real_value(type, bits);
    double value = type == GR_UINT64 ? (double)bits : (double)gr_integer_value(type, bits);
    return fabs(value) < 0x1p53 ? value : (double)NAN;
}

// Whether a NaN in a total is a true one, and not the mark of such an integer.
GR_INLINE bool gr_trusts_nan(const gr_recipe *recipe) {
    return !gr_is_long_integer(recipe->x_type) && !gr_is_long_integer(recipe->y_type);
}

GR_INLINE bool gr_has_false_nan(const gr_recipe *recipe, gr_enclosure first, gr_enclosure second) {
    return !gr_trusts_nan(recipe) && (first.head != first.head || second.head != second.head);
}

// Encloses a result that is known to be NaN or infinite.
GR_INLINE gr_enclosure gr_enclosure_of_special(double value) {
    return gr_enclosure_of(value, 0, 0);
}

// Keeps an overflow from being taken for a true infinity or NaN.
GR_INLINE gr_enclosure gr_enclosure_of_finite(gr_enclosure a) {
    return gr_is_finite(a.head) ? a : gr_enclosure_of(0, 0, (double)INFINITY);
}
