// This accumulator sums the products of integers modulo 2^64, which is all that an integer result
// keeps of them. The engine puts it in the place of `products` where nothing more can be asked for.
#ifndef GR_ACC_INTEGER_DOT_H
#define GR_ACC_INTEGER_DOT_H

#include "acc/recipe.h"

typedef uint64_t gr_integer_dot_total;

GR_INLINE gr_integer_dot_total gr_integer_dot_merge(gr_integer_dot_total a,
                                                    GR_UNUSED int32_t a_count,
                                                    gr_integer_dot_total b,
                                                    GR_UNUSED int32_t b_count) {
    return a + b;
}

GR_INLINE gr_result gr_integer_dot_round(GR_UNUSED const gr_recipe *recipe,
                                         GR_UNUSED gr_finish finish, gr_integer_dot_total sum,
                                         GR_UNUSED int32_t count) {
    return gr_result_of(sum, true);
}

#endif
