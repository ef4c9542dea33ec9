// A gr_total holds the total of any reducer, for code that learns which one at run time. Each
// function here dispatches to that reducer's own.
#pragma once

#include <assert.h>

#include "reducers/table.h"

#define GR_TOTAL_MEMBER(NAME, name, ...) gr_##name##_total as_##name;

enum { GR_MOST_TOTAL_WORDS = 7 };

typedef struct {
    union {
        uint64_t word[GR_MOST_TOTAL_WORDS];
        GR_REDUCER_TABLE(GR_TOTAL_MEMBER)
    };
    int32_t count; // of its elements
} gr_total;

static_assert(offsetof(gr_total, count) == GR_MOST_TOTAL_WORDS * sizeof(uint64_t),
              "a total has outgrown GR_MOST_TOTAL_WORDS");

#define GR_MERGE_CASE(NAME, name, ...)                                                             \
    case NAME:                                                                                     \
        total->as_##name =                                                                         \
            gr_##name##_merge(total->as_##name, total->count, other->as_##name, other->count);     \
        break;
#define GR_ROUND_CASE(NAME, name, ...)                                                             \
    case NAME: return gr_##name##_round(recipe, finalizer, total->as_##name, total->count);
#define GR_DEPOSIT_CASE(NAME, name, ...)                                                           \
    case NAME: return gr_##name##_deposit(recipe, total->as_##name, total->count);

GR_INLINE void gr_merge_total(const gr_recipe *recipe, gr_total *total, const gr_total *other) {
    switch (recipe->reducer) {
        GR_REDUCER_TABLE(GR_MERGE_CASE)
    default: __builtin_unreachable();
    }
    total->count += other->count;
}

GR_INLINE gr_result gr_round_total(const gr_recipe *recipe, gr_finalizer finalizer,
                                   const gr_total *total) {
    if (recipe->fills && total->count == 0)
        return gr_result_of(recipe->fill, true);
    if (recipe->traits.encloses && recipe->force_exact)
        return gr_result_of(0, false);
    switch (recipe->reducer) {
        GR_REDUCER_TABLE(GR_ROUND_CASE)
    default: __builtin_unreachable();
    }
}

// The reducer must have sums.
GR_INLINE gr_deposit gr_deposit_total(const gr_recipe *recipe, const gr_total *total) {
    switch (recipe->reducer) {
        GR_SUMMING_REDUCERS(GR_DEPOSIT_CASE)
    default: __builtin_unreachable();
    }
}
