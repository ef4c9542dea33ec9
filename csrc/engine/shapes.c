// The shapes of a reduction: how its operands line up, and which axes go.
#include "python/reduction.h"

#include "plan/overlap.h"

// `format` takes the view's name, its shape, and the other shape.
static bool refuse(PyObject *type, const char *format, const gr_view *view, const int64_t *other,
                   int ndim) {
    PyObject *own = gr_tuple_of(view->shape, view->ndim);
    PyObject *wanted = gr_tuple_of(other, ndim);
    if (own && wanted)
        PyErr_Format(type, format, view->name, own, wanted);
    Py_XDECREF(own);
    Py_XDECREF(wanted);
    return false;
}

static bool has_shape(const gr_view *view, const int64_t *shape, int ndim) {
    return view->ndim == ndim && memcmp(view->shape, shape, (size_t)ndim * sizeof *shape) == 0;
}

static int64_t extent_from_end(const int64_t *extent, int ndim, int back) {
    return back <= ndim ? extent[ndim - back] : 1;
}

static bool check_broadcasts_to(PyObject *error, const gr_view *view, const int64_t *shape,
                                int ndim) {
    for (int back = 1; back <= view->ndim; back++) {
        int64_t extent = view->shape[view->ndim - back];
        if (back > ndim || (extent != 1 && extent != shape[ndim - back]))
            return refuse(error, "%s has shape %S, which does not broadcast to %S", view, shape,
                          ndim);
    }
    return true;
}

static bool broadcast(gr_reduction *self) {
    const gr_view *x = &self->call.view[GR_X];
    const gr_view *y = &self->call.view[GR_Y];
    gr_extents *inputs = &self->inputs;
    inputs->ndim = (int)gr_max(x->ndim, y->ndim);
    int64_t elements = 1;
    for (int back = 1; back <= inputs->ndim; back++) {
        int64_t of_x = extent_from_end(x->shape, x->ndim, back);
        int64_t of_y = extent_from_end(y->shape, y->ndim, back);
        if (of_x != of_y && of_x != 1 && of_y != 1)
            return refuse(PyExc_ValueError, "%s has shape %S, which does not broadcast with %S", y,
                          x->shape, x->ndim);
        int64_t extent = inputs->extent[inputs->ndim - back] = of_x == 1 ? of_y : of_x;
        if (__builtin_mul_overflow(elements, gr_max(extent, 1), &elements))
            return GR_RAISE(PyExc_ValueError, "%s and %s broadcast to 2**63 elements or more",
                            x->name, y->name);
    }
    return check_broadcasts_to(PyExc_ValueError, &self->call.view[GR_WHERE], inputs->extent,
                               inputs->ndim);
}

static void spread_axes(gr_view *view, const int64_t *places, int ndim) {
    int64_t shape[GR_MAX_DIMS] = {0};
    int64_t strides[GR_MAX_DIMS] = {0};
    for (int axis = 0; axis < ndim; axis++)
        shape[axis] = 1;
    for (int axis = 0; axis < view->ndim; axis++) {
        shape[places[axis]] = view->shape[axis];
        strides[places[axis]] = view->strides[axis];
    }
    view->ndim = ndim;
    memcpy(view->shape, shape, (size_t)ndim * sizeof *shape);
    memcpy(view->strides, strides, (size_t)ndim * sizeof *strides);
}

// Gives x or y `ndim` axes, with its own axis i at places[i].
static bool place(gr_reduction *self, int role, const int64_t *places, int ndim) {
    gr_view *view = self->call.view;
    self->placed[role] = gr_tuple_of(places, view[role].ndim);
    spread_axes(&view[role], places, ndim);
    spread_axes(&view[GR_X_MISSING + role], places, ndim);
    return self->placed[role] != NULL;
}

static bool line_up_two_vectors(gr_reduction *self) {
    const gr_view *x = &self->call.view[GR_X];
    const gr_view *y = &self->call.view[GR_Y];
    self->reduced = 1;
    if (x->ndim != 1 || y->ndim != 1)
        return GR_RAISE(PyExc_ValueError,
                        "dot takes 1-D arrays, and these are %d-D and %d-D; use vecdot", x->ndim,
                        y->ndim);
    return has_shape(y, x->shape, 1) ||
           refuse(PyExc_ValueError, "%s has shape %S, and x has shape %S", y, x->shape, 1);
}

