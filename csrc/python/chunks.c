// Adds a list of chunks on a GPU to one exact state, in a few launches.
#include "python/functions.h"

#include "engine/states.h"
#include "python/arguments.h"
#include "python/options.h"

// The first launch comes soon, so that the GPU works while the other chunks are read.
enum { FIRST_BATCH = 16 };

typedef struct {
    gr_state_kind kind;
    unsigned types; // a bit for each type of chunk whose states are of that kind
    PyObject *states, *chunks, *stream;
    PyObject *rest; // the chunks that need a call of their own
    int64_t elements;
} request;

// The views of a batch are inner views of the call's x, which keeps them alive as long as need be.
static bool read_batch(request *self, gr_call *call, Py_ssize_t first, int count) {
    gr_view *batch = &call->view[GR_X_VIEW];
    const gr_array *state = &call->view[GR_RESULT_VIEW].array;
    batch->inner = malloc((size_t)count * sizeof *batch->inner);
    if (!batch->inner)
        return gr_succeeded(PyErr_NoMemory());
    for (int c = 0; c < count; c++) {
        PyObject *chunk = PyList_GetItem(self->chunks, first + c);
        gr_view *view = &batch->inner[batch->inner_views++];
        gr_view *mask = &call->view[GR_MASK_VIEW];
        gr_view_init(view, "the chunk");
        gr_view_init(mask, "the mask");
        view->takes_expression = true;
        const bool ok = chunk && gr_view_of(chunk, call->execution.stream, view, mask);
        gr_view_clear(mask);
        const int is_annotated = ok ? gr_is_annotated(chunk) : -1;
        if (is_annotated < 0)
            return false;
        if (!is_annotated && self->types >> view->array.dtype & 1 &&
            gr_is_plain_chunk(&view->array, state) &&
            view->array.stream == batch->inner->array.stream)
            continue;
        gr_view_clear(&batch->inner[--batch->inner_views]);
        if (PyList_Append(self->rest, chunk) < 0)
            return false;
    }
    return true;
}

static bool add_batch(request *self, gr_call *call, Py_ssize_t first, int count) {
    const gr_view *batch = &call->view[GR_X_VIEW];
    gr_view *state = &call->view[GR_RESULT_VIEW];
    if (!gr_read_stream(self->stream, &call->execution.stream) ||
        !gr_view_of(self->states, NULL, state, NULL) || !read_batch(self, call, first, count))
        return false;
    const gr_array *arrays[GR_MOST_CHUNKS];
    for (int c = 0; c < batch->inner_views; c++)
        arrays[c] = &batch->inner[c].array;
    if (batch->inner_views == 0)
        return true;
    if (!gr_check(call, gr_prepare(&call->execution, arrays, 1, &state->array, GR_STAY_ON_HOST,
                                   &call->error)))
        return false;
    return GR_IN_ENGINE(call,
                        gr_add_chunks(&call->execution, &self->kind, arrays, batch->inner_views,
                                      &state->array, &self->elements, &call->error));
}

// Returns the number of elements that it added, and the chunks that it did not.
PyObject *gr_py_add_chunks(PyObject *module, PyObject *args) {
    request self = {.elements = 0};
    if (!PyArg_ParseTuple(args, "O&IOO!O", gr_as_kind, &self.kind, &self.types, &self.states,
                          &PyList_Type, &self.chunks, &self.stream))
        return NULL;
    self.rest = PyList_New(0);
    bool ok = self.rest != NULL;
    const Py_ssize_t total = PyList_Size(self.chunks);
    for (Py_ssize_t first = 0; ok && first < total;) {
        const int count = (int)gr_min(gr_min(first + FIRST_BATCH, GR_MOST_CHUNKS), total - first);
        gr_call call;
        gr_call_init(&call);
        ok = add_batch(&self, &call, first, count);
        gr_call_clear(&call);
        first += count;
    }
    PyObject *found = ok ? Py_BuildValue("LO", (long long)self.elements, self.rest) : NULL;
    Py_XDECREF(self.rest);
    return found;
}
