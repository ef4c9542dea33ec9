// These lend the engine's keys, ranks and rounding of quantiles (reducers/quantile.h) to Dask,
// whose graph makes the passes over the chunks (gpureduce/_chunked/dask/quantiles.py).
#include "python/functions.h"

#include "cpu/cpu.h"
#include "engine/states.h"
#include "numeric/float_mode.h"
#include "python/options.h"
#include "reducers/quantile.h"

enum { BLOCK = 1024 }; // keys that are made at a time

static bool is_vector(PyArrayObject *array, int size) {
    return PyArray_NDIM(array) == 1 && PyArray_ISCARRAY_RO(array) &&
           PyArray_NBYTES(array) == PyArray_SIZE(array) * size;
}

// Returns the last of the sorted prefixes that is not above the key, or else the first.
static int64_t row_of(const uint64_t *prefixes, int64_t count, uint64_t key) {
    int64_t row = 0;
    for (; count > 1; count -= count / 2)
        row += prefixes[row + count / 2] <= key ? count / 2 : 0;
    return row;
}

PyObject *gr_py_count_digits(PyObject *module, PyObject *args) {
    gr_state_kind kind;
    PyArrayObject *line = NULL;
    PyArrayObject *sorted = NULL;
    gr_radix_pass pass = {0};
    if (!PyArg_ParseTuple(args, "O&O!O!ii", gr_as_kind, &kind, &PyArray_Type, &line, &PyArray_Type,
                          &sorted, &pass.known, &pass.bits))
        return NULL;
    const gr_type type = gr_part_type(kind.x_dtype);
    const int size = gr_type_size(type);
    if (!is_vector(line, size) || !is_vector(sorted, sizeof(uint64_t)) || pass.known < 0 ||
        pass.bits < 1 || pass.bits > 16 || pass.known > 64 - pass.bits)
        return PyErr_Format(PyExc_ValueError, "the arrays do not fit the pass");
    const uint64_t *prefixes = PyArray_DATA(sorted);
    const int64_t rows = PyArray_SIZE(sorted);
    const int64_t length = PyArray_SIZE(line);
    PyObject *counts = PyArray_ZEROS(1, &(npy_intp){1 + (rows << pass.bits)}, NPY_INT64, 0);
    if (!counts)
        return NULL;
    int64_t *nans = PyArray_DATA((PyArrayObject *)counts);
    int64_t *cells = nans + 1;
    const gr_loops *loops = gr_cpu_best_loops();
    PyThreadState *thread = PyEval_SaveThread();
    for (int64_t first = 0; first < length; first += BLOCK) {
        uint64_t keys[BLOCK];
        const int count = (int)gr_min(BLOCK, length - first);
        const int made =
            loops->make_keys(keys, PyArray_BYTES(line) + first * size, size, type, count);
        *nans += count - made;
        for (int i = 0; rows > 0 && i < made; i++) {
            const int64_t row = row_of(prefixes, rows, keys[i]);
            const uint64_t distance = keys[i] - prefixes[row];
            if (distance <= gr_search_span(pass))
                cells[(row << pass.bits) + (int64_t)(distance >> gr_digit_shift(pass))]++;
        }
    }
    PyEval_RestoreThread(thread);
    return counts;
}

PyObject *gr_py_begin_search(PyObject *module, PyObject *args) {
    gr_state_kind kind;
    long long count = 0;
    double fraction = 0;
    int in_percent = 0;
    if (!PyArg_ParseTuple(args, "O&Ldp", gr_as_kind, &kind, &count, &fraction, &in_percent))
        return NULL;
    gr_recipe recipe = gr_recipe_of_kind(&kind);
    recipe.in_percent = in_percent;
    gr_float_mode callers;
    gr_enter_float_mode(&callers);
    const volatile gr_search search = gr_begin_search(&recipe, count, fraction);
    gr_restore_float_mode(&callers);
    return Py_BuildValue("Kd", (unsigned long long)search.rank, search.weight);
}

PyObject *gr_py_round_quantile(PyObject *module, PyObject *args) {
    gr_state_kind kind;
    unsigned long long lower = 0;
    unsigned long long upper = 0;
    double weight = 0;
    int is_empty = 0;
    int has_nan = 0;
    if (!PyArg_ParseTuple(args, "O&KKdpp", gr_as_kind, &kind, &lower, &upper, &weight, &is_empty,
                          &has_nan))
        return NULL;
    const gr_recipe recipe = gr_recipe_of_kind(&kind);
    gr_float_mode callers;
    gr_enter_float_mode(&callers);
    const volatile uint64_t bits =
        gr_round_quantile(&recipe, (gr_neighbours){lower, upper, weight, is_empty, has_nan});
    gr_restore_float_mode(&callers);
    return PyLong_FromUnsignedLongLong(bits);
}