static bool line_up_vectors(gr_reduction *self) {
    const gr_view *view = self->call.view;
    int own[2];
    if (view[GR_X].ndim == 0 || view[GR_Y].ndim == 0)
        return GR_RAISE(PyExc_ValueError, "x and y must have at least one dimension each");
    if (!gr_read_axis(self->args[GR_ARG_AXIS], view[GR_X].ndim, &own[GR_X]) ||
        !gr_read_axis(self->args[GR_ARG_AXIS], view[GR_Y].ndim, &own[GR_Y]))
        return false;
    if (view[GR_X].shape[own[GR_X]] != view[GR_Y].shape[own[GR_Y]])
        return refuse(PyExc_ValueError,
                      "%s has shape %S, whose length along the axis differs from that of %S",
                      &view[GR_Y], view[GR_X].shape, view[GR_X].ndim);

    int lesser = view[GR_X].ndim < view[GR_Y].ndim ? GR_X : GR_Y;
    int ndim = view[1 - lesser].ndim;
    int common = own[1 - lesser];
    self->reduced = (uint64_t)1 << common;
    int64_t places[GR_MAX_DIMS] = {0};
    for (int axis = view[lesser].ndim - 1, next = ndim - 1; axis >= 0; axis--) {
        next -= next == common;
        places[axis] = axis == own[lesser] ? common : next--;
    }
    return place(self, lesser, places, ndim);
}

// NumPy's rule where it applies: weights that have the reduced axes alone, in the order given.
static bool line_up_weights(gr_reduction *self) {
    const gr_view *x = &self->call.view[GR_X];
    const gr_view *y = &self->call.view[GR_Y];
    gr_given_axes axes = {0};
    if (!gr_read_axes(self->operation, self->args[GR_ARG_AXIS], x->ndim, &axes))
        return false;
    self->reduced = axes.reduced;
    bool has_axis = self->args[GR_ARG_AXIS] != Py_None;
    bool along_axes = has_axis && y->ndim == axes.count && !has_shape(y, x->shape, x->ndim);
    for (int i = 0; along_axes && i < axes.count; i++)
        along_axes = y->shape[i] == x->shape[axes.order[i]];
    return along_axes ? place(self, GR_Y, axes.order, x->ndim)
                      : check_broadcasts_to(has_axis ? PyExc_ValueError : PyExc_TypeError, y,
                                            x->shape, x->ndim);
}

// An empty list is of floats, and has no label that is not an integer.
static bool check_labels_are_integers(const gr_view *labels) {
    if (labels->ndim != 1)
        return GR_RAISE(PyExc_ValueError, "%s must be 1-D, and is %d-D", labels->name,
                        labels->ndim);
    return !gr_is_real(labels->type) || labels->shape[0] == 0 ||
           GR_RAISE(PyExc_TypeError, "%s must be integers, not %s", labels->name,
                    gr_type_names[labels->code]);
}

static bool line_up_labels(gr_reduction *self) {
    const gr_view *x = &self->call.view[GR_X];
    const gr_view *y = &self->call.view[GR_Y];
    int axis = 0;
    if (!gr_read_axis(self->args[GR_ARG_AXIS], x->ndim, &axis) || !check_labels_are_integers(y))
        return false;
    if (y->shape[0] != x->shape[axis])
        return refuse(PyExc_ValueError, "%s has shape %S, and along the axis values has %S", y,
                      &x->shape[axis], 1);
    self->reduced = (uint64_t)1 << axis;
    return place(self, GR_Y, &(int64_t){axis}, x->ndim);
}

static bool line_up_binned(gr_reduction *self) {
    const gr_view *x = &self->call.view[GR_X];
    const gr_view *binned = self->operation->y_name ? &self->call.view[GR_Y] : x;
    self->reduced = gr_first_axes(x->ndim);
    if (self->operation->axes == GR_COUNTED_VECTOR && !check_labels_are_integers(binned))
        return false;
    return has_shape(x, binned->shape, binned->ndim) ||
           refuse(PyExc_ValueError, "%s has shape %S, and must have %S", x, binned->shape,
                  binned->ndim);
}

