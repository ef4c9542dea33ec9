// Rounds, merges and saves exact states. Python holds them as a dense int64 array, on the host or
// in a DeviceArray, whose last axis has the words of one output.
#include "python/functions.h"

#include "engine/states.h"
#include "python/arguments.h"
#include "python/expansions.h"
#include "python/options.h"
#include "python/results.h"
#include "reducers/saved.h"

// Expansions come as a tuple. They may have squares that `kind` has no use for.
static bool read_sums(PyObject *given, gr_state_kind *kind, gr_expansion_job *job, gr_view *view) {
    gr_state_kind held;
    if (!PyTuple_Check(given))
        return gr_view_of(given, NULL, view, NULL);
    if (!gr_read_expansions(given, &held, job, view))
        return false;
    gr_show_as_states(&view->array);
    kind->expansions = job;
    return gr_require_fitting(held.x_dtype == kind->x_dtype &&
                              job->state_words >= gr_words_of_output(kind));
}

PyObject *gr_py_round_states(gr_call *call, PyObject *args) {
    gr_state_kind kind;
    gr_expansion_job expansions;
    struct {
        PyObject *states, *like, *dtype, *ddof, *fill, *initial;
    } given = {.fill = Py_None, .initial = Py_None};
    gr_view *states = &call->view[GR_X_VIEW];
    gr_dtype dtype = GR_DEFAULT_DTYPE;
    double ddof = 0;
    gr_result_spec spec;
    const gr_view *lead = NULL;
    long long elements = 0;
    if (!PyArg_ParseTuple(args, "O&OOOOL|OO", gr_as_kind, &kind, &given.states, &given.like,
                          &given.dtype, &given.ddof, &elements, &given.fill, &given.initial) ||
        !read_sums(given.states, &kind, &expansions, states) ||
        !gr_read_dtype(given.dtype, "dtype", &dtype) || !gr_read_ddof(given.ddof, &ddof) ||
        !gr_check(call,
                  gr_infer_rounding(&kind, &states->array, dtype, ddof, &spec, &call->error)) ||
        !gr_follow(call, given.like, &lead) || !gr_prepare_unary(call, GR_STAY_ON_HOST) ||
        (lead && dtype == GR_DEFAULT_DTYPE && !gr_follow_autocast(lead, 1, &spec)))
        return NULL;
    const gr_new_results wanted = {lead, &spec.shape, spec.dtype, spec.results};
    spec.recipe.fills = given.fill != Py_None;
    spec.recipe.has_initial = given.initial != Py_None;
    if ((spec.recipe.fills &&
         !gr_read_number(given.fill, "fill", spec.recipe.result_type, &spec.recipe.fill)) ||
        (spec.recipe.has_initial &&
         !gr_read_initial(given.initial, &spec.recipe, &spec.recipe.initial)) ||
        !gr_make_results(call, &wanted))
        return NULL;
    const bool ok =
        GR_IN_ENGINE(call, gr_round_states(&call->execution, &kind, &states->array, &spec, elements,
                                           GR_RESULT_ARRAYS(call), &call->error));
    return ok ? gr_deliver_results(call, &wanted) : NULL;
}

// Adds each sum to its cell of an array on the host, which has the shape of the results.
PyObject *gr_py_round_states_onto(gr_call *call, PyObject *args) {
    gr_state_kind kind;
    PyObject *given[2];
    gr_view *states = &call->view[GR_X_VIEW];
    gr_view *cells = &call->view[GR_RESULT_VIEW];
    gr_result_spec spec;
    long long elements = 0;
    if (!PyArg_ParseTuple(args, "O&OOL", gr_as_kind, &kind, &given[0], &given[1], &elements) ||
        !gr_view_of(given[0], NULL, states, NULL) || !gr_view_of(given[1], NULL, cells, NULL) ||
        !gr_check(call, gr_infer_rounding(&kind, &states->array, cells->array.dtype, 0, &spec,
                                          &call->error)) ||
        !gr_prepare_unary(call, GR_STAY_ON_HOST))
        return NULL;
    spec.recipe.adds_to_out = true;
    return gr_none_if(
        (gr_same_shape(&cells->array.shape, &spec.shape) ||
         GR_RAISE(PyExc_ValueError, "the cells must have the shape of the sums")) &&
        GR_IN_ENGINE(call, gr_round_states(&call->execution, &kind, &states->array, &spec, elements,
                                           GR_RESULT_ARRAYS(call), &call->error)));
}

