// Variables that span hundreds of bits have so many pairs of digits that the exact pass is better
// off adding each product of elements to limbs. It does that for Σxy and the totals Σx, and only
// those.
#pragma once

#include "reducers/covariance/products.h"

// A gap, or a bad element, is zero.
GR_INLINE gr_factor gr_factor_at(const gr_variable *x, int64_t row) {
    const char *at = x->values + row * x->step;
    const int size = gr_type_size(x->type);
    const uint64_t bits = size == 8   ? *(const uint64_t *)at
                          : size == 4 ? *(const uint32_t *)at
                          : size == 2 ? *(const uint16_t *)at
                                      : *(const uint8_t *)at;
    gr_factor factor = gr_factor_of(x->type, bits);
    if (!gr_is_finite(factor.rough) || (x->missing && x->missing[row * x->missing_step])) {
        factor.value.significand = 0;
        factor.rough = 0;
    }
    return factor;
}

// Limb i of a sum is word[GR_FIRST_LIMB + i].
typedef struct {
    int64_t word[GR_FIRST_LIMB + GR_MOST_PRODUCT_LIMBS];
} gr_own_limbs;

// Finds Σxy or Σx, over every `step`th row from `first` to before `end`.
GR_INLINE void gr_sum_terms(const gr_covariance_job *job, gr_pair_sum sum, int32_t of_x,
                            int32_t of_y, int64_t first, int64_t step, int64_t end,
                            gr_own_limbs *limbs) {
    const gr_variable x = gr_variable_at(job, of_x);
    const gr_variable y = gr_variable_at(job, of_y);
    const gr_sum_layout layout = {0, 0, job->sum[sum].lowest};
    memset(limbs, 0, sizeof *limbs);
    for (int64_t row = first; row < end; row += step)
        gr_add_terms(limbs->word, gr_terms_of_product(gr_factor_at(&x, row),
                                                      sum == GR_SUM_XY ? gr_factor_at(&y, row)
                                                                       : gr_factor_of(GR_INT8, 1),
                                                      layout));
}

// An entry takes the sums up to this one in that way.
GR_INLINE int gr_last_sum_of_terms(const gr_pair_tile *tile, int i, int j) {
    return tile->x + i == tile->y + j ? GR_SUM_X : GR_SUM_XY;
}
