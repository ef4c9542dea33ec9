// This is the table of reducers. Each has a row of traits here (see reducers/recipe.h), and a
// header that the CPU and the GPU both compile. For the reducer `name` that header defines:
//
//     gr_name_total      what it makes of some elements; all zeros is the total of none
//     gr_name_merge      joins two totals, given how many elements each has
//     gr_name_round      makes a result of a total, and says whether that is proved
//     gr_name_deposit    cuts a total into terms for an exact state, if it has sums
//
// Its loop for the CPU is csrc/cpu/vector/reducers/name.c, and its kernels are
// cuda/device/reducers/name.cu.
#pragma once

#include "reducers/count.h"
#include "reducers/extremes.h"
#include "reducers/integer_dot.h"
#include "reducers/integer_sum.h"
#include "reducers/moments.h"
#include "reducers/position.h"
#include "reducers/products.h"
#include "reducers/real_sum.h"

// The totals of these are exact and never grow, so they serve as states.
#define GR_MERGING_REDUCERS(X)                                                                     \
    X(GR_EXTREMES, extremes, .selects = true, .reads_bits = true, .fuses = true)                   \
    X(GR_POSITION, position, .selects = true, .finds_positions = true, .fuses = true)              \
    X(GR_INTEGER_DOT, integer_dot, .weighs = true)

// These add integers, so their totals are exact for a slab.
#define GR_INTEGER_REDUCERS(X)                                                                     \
    X(GR_INTEGER_SUM, integer_sum, .sums = 1, .fuses = true)                                       \
    X(GR_COUNT, count, .sums = 1, .compares = true, .fuses = true)

// These keep enclosures, and take the exact pass where those prove nothing.
#define GR_ENCLOSING_REDUCERS(X)                                                                   \
    X(GR_REAL_SUM, real_sum, .sums = 1, .fuses = true)                                             \
    X(GR_PRODUCTS, products, .sums = 2, .weighs = true)                                            \
    X(GR_MOMENTS, moments, .sums = 2, .squares = true, .fuses = true)

#define GR_SUMMING_REDUCERS(X) GR_INTEGER_REDUCERS(X) GR_ENCLOSING_REDUCERS(X)
#define GR_REDUCER_TABLE(X) GR_MERGING_REDUCERS(X) GR_SUMMING_REDUCERS(X)

typedef enum { GR_REDUCER_TABLE(GR_ENUMERATOR) GR_REDUCERS } gr_reducer;

#define GR_TRAITS_CASE(enclosing, NAME, name, ...)                                                 \
    case NAME: {                                                                                   \
        const gr_traits row = {                                                                    \
            .encloses = (enclosing), .total_words = sizeof(gr_##name##_total) / 8, __VA_ARGS__};   \
        return row;                                                                                \
    }
#define GR_EXACT_TRAITS(...) GR_TRAITS_CASE(false, __VA_ARGS__)
#define GR_ENCLOSING_TRAITS(...) GR_TRAITS_CASE(true, __VA_ARGS__)

GR_CONSTANT gr_traits gr_traits_of(gr_reducer reducer) {
    // NOLINTBEGIN(bugprone-branch-clone): two rows may have the same traits
    switch (reducer) {
        GR_MERGING_REDUCERS(GR_EXACT_TRAITS)
        GR_INTEGER_REDUCERS(GR_EXACT_TRAITS)
        GR_ENCLOSING_REDUCERS(GR_ENCLOSING_TRAITS)
    default: __builtin_unreachable();
    }
    // NOLINTEND(bugprone-branch-clone)
}
