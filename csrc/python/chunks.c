// Adds a list of chunks on a GPU to one exact state, or reduces each of them, in a few launches.
#include "python/functions.h"

#include "engine/states.h"
#include "python/arguments.h"
#include "python/options.h"
#include "python/readers.h"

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
            gr_length_as_chunk(&view->array, state) >= 0 &&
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

// An array that is no plain chunk of the kind's type counts as empty.
static bool list_chunk(gr_call *call, const gr_state_kind *kind, PyObject *array, PyObject *table,
                       gr_chunks *chunks, bool *is_plain) {
    const gr_array *results = &call->view[GR_RESULT_VIEW].array;
    gr_view view;
    gr_view_init(&view, "the chunk");
    const bool ok = table == Py_None ? gr_view_of(array, results->stream, &view, NULL)
                                     : gr_view_of_table(table, array, NULL, &view);
    const int64_t length =
        ok && view.array.dtype == kind->x_dtype && view.array.stream == results->stream
            ? gr_length_as_chunk(&view.array, results)
            : -1;
    *is_plain = length >= 0;
    chunks->data[chunks->count] = view.array.data;
    chunks->length[chunks->count++] = gr_max(length, 0);
    gr_view_clear(&view);
    return ok;
}

// Reduces each of some arrays to its element of `results`, a new vector of floats. All must be of a
// library that reuses memory in the order of their stream. `table` is its DLPack exchange table,
// which spares each array a call of its adapter, or None. Returns the places that it left.
PyObject *gr_py_reduce_chunks(gr_call *call, PyObject *args) {
    gr_state_kind kind;
    PyObject *arrays = NULL;
    PyObject *table = NULL;
    PyObject *vector = NULL;
    gr_view *results = &call->view[GR_RESULT_VIEW];
    if (!PyArg_ParseTuple(args, "O&O!OO", gr_as_kind, &kind, &PyTuple_Type, &arrays, &table,
                          &vector) ||
        !gr_view_of(vector, NULL, results, NULL))
        return NULL;
    const gr_array *target = &results->array;
    const Py_ssize_t total = PyTuple_Size(arrays);
    if (gr_length_as_chunk(target, target) != total)
        return PyErr_Format(PyExc_ValueError, "the results must be %zd dense floats on a GPU",
                            total);
    PyObject *rest = PyList_New(0);
    bool ok = rest && gr_check(call, gr_prepare(&call->execution, &target, 1, target,
                                                GR_STAY_ON_HOST, &call->error));
    for (Py_ssize_t first = 0; ok && first < total; first += GR_MOST_CHUNKS) {
        gr_chunks chunks = {.count = 0};
        for (Py_ssize_t at = first; ok && at < gr_min(first + GR_MOST_CHUNKS, total); at++) {
            bool is_plain = false;
            ok = list_chunk(call, &kind, PyTuple_GetItem(arrays, at), table, &chunks, &is_plain);
            PyObject *place = ok && !is_plain ? PyLong_FromSsize_t(at) : NULL;
            ok = ok && (is_plain || (place && PyList_Append(rest, place) == 0));
            Py_XDECREF(place);
        }
        ok = ok && GR_IN_ENGINE(call, gr_reduce_chunks(&call->execution, &kind, &chunks, target,
                                                       first, &call->error));
    }
    if (!ok)
        Py_CLEAR(rest);
    return rest;
}
