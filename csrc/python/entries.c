// The entry points that take a reduction's arguments.
#include "python/reduction.h"

#include "acc/state.h"
#include "python/states.h"

// What is done with a call once it has been read and checked.
typedef PyObject *ending(gr_reduction *self, int requested);

static PyObject *enter(PyObject *const *args, Py_ssize_t count, ending *end, bool is_part) {
    bool has_option = count == GR_ARG_OPTION + 1;
    long number = count == GR_ARG_OPTION || has_option ? PyLong_AsLong(args[GR_ARG_OPERATION]) : -1;
    if (number < 0 || number >= gr_operation_count)
        return PyErr_Format(PyExc_TypeError, "a reduction takes an operation and its arguments");
    gr_reduction self;
    gr_reduction_init(&self);
    self.operation = &gr_operations[number];
    self.args = args;
    self.is_part = is_part;
    PyObject *device = args[GR_ARG_DEVICE];
    self.is_dry = (PyObject *)Py_TYPE(device) == gr_py.hook.DryRun;
    int requested = GR_ANY_DEVICE;
    bool ok = gr_read_device(self.is_dry ? PyTuple_GetItem(device, 0) : device, &requested) &&
              gr_read_reduction(&self, has_option ? args[GR_ARG_OPTION] : NULL);
    PyObject *result = ok ? end(&self, requested) : NULL;
    gr_reduction_clear(&self);
    return result;
}

// Tells the library of a given `out` that it is about to be overwritten.
static bool announce_write(const gr_reduction *self) {
    const gr_view *out = &self->call.view[GR_OUT];
    PyObject *will_write = gr_library_function(out, GR_WILL_WRITE);
    if (!will_write || self->is_dry)
        return true;
    PyObject *done = PyObject_CallFunctionObjArgs(will_write, out->array, NULL);
    Py_XDECREF(done);
    return done != NULL;
}

static PyObject *to_results(gr_reduction *self, int requested) {
    return gr_choose_device(&self->call, requested) && announce_write(self)
               ? gr_run_to_results(self)
               : NULL;
}

PyObject *gr_py_reduce(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    PyObject *result = enter(args, count, to_results, false);
    if (result || !PyErr_ExceptionMatches(gr_py.hook.IsLazyError))
        return result;
    PyErr_Clear();
    PyObject *given = PyTuple_New(count);
    for (Py_ssize_t i = 0; given && i < count; i++)
        PyTuple_SetItem(given, i, Py_NewRef(args[i]));
    result = given ? PyObject_CallObject(gr_py.hook.reduce_lazily, given) : NULL;
    Py_XDECREF(given);
    return result;
}

static PyObject *kind_of_states(const gr_reduction *self) {
    const gr_view *view = self->call.view;
    return Py_BuildValue("iii", (int)(self->operation - gr_operations), view[GR_X].code,
                         (int)self->call.job.recipe.y_type);
}

static PyObject *or_none(PyObject *object) {
    return object ? object : Py_None;
}

// The fields of gpureduce._blocks.Outline.
static PyObject *to_outline(gr_reduction *self, int requested) {
    (void)requested;
    return Py_BuildValue(
        "NNKOOii", kind_of_states(self), gr_tuple_of(self->inputs.extent, self->inputs.ndim),
        (unsigned long long)self->reduced, or_none(self->placed[GR_X]), or_none(self->placed[GR_Y]),
        self->result_code, gr_result_count(&self->call.job.recipe));
}

PyObject *gr_py_outline(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    return enter(args, count, to_outline, false);
}

static PyObject *to_states(gr_reduction *self, int requested) {
    gr_call *call = &self->call;
    gr_job *job = &call->job;
    const int code = call->view[GR_X].code;
    if (!gr_choose_device(call, requested))
        return NULL;
    PyObject *states = PyObject_CallFunction(
        gr_py.hook.empty_states, "Nii", gr_tuple_of(self->result.extent, self->result.ndim),
        gr_state_words(&job->recipe) * gr_parts_of_code(code), call->ordinal);
    PyObject *kind = kind_of_states(self);
    PyObject *result = NULL;
    if (states && kind && gr_view_of(states, NULL, &call->view[GR_OUT], NULL)) {
        gr_regard_as_states(&call->view[GR_OUT], code);
        call->holds_states = true;
        job->groups.keeps_states = job->task == GR_GROUP;
        job->task = job->task == GR_GROUP ? GR_GROUP : GR_ADD_TO_STATES;
        gr_lay_out_call(call, self->inputs.extent, self->inputs.ndim, self->reduced,
                        self->keepdims);
        const gr_view *lead = gr_leading_input(self);
        if (gr_run_call(call))
            result = Py_BuildValue("OOLOi", kind, states, (long long)gr_space_size(&job->reduced),
                                   lead ? lead->array : Py_None, lead ? lead->ordinal : GR_CPU);
    }
    Py_XDECREF(kind);
    Py_XDECREF(states);
    return result;
}

PyObject *gr_py_reduce_to_states(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    return enter(args, count, to_states, true);
}
