// Adds to, merges, widens and rounds expansions. gpureduce/_chunked/expansions.py holds them as a
// dense float64 matrix, and makes every array that is written here.
#include "python/functions.h"

#include "cpu/exact/expansions.h"
#include "engine/overflow.h"
#include "engine/settings.h"
#include "engine/states.h"
#include "python/options.h"

enum { ALL_LEVELS = GR_SUM_LEVELS + GR_SQUARE_LEVELS };

static int as_expansions(PyObject *object, void *target) {
    PyArrayObject *array = (PyArrayObject *)object;
    if (!PyArray_Check(object) || PyArray_TYPE(array) != NPY_FLOAT64 ||
        !PyArray_ISCARRAY_RO(array) || PyArray_NDIM(array) != 2 ||
        (PyArray_DIM(array, 0) != GR_SUM_LEVELS && PyArray_DIM(array, 0) != ALL_LEVELS))
        return GR_RAISE(PyExc_TypeError, "expansions must be a dense float64 matrix of levels");
    *(gr_expansions *)target = (gr_expansions){PyArray_DATA(array), PyArray_DIM(array, 1),
                                               PyArray_DIM(array, 0) == ALL_LEVELS};
    return true;
}

static bool require(bool condition) {
    return condition || GR_RAISE(PyExc_ValueError, "the arrays do not fit the expansions");
}

static bool are_alike(gr_expansions a, gr_expansions b) {
    return a.outputs == b.outputs && a.has_squares == b.has_squares;
}

static bool has_room(PyArrayObject *array, int64_t bytes) {
    return PyArray_ISCARRAY(array) && PyArray_NBYTES(array) == bytes;
}

static bool read_counts(PyArrayObject *array, gr_expansions all, gr_counts *counts) {
    *counts = (gr_counts){PyArray_DATA(array), PyArray_NDIM(array) > 0};
    return require(PyArray_TYPE(array) == NPY_INT64 && PyArray_ISCARRAY_RO(array) &&
                   PyArray_SIZE(array) == (counts->step ? all.outputs : 1));
}

static bool choose_loops(const gr_loops **loops) {
    gr_error error;
    return gr_chosen_loops(loops, &error) || gr_raise(&error);
}

static int levels_of(const gr_state_kind *kind) {
    const gr_traits traits = gr_recipe_of_kind(kind).traits;
    if (traits.sums == 0 || traits.compares || traits.weighs || gr_is_complex(kind->x_dtype))
        return 0;
    return traits.squares ? ALL_LEVELS : GR_SUM_LEVELS;
}

static bool serves(gr_expansions all, const gr_state_kind *kind) {
    return levels_of(kind) > 0 && (all.has_squares || levels_of(kind) == GR_SUM_LEVELS);
}

PyObject *gr_py_expansion_levels(PyObject *module, PyObject *args) {
    gr_state_kind kind;
    return PyArg_ParseTuple(args, "O&", gr_as_kind, &kind) ? PyLong_FromLong(levels_of(&kind))
                                                           : NULL;
}

PyObject *gr_py_add_to_expansions(PyObject *module, PyObject *args) {
    gr_state_kind kind;
    gr_expansions before;
    gr_expansions after;
    PyArrayObject *rows = NULL;
    PyArrayObject *outgrown = NULL;
    const gr_loops *loops = NULL;
    if (!PyArg_ParseTuple(args, "O&O&O!O&O!", gr_as_kind, &kind, as_expansions, &before,
                          &PyArray_Type, &rows, as_expansions, &after, &PyArray_Type, &outgrown) ||
        !require(serves(before, &kind) && are_alike(before, after) &&
                 has_room(outgrown, before.outputs) && PyArray_NDIM(rows) == 2 &&
                 PyArray_DIM(rows, 0) > 0 && PyArray_DIM(rows, 1) == before.outputs &&
                 PyArray_ISBEHAVED_RO(rows) &&
                 PyArray_STRIDE(rows, 1) == gr_dtype_size(kind.x_dtype)) ||
        !choose_loops(&loops))
        return NULL;
    const gr_element_rows more = {PyArray_DATA(rows), PyArray_DIM(rows, 0), PyArray_STRIDE(rows, 0),
                                  gr_part_type(kind.x_dtype)};
    PyThreadState *thread = PyEval_SaveThread();
    const int64_t marked = gr_add_to_expansions(loops, before, more, after, PyArray_DATA(outgrown));
    PyEval_RestoreThread(thread);
    return PyLong_FromLongLong(marked);
}

