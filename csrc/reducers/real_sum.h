// This reducer sums floats. Its total is an enclosure, which nearly always proves the result.
#pragma once

#include "numeric/near.h"
#include "reducers/recipe.h"

typedef gr_enclosure gr_real_sum_total;

GR_INLINE gr_real_sum_total gr_real_sum_merge(gr_real_sum_total a, GR_UNUSED int32_t a_count,
                                              gr_real_sum_total b, GR_UNUSED int32_t b_count) {
    return gr_enclosure_merge(a, b);
}

// Adds bin · unit, in two halves that a double holds exactly. The unit is a power of two.
GR_INLINE gr_enclosure gr_enclosure_add_bin(gr_enclosure sum, int64_t bin, double unit) {
    sum = gr_enclosure_add(sum, (double)(int32_t)(bin >> 32) * 0x1p32 * unit);
    return gr_enclosure_add(sum, (double)(uint32_t)bin * unit);
}

// The float32 result of a sum that fits one double, which is nearly every short one. Rounding a
// mean twice is harmless here: below 2^28 elements, a float32 midpoint times the count is a double,
// so a quotient that is not that midpoint is too far from it to be rounded onto it.
GR_INLINE gr_result gr_quick_float32(gr_finalizer finalizer, gr_enclosure sum, int32_t count) {
    double head = sum.head + 0.0;
    float value = (float)(finalizer == GR_MEAN ? head / count : head);
    gr_result result = {gr_bits_of_float(value), false};
    result.proved = (fabs(sum.tail) + sum.error_bound == 0) & (value == value) & (count < 1 << 28);
    return result;
}

// The same for float16 and bfloat16, which proves zero and the normal numbers.
GR_INLINE gr_result gr_quick_16bit(gr_type type, gr_finalizer finalizer, gr_enclosure sum,
                                   int32_t count) {
    const double head = sum.head + 0.0;
    const uint64_t bits = gr_bits_of_double(finalizer == GR_MEAN ? head / count : head);
    // The lower half matters only in whether it is zero.
    const uint32_t upper = (uint32_t)(bits >> 32) | ((uint32_t)bits != 0);
    const uint32_t magnitude = upper << 1 >> 1;
    const int fraction_bits = gr_fraction_bits(type);
    const int dropped = 20 - fraction_bits;
    const uint32_t smallest = 1U << fraction_bits;
    const uint32_t infinity = (uint32_t)gr_infinity_bits(type);
    const uint32_t rounded =
        ((magnitude + (1U << (dropped - 1)) - 1 + (magnitude >> dropped & 1)) >> dropped) -
        ((1023U << fraction_bits) - (infinity - smallest) / 2);
    const bool is_normal = rounded - smallest < infinity - smallest;
    return gr_result_of(magnitude == 0 ? 0 : rounded | upper >> 31 << 15,
                        (fabs(sum.tail) + sum.error_bound == 0) & (is_normal | (magnitude == 0)) &
                            (count < 1 << 28));
}

// This takes any enclosure, for any of those three types, at some more cost.
GR_INLINE gr_result gr_quick_narrow(gr_type type, gr_finalizer finalizer, gr_enclosure sum,
                                    int32_t count) {
    const double odd = gr_sum_to_odd(sum.head, sum.tail) + 0.0;
    const bool divides_safely = (gr_two_sum64(sum.head, sum.tail).low == 0) & (count < 1 << 28);
    const bool is_exact = (sum.error_bound == 0) & ((finalizer != GR_MEAN) | divides_safely);
    gr_result result = gr_round_near(type, finalizer == GR_MEAN ? odd / count : odd, is_exact);
    result.proved &= sum.error_bound <= fabs(odd) * GR_NEAR;
    return result;
}

GR_INLINE gr_result gr_quick_float64(gr_finalizer finalizer, gr_enclosure sum, int32_t count) {
    return gr_enclosure_round_to_double(finalizer == GR_MEAN ? gr_enclosure_divide(sum, count)
                                                             : sum);
}

// Takes whichever of those ways suits the type and the enclosure.
GR_INLINE gr_result gr_quick_sum(gr_type type, gr_finalizer finalizer, gr_enclosure sum,
                                 int32_t count) {
    return type == GR_FLOAT64                      ? gr_quick_float64(finalizer, sum, count)
           : sum.tail != 0 || sum.error_bound != 0 ? gr_quick_narrow(type, finalizer, sum, count)
           : type == GR_FLOAT32                    ? gr_quick_float32(finalizer, sum, count)
                                                   : gr_quick_16bit(type, finalizer, sum, count);
}

// Rounds a sum or its mean to any float type. The quick ways above prove only the usual cases.
GR_NOINLINE gr_result gr_round_real_total(gr_finalizer finalizer, gr_type type, gr_enclosure sum,
                                          int32_t count) {
    if (type != GR_FLOAT64) {
        const gr_result quick = gr_quick_narrow(type, finalizer, sum, count);
        if (quick.proved)
            return quick;
    }
    if (finalizer == GR_MEAN && count == 0)
        sum.head = (double)NAN;
    if (!gr_is_finite(sum.head)) {
        gr_result special = {gr_round_double_to(type, sum.head), true};
        return special;
    }
    return gr_enclosure_round(finalizer == GR_MEAN ? gr_enclosure_divide(sum, count) : sum, type);
}

GR_INLINE gr_enclosure gr_enclosure_with_initial(const gr_recipe *recipe, gr_enclosure sum) {
    const double initial = gr_real_value(recipe->result_type, recipe->initial);
    return gr_enclosure_merge(sum, gr_enclosure_of_double(initial));
}

GR_INLINE gr_result gr_real_sum_round(const gr_recipe *recipe, gr_finalizer finalizer,
                                      gr_real_sum_total sum, int32_t count) {
    if (recipe->has_initial)
        sum = gr_enclosure_with_initial(recipe, sum);
    gr_result quick = {0, false};
    if (recipe->result_type == GR_FLOAT32)
        quick = gr_quick_float32(finalizer, sum, count);
    else if (recipe->result_type == GR_FLOAT64 && finalizer == GR_TOTAL)
        quick = gr_enclosure_round_to_double(sum);
    return quick.proved ? quick : gr_round_real_total(finalizer, recipe->result_type, sum, count);
}

GR_INLINE gr_deposit gr_real_sum_deposit(const gr_recipe *recipe, gr_real_sum_total sum,
                                         GR_UNUSED int32_t count) {
    return gr_deposit_of_one(gr_terms_of_enclosure(sum, recipe->sum[0]),
                             gr_enclosure_is_exact(sum));
}