static bool line_up(gr_reduction *self) {
    switch (self->operation->axes) {
    case GR_TWO_VECTORS: return line_up_two_vectors(self);
    case GR_VECTORS_ALONG_AXIS: return line_up_vectors(self);
    case GR_WEIGHTED_AXES: return line_up_weights(self);
    case GR_LABELLED_AXIS: return line_up_labels(self);
    case GR_COUNTED_VECTOR:
    case GR_BINNED_ARRAY: return line_up_binned(self);
    default: break;
    }
    const gr_view *view = self->call.view;
    gr_given_axes axes;
    bool ok = gr_read_axes(self->operation, self->args[GR_ARG_AXIS],
                           (int)gr_max(view[GR_X].ndim, view[GR_Y].ndim), &axes);
    self->reduced = axes.reduced;
    return ok;
}

static bool check_labels(const gr_reduction *self) {
    const gr_view *view = self->call.view;
    if (view[GR_X].labelled + view[GR_Y].labelled + view[GR_WHERE].labelled < 2)
        return true;
    PyObject *checked = PyObject_CallFunction(
        gr_py.hook.check_labels, "i(sOO)(zOO)(sOO)", (int)gr_max(view[GR_X].ndim, view[GR_Y].ndim),
        view[GR_X].name, self->args[GR_ARG_X], self->placed[GR_X] ? self->placed[GR_X] : Py_None,
        view[GR_Y].name, self->args[GR_ARG_Y], self->placed[GR_Y] ? self->placed[GR_Y] : Py_None,
        view[GR_WHERE].name, self->args[GR_ARG_WHERE], Py_None);
    Py_XDECREF(checked);
    return checked != NULL;
}

// The groups take the place of the labelled axis, or of all axes.
static bool shape_groups(gr_reduction *self) {
    self->keepdims = self->operation->axes == GR_LABELLED_AXIS;
    self->result.ndim = self->keepdims ? self->inputs.ndim : 1;
    int64_t bytes = gr_size_of_code(self->result_code);
    for (int axis = 0; axis < self->result.ndim; axis++) {
        bool kept = self->keepdims && !(self->reduced >> axis & 1);
        self->result.extent[axis] = kept ? self->inputs.extent[axis] : self->call.job.groups.size;
        if (__builtin_mul_overflow(bytes, gr_max(self->result.extent[axis], 1), &bytes))
            return GR_RAISE(PyExc_MemoryError, "the result would take 2**63 bytes or more");
    }
    return true;
}

bool gr_read_shapes(gr_reduction *self) {
    int keepdims = PyObject_IsTrue(self->args[GR_ARG_KEEPDIMS]);
    if (keepdims < 0 || !line_up(self) || !check_labels(self) || !broadcast(self))
        return false;
    if (gr_makes_groups(self->operation))
        return shape_groups(self);
    self->keepdims = keepdims;
    self->result.ndim = 0;
    for (int axis = 0; axis < self->inputs.ndim; axis++) {
        bool reduced = self->reduced >> axis & 1;
        if (reduced && self->inputs.extent[axis] == 0 && !self->is_part &&
            gr_selects(&self->call.job.recipe))
            return GR_RAISE(PyExc_ValueError, "%s has nothing to choose from: axis %d has length 0",
                            self->operation->name, axis);
        if (!reduced || keepdims)
            self->result.extent[self->result.ndim++] = reduced ? 1 : self->inputs.extent[axis];
    }
    return true;
}

bool gr_check_out(const gr_reduction *self) {
    const gr_view *out = &self->call.view[GR_OUT];
    const gr_extents *result = &self->result;
    bool whole = !gr_makes_groups(self->operation) &&
                 __builtin_popcountll(self->reduced) == self->inputs.ndim;
    if (!has_shape(out, result->extent, result->ndim) &&
        !(whole && out->ndim == 1 && out->shape[0] == 1))
        return refuse(PyExc_ValueError, "%s has shape %S, but the result has shape %S", out,
                      result->extent, result->ndim);
    if (out->read_only)
        return GR_RAISE(PyExc_ValueError, "out is read-only");
    return !gr_may_overlap_itself(out->shape, out->strides, out->ndim,
                                  gr_size_of_code(out->code)) ||
           GR_RAISE(PyExc_ValueError, "out has a stride that makes its elements overlap");
}
