// This file has NumPy's rules for axes and broadcasting, with one function for each gr_axis_rule.
#include "plan/shapes.h"

#include <stdio.h>

typedef struct {
    const char *name;
    const gr_array *first, *second; // the same array, if there is only one
    const gr_array *third;          // or NULL
    gr_axes axes;
    gr_broadcast *broadcast;
    gr_error *error;
} call;

void gr_write_shape(char text[GR_SHAPE_TEXT], const gr_shape *shape) {
    int used = snprintf(text, GR_SHAPE_TEXT, "(");
    for (int axis = 0; axis < shape->ndim && used < GR_SHAPE_TEXT; axis++)
        used += snprintf(text + used, (size_t)(GR_SHAPE_TEXT - used), "%s%lld",
                         axis > 0 ? ", " : "", (long long)shape->extent[axis]);
    if (used < GR_SHAPE_TEXT)
        (void)snprintf(text + used, (size_t)(GR_SHAPE_TEXT - used), shape->ndim == 1 ? ",)" : ")");
}

bool gr_refuse_shape(gr_error *error, gr_error_kind kind, const gr_array *array,
                     const char *problem, const gr_shape *other) {
    char own_text[GR_SHAPE_TEXT];
    char other_text[GR_SHAPE_TEXT];
    gr_write_shape(own_text, &array->shape);
    gr_write_shape(other_text, other);
    return GR_FAIL(error, kind, "%s has shape %s, %s %s", array->name, own_text, problem,
                   other_text);
}

static uint64_t first_axes(int count) {
    return count == 0 ? 0 : ~(uint64_t)0 >> (64 - count);
}

static bool find_axis(int64_t given, int ndim, int *axis, gr_error *error) {
    if (given < -ndim || given >= ndim) {
        error->axis = given;
        error->ndim = ndim;
        return GR_FAIL(error, GR_AXIS_ERROR, "axis %lld is out of bounds for array of dimension %d",
                       (long long)given, ndim);
    }
    *axis = (int)(given < 0 ? given + ndim : given);
    return true;
}

static bool find_only_axis(const call *self, int ndim, int *axis) {
    if (!self->axes.given || self->axes.count != 1)
        return GR_FAIL(self->error, GR_TYPE_ERROR, "axis must be one integer for %s", self->name);
    return find_axis(self->axes.number[0], ndim, axis, self->error);
}

// Marks the axes that the caller named as reduced, and lists them in `order` as they were named.
static bool reduce_given_axes(const call *self, int ndim, int8_t order[GR_MAX_DIMS]) {
    const gr_axes *axes = &self->axes;
    int axis = 0;
    self->broadcast->reduced = axes->given ? 0 : first_axes(ndim);
    // NumPy lets a scalar be summed along axis 0 or -1.
    if (axes->given && ndim == 0 && !axes->is_list)
        return find_only_axis(self, 1, &axis);
    for (int i = 0; axes->given && i < axes->count; i++) {
        if (!find_axis(axes->number[i], ndim, &axis, self->error))
            return false;
        if (gr_is_reduced(self->broadcast, axis))
            return GR_FAIL(self->error, GR_VALUE_ERROR, "duplicate value in 'axis': %lld",
                           (long long)axes->number[i]);
        self->broadcast->reduced |= (uint64_t)1 << axis;
        order[i] = (int8_t)axis;
    }
    return true;
}

bool gr_check_broadcasts_to(const gr_array *array, const gr_shape *shape, gr_error_kind kind,
                            gr_error *error) {
    for (int back = 1; back <= array->shape.ndim; back++) {
        int64_t extent = array->shape.extent[array->shape.ndim - back];
        if (back > shape->ndim || (extent != 1 && extent != shape->extent[shape->ndim - back]))
            return gr_refuse_shape(error, kind, array, "which does not broadcast to", shape);
    }
    return true;
}

static bool line_up_two_vectors(const call *self) {
    const gr_shape *x = &self->first->shape;
    const gr_shape *y = &self->second->shape;
    self->broadcast->reduced = 1;
    if (x->ndim != 1 || y->ndim != 1)
        return GR_FAIL(self->error, GR_VALUE_ERROR,
                       "dot takes 1-D arrays, and these are %d-D and %d-D; use vecdot", x->ndim,
                       y->ndim);
    return gr_same_shape(x, y) ||
           gr_refuse_shape(self->error, GR_VALUE_ERROR, self->second, "and x has shape", x);
}

