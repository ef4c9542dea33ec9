// A recipe is the arithmetic of a job, apart from its shapes and memory: which reducer runs, on
// what types, and what is made of its total.
#pragma once

#include "numeric/keys.h"
#include "numeric/limbs.h"
#include "numeric/wide.h"

// All that the walks and drivers know about a reducer. reducers/table.h has the row of each.
typedef struct {
    bool encloses;        // its total is an enclosure, so an output may need the exact pass
    uint8_t total_words;  // the size of its total, in 64-bit words
    uint8_t sums;         // the exact sums in its state; with none, the total is the state
    bool compares;        // it has a second input, to compare the values with
    bool weighs;          // it has a second input, of weights
    bool squares;         // it sums squared distances from a shift
    bool selects;         // it picks an element, so there must be one, and zero is not neutral
    bool finds_positions; // it needs to know where each element stands
    bool reads_bits;      // floats take the kernels of the integers of their width
    bool fuses; // on a GPU it takes terms as they are computed (device/reducers/fused_kinds.cuh)
} gr_traits;

// A finalizer says which result is made from a reducer's total.
typedef enum {
    GR_NOTHING,
    GR_TOTAL,
    GR_MEAN,
    GR_ANY,  // whether a count is nonzero
    GR_NONE, // whether it is zero
    GR_LEAST,
    GR_GREATEST,
    GR_DOT,
    GR_WEIGHTED_MEAN,
    GR_NORM,
    GR_VARIANCE,
    GR_DEVIATION,
    GR_FIRST, // the element at the lowest position
    GR_LAST,
    GR_IMAGINARY_DOT, // of complex numbers, whose GR_DOT is the real part
    // These are NumPy's methods for a quantile. They are made from two elements, and not a total.
    GR_LINEAR,
    GR_MIDPOINT,
    GR_LOWER,
    GR_HIGHER,
    GR_NEAREST,
} gr_finalizer;

enum { GR_MOST_RESULTS = 2, GR_MOST_SUMS = 2 };

// In the arithmetic, x is an element of the values and y one of the second input.
typedef struct {
    int reducer; // a gr_reducer, which reducers/table.h defines
    gr_traits traits;
    gr_finalizer finalizer[GR_MOST_RESULTS];
    gr_type x_type, y_type, result_type; // without a second input, y_type is x_type
    int relations;                       // that satisfy a comparison
    bool skips_nan;                      // leaves out the elements whose x, a float, is NaN
    bool force_exact;                    // trusts no enclosure, for tests
    bool fills;                          // an output with no element takes `fill`
    bool has_initial;                    // each output has `initial` as one more element
    bool adds_to_out;                    // that element is instead what its result's cell holds
    union {
        uint64_t fill;    // the bits of a result
        uint64_t initial; // the same for a sum, and for an extreme the bits of an element
    };
    bool joins_x, joins_y; // the input is complex, and its parts meet only in the rounding
    bool conjugates;       // x
    bool in_percent;       // the fractions of quantiles run from 0 to 100
    int8_t product_bits;   // integer products of up to so many bits cannot overflow their sum
    // NULL if integer results wrap around. Otherwise one that does not fit its type sets this word,
    // which is in host memory that the job's device can write.
    uint32_t *overflow;
    double ddof;
    int state_words;
    gr_sum_layout sum[GR_MOST_SUMS]; // within a state; one that it lacks has no words
} gr_recipe;

GR_INLINE int gr_result_count(const gr_recipe *recipe) {
    return recipe->finalizer[1] == GR_NOTHING ? 1 : 2;
}

GR_INLINE bool gr_takes_an_end(gr_finalizer finalizer) {
    return finalizer == GR_FIRST || finalizer == GR_LAST;
}

GR_INLINE bool gr_is_quantile(gr_finalizer finalizer) {
    return finalizer >= GR_LINEAR;
}

GR_INLINE void gr_note_overflow(const gr_recipe *recipe) {
#ifdef __CUDACC__
    *recipe->overflow = 1;
#else
    __atomic_store_n(recipe->overflow, 1, __ATOMIC_RELAXED);
#endif
}

// Converts an element or a position to the result's type. It is a call, as kernels seldom need it.
GR_NOINLINE uint64_t gr_convert_to_result(const gr_recipe *recipe, gr_type from, uint64_t bits) {
    if (recipe->overflow && !gr_wide_fits(recipe->result_type, gr_wide_of_integer(from, bits)))
        gr_note_overflow(recipe);
    return gr_convert_element(recipe->result_type, from, bits);
}

GR_INLINE gr_key_masks gr_key_masks_for(const gr_recipe *recipe) {
    return gr_key_masks_of(recipe->x_type, recipe->finalizer[0] == GR_LEAST);
}

// What a total adds to the sums of a state. An enclosure cannot be refined once its chunk is gone,
// so nothing may be added unless the deposit is `exact`.
typedef struct {
    gr_term_pair sum[GR_MOST_SUMS];
    bool exact;
} gr_deposit;

GR_INLINE gr_deposit gr_deposit_of(gr_term_pair first, gr_term_pair second, bool exact) {
    gr_deposit deposit = {{first, second}, exact};
    return deposit;
}

GR_INLINE gr_deposit gr_deposit_of_one(gr_term_pair only, bool exact) {
    const gr_term_pair none = {{{0, {0, 0, 0}}, {0, {0, 0, 0}}}};
    return gr_deposit_of(only, none, exact);
}
