// reduce(): the one entry point of every reduction.
#include "python/call.h"

enum { OPERATION, X, Y, WHERE, AXIS, DTYPE, OUT, KEEPDIMS, DEVICE, STREAM, STRATEGY, ARGUMENTS };

typedef struct {
    int ndim;
    int64_t extent[GR_MAX_DIMS];
} shape;

typedef struct {
    gr_call call;
    const gr_operation *operation;
    PyObject *const *args;
    shape inputs, result;
    uint64_t reduced;
    bool keepdims;
    const gr_view *maker; // the input whose library made the result, if one did
} reduction;

static bool is_number(PyObject *object) {
    return PyFloat_CheckExact(object) || PyLong_CheckExact(object);
}

static bool read_input(reduction *self, int role, PyObject *object) {
    gr_view *view = self->call.view;
    return gr_view_of(object, self->call.job.stream, &view[role], &view[GR_X_MISSING + role]);
}

static bool read_pair(reduction *self) {
    gr_view *x = &self->call.view[GR_X];
    gr_view *y = &self->call.view[GR_Y];
    PyObject *given_x = self->args[X];
    PyObject *given_y = self->args[Y];
    if (is_number(given_x) && is_number(given_y))
        return gr_view_of_number(given_x, NULL, x) && gr_view_of_number(given_y, NULL, y);
    if (is_number(given_x))
        return read_input(self, GR_Y, given_y) && gr_view_of_number(given_x, y, x);
    return read_input(self, GR_X, given_x) &&
           (is_number(given_y) ? gr_view_of_number(given_y, x, y)
                               : read_input(self, GR_Y, given_y));
}

static bool read_operands(reduction *self) {
    gr_view *view = self->call.view;
    void *stream = self->call.job.stream;
    view[GR_X].name = self->operation->x_name;
    view[GR_Y].name = self->operation->y_name;
    if (!(self->operation->y_name ? read_pair(self) : read_input(self, GR_X, self->args[X])))
        return false;
    if (self->args[WHERE] != Py_True) {
        if (!gr_view_of(self->args[WHERE], stream, &view[GR_WHERE], NULL))
            return false;
        if (view[GR_WHERE].type != GR_BOOL)
            return GR_RAISE(PyExc_TypeError, "where must be of type bool, not %s",
                            gr_type_names[view[GR_WHERE].type]);
    }
    if (view[GR_X].labelled + view[GR_Y].labelled + view[GR_WHERE].labelled > 1) {
        PyObject *checked = PyObject_CallFunction(
            gr_py.hook.check_labels, "(sO)(zO)(sO)", view[GR_X].name, self->args[X],
            view[GR_Y].name, self->args[Y], view[GR_WHERE].name, self->args[WHERE]);
        if (!checked)
            return false;
        Py_DECREF(checked);
    }
    return self->args[OUT] == Py_None || gr_view_of(self->args[OUT], stream, &view[GR_OUT], NULL);
}

// `format` takes the view's name, its shape, and the other shape.
static bool refuse_shape(const char *format, const gr_view *view, const shape *other) {
    PyObject *own = gr_tuple_of(view->shape, view->ndim);
    PyObject *wanted = gr_tuple_of(other->extent, other->ndim);
    if (own && wanted)
        PyErr_Format(PyExc_ValueError, format, view->name, own, wanted);
    Py_XDECREF(own);
    Py_XDECREF(wanted);
    return false;
}

static int64_t extent_from_end(const int64_t *extent, int ndim, int back) {
    return back <= ndim ? extent[ndim - back] : 1;
}

static bool broadcast(reduction *self) {
    const gr_view *x = &self->call.view[GR_X];
    const gr_view *y = &self->call.view[GR_Y];
    const gr_view *where = &self->call.view[GR_WHERE];
    shape *inputs = &self->inputs;
    inputs->ndim = (int)gr_max(x->ndim, y->ndim);
    int64_t elements = 1;
    for (int back = 1; back <= inputs->ndim; back++) {
        int64_t of_x = extent_from_end(x->shape, x->ndim, back);
        int64_t of_y = extent_from_end(y->shape, y->ndim, back);
        if (of_x != of_y && of_x != 1 && of_y != 1) {
            inputs->ndim = x->ndim;
            memcpy(inputs->extent, x->shape, (size_t)x->ndim * sizeof *x->shape);
            return refuse_shape("%s has shape %S, which does not broadcast with %S", y, inputs);
        }
        int64_t extent = inputs->extent[inputs->ndim - back] = of_x == 1 ? of_y : of_x;
        if (__builtin_mul_overflow(elements, gr_max(extent, 1), &elements))
            return GR_RAISE(PyExc_ValueError, "%s and %s broadcast to 2**63 elements or more",
                            x->name, y->name);
    }
    for (int back = 1; back <= where->ndim; back++) {
        int64_t extent = where->shape[where->ndim - back];
        if (back > inputs->ndim || (extent != 1 && extent != inputs->extent[inputs->ndim - back]))
            return refuse_shape("%s has shape %S, which does not broadcast to %S", where, inputs);
    }
    return true;
}

