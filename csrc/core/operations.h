// The tables of types and of public operations.
#ifndef GR_CORE_OPERATIONS_H
#define GR_CORE_OPERATIONS_H

#include "core/job.h"

typedef enum {
    GR_GIVEN_AXES,
    GR_FIRST_OF_TWO_AXES,
    GR_ALL_BUT_LAST_AXIS,
} gr_axis_rule;

typedef struct {
    const char *name;
    const char *x_name, *y_name; // the arguments, as error messages name them
    gr_axis_rule axes;
    gr_finish finish;
    int relations; // nonzero for the counts
} gr_operation;

extern const gr_operation gr_operations[];
extern const int gr_operation_count;
extern const char *const gr_type_names[GR_TYPES];
extern const char *const gr_strategy_names[GR_STRATEGIES];

// The recipe with NumPy's result type.
gr_recipe gr_default_recipe(const gr_operation *operation, gr_type x_type, gr_type y_type);

#endif