// The argument with fewer axes moves its own `axis` to the other's, and broadcasts the rest.
// Several axes, or all, are counted in the shape to which the two broadcast.
static bool line_up_vectors(const call *self) {
    const gr_shape *shape[] = {&self->first->shape, &self->second->shape};
    int along[2];
    if (!self->axes.given || self->axes.is_list) {
        int8_t order[GR_MAX_DIMS];
        return reduce_given_axes(self, self->broadcast->shape.ndim, order);
    }
    if (shape[0]->ndim == 0 || shape[1]->ndim == 0)
        return GR_FAIL(self->error, GR_VALUE_ERROR,
                       "x and y must have at least one dimension each");
    if (!find_only_axis(self, shape[0]->ndim, &along[0]) ||
        !find_only_axis(self, shape[1]->ndim, &along[1]))
        return false;
    if (shape[0]->extent[along[0]] != shape[1]->extent[along[1]])
        return gr_refuse_shape(self->error, GR_VALUE_ERROR, self->second,
                               "whose length along the axis differs from that of", shape[0]);

    const int lesser = shape[0]->ndim < shape[1]->ndim ? 0 : 1;
    const int common = along[1 - lesser];
    self->broadcast->reduced = (uint64_t)1 << common;
    self->broadcast->is_moved[lesser] = true;
    for (int axis = shape[lesser]->ndim - 1, next = shape[1 - lesser]->ndim - 1; axis >= 0;
         axis--) {
        next -= next == common;
        self->broadcast->axis_of[lesser][axis] = (int8_t)(axis == along[lesser] ? common : next--);
    }
    return true;
}

// Weights with fewer axes than `shape` broadcast along its last ones. That is only a guess at what
// was meant if they fit earlier axes too, as those of latitudes do on a square grid.
static bool check_one_way_to_broadcast(const gr_array *weights, const gr_shape *shape,
                                       gr_error_kind kind, gr_error *error) {
    if (!gr_check_broadcasts_to(weights, shape, kind, error))
        return false;
    // Each axis of the weights takes the first one left that it fits.
    for (int inner = 0, axis = 0; inner < weights->shape.ndim; inner++, axis++) {
        const int64_t extent = weights->shape.extent[inner];
        while (extent > 1 && shape->extent[axis] != extent)
            axis++;
        if (extent > 1 && axis != shape->ndim - weights->shape.ndim + inner)
            return gr_refuse_shape(error, kind, weights,
                                   "and could lie along more than one axis; name it by axis=, or "
                                   "give the weights an axis, of length 1 if need be, for each of",
                                   shape);
    }
    return true;
}

// As in NumPy, weights may have only the reduced axes, in the order given. Weights of any other
// shape must broadcast.
static bool line_up_weights(const call *self) {
    const gr_shape *values = &self->first->shape;
    const gr_shape *weights = &self->second->shape;
    int8_t *order = self->broadcast->axis_of[1];
    if (!reduce_given_axes(self, values->ndim, order))
        return false;
    const int named = __builtin_popcountll(self->broadcast->reduced);
    bool along_axes = self->axes.given && weights->ndim == named && !gr_same_shape(weights, values);
    for (int i = 0; along_axes && i < named; i++)
        along_axes = weights->extent[i] == values->extent[order[i]];
    self->broadcast->is_moved[1] = along_axes;
    return along_axes || check_one_way_to_broadcast(
                             self->second, values,
                             self->axes.given ? GR_VALUE_ERROR : GR_TYPE_ERROR, self->error);
}

bool gr_check_integers(const gr_array *array, gr_error *error) {
    bool is_empty = false;
    for (int axis = 0; axis < array->shape.ndim; axis++)
        is_empty |= array->shape.extent[axis] == 0;
    return !gr_is_real(gr_type_of(array)) || is_empty ||
           GR_FAIL(error, GR_TYPE_ERROR, "%s must be integers, not %s", array->name,
                   gr_dtype_names[array->dtype]);
}

static bool check_labels(const gr_array *labels, gr_error *error) {
    if (labels->shape.ndim == 0)
        return GR_FAIL(error, GR_VALUE_ERROR, "%s must be 1-D or more, and is 0-D", labels->name);
    return gr_check_integers(labels, error);
}

// Puts the axes of an argument side by side, so that its last comes just before `end`.
static void move_axes(gr_broadcast *broadcast, int argument, int ndim, int end) {
    broadcast->is_moved[argument] = true;
    for (int inner = 0; inner < ndim; inner++)
        broadcast->axis_of[argument][inner] = (int8_t)(end - ndim + inner);
}

// Weights broadcast to the labels, whose axes come just before `end`. Those with more axes than the
// labels must have all of the values', and broadcast to the values.
static bool line_up_weights_of_groups(const call *self, int end) {
    const gr_array *weights = self->third;
    const gr_shape *values = &self->first->shape;
    const gr_shape *labels = &self->second->shape;
    if (weights->shape.ndim <= labels->ndim) {
        move_axes(self->broadcast, 2, weights->shape.ndim, end);
        return check_one_way_to_broadcast(weights, labels, GR_VALUE_ERROR, self->error);
    }
    return weights->shape.ndim == values->ndim
               ? gr_check_broadcasts_to(weights, values, GR_VALUE_ERROR, self->error)
               : gr_refuse_shape(self->error, GR_VALUE_ERROR, weights,
                                 "and must broadcast to the labels, or have an axis for each of",
                                 values);
}

