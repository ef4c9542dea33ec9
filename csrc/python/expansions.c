// Merges and widens expansions. The entries for reductions add to them, and round_states rounds
// them.
#include "python/expansions.h"

#include "python/arguments.h"
#include "python/functions.h"
#include "python/options.h"

bool gr_require_fitting(bool condition) {
    return condition || GR_RAISE(PyExc_ValueError, "the arrays do not fit the expansions");
}

static bool has_expansions(const gr_state_kind *kind) {
    const gr_traits traits = gr_recipe_of_kind(kind).traits;
    return traits.sums > 0 && !traits.compares && !traits.weighs && !gr_is_complex(kind->x_dtype);
}

static gr_levels levels_of(const gr_state_kind *kind) {
    return gr_levels_for(gr_part_type(kind->x_dtype), gr_recipe_of_kind(kind).traits.squares);
}

PyObject *gr_py_expansion_levels(PyObject *module, PyObject *args) {
    gr_state_kind kind;
    if (!PyArg_ParseTuple(args, "O&", gr_as_kind, &kind))
        return NULL;
    const gr_levels levels = levels_of(&kind);
    return PyLong_FromLong(has_expansions(&kind) ? levels.sum + levels.squares : 0);
}

// Finds the words of an array that is None, or else has `rows` rows of at least `least` in all. The
// caller's argument keeps the array alive, and the legacy stream orders all work on it.
static bool find_words(PyObject *given, int device, int64_t least, int64_t **words, int64_t *rows) {
    *words = NULL;
    if (given == Py_None)
        return true;
    gr_view view;
    gr_view_init(&view, "the sums");
    const gr_array *array = &view.array;
    const bool ok =
        gr_view_of(given, NULL, &view, NULL) &&
        gr_require_fitting(array->dtype == GR_INT64 && array->device == device &&
                           array->shape.ndim > 0 && gr_shape_size(&array->shape) >= least);
    if (ok) {
        *words = (int64_t *)array->data;
        *rows = array->shape.extent[0];
    }
    gr_view_clear(&view);
    return ok;
}

// The fields are those of gpureduce._chunked.expansions.Expansions.
static bool read_sums(PyObject *given, const gr_expansion_job *job, int device,
                      gr_expansions *sums) {
    struct {
        PyObject *kind, *planes, *states, *slots;
    } field;
    long long count = 0;
    int64_t *planes = NULL;
    int64_t rows = 0;
    int64_t unused = 0;
    const int levels = gr_level_count(job);
    if (given == Py_None)
        return true;
    if (!PyArg_ParseTuple(given, "OOLOO", &field.kind, &field.planes, &count, &field.states,
                          &field.slots) ||
        !find_words(field.planes, device, levels * job->outputs, &planes, &rows) ||
        !find_words(field.slots, device, job->outputs + 1, &sums->slots, &unused) ||
        !find_words(field.states, device, sums->slots ? 0 : job->outputs * job->state_words,
                    &sums->states, &unused))
        return false;
    sums->levels = (double *)planes;
    sums->counts = planes && rows > levels ? planes + levels * job->outputs : NULL;
    sums->count = count;
    return true;
}

// Begins a job with the kind and the shape of these expansions.
static bool begin_job(PyObject *given, gr_state_kind *kind, gr_expansion_job *job, gr_view *heads) {
    PyObject *planes = NULL;
    PyObject *other = NULL;
    gr_shape *shape = &heads->array.shape;
    if (!PyArg_ParseTuple(given, "O&OOOO", gr_as_kind, kind, &planes, &other, &other, &other) ||
        !gr_view_of(planes, NULL, heads, NULL) ||
        !gr_require_fitting(has_expansions(kind) && shape->ndim > 0))
        return false;
    memmove(shape->extent, shape->extent + 1, (size_t)--shape->ndim * sizeof *shape->extent);
    gr_set_dense_strides(&heads->array);
    *job = (gr_expansion_job){.outputs = gr_shape_size(shape),
                              .levels = levels_of(kind),
                              .state_words = gr_words_of_output(kind)};
    kind->expansions = job;
    return true;
}

bool gr_read_expansions(PyObject *given, gr_state_kind *kind, gr_expansion_job *job,
                        gr_view *heads) {
    return begin_job(given, kind, job, heads) &&
           read_sums(given, job, heads->array.device, &job->before);
}

bool gr_read_expansion_step(PyObject *step, gr_state_kind *kind, gr_expansion_job *job,
                            gr_view *heads) {
    struct {
        PyObject *before, *more, *after, *marked;
    } given;
    int is_second_pass = false;
    int64_t unused = 0;
    if (!PyArg_ParseTuple(step, "OOO!Op", &given.before, &given.more, &PyTuple_Type, &given.after,
                          &given.marked, &is_second_pass) ||
        !begin_job(given.after, kind, job, heads))
        return false;
    const int device = heads->array.device;
    job->is_second_pass = is_second_pass;
    return read_sums(given.before, job, device, &job->before) &&
           read_sums(given.more, job, device, &job->more) &&
           read_sums(given.after, job, device, &job->after) &&
           find_words(given.marked, device, 1, &job->marked, &unused);
}

static PyObject *merge(gr_call *call, const gr_state_kind *kind, const gr_array *from) {
    return gr_none_if(
        gr_prepare_unary(call, GR_STAY_ON_HOST) &&
        GR_IN_ENGINE(call, gr_merge_states(&call->execution, kind, from,
                                           &call->view[GR_RESULT_VIEW].array, &call->error)));
}

PyObject *gr_py_merge_expansions(gr_call *call, PyObject *args) {
    gr_state_kind kind;
    gr_expansion_job job;
    gr_view *heads = &call->view[GR_RESULT_VIEW];
    if (!gr_read_expansion_step(args, &kind, &job, heads) ||
        !gr_require_fitting(job.more.levels != NULL))
        return NULL;
    gr_show_as_states(&heads->array);
    return merge(call, &kind, &heads->array);
}

// Adds the sums of the outputs from `first` on to states, of as many outputs as those have.
PyObject *gr_py_widen_expansions(gr_call *call, PyObject *args) {
    gr_state_kind kind;
    gr_expansion_job job;
    PyObject *given[2];
    long long first = 0;
    gr_view *heads = &call->view[GR_X_VIEW];
    gr_view *states = &call->view[GR_RESULT_VIEW];
    if (!PyArg_ParseTuple(args, "O!LO", &PyTuple_Type, &given[0], &first, &given[1]) ||
        !gr_read_expansions(given[0], &kind, &job, heads) ||
        !gr_view_of(given[1], NULL, states, NULL))
        return NULL;
    gr_shape *shape = &heads->array.shape;
    gr_copy_shape(shape, &states->array.shape);
    shape->ndim--;
    if (!gr_require_fitting(shape->ndim >= 0 && shape->extent[shape->ndim] == job.state_words &&
                            first >= 0 && first + gr_shape_size(shape) <= job.outputs &&
                            states->array.device == heads->array.device))
        return NULL;
    heads->array.data += first * (int64_t)sizeof(double);
    gr_show_as_states(&heads->array);
    return merge(call, &kind, &heads->array);
}
