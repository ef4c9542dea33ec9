// reduce(): the one entry point of every reduction.
#include "python/reduction.h"

#include "core/grouping.h"

static bool is_number(PyObject *object) {
    return PyFloat_CheckExact(object) || PyLong_CheckExact(object);
}

static bool takes_complex(const gr_operation *operation) {
    return operation->accumulator == GR_REAL_SUM && !operation->skips_nan &&
           !gr_makes_groups(operation);
}

static bool read_input(gr_reduction *self, int role) {
    gr_view *view = self->call.view;
    if (!gr_view_of(self->args[GR_ARG_X + role], self->call.job.stream, &view[role],
                    &view[GR_X_MISSING + role]))
        return false;
    return !gr_view_is_complex(&view[role]) || takes_complex(self->operation) ||
           GR_RAISE(PyExc_TypeError, "%s has type %s, and only sum and mean take complex numbers",
                    view[role].name, gr_type_names[view[role].code]);
}

static bool read_comparison(gr_reduction *self) {
    gr_view *x = &self->call.view[GR_X];
    gr_view *y = &self->call.view[GR_Y];
    PyObject *given_x = self->args[GR_ARG_X];
    PyObject *given_y = self->args[GR_ARG_Y];
    if (is_number(given_x) && is_number(given_y))
        return gr_view_of_number(given_x, NULL, x) && gr_view_of_number(given_y, NULL, y);
    if (is_number(given_x))
        return read_input(self, GR_Y) && gr_view_of_number(given_x, y, x);
    return read_input(self, GR_X) &&
           (is_number(given_y) ? gr_view_of_number(given_y, x, y) : read_input(self, GR_Y));
}

static bool read_inputs(gr_reduction *self) {
    gr_view *view = self->call.view;
    bool counts = self->operation->accumulator == GR_COUNT && !gr_makes_groups(self->operation);
    view[GR_X].name = self->operation->x_name;
    view[GR_Y].name = self->operation->y_name;
    if (self->operation->y_name)
        return counts ? read_comparison(self) : read_input(self, GR_X) && read_input(self, GR_Y);
    if (!read_input(self, GR_X))
        return false;
    view[GR_Y].type = view[GR_X].type;
    if (counts) // against zero, which the job's immediate is
        view[GR_Y].operand = (gr_operand){.place = GR_IMMEDIATE, .size = view[GR_X].operand.size};
    return true;
}

static bool read_operands(gr_reduction *self) {
    gr_view *view = self->call.view;
    void *stream = self->call.job.stream;
    if (!read_inputs(self))
        return false;
    if (self->args[GR_ARG_WHERE] != Py_True) {
        if (!gr_view_of(self->args[GR_ARG_WHERE], stream, &view[GR_WHERE], NULL))
            return false;
        if (view[GR_WHERE].type != GR_BOOL)
            return GR_RAISE(PyExc_TypeError, "where must be of type bool, not %s",
                            gr_type_names[view[GR_WHERE].code]);
    }
    self->call.out_is_given = self->args[GR_ARG_OUT] != Py_None;
    return !self->call.out_is_given ||
           gr_view_of(self->args[GR_ARG_OUT], stream, &view[GR_OUT], NULL);
}

// 0 for integers, 1 for floats and 2 for complex numbers: a result fits its own kind, and a higher.
static int kind_of(int code) {
    return gr_parts_of_code(code) == 2 ? 2 : gr_is_real((gr_type)code);
}

static bool set_result_type(gr_reduction *self, int natural, int code, const char *source) {
    self->result_code = code;
    self->call.job.recipe.result_type = gr_type_of_code(code);
    return kind_of(code) >= kind_of(natural) ||
           GR_RAISE(PyExc_TypeError, "%s is %s, which cannot hold a %s result", source,
                    gr_type_names[code], gr_type_names[natural]);
}

static bool choose_recipe(gr_reduction *self) {
    const gr_view *view = self->call.view;
    gr_recipe *recipe = &self->call.job.recipe;
    // Labels take no part in the arithmetic.
    *recipe = gr_default_recipe(self->operation, view[GR_X].type,
                                view[gr_makes_groups(self->operation) ? GR_X : GR_Y].type);
    int natural = gr_view_is_complex(&view[GR_X]) ? view[GR_X].code : (int)recipe->result_type;
    self->result_code = natural;
    if (self->args[GR_ARG_DTYPE] != Py_None) {
        PyObject *code =
            PyObject_CallFunction(gr_py.hook.type_code, "Os", self->args[GR_ARG_DTYPE], "dtype");
        bool ok = code && set_result_type(self, natural, (int)PyLong_AsLong(code), "dtype");
        Py_XDECREF(code);
        if (!ok)
            return false;
    }
    return !self->call.out_is_given ||
           set_result_type(self, natural, view[GR_OUT].code, "the type of out");
}