static bool read_axes(reduction *self) {
    int keepdims = PyObject_IsTrue(self->args[KEEPDIMS]);
    if (keepdims < 0 ||
        !gr_read_axes(self->operation, self->args[AXIS], self->inputs.ndim, &self->reduced))
        return false;
    self->keepdims = keepdims;
    self->result.ndim = 0;
    for (int axis = 0; axis < self->inputs.ndim; axis++) {
        bool reduced = self->reduced >> axis & 1;
        if (!reduced || keepdims)
            self->result.extent[self->result.ndim++] = reduced ? 1 : self->inputs.extent[axis];
    }
    return true;
}

static bool set_result_type(gr_recipe *recipe, gr_type natural, gr_type type, const char *source) {
    recipe->result_type = type;
    return gr_is_real(type) || !gr_is_real(natural) ||
           GR_RAISE(PyExc_TypeError, "%s is %s, which cannot hold a %s result", source,
                    gr_type_names[type], gr_type_names[natural]);
}

static bool choose_recipe(reduction *self) {
    const gr_view *view = self->call.view;
    gr_recipe *recipe = &self->call.job.recipe;
    *recipe = gr_default_recipe(self->operation, view[GR_X].type, view[GR_Y].type);
    gr_type natural = recipe->result_type;
    if (self->args[DTYPE] != Py_None) {
        PyObject *code =
            PyObject_CallFunction(gr_py.hook.type_code, "Os", self->args[DTYPE], "dtype");
        bool ok = code && set_result_type(recipe, natural, (gr_type)PyLong_AsLong(code), "dtype");
        Py_XDECREF(code);
        if (!ok)
            return false;
    }
    return self->args[OUT] == Py_None ||
           set_result_type(recipe, natural, view[GR_OUT].type, "the type of out");
}

static bool check_out(const reduction *self) {
    const gr_view *out = &self->call.view[GR_OUT];
    bool whole = __builtin_popcountll(self->reduced) == self->inputs.ndim;
    bool fits = out->ndim == self->result.ndim &&
                memcmp(out->shape, self->result.extent, (size_t)out->ndim * sizeof(int64_t)) == 0;
    if (!fits && !(whole && out->ndim == 1 && out->shape[0] == 1))
        return refuse_shape("%s has shape %S, but the result has shape %S", out, &self->result);
    if (out->read_only)
        return GR_RAISE(PyExc_ValueError, "out is read-only");
    bool empty = false;
    bool repeats = false;
    for (int d = 0; d < out->ndim; d++) {
        empty |= out->shape[d] == 0;
        repeats |= out->shape[d] > 1 && llabs(out->strides[d]) < out->operand.size;
    }
    return empty || !repeats ||
           GR_RAISE(PyExc_ValueError, "out has a stride that makes its elements overlap");
}

static PyObject *new_numpy_result(reduction *self) {
    static const int numbers[GR_TYPES] = {
        NPY_BOOL,  NPY_INT8,   NPY_UINT8, NPY_INT16,  NPY_UINT16,  NPY_INT32,  NPY_UINT32,
        NPY_INT64, NPY_UINT64, NPY_HALF,  NPY_NOTYPE, NPY_FLOAT32, NPY_FLOAT64};
    gr_type type = self->call.job.recipe.result_type;
    PyArray_Descr *dtype =
        type == GR_BFLOAT16
            ? (PyArray_Descr *)PyObject_CallFunction(gr_py.hook.numpy_dtype, "i", (int)type)
            : PyArray_DescrFromType(numbers[type]);
    _Static_assert(sizeof(npy_intp) == sizeof(int64_t), "only 64-bit machines are served");
    PyObject *result =
        dtype ? PyArray_Empty(self->result.ndim, (npy_intp *)self->result.extent, dtype, 0) : NULL;
    if (result && !gr_view_of_numpy(result, &self->call.view[GR_OUT]))
        Py_CLEAR(result);
    return result;
}

