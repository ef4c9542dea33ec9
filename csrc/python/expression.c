// Reads the arrays of an Expression, and has the engine describe its terms and their mask.
#include "python/expression.h"

// This lives on the heap, as it is too large for a small stack. The views come first, so that
// clearing the expression's view frees it all.
typedef struct {
    gr_view view[2 * GR_MOST_SOURCES]; // each array, and then its mask
    gr_expression terms, mask;
    gr_node node[];
} storage;

static bool join_masks(storage *self, const gr_view *view, gr_view *missing) {
    const gr_array *masks[GR_MOST_SOURCES];
    int count = 0;
    for (int i = 1; i < view->inner_views; i += 2)
        if (self->view[i].is_present)
            masks[count++] = &self->view[i].array;
    if (count == 0)
        return true;
    missing->is_present = true;
    gr_error error;
    return gr_join_masks(&self->mask, masks, count, &view->array.shape, &missing->array, &error) ||
           gr_raise(&error);
}

static void follow_lead(gr_view *view) {
    const gr_view *lead = gr_leading_view(view->inner, view->inner_views);
    Py_CLEAR(view->library);
    if (!lead)
        return;
    Py_DECREF(view->object);
    view->object = Py_NewRef(lead->object);
    view->library = Py_NewRef(lead->library);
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
    storage *self = malloc(sizeof *self + (size_t)bytes);
    if (!self)
        return gr_succeeded(PyErr_NoMemory());
    memcpy(self->node, PyBytes_AsString(nodes), (size_t)bytes);
    view->inner = self->view;

    const gr_array *sources[GR_MOST_SOURCES];
    for (int s = 0; s < count; s++) {
        gr_view *source = &self->view[view->inner_views];
        view->inner_views += 2;
        gr_view_init(source, view->array.name);
        gr_view_init(source + 1, "the mask");
        source->takes_dask = view->takes_dask;
        if (!view_of(PyTuple_GetItem(arrays, s), stream, source, missing ? source + 1 : NULL))
            return false;
        view->is_lazy = source->is_lazy;
        if (view->is_lazy)
            return true;
        sources[s] = &source->array;
    }
    const gr_formula formula = {self->node, (int)((size_t)bytes / sizeof(gr_node))};
    gr_error error;
    if (!gr_make_expression(&self->terms, formula, sources, (int)count, &view->array, &error))
        return gr_raise(&error);
    view->is_present = true;
    follow_lead(view);
    return !missing || join_masks(self, view, missing);
}