PyObject *gr_py_merge_expansions(PyObject *module, PyObject *args) {
    gr_expansions before;
    gr_expansions more;
    gr_expansions after;
    PyArrayObject *outgrown = NULL;
    const gr_loops *loops = NULL;
    if (!PyArg_ParseTuple(args, "O&O&O&O!", as_expansions, &before, as_expansions, &more,
                          as_expansions, &after, &PyArray_Type, &outgrown) ||
        !require(are_alike(before, more) && are_alike(before, after) &&
                 has_room(outgrown, before.outputs)) ||
        !choose_loops(&loops))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    const int64_t marked = gr_merge_expansions(loops, before, more, after, PyArray_DATA(outgrown));
    PyEval_RestoreThread(thread);
    return PyLong_FromLongLong(marked);
}

PyObject *gr_py_widen_expansions(PyObject *module, PyObject *args) {
    gr_state_kind kind;
    gr_expansions all;
    PyArrayObject *given_counts = NULL;
    PyArrayObject *states = NULL;
    gr_counts counts;
    if (!PyArg_ParseTuple(args, "O&O&O!O!", gr_as_kind, &kind, as_expansions, &all, &PyArray_Type,
                          &given_counts, &PyArray_Type, &states) ||
        !read_counts(given_counts, all, &counts) ||
        !require(serves(all, &kind) &&
                 has_room(states, all.outputs * gr_words_of_output(&kind) * 8)))
        return NULL;
    const gr_recipe recipe = gr_recipe_of_kind(&kind);
    PyThreadState *thread = PyEval_SaveThread();
    gr_widen_expansions(&recipe, all, counts, PyArray_DATA(states));
    PyEval_RestoreThread(thread);
    return gr_none_if(true);
}

// `which` is the number of the operation's result. The array for it has the type `code`. An
// integer result that does not fit is an error if the call `checks`.
PyObject *gr_py_round_expansions(PyObject *module, PyObject *args) {
    gr_state_kind kind;
    gr_expansions all;
    PyArrayObject *given_counts = NULL;
    PyArrayObject *results = NULL;
    int which = 0;
    int code = 0;
    int checks = false;
    double ddof = 0;
    gr_counts counts;
    const gr_loops *loops = NULL;
    if (!PyArg_ParseTuple(args, "O&O&O!idipO!", gr_as_kind, &kind, as_expansions, &all,
                          &PyArray_Type, &given_counts, &which, &ddof, &code, &checks,
                          &PyArray_Type, &results) ||
        !read_counts(given_counts, all, &counts) ||
        !require(serves(all, &kind) && (unsigned)which < GR_MOST_RESULTS &&
                 (unsigned)code < GR_TYPES &&
                 has_room(results, all.outputs * gr_type_size((gr_type)code))) ||
        !choose_loops(&loops))
        return NULL;
    gr_recipe recipe = gr_recipe_of_kind(&kind);
    recipe.finalizer[0] = recipe.finalizer[which];
    recipe.result_type = (gr_type)code;
    recipe.ddof = ddof;
    recipe.force_exact = gr_exact_pass_is_forced();
    uint32_t overflows = 0;
    recipe.overflow = checks && gr_may_overflow(&recipe, INT64_MAX) ? &overflows : NULL;
    PyThreadState *thread = PyEval_SaveThread();
    const bool ok = gr_round_expansions(loops, &recipe, all, counts, PyArray_DATA(results));
    PyEval_RestoreThread(thread);
    gr_error error;
    return ok ? gr_none_if(!overflows || gr_refuse_overflow(&recipe, &error) || gr_raise(&error))
              : PyErr_NoMemory();
}