// The input whose library the result belongs to: one on a GPU before one on the host.
static const gr_view *leading_input(const gr_call *call) {
    const gr_view *lead = NULL;
    for (const gr_view *view = &call->view[GR_X]; view <= &call->view[GR_Y]; view++) {
        bool makes_results = view->library && PyTuple_GetItem(view->library, GR_EMPTY) != Py_None;
        if (makes_results && (!lead || (gr_view_on_gpu(view) && !gr_view_on_gpu(lead))))
            lead = view;
    }
    return lead;
}

// `made` is a library's (array, pointer): dense, and where `lead` is.
static PyObject *adopt_result(reduction *self, const gr_view *lead, PyObject *made) {
    gr_view *out = &self->call.view[GR_OUT];
    out->type = self->call.job.recipe.result_type;
    out->operand = (gr_operand){PyLong_AsVoidPtr(PyTuple_GetItem(made, 1)), lead->operand.place,
                                gr_type_size(out->type), false};
    out->owner = Py_NewRef(PyTuple_GetItem(made, 0));
    out->library = Py_NewRef(lead->library);
    out->ordinal = lead->ordinal;
    out->stream = lead->stream;
    out->ndim = self->result.ndim;
    memcpy(out->shape, self->result.extent, (size_t)out->ndim * sizeof *out->shape);
    gr_view_set_dense_strides(out);
    self->maker = lead;
    return Py_NewRef(out->owner);
}

static PyObject *new_result(reduction *self) {
    const gr_view *lead = leading_input(&self->call);
    if (!lead)
        return new_numpy_result(self);
    PyObject *made = PyObject_CallFunction(
        PyTuple_GetItem(lead->library, GR_EMPTY), "ONiiK", lead->array,
        gr_tuple_of(self->result.extent, self->result.ndim), (int)self->call.job.recipe.result_type,
        lead->ordinal, (unsigned long long)(uintptr_t)lead->stream);
    PyObject *result = !made             ? NULL
                       : made == Py_None ? new_numpy_result(self)
                                         : adopt_result(self, lead, made);
    Py_XDECREF(made);
    return result;
}

// Takes over the reference to `result`.
static PyObject *deliver(const reduction *self, PyObject *result) {
    if (self->args[OUT] != Py_None)
        return result;
    if (!self->maker)
        return PyArray_Return((PyArrayObject *)result);
    PyObject *finish = PyTuple_GetItem(self->maker->library, GR_FINISH);
    return finish == Py_None ? result
                             : PyObject_CallFunction(finish, "NO", result, self->maker->array);
}

static PyObject *run(reduction *self, PyObject *device, bool dry) {
    gr_job *job = &self->call.job;
    bool has_out = self->args[OUT] != Py_None;
    int requested = GR_ANY_DEVICE;
    if (!gr_read_device(device, &requested) || !gr_read_stream(self->args[STREAM], &job->stream) ||
        !gr_read_strategy(self->args[STRATEGY], &job->strategy) || !read_operands(self) ||
        !broadcast(self) || !read_axes(self) || !choose_recipe(self) ||
        (has_out && !check_out(self)) || !gr_choose_device(&self->call, requested))
        return NULL;

    PyObject *result = has_out ? Py_NewRef(self->args[OUT]) : new_result(self);
    if (!result)
        return NULL;
    gr_lay_out_call(&self->call, self->inputs.extent, self->inputs.ndim, self->reduced,
                    self->keepdims);
    if (!dry && gr_run_call(&self->call))
        return deliver(self, result);
    Py_DECREF(result);
    return dry ? gr_explain_call(&self->call) : NULL;
}

PyObject *gr_py_reduce(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    long number = count == ARGUMENTS ? PyLong_AsLong(args[OPERATION]) : -1;
    if (number < 0 || number >= gr_operation_count)
        return PyErr_Format(PyExc_TypeError, "reduce takes an operation and %d more arguments",
                            ARGUMENTS - 1);
    reduction self;
    self.operation = &gr_operations[number];
    self.args = args;
    self.maker = NULL;
    gr_call_init(&self.call);
    bool dry = (PyObject *)Py_TYPE(args[DEVICE]) == gr_py.hook.DryRun;
    PyObject *result = run(&self, dry ? PyTuple_GetItem(args[DEVICE], 0) : args[DEVICE], dry);
    gr_call_clear(&self.call);
    return result;
}
