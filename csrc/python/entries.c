// These are the entries that take a reduction's arguments. `reduce` makes results of them,
// `reduce_to_states` makes exact states, `sort_labels` makes offsets and indices, and `check`
// only checks them. The two for frames take one more argument, before those.
#include "python/functions.h"

#include "engine/states.h"
#include "host/gpu.h"
#include "python/arguments.h"
#include "python/expansions.h"
#include "python/reduction.h"
#include "python/results.h"

static bool prepare(gr_reduction *self) {
    return gr_check(&self->call,
                    gr_prepare_request(&self->request, &self->call.execution, &self->call.error));
}

static bool run(gr_reduction *self) {
    gr_call *call = &self->call;
    return GR_IN_ENGINE(call, gr_run(&self->request, &self->spec, &call->execution,
                                     GR_RESULT_ARRAYS(call), &call->error));
}

static PyObject *explain(gr_reduction *self) {
    gr_call *call = &self->call;
    gr_report report = {""};
    gr_execution execution = call->execution;
    execution.report = &report;
    gr_enter_engine(call); // it may wait for a formula to compile
    const bool described =
        gr_run(&self->request, &self->spec, &execution, GR_RESULT_ARRAYS(call), &call->error);
    PyEval_RestoreThread(call->thread);
    call->thread = NULL;
    if (!gr_check(call, described))
        return NULL;
    PyObject *text = PyUnicode_FromString(report.text);
    bool ok = text && PyList_Append(gr_explanations, text) == 0;
    Py_XDECREF(text);
    return gr_none_if(ok);
}

static PyObject *to_results(gr_reduction *self, PyObject *out) {
    gr_call *call = &self->call;
    const gr_result_spec *spec = &self->spec;
    const gr_new_results wanted = {gr_leading_view(call->view, GR_MOST_ARGUMENTS), &spec->shape,
                                   spec->dtype, spec->results};
    if (!prepare(self) || (out == Py_None && !gr_make_results(call, &wanted)))
        return NULL;
    if (gr_explanations)
        return explain(self);
    if (out == Py_None)
        return run(self) ? gr_deliver_results(call, &wanted) : NULL;
    return gr_announce_write(&call->view[GR_RESULT_VIEW]) && run(self) ? Py_NewRef(out) : NULL;
}

// Hands the arguments, as they came, to a route in Python as a gpureduce._base.call.Call.
static PyObject *hand_over(PyObject *taker, PyObject *const *args, Py_ssize_t count,
                           PyObject *keywords) {
    PyObject *positional = PyTuple_New(count);
    PyObject *named = PyDict_New();
    bool ok = positional && named;
    for (Py_ssize_t i = 0; ok && i < count; i++)
        PyTuple_SetItem(positional, i, Py_NewRef(args[i]));
    for (Py_ssize_t i = 0; ok && keywords && i < PyTuple_Size(keywords); i++)
        ok = PyDict_SetItem(named, PyTuple_GetItem(keywords, i), args[count + i]) == 0;
    PyObject *call = ok ? PyObject_Call(gr_py.hook.Call, positional, named) : NULL;
    PyObject *result = call ? PyObject_CallFunctionObjArgs(taker, call, NULL) : NULL;
    Py_XDECREF(call);
    Py_XDECREF(positional);
    Py_XDECREF(named);
    return result;
}

static void free_reduction(gr_reduction *self) {
    gr_call_clear(&self->call);
    PyMem_Free(self);
}

// A reduction is on the heap, since it would take a quarter of a small thread's stack.
static gr_reduction *new_reduction(gr_purpose purpose, PyObject *const *args, Py_ssize_t count,
                                   PyObject *keywords) {
    gr_reduction *self = PyMem_Malloc(sizeof *self);
    if (!self)
        return (gr_reduction *)PyErr_NoMemory();
    if (gr_read_reduction(self, purpose, args, count, keywords))
        return self;
    free_reduction(self);
    return NULL;
}

