// An operation is a reduction as a user names it: a reducer, the finalizers that make results of
// its total, and the roles of the arguments.
#pragma once

#include "plan/shapes.h"
#include "reducers/table.h"

typedef struct {
    const char *name; // as messages give it; NULL if there is no such argument
    gr_role role;
} gr_argument;

// What an operation makes of the two parts of a complex number.
typedef enum {
    GR_NO_PARTS,
    GR_PARTS_APART,    // each has its own output
    GR_PARTS_TOGETHER, // they are two elements of one output
    GR_PARTS_JOINED,   // each has its own state, and the rounding joins those (reducers/complex.h)
    GR_PARTS_COMPUTED, // the caller turns each number into one term or mask; the engine refuses it
} gr_parts_rule;

typedef struct {
    const char *name;
    // What each result is of its elements, whichever those are: "sum" for nansum, group_sum and
    // cumsum alike. Python finds the rules for derivatives and units under these names.
    const char *statistic[GR_MOST_RESULTS];
    gr_argument argument[GR_MOST_ARGUMENTS];
    gr_reducer reducer; // for floats; integers may take another
    gr_finalizer finalizer[GR_MOST_RESULTS];
    gr_axis_rule axes;
    int relations; // those of x to y that are counted, or of x to zero if there is no y
    gr_parts_rule parts;
    gr_task task; // GR_REDUCE, GR_SCAN, GR_ROLL or GR_SELECT
    bool skips_nan;
    bool conjugates; // the first argument is conjugated
} gr_operation;

extern const gr_operation gr_operations[];
extern const int gr_operation_count;

// Returns NULL if there is none of that name.
const gr_operation *gr_find_operation(const char *name);

// Returns the form of an operation that does or does not skip NaNs, or NULL if it has none.
const gr_operation *gr_nan_form(const gr_operation *operation, bool skips_nan);

// The argument that has the role, or -1.
static inline int gr_argument_with(const gr_operation *operation, gr_role role) {
    for (int i = 0; i < GR_MOST_ARGUMENTS; i++)
        if (operation->argument[i].name && operation->argument[i].role == role)
            return i;
    return -1;
}

static inline bool gr_makes_groups(const gr_operation *operation) {
    return gr_argument_with(operation, GR_LABELS) >= 0;
}

// The length of the name that users know, without the words that tell its rows apart.
static inline int gr_name_length(const gr_operation *operation) {
    return (int)strcspn(operation->name, " ");
}

// Returns the end of a message about an output with no element: what to pass instead.
const char *gr_cure_for_nothing(const gr_operation *operation);

// Returns the recipe with NumPy's result type.
gr_recipe gr_default_recipe(const gr_operation *operation, gr_dtype x_dtype, gr_dtype y_dtype);

// The type of the results, unless another is asked for.
gr_dtype gr_natural_dtype(const gr_operation *operation, gr_dtype x_dtype, const gr_recipe *recipe);

static inline bool gr_keeps_parts_apart(const gr_operation *operation, gr_dtype x_dtype) {
    return operation->parts == GR_PARTS_APART && gr_is_complex(x_dtype);
}
