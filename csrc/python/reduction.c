// Reads a reduction's operands and options.
#include "python/reduction.h"

#include "engine/groups.h"

void gr_reduction_init(gr_reduction *self) {
    gr_call_init(&self->call);
    gr_view_init(&self->like, NULL);
    self->placed[GR_X] = self->placed[GR_Y] = NULL;
    self->reduced = 0;
    self->keepdims = self->is_dry = self->is_part = false;
}

void gr_reduction_clear(gr_reduction *self) {
    gr_call_clear(&self->call);
    gr_view_clear(&self->like);
    Py_XDECREF(self->placed[GR_X]);
    Py_XDECREF(self->placed[GR_Y]);
}

static bool is_number(PyObject *object) {
    return PyFloat_CheckExact(object) || PyLong_CheckExact(object);
}

static bool takes_complex(const gr_operation *operation) {
    return operation->accumulator == GR_REAL_SUM && !operation->skips_nan &&
           !gr_makes_groups(operation);
}

static bool read_input(gr_reduction *self, int role) {
    gr_view *view = self->call.view;
    view[role].may_be_cut = !self->is_part;
    if (!gr_view_of(self->args[GR_ARG_X + role], self->call.job.stream, &view[role],
                    &view[GR_X_MISSING + role]))
        return false;
    return !gr_view_is_complex(&view[role]) || takes_complex(self->operation) ||
           GR_RAISE(PyExc_TypeError, "%s has type %s, and only sum and mean take complex numbers",
                    view[role].name, gr_type_names[view[role].code]);
}

// No type holds every int, so two numbers are replaced by floats that compare as they do.
static bool read_two_numbers(PyObject *given_x, PyObject *given_y, gr_view *x, gr_view *y) {
    PyObject *zero = PyFloat_FromDouble(0);
    PyObject *other =
        PyFloat_FromDouble(PyObject_RichCompareBool(given_x, given_y, Py_LT) == 1   ? 1
                           : PyObject_RichCompareBool(given_x, given_y, Py_GT) == 1 ? -1
                           : PyObject_RichCompareBool(given_x, given_y, Py_LE) == 1 ? 0
                                                                                    : (double)NAN);
    bool ok =
        !PyErr_Occurred() && gr_view_of_number(zero, NULL, x) && gr_view_of_number(other, NULL, y);
    Py_XDECREF(zero);
    Py_XDECREF(other);
    return ok;
}

static bool read_comparison(gr_reduction *self) {
    gr_view *x = &self->call.view[GR_X];
    gr_view *y = &self->call.view[GR_Y];
    PyObject *given_x = self->args[GR_ARG_X];
    PyObject *given_y = self->args[GR_ARG_Y];
    if (is_number(given_x) && is_number(given_y))
        return read_two_numbers(given_x, given_y, x, y);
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

static bool may_have_unit(const gr_view *view) {
    return gr_library_function(view, GR_UNIT) != NULL;
}

static bool check_units(const gr_reduction *self) {
    const gr_view *view = self->call.view;
    if (may_have_unit(&view[GR_X]) + may_have_unit(&view[GR_Y]) + may_have_unit(&view[GR_OUT]) < 2)
        return true;
    PyObject *checked =
        PyObject_CallFunction(gr_py.hook.check_units, "sOOO", self->operation->name,
                              self->args[GR_ARG_X], self->args[GR_ARG_Y], self->args[GR_ARG_OUT]);
    Py_XDECREF(checked);
    return checked != NULL;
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

bool gr_choose_recipe(gr_reduction *self, PyObject *dtype) {
    const gr_view *view = self->call.view;
    gr_recipe *recipe = &self->call.job.recipe;
    // Labels take no part in the arithmetic.
    *recipe = gr_default_recipe(self->operation, view[GR_X].type,
                                view[gr_makes_groups(self->operation) ? GR_X : GR_Y].type);
    int natural = gr_view_is_complex(&view[GR_X]) ? view[GR_X].code : (int)recipe->result_type;
    self->result_code = natural;
    if (dtype != Py_None) {
        PyObject *code = PyObject_CallFunction(gr_py.hook.type_code, "Os", dtype, "dtype");
        bool ok = code && set_result_type(self, natural, (int)PyLong_AsLong(code), "dtype");
        Py_XDECREF(code);
        if (!ok)
            return false;
    }
    return !self->call.out_is_given ||
           set_result_type(self, natural, view[GR_OUT].code, "the type of out");
}

gr_edges gr_edges_of_array(PyObject *array, int64_t bins) {
    PyArrayObject *edges = (PyArrayObject *)array;
    gr_type type = PyArray_ISFLOAT(edges)    ? GR_FLOAT64
                   : PyArray_ISSIGNED(edges) ? GR_INT64
                                             : GR_UINT64;
    return gr_edges_of(PyArray_DATA(edges), type, bins);
}

// The fields of gpureduce._arguments.Grouping, which has checked them.
static bool read_grouping(gr_reduction *self, PyObject *grouping) {
    gr_job *job = &self->call.job;
    long long size = 0;
    long long origin = 0;
    int raises = 0;
    int density = 0;
    PyObject *ddof = NULL;
    PyObject *edges = NULL;
    if (!PyArg_ParseTuple(grouping, "LpOOpL", &size, &raises, &ddof, &edges, &density, &origin) ||
        !gr_read_ddof(ddof, &job->recipe.ddof))
        return false;
    job->task = GR_GROUP;
    job->groups = (gr_groups){.size = size,
                              .label_type = self->call.view[GR_Y].type,
                              .raises = raises,
                              .density = density,
                              .origin = origin};
    if (PyArray_Check(edges))
        job->groups.edges = gr_edges_of_array(edges, size);
    return true;
}

static bool read_option(gr_reduction *self, PyObject *option) {
    gr_job *job = &self->call.job;
    if (gr_makes_groups(self->operation))
        return read_grouping(self, option);
    return job->recipe.accumulator == GR_MOMENTS ? gr_read_ddof(option, &job->recipe.ddof)
                                                 : gr_read_strategy(option, &job->strategy);
}

bool gr_read_reduction(gr_reduction *self, PyObject *option) {
    return gr_read_stream(self->args[GR_ARG_STREAM], &self->call.job.stream) &&
           read_operands(self) && check_units(self) &&
           gr_choose_recipe(self, self->args[GR_ARG_DTYPE]) &&
           (!option || read_option(self, option)) && gr_read_shapes(self) &&
           (!self->call.out_is_given || gr_check_out(self));
}
