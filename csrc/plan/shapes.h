// Finds the broadcast of a reduction's arguments: where the axes of each one go, their common
// shape, and which axes of that shape are reduced.
#pragma once

#include "plan/array.h"

// How an operation reads its `axis`, and fits its second argument to its first.
typedef enum {
    GR_GIVEN_AXES,
    GR_ONE_AXIS_OR_ALL,
    GR_FIRST_OF_TWO_AXES,
    GR_ALL_BUT_LAST_AXIS,
    GR_TWO_VECTORS,
    GR_VECTORS_ALONG_AXIS, // the axis is counted in each argument on its own
    GR_WEIGHTED_AXES,      // the second argument may have the given axes alone
    GR_LABELLED_AXIS,      // the labels lie along the axis and those after it
    GR_LABELS_ALONE,
    GR_COUNTED_VECTOR, // both arguments are 1-D, and of one length
    GR_BINNED_ARRAY,   // both arguments have one shape
} gr_axis_rule;

enum { GR_MOST_ARGUMENTS = 3 };

// The axes as the caller names them. Unless they are `given`, all are reduced.
typedef struct {
    bool given;
    bool is_list; // and not a single number, which even a 0-D array would accept
    int count;
    const int64_t *number; // a negative one counts from the end
} gr_axes;

typedef struct {
    gr_shape shape;
    uint64_t reduced; // bit i stands for axis i
    // An argument's axes are the last ones of `shape`, as in broadcasting. If it `is_moved`,
    // `axis_of` says where each of them goes instead.
    bool is_moved[GR_MOST_ARGUMENTS];
    int8_t axis_of[GR_MOST_ARGUMENTS][GR_MAX_DIMS];
} gr_broadcast;

// `name` is the operation's. Any argument but the first may be NULL, and so may `where`.
bool gr_broadcast_arguments(const char *name, gr_axis_rule rule,
                            const gr_array *const argument[GR_MOST_ARGUMENTS],
                            const gr_array *where, gr_axes axes, gr_broadcast *broadcast,
                            gr_error *error);

static inline bool gr_is_reduced(const gr_broadcast *broadcast, int axis) {
    return broadcast->reduced >> axis & 1;
}

static inline int64_t gr_elements_of_output(const gr_broadcast *broadcast) {
    int64_t elements = 1;
    for (int axis = 0; axis < broadcast->shape.ndim; axis++)
        elements *= gr_is_reduced(broadcast, axis) ? broadcast->shape.extent[axis] : 1;
    return elements;
}

// In the result of a grouped reduction, this is the axis of the groups.
static inline int gr_group_axis(const gr_broadcast *broadcast) {
    return broadcast->reduced ? __builtin_ctzll(broadcast->reduced) : 0;
}

bool gr_check_broadcasts_to(const gr_array *array, const gr_shape *shape, gr_error_kind kind,
                            gr_error *error);

// An empty array of floats passes, because that is what NumPy makes of an empty list.
bool gr_check_integers(const gr_array *array, gr_error *error);

enum { GR_SHAPE_TEXT = 160 };

// Writes a shape or an index as Python writes a tuple.
void gr_write_shape(char text[GR_SHAPE_TEXT], const gr_shape *shape);

// Fails with "<array> has shape <its shape>, <problem> <other>".
bool gr_refuse_shape(gr_error *error, gr_error_kind kind, const gr_array *array,
                     const char *problem, const gr_shape *other);

// Whether the product of the nonzero extents fits 63 bits.
bool gr_can_be_counted(const gr_shape *shape);