PyObject *gr_py_reduce(PyObject *module, PyObject *const *args, Py_ssize_t count,
                       PyObject *keywords) {
    gr_reduction *self = new_reduction(GR_FOR_RESULTS, args, count, keywords);
    if (!self)
        return NULL;
    PyObject *taker = self->taker;
    PyObject *result = taker ? NULL : to_results(self, args[GR_ARG_OUT]);
    free_reduction(self);
    return taker ? hand_over(taker, args, count, keywords) : result;
}

static gr_state_kind kind_of_states(const gr_reduction *self) {
    const gr_recipe *recipe = &self->spec.recipe;
    const gr_array *const *argument = self->request.argument;
    return (gr_state_kind){self->request.operation, argument[0]->dtype,
                           recipe->joins_y ? argument[1]->dtype : (gr_dtype)recipe->y_type, NULL};
}

// Returns a gpureduce._base.operations.StateKind.
static PyObject *tuple_of_kind(gr_state_kind kind) {
    return Py_BuildValue("iii", (int)(kind.operation - gr_operations), kind.x_dtype, kind.y_dtype);
}

// Returns the fields of gpureduce._rewrites.result_spec.ResultSpec.
static PyObject *to_spec(gr_reduction *self) {
    const gr_result_spec *spec = &self->spec;
    int64_t reduced[GR_MAX_DIMS];
    int count = 0;
    for (int axis = 0; axis < spec->inputs.shape.ndim; axis++)
        if (gr_is_reduced(&spec->inputs, axis))
            reduced[count++] = axis;
    return Py_BuildValue("NNN(NNNO)iiN", tuple_of_kind(kind_of_states(self)),
                         gr_tuple_of_shape(&spec->inputs.shape), gr_tuple_of(reduced, count),
                         gr_places_of(self, 0), gr_places_of(self, 1), gr_places_of(self, 2),
                         Py_None, spec->dtype, spec->results,
                         PyBool_FromLong(gr_checks_results(&self->request, spec)));
}

static bool is_masked(const gr_reduction *self) {
    return self->request.where || self->request.missing[0] || self->spec.recipe.skips_nan;
}

// Returns what `as_frames` makes of the call, which is None if it is to have states. A call that is
// being captured has those too, since they refuse it before anything is queued.
static PyObject *ask_for_frames(gr_reduction *self, PyObject *as_frames) {
    gr_call *call = &self->call;
    const gr_execution *execution = &call->execution;
    bool captured = false;
    if (!as_frames)
        return Py_NewRef(Py_None);
    PyObject *frames = PyObject_CallFunction(
        as_frames, "NNLiN", tuple_of_kind(kind_of_states(self)),
        gr_tuple_of_shape(&self->spec.shape), (long long)gr_elements_of_output(&self->spec.inputs),
        execution->device, PyBool_FromLong(is_masked(self)));
    if (!frames || frames == Py_None || execution->device == GR_CPU)
        return frames;
    const bool ok = gr_check(
        call, gr_gpu_is_capturing(execution->device, execution->stream, &captured, &call->error));
    if (ok && !captured)
        return frames;
    Py_DECREF(frames);
    return gr_none_if(ok);
}

// Takes over the reference to `sums`.
static PyObject *describe_sums(const gr_reduction *self, PyObject *sums) {
    const gr_view *lead = gr_leading_view(self->call.view, GR_MOST_ARGUMENTS);
    return Py_BuildValue("NNLOi", tuple_of_kind(kind_of_states(self)), sums,
                         (long long)gr_elements_of_output(&self->spec.inputs),
                         lead ? lead->object : Py_None, lead ? lead->array.device : GR_CPU);
}

// `as_frames` may be NULL.
static PyObject *to_states_or_frames(gr_reduction *self, PyObject *as_frames) {
    gr_call *call = &self->call;
    const gr_state_kind kind = kind_of_states(self);
    PyObject *frames = prepare(self) ? ask_for_frames(self, as_frames) : NULL;
    if (frames != Py_None)
        return frames ? describe_sums(self, frames) : NULL;
    Py_DECREF(frames);
    PyObject *states =
        PyObject_CallFunction(gr_py.hook.empty_states, "Nii", gr_tuple_of_shape(&self->spec.shape),
                              gr_words_of_output(&kind), call->execution.device);
    const bool ok = states && gr_view_of(states, NULL, &call->view[GR_RESULT_VIEW], NULL);
    PyObject *result = NULL;
    if (ok && gr_explanations)
        result = explain(self);
    else if (ok && run(self))
        result = describe_sums(self, Py_NewRef(states));
    Py_XDECREF(states);
    return result;
}