// The fields of gpureduce._arguments.Grouping, which has checked them.
static bool read_grouping(gr_reduction *self, PyObject *grouping) {
    gr_job *job = &self->call.job;
    long long size = 0;
    int raises = 0;
    int density = 0;
    PyObject *ddof = NULL;
    PyObject *edges = NULL;
    if (!PyArg_ParseTuple(grouping, "LpOOp", &size, &raises, &ddof, &edges, &density) ||
        !gr_read_ddof(ddof, &job->recipe.ddof))
        return false;
    job->task = GR_GROUP;
    job->groups = (gr_groups){.size = size,
                              .label_type = self->call.view[GR_Y].type,
                              .raises = raises,
                              .density = density};
    if (PyArray_Check(edges)) {
        PyArrayObject *array = (PyArrayObject *)edges;
        gr_type type = PyArray_ISFLOAT(array)    ? GR_FLOAT64
                       : PyArray_ISSIGNED(array) ? GR_INT64
                                                 : GR_UINT64;
        job->groups.edges = gr_edges_of(PyArray_DATA(array), type, size);
    }
    return true;
}

static bool read_option(gr_reduction *self, PyObject *option) {
    gr_job *job = &self->call.job;
    if (gr_makes_groups(self->operation))
        return read_grouping(self, option);
    return job->recipe.accumulator == GR_MOMENTS ? gr_read_ddof(option, &job->recipe.ddof)
                                                 : gr_read_strategy(option, &job->strategy);
}

// Takes over the references to the results.
static PyObject *deliver(const gr_reduction *self, PyObject *first, PyObject *second) {
    if (!self->call.out_is_given)
        first = gr_finish_result(self, GR_OUT, first);
    if (first && second)
        return Py_BuildValue("NN", first, gr_finish_result(self, GR_SECOND_OUT, second));
    Py_XDECREF(second);
    return first;
}

// `option` may be NULL.
static PyObject *run(gr_reduction *self, PyObject *device, PyObject *option, bool dry) {
    gr_call *call = &self->call;
    int requested = GR_ANY_DEVICE;
    if (!gr_read_device(device, &requested) ||
        !gr_read_stream(self->args[GR_ARG_STREAM], &call->job.stream) || !read_operands(self) ||
        !choose_recipe(self) || (option && !read_option(self, option)) || !gr_read_shapes(self) ||
        (call->out_is_given && !gr_check_out(self)) || !gr_choose_device(call, requested))
        return NULL;

    bool has_second = gr_result_count(&call->job.recipe) == 2;
    PyObject *first =
        call->out_is_given ? Py_NewRef(self->args[GR_ARG_OUT]) : gr_new_result(self, GR_OUT);
    PyObject *second = first && has_second ? gr_new_result(self, GR_SECOND_OUT) : NULL;
    bool made = has_second ? second != NULL : first != NULL;
    if (made)
        gr_lay_out_call(call, self->inputs.extent, self->inputs.ndim, self->reduced,
                        self->keepdims);
    if (made && !dry && gr_run_call(call))
        return deliver(self, first, second);
    Py_XDECREF(first);
    Py_XDECREF(second);
    return made && dry ? gr_explain_call(call) : NULL;
}

PyObject *gr_py_reduce(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    bool has_option = count == GR_ARG_OPTION + 1;
    long number = count == GR_ARG_OPTION || has_option ? PyLong_AsLong(args[GR_ARG_OPERATION]) : -1;
    if (number < 0 || number >= gr_operation_count)
        return PyErr_Format(PyExc_TypeError, "reduce takes an operation and its arguments");
    gr_reduction self;
    self.operation = &gr_operations[number];
    self.args = args;
    self.placed[GR_X] = self.placed[GR_Y] = NULL;
    gr_call_init(&self.call);
    PyObject *device = args[GR_ARG_DEVICE];
    bool dry = (PyObject *)Py_TYPE(device) == gr_py.hook.DryRun;
    PyObject *result = run(&self, dry ? PyTuple_GetItem(device, 0) : device,
                           has_option ? args[GR_ARG_OPTION] : NULL, dry);
    gr_call_clear(&self.call);
    Py_XDECREF(self.placed[GR_X]);
    Py_XDECREF(self.placed[GR_Y]);
    return result;
}
