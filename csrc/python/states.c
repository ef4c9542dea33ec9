#include "python/states.h"

#include "acc/group_rounding.h"
#include "acc/saved.h"
#include "numeric/float_mode.h"
#include "python/reduction.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

// gpureduce._states.Kind, and what follows from it.
typedef struct {
    const gr_operation *operation;
    int x_code, y_code;
    gr_recipe recipe;
} kind;

static int as_kind(PyObject *tuple, void *target) {
    kind *self = target;
    int number = 0;
    if (!PyArg_ParseTuple(tuple, "iii", &number, &self->x_code, &self->y_code))
        return false;
    if (number < 0 || number >= gr_operation_count || (unsigned)self->x_code >= GR_TYPE_CODES ||
        (unsigned)self->y_code >= GR_TYPE_CODES)
        return GR_RAISE(PyExc_ValueError, "%R is no kind of state", tuple);
    self->operation = &gr_operations[number];
    self->recipe = gr_default_recipe(self->operation, gr_type_of_code(self->x_code),
                                     gr_type_of_code(self->y_code));
    return true;
}

void gr_regard_as_states(gr_view *view, int code) {
    int64_t bytes = view->shape[--view->ndim] * (int64_t)sizeof(int64_t);
    gr_view_set_code(view, code);
    view->operand.size = (int)bytes / gr_parts_of_code(code);
}

static bool view_states(gr_call *call, int role, PyObject *states, const kind *of) {
    if (!gr_view_of(states, NULL, &call->view[role], NULL))
        return false;
    gr_regard_as_states(&call->view[role], of->x_code);
    call->holds_states = true;
    return true;
}

static bool run_on_states(gr_call *call, gr_task task) {
    const gr_view *states = &call->view[GR_X];
    call->job.task = task;
    gr_lay_out_call(call, states->shape, states->ndim, 0, false);
    return gr_run_call(call);
}

static PyObject *round_states(gr_reduction *self, const kind *of, PyObject *states, PyObject *like,
                              PyObject *dtype, PyObject *ddof) {
    gr_view *view = self->call.view;
    self->operation = of->operation;
    view[GR_Y].type = of->recipe.y_type;
    if (!view_states(&self->call, GR_X, states, of) || !gr_choose_recipe(self, dtype) ||
        !gr_read_ddof(ddof, &self->call.job.recipe.ddof) || !gr_result_is_like(self, like) ||
        !gr_stay_with_operands(&self->call))
        return NULL;
    self->call.job.task = GR_ROUND_STATES;
    return gr_run_to_results(self);
}

PyObject *gr_py_round_states(PyObject *module, PyObject *args) {
    kind of;
    PyObject *states = NULL;
    PyObject *like = NULL;
    PyObject *dtype = NULL;
    PyObject *ddof = NULL;
    if (!PyArg_ParseTuple(args, "O&OOOO", as_kind, &of, &states, &like, &dtype, &ddof))
        return NULL;
    gr_reduction self;
    gr_reduction_init(&self);
    PyObject *result = round_states(&self, &of, states, like, dtype, ddof);
    gr_reduction_clear(&self);
    return result;
}

PyObject *gr_py_merge_states(PyObject *module, PyObject *args) {
    kind of;
    PyObject *into = NULL;
    PyObject *other = NULL;
    if (!PyArg_ParseTuple(args, "O&OO", as_kind, &of, &into, &other))
        return NULL;
    gr_call call;
    gr_call_init(&call);
    call.job.recipe = of.recipe;
    bool ok = view_states(&call, GR_OUT, into, &of) && view_states(&call, GR_X, other, &of) &&
              gr_stay_with_operands(&call) && run_on_states(&call, GR_MERGE_STATES);
    gr_call_clear(&call);
    return gr_none_if(ok);
}

PyObject *gr_py_state_words(PyObject *module, PyObject *args) {
    kind of;
    return PyArg_ParseTuple(args, "O&", as_kind, &of)
               ? PyLong_FromLong((long)gr_state_words(&of.recipe) * gr_parts_of_code(of.x_code))
               : NULL;
}