static PyObject *to_states(gr_reduction *self) {
    return to_states_or_frames(self, NULL);
}

// The chunk is read anew here, so it may have changed since it was found to be frames.
static PyObject *to_expansions(gr_reduction *self, PyObject *step) {
    gr_call *call = &self->call;
    gr_view *heads = &call->view[GR_RESULT_VIEW];
    gr_state_kind kind;
    gr_expansion_job job;
    if (!gr_read_expansion_step(step, &kind, &job, heads))
        return NULL;
    const gr_type type = self->spec.recipe.x_type;
    const gr_type held = gr_part_type(kind.x_dtype);
    if (!gr_same_shape(&heads->array.shape, &self->spec.shape) ||
        gr_is_complex(self->request.argument[0]->dtype) ||
        !(type == held || (held == GR_FLOAT32 && gr_is_real(type) && type != GR_FLOAT64)) ||
        gr_elements_of_output(&self->spec.inputs) != job.after.count - job.before.count ||
        (is_masked(self) && !job.after.counts))
        return PyErr_Format(PyExc_ValueError,
                            "an array changed its shape or type while it was being read");
    self->request.expansions = &job;
    // The device was chosen when the chunk was first read.
    call->execution.device = heads->array.device;
    PyObject *result = !prepare(self)    ? NULL
                       : gr_explanations ? explain(self)
                                         : gr_none_if(run(self));
    self->request.expansions = NULL;
    return result;
}

static PyObject *to_members(gr_reduction *self) {
    gr_call *call = &self->call;
    gr_view *offsets = &call->view[GR_RESULT_VIEW];
    gr_view *indices = offsets + 1;
    const gr_view *labels = &call->view[GR_X_VIEW];
    if (!prepare(self))
        return NULL;
    PyObject *both = PyObject_CallFunction(
        gr_py.hook.empty_members, "OLLiK", labels->object ? labels->object : Py_None,
        (long long)self->request.groups.size, (long long)gr_elements_of_output(&self->spec.inputs),
        call->execution.device, (unsigned long long)(uintptr_t)call->execution.stream);
    bool ok = both && gr_view_of(PyTuple_GetItem(both, 0), NULL, offsets, NULL) &&
              gr_view_of(PyTuple_GetItem(both, 1), NULL, indices, NULL);
    if (ok) {
        if (!call->execution.stream)
            call->execution.stream = offsets->array.stream;
        ok = GR_IN_ENGINE(call, gr_sort_request(&self->request, &self->spec, &call->execution,
                                                &offsets->array, &indices->array, &call->error));
    }
    if (!ok)
        Py_CLEAR(both);
    return both;
}

// No route in Python takes over a call to one of these entries. `skipped` arguments come before
// those of the reduction.
#define ENTRY(name, purpose, skipped, made)                                                        \
    PyObject *gr_py_##name(PyObject *module, PyObject *const *args, Py_ssize_t count,              \
                           PyObject *keywords) {                                                   \
        gr_reduction *self =                                                                       \
            new_reduction(purpose, args + (skipped), count - (skipped), keywords);                 \
        if (!self)                                                                                 \
            return NULL;                                                                           \
        PyObject *result = made;                                                                   \
        free_reduction(self);                                                                      \
        return result;                                                                             \
    }
ENTRY(check, GR_FOR_SPEC, 0, to_spec(self))
ENTRY(reduce_to_states, GR_FOR_STATES, 0, to_states(self))
ENTRY(sort_labels, GR_FOR_SORTING, 0, to_members(self))
ENTRY(reduce_unless_frames, GR_FOR_STATES, 1, to_states_or_frames(self, args[0]))
ENTRY(add_to_expansions, GR_FOR_STATES, 1, to_expansions(self, args[0]))