static bool line_up_labels(const call *self) {
    const gr_shape *values = &self->first->shape;
    const gr_shape *labels = &self->second->shape;
    int axis = 0;
    if (!find_only_axis(self, values->ndim, &axis) || !check_labels(self->second, self->error))
        return false;
    gr_shape along = {.ndim = (int)gr_min(labels->ndim, values->ndim - axis)};
    for (int inner = 0; inner < along.ndim; inner++)
        along.extent[inner] = values->extent[axis + inner];
    if (!gr_same_shape(labels, &along))
        return gr_refuse_shape(self->error, GR_VALUE_ERROR, self->second,
                               labels->ndim > 1 ? "and from the axis on values has"
                                                : "and along the axis values has",
                               &along);
    self->broadcast->reduced = first_axes(labels->ndim) << axis;
    move_axes(self->broadcast, 1, labels->ndim, axis + labels->ndim);
    return !self->third || line_up_weights_of_groups(self, axis + labels->ndim);
}

// The last argument is the one that is binned. If there are two, the first has the weights.
static bool line_up_binned(const call *self, bool is_counted) {
    const gr_array *binned = self->second;
    self->broadcast->reduced = first_axes(self->first->shape.ndim);
    if (is_counted && binned->shape.ndim != 1)
        return GR_FAIL(self->error, GR_VALUE_ERROR, "%s must be 1-D, and is %d-D", binned->name,
                       binned->shape.ndim);
    return (!is_counted || gr_check_integers(binned, self->error)) &&
           (gr_same_shape(&self->first->shape, &binned->shape) ||
            gr_refuse_shape(self->error, GR_VALUE_ERROR, self->first, "and must have",
                            &binned->shape));
}

static bool apply_rule(const call *self, gr_axis_rule rule, int ndim) {
    int8_t order[GR_MAX_DIMS];
    switch (rule) {
    case GR_FIRST_OF_TWO_AXES:
        self->broadcast->reduced = 1;
        return ndim == 2 ||
               GR_FAIL(self->error, GR_VALUE_ERROR, "%s must be 2-D for %s, and is %d-D",
                       self->first->name, self->name, ndim);
    case GR_ALL_BUT_LAST_AXIS:
        self->broadcast->reduced = first_axes(ndim) >> 1;
        return ndim > 0 || GR_FAIL(self->error, GR_VALUE_ERROR,
                                   "%s must have a shape (..., k), and is 0-D", self->first->name);
    case GR_TWO_VECTORS: return line_up_two_vectors(self);
    case GR_VECTORS_ALONG_AXIS: return line_up_vectors(self);
    case GR_WEIGHTED_AXES: return line_up_weights(self);
    case GR_LABELLED_AXIS: return line_up_labels(self);
    case GR_LABELS_ALONE:
        self->broadcast->reduced = first_axes(ndim);
        return check_labels(self->first, self->error);
    case GR_COUNTED_VECTOR: return line_up_binned(self, true);
    case GR_BINNED_ARRAY: return line_up_binned(self, false);
    default: return reduce_given_axes(self, ndim, order);
    }
}

// Widens the common shape to take one argument. Returns false if it cannot.
static bool widen(gr_broadcast *broadcast, int argument, const gr_shape *given) {
    for (int axis = 0; axis < given->ndim; axis++) {
        int64_t *common =
            &broadcast->shape.extent[broadcast->is_moved[argument]
                                         ? broadcast->axis_of[argument][axis]
                                         : broadcast->shape.ndim - given->ndim + axis];
        if (*common != 1 && given->extent[axis] != 1 && *common != given->extent[axis])
            return false;
        *common = *common == 1 ? given->extent[axis] : *common;
    }
    return true;
}

bool gr_can_be_counted(const gr_shape *shape) {
    int64_t elements = 1;
    for (int axis = 0; axis < shape->ndim; axis++)
        if (__builtin_mul_overflow(elements, gr_max(shape->extent[axis], 1), &elements))
            return false;
    return true;
}

bool gr_broadcast_arguments(const char *name, gr_axis_rule rule,
                            const gr_array *const argument[GR_MOST_ARGUMENTS],
                            const gr_array *where, gr_axes axes, gr_broadcast *broadcast,
                            gr_error *error) {
    const gr_array *first = argument[0];
    const gr_array *second = argument[1];
    gr_shape *shape = &broadcast->shape;
    shape->ndim = (int)gr_max(first->shape.ndim, second ? second->shape.ndim : 0);
    memset(broadcast->is_moved, 0, sizeof broadcast->is_moved);
    if (!apply_rule(
            &(call){name, first, second ? second : first, argument[2], axes, broadcast, error},
            rule, shape->ndim))
        return false;
    for (int axis = 0; axis < shape->ndim; axis++)
        shape->extent[axis] = 1;
    widen(broadcast, 0, &first->shape);
    if (second && !widen(broadcast, 1, &second->shape))
        return gr_refuse_shape(error, GR_VALUE_ERROR, second, "which does not broadcast with",
                               &first->shape);
    if (second && !gr_can_be_counted(shape))
        return GR_FAIL(error, GR_VALUE_ERROR, "%s and %s broadcast to 2**63 elements or more",
                       first->name, second->name);
    return !where || gr_check_broadcasts_to(where, shape, GR_VALUE_ERROR, error);
}
