// From the first pass's total to a result.
#ifndef GR_ACC_REAL_SUM_H
#define GR_ACC_REAL_SUM_H

#include "acc/recipe.h"
#include "numeric/wide.h"

// The float32 result of a sum that fits one double, which is nearly every short one. Rounding a
// mean twice is harmless here: below 2^28 elements, a float32 midpoint times the count is a double,
// so a quotient that is not that midpoint is too far from it to be rounded onto it.
GR_INLINE gr_result gr_quick_float32(gr_finish finish, gr_enclosure sum, int32_t count) {
    double head = sum.head + 0.0;
    float value = (float)(finish == GR_MEAN ? head / count : head);
    gr_result result = {gr_bits_of_float(value), false};
    result.proved = (fabs(sum.tail) + sum.error_bound == 0) & (value == value) & (count < 1 << 28);
    return result;
}

GR_INLINE gr_result gr_quick_float64(gr_finish finish, gr_enclosure sum, int32_t count) {
    return gr_enclosure_round_to_double(finish == GR_MEAN ? gr_enclosure_divide(sum, count) : sum);
}

GR_NOINLINE gr_result gr_round_real_total(gr_finish finish, gr_type type, gr_enclosure sum,
                                          int32_t count) {
    if (finish == GR_MEAN && count == 0)
        sum.head = (double)NAN;
    if (!gr_is_finite(sum.head)) {
        gr_result special = {gr_round_double_to(type, sum.head), true};
        return special;
    }
    return gr_enclosure_round(finish == GR_MEAN ? gr_enclosure_divide(sum, count) : sum, type);
}

// Never in doubt. A slab's sum is below 2^95, so its mean is either a rounding boundary, which the
// enclosure then holds exactly, or 2^-95 of itself away from one, far more than the enclosure's
// error bound. An integer result is the low bits, which the store cuts to the type's width.
GR_INLINE uint64_t gr_round_integer_total(gr_finish finish, gr_type type, gr_wide sum,
                                          int32_t count) {
    if (finish == GR_ANY || finish == GR_NONE)
        sum = gr_wide_of((sum.low != 0) == (finish == GR_ANY), 0);
    if (gr_is_real(type))
        return gr_round_real_total(finish, type, gr_enclosure_of_wide(sum), count).bits;
    return type == GR_BOOL ? (sum.low | (uint64_t)sum.high) != 0 : sum.low;
}

#endif