typedef struct {
    int64_t *first, *end;
} words;

// The array stays alive as an argument of the call.
static int as_words(PyObject *object, void *target) {
    PyArrayObject *array = (PyArrayObject *)object;
    if (!PyArray_Check(object) || PyArray_TYPE(array) != NPY_INT64 || !PyArray_ISCARRAY(array))
        return GR_RAISE(PyExc_TypeError, "states must be a dense NumPy array of int64");
    *(words *)target =
        (words){PyArray_DATA(array), (int64_t *)PyArray_DATA(array) + PyArray_SIZE(array)};
    return true;
}

// NULL if memory runs out.
static uint8_t *save_all(const gr_recipe *recipe, words states, size_t *used) {
    size_t room = 2 * (size_t)GR_MOST_SAVED_BYTES;
    uint8_t *saved = malloc(room);
    for (int64_t *state = states.first; saved && state < states.end;
         state += gr_state_words(recipe)) {
        *used = (size_t)(gr_save_state(recipe, state, saved + *used) - saved);
        if (room - *used < GR_MOST_SAVED_BYTES) {
            uint8_t *larger = realloc(saved, room *= 2);
            if (!larger)
                free(saved);
            saved = larger;
        }
    }
    return saved;
}

PyObject *gr_py_save_states(PyObject *module, PyObject *args) {
    kind of;
    words states;
    if (!PyArg_ParseTuple(args, "O&O&", as_kind, &of, as_words, &states))
        return NULL;
    size_t used = 0;
    PyThreadState *thread = PyEval_SaveThread();
    uint8_t *saved = save_all(&of.recipe, states, &used);
    PyEval_RestoreThread(thread);
    PyObject *bytes =
        saved ? PyBytes_FromStringAndSize((char *)saved, (Py_ssize_t)used) : PyErr_NoMemory();
    free(saved);
    return bytes;
}

PyObject *gr_py_merge_saved(PyObject *module, PyObject *args) {
    kind of;
    words states;
    const uint8_t *at = NULL;
    Py_ssize_t length = 0;
    long long most_count = 0;
    if (!PyArg_ParseTuple(args, "O&O&y#L", as_kind, &of, as_words, &states, &at, &length,
                          &most_count))
        return NULL;
    const uint8_t *end = at + length;
    PyThreadState *thread = PyEval_SaveThread();
    for (int64_t *state = states.first; at && state < states.end;
         state += gr_state_words(&of.recipe))
        at = gr_merge_saved_state(&of.recipe, state, at, end, most_count);
    PyEval_RestoreThread(thread);
    return gr_none_if(at == end || GR_RAISE(PyExc_ValueError, "its sums are malformed"));
}

PyObject *gr_py_round_densities(PyObject *module, PyObject *args) {
    kind of;
    words states;
    PyObject *edges = NULL;
    if (!PyArg_ParseTuple(args, "O&O&O!", as_kind, &of, as_words, &states, &PyArray_Type, &edges))
        return NULL;
    const int stride = gr_state_words(&of.recipe);
    npy_intp bins = (states.end - states.first) / stride;
    PyObject *result = PyArray_SimpleNew(1, &bins, NPY_FLOAT64);
    if (!result)
        return NULL;
    int64_t total[GR_MOST_SUM_WORDS] = {0};
    const gr_groups groups = {.edges = gr_edges_of_array(edges, bins),
                              .kind = GR_SLOT_STATE,
                              .word_stride = 1,
                              .total = total};
    of.recipe.result_type = GR_FLOAT64;
    uint64_t *bits = PyArray_DATA((PyArrayObject *)result);
    gr_float_mode callers;
    gr_enter_float_mode(&callers);
    for (int64_t bin = 0; bin < bins; bin++)
        gr_state_merge(&of.recipe, total, states.first + bin * stride);
    for (int64_t bin = 0; bin < bins; bin++)
        bits[bin] = gr_round_density(&of.recipe, &groups, states.first + bin * stride, bin);
    gr_restore_float_mode(&callers);
    return result;
}
