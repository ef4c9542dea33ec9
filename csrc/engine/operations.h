// The tables of types and of operations.
#ifndef GR_ENGINE_OPERATIONS_H
#define GR_ENGINE_OPERATIONS_H

#include "plan/job.h"

// How an operation's arguments make its shape, and which axes it reduces.
typedef enum {
    GR_GIVEN_AXES,
    GR_ONE_AXIS_OR_ALL,
    GR_FIRST_OF_TWO_AXES,
    GR_ALL_BUT_LAST_AXIS,
    GR_TWO_VECTORS,
    GR_VECTORS_ALONG_AXIS, // the axis is counted in x and in y on their own
    GR_WEIGHTED_AXES,      // y may have the given axes alone

    // These make groups.
    GR_LABELLED_AXIS,  // y is 1-D, and lies along the axis
    GR_COUNTED_VECTOR, // x is 1-D, and y like it
    GR_BINNED_ARRAY,   // y is like x
} gr_axis_rule;

typedef struct {
    const char *name;
    const char *x_name, *y_name; // the arguments, as error messages name them
    gr_accumulator accumulator;  // GR_REAL_SUM stands for GR_INTEGER_SUM too
    gr_finish finish[GR_MOST_RESULTS];
    gr_axis_rule axes;
    int relations; // of a count; without a y, to zero
    bool skips_nan;
} gr_operation;

static inline bool gr_makes_groups(const gr_operation *operation) {
    return operation->axes >= GR_LABELLED_AXIS;
}

extern const gr_operation gr_operations[];
extern const int gr_operation_count;
extern const char *const gr_strategy_names[GR_STRATEGIES];

// Python knows a type by its code: a gr_type, or one of these. Jobs see only the parts of those.
enum { GR_COMPLEX64 = GR_TYPES, GR_COMPLEX128, GR_TYPE_CODES };
extern const char *const gr_type_names[GR_TYPE_CODES];

static inline gr_type gr_type_of_code(int code) {
    return code == GR_COMPLEX64 ? GR_FLOAT32 : code == GR_COMPLEX128 ? GR_FLOAT64 : (gr_type)code;
}

static inline int gr_parts_of_code(int code) {
    return code >= GR_COMPLEX64 ? 2 : 1;
}

static inline int gr_size_of_code(int code) {
    return gr_parts_of_code(code) * gr_type_size(gr_type_of_code(code));
}

// The recipe with NumPy's result type.
gr_recipe gr_default_recipe(const gr_operation *operation, gr_type x_type, gr_type y_type);

#endif