PyObject *gr_py_merge_states(gr_call *call, PyObject *args) {
    gr_state_kind kind;
    PyObject *given[2];
    gr_view *into = &call->view[GR_RESULT_VIEW];
    gr_view *other = &call->view[GR_X_VIEW];
    return gr_none_if(PyArg_ParseTuple(args, "O&OO", gr_as_kind, &kind, &given[0], &given[1]) &&
                      gr_view_of(given[0], NULL, into, NULL) &&
                      gr_view_of(given[1], NULL, other, NULL) &&
                      gr_prepare_unary(call, GR_STAY_ON_HOST) &&
                      GR_IN_ENGINE(call, gr_merge_states(&call->execution, &kind, &other->array,
                                                         &into->array, &call->error)));
}

PyObject *gr_py_state_words(PyObject *module, PyObject *args) {
    gr_state_kind kind;
    return PyArg_ParseTuple(args, "O&", gr_as_kind, &kind)
               ? PyLong_FromLong(gr_words_of_output(&kind))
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

// Returns NULL if memory runs out.
static uint8_t *save_all(const gr_recipe *recipe, words states, size_t *used) {
    size_t room = 2 * (size_t)GR_MOST_SAVED_BYTES;
    uint8_t *saved = malloc(room);
    for (int64_t *state = states.first; saved && state < states.end; state += recipe->state_words) {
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
    gr_state_kind kind;
    words states;
    if (!PyArg_ParseTuple(args, "O&O&", gr_as_kind, &kind, as_words, &states))
        return NULL;
    size_t used = 0;
    const gr_recipe recipe = gr_recipe_of_kind(&kind);
    PyThreadState *thread = PyEval_SaveThread();
    uint8_t *saved = save_all(&recipe, states, &used);
    PyEval_RestoreThread(thread);
    PyObject *bytes =
        saved ? PyBytes_FromStringAndSize((char *)saved, (Py_ssize_t)used) : PyErr_NoMemory();
    free(saved);
    return bytes;
}

PyObject *gr_py_merge_saved(PyObject *module, PyObject *args) {
    gr_state_kind kind;
    words states;
    const uint8_t *at = NULL;
    Py_ssize_t length = 0;
    long long most_count = 0;
    if (!PyArg_ParseTuple(args, "O&O&y#L", gr_as_kind, &kind, as_words, &states, &at, &length,
                          &most_count))
        return NULL;
    const uint8_t *end = at + length;
    const gr_recipe recipe = gr_recipe_of_kind(&kind);
    PyThreadState *thread = PyEval_SaveThread();
    for (int64_t *state = states.first; at && state < states.end; state += recipe.state_words)
        at = gr_merge_saved_state(&recipe, state, at, end, most_count);
    PyEval_RestoreThread(thread);
    return gr_none_if(at == end || GR_RAISE(PyExc_ValueError, "its sums are malformed"));
}

PyObject *gr_py_round_densities(PyObject *module, PyObject *args) {
    gr_state_kind kind;
    words states;
    PyObject *grouping = NULL;
    gr_group_options bins;
    if (!PyArg_ParseTuple(args, "O&O&O", gr_as_kind, &kind, as_words, &states, &grouping) ||
        !gr_read_grouping(grouping, &bins))
        return NULL;
    PyObject *result = PyArray_SimpleNew(1, &(npy_intp){bins.size}, NPY_FLOAT64);
    if (result)
        gr_round_densities(&kind, states.first, &bins, PyArray_DATA((PyArrayObject *)result));
    return result;
}
