// The arithmetic of a job: all that an accumulator knows about it.
#ifndef GR_ACC_RECIPE_H
#define GR_ACC_RECIPE_H

#include "acc/types.h"

typedef enum {
    GR_REAL_SUM,  // floats: an estimate, then exact limbs where that leaves doubt
    GR_WHOLE_SUM, // integers and bools: 128 bits
    GR_COUNT,     // the pairs (x, y) whose relation is in `relations`
    GR_ACCUMULATORS
} gr_accumulator;

typedef enum { GR_TOTAL, GR_MEAN } gr_finish;

typedef struct {
    gr_accumulator accumulator;
    gr_finish finish;
    gr_type x_type, y_type, result_type;
    int relations;
    bool force_exact;
} gr_recipe;

#endif
