// Reads the arrays of an Expression, and has the engine describe its terms and their mask.
#include "python/readers.h"

#include "engine/expression.h"

// This lives on the heap, as it is too large for a small stack. The views come first, so that
// clearing the expression's view frees it all.
typedef struct {
    gr_view view[2 * GR_MOST_SOURCES]; // each array, and then its mask
    gr_expression terms, mask;
    gr_node node[];
} storage;

enum { NODES_PER_MASK = 3 };

// A masked term of `where` is false. Each mask becomes one more source, and the formula, which has
// room for it, ends with `& ~mask`.
static bool apply_masks(storage *self, gr_formula *formula, const gr_array **sources, int *count,
                        const gr_array *const *masks, int masked) {
    if (*count + masked > GR_MOST_SOURCES)
        return GR_RAISE(PyExc_ValueError,
                        "where takes at most %d arrays and masks; evaluate() a part of it first",
                        GR_MOST_SOURCES);
    for (int m = 0; m < masked; m++, formula->count += NODES_PER_MASK) {
        const uint16_t last = (uint16_t)(formula->count - 1);
        self->node[last + 1] = (gr_node){GR_OP_source, GR_BOOL, {(uint16_t)*count}, 0};
        self->node[last + 2] = (gr_node){GR_OP_invert, GR_BOOL, {(uint16_t)(last + 1)}, 0};
        self->node[last + 3] =
            (gr_node){GR_OP_bitwise_and, GR_BOOL, {last, (uint16_t)(last + 2)}, 0};
        sources[(*count)++] = masks[m];
    }
    return true;
}

static bool describe_terms(storage *self, gr_formula formula, gr_view *view, gr_view *missing) {
    const gr_array *sources[GR_MOST_SOURCES] = {NULL};
    const gr_array *masks[GR_MOST_SOURCES];
    int count = 0;
    int masked = 0;
    for (const gr_view *source = self->view; source < self->view + view->inner_views; source += 2) {
        sources[count++] = &source->array;
        if (source[1].is_present)
            masks[masked++] = &source[1].array;
    }
    if (masked > 0 && !missing) {
        if (!view->is_where || formula.count == 0 || self->node[formula.count - 1].type != GR_BOOL)
            return GR_RAISE(PyExc_TypeError, "%s has a mask, which would be lost here",
                            view->array.name);
        if (!apply_masks(self, &formula, sources, &count, masks, masked))
            return false;
    }
    gr_error error;
    if (!gr_make_expression(&self->terms, formula, sources, count, &view->array, &error))
        return gr_raise(&error);
    view->is_present = true;
    if (masked == 0 || !missing)
        return true;
    missing->is_present = true;
    return gr_join_masks(&self->mask, masks, masked, &view->array.shape, &missing->array, &error) ||
           gr_raise(&error);
}

static void follow_lead(gr_view *view) {
    const gr_view *lead = gr_leading_view(view->inner, view->inner_views);
    Py_CLEAR(view->adapter);
    if (!lead)
        return;
    Py_DECREF(view->object);
    view->object = Py_NewRef(lead->object);
    view->adapter = Py_NewRef(lead->adapter);
    view->array.stream = lead->array.stream;
}

bool gr_view_of_expression(PyObject *nodes, PyObject *arrays, gr_viewer *view_of, void *stream,
                           gr_view *view, gr_view *missing) {
    if (!view->takes_expression)
        return GR_RAISE(PyExc_TypeError, "%s must be an array, and an Expression has no memory",
                        view->array.name);
    const Py_ssize_t count = PyTuple_Size(arrays);
    const Py_ssize_t bytes = PyBytes_Size(nodes);
    if (count < 1 || count > GR_MOST_SOURCES || bytes < 0 ||
        bytes > (Py_ssize_t)(GR_MOST_NODES * sizeof(gr_node)))
        return GR_RAISE(PyExc_ValueError, "%s is a malformed Expression", view->array.name);
    storage *self =
        malloc(sizeof *self + (size_t)bytes + sizeof(gr_node) * NODES_PER_MASK * GR_MOST_SOURCES);
    if (!self)
        return gr_succeeded(PyErr_NoMemory());
    memcpy(self->node, PyBytes_AsString(nodes), (size_t)bytes);
    view->inner = self->view;

    for (int s = 0; s < count; s++) {
        gr_view *source = &self->view[view->inner_views];
        view->inner_views += 2;
        gr_view_init(source, "an array of map");
        gr_view_init(source + 1, "the mask");
        source->takes_dask = view->takes_dask;
        source->takes_stored = view->takes_stored;
        source->takes_traced = view->takes_traced;
        if (!view_of(PyTuple_GetItem(arrays, s), stream, source, source + 1))
            return false;
        view->is_traced |= source->is_traced;
        view->is_lazy = source->is_lazy;
        if (view->is_lazy)
            return true;
    }
    const gr_formula formula = {self->node, (int)((size_t)bytes / sizeof(gr_node))};
    if (!describe_terms(self, formula, view, missing))
        return false;
    follow_lead(view);
    return true;
}
