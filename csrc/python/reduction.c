// Reads a reduction's arrays and options, and has the engine and the arrays' libraries check them.
#include "python/reduction.h"

#include "python/arguments.h"
#include "python/readers.h"
#include "python/results.h"

static bool is_number(PyObject *object) {
    return PyFloat_CheckExact(object) || PyLong_CheckExact(object);
}

// Once a hook is to take the call over, no further array is read, because reading may exhaust a
// stream of records.
static bool read_array(gr_reduction *self, PyObject *given, int place) {
    gr_view *view = self->call.view;
    gr_view *mask = place < GR_MOST_ARGUMENTS ? &view[GR_MASK_VIEW + place] : NULL;
    bool ok = self->taker || gr_view_of(given, self->call.execution.stream, &view[place], mask);
    if (view[place].is_lazy)
        self->taker = gr_py.hook.reduce_lazily;
    if (view[place].holds_times)
        self->taker = gr_py.hook.reduce_times;
    if (ok && place == GR_X_VIEW && gr_is_complex(view[place].array.dtype) &&
        self->request.operation->parts == GR_PARTS_COMPUTED && view[place].takes_dask)
        self->taker = gr_py.hook.reduce_complex;
    if (view[place].is_traced && view[place].takes_dask)
        self->taker = gr_py.hook.reduce_traced;
    return ok;
}

// No type holds every int, so two numbers are replaced by floats that compare as they do.
static bool read_two_numbers(PyObject *given_x, PyObject *given_y, gr_view *x, gr_view *y) {
    PyObject *zero = PyFloat_FromDouble(0);
    PyObject *other =
        PyFloat_FromDouble(PyObject_RichCompareBool(given_x, given_y, Py_LT) == 1   ? 1
                           : PyObject_RichCompareBool(given_x, given_y, Py_GT) == 1 ? -1
                           : PyObject_RichCompareBool(given_x, given_y, Py_LE) == 1 ? 0
                                                                                    : (double)NAN);
    bool ok = !PyErr_Occurred() && gr_view_of_number(zero, GR_FLOAT64, x) &&
              gr_view_of_number(other, GR_FLOAT64, y);
    Py_XDECREF(zero);
    Py_XDECREF(other);
    return ok;
}

static bool read_arguments(gr_reduction *self, PyObject *given_x, PyObject *given_y) {
    const gr_argument *second = &self->request.operation->argument[1];
    gr_view *x = &self->call.view[GR_X_VIEW];
    gr_view *y = &self->call.view[GR_Y_VIEW];
    if (!second->name)
        return read_array(self, given_x, GR_X_VIEW);
    // In a comparison, a built-in number takes its type from the other side.
    const bool x_is_weak = second->role == GR_COMPARED && is_number(given_x);
    const bool y_is_weak = second->role == GR_COMPARED && is_number(given_y);
    if (x_is_weak && y_is_weak)
        return read_two_numbers(given_x, given_y, x, y);
    if (x_is_weak)
        return read_array(self, given_y, GR_Y_VIEW) &&
               gr_view_of_number(given_x, gr_type_of(&y->array), x);
    return read_array(self, given_x, GR_X_VIEW) &&
           (y_is_weak ? gr_view_of_number(given_y, gr_type_of(&x->array), y)
                      : read_array(self, given_y, GR_Y_VIEW));
}

static bool read_arrays(gr_reduction *self, gr_purpose purpose, PyObject *const *args) {
    gr_request *request = &self->request;
    gr_view *view = self->call.view;
    for (int i = 0; i < GR_VIEWS; i++) {
        view[i].takes_dask = purpose == GR_FOR_RESULTS;
        view[i].takes_traced =
            purpose == GR_FOR_SPEC || (purpose == GR_FOR_RESULTS && i != GR_RESULT_VIEW);
        view[i].takes_expression = i <= GR_WHERE_VIEW;
        view[i].takes_stored = view[i].takes_dask && view[i].takes_expression;
    }
    view[GR_WHERE_VIEW].is_where = true;
    for (int i = 0; i < GR_MOST_ARGUMENTS; i++) {
        view[i].array.name = request->operation->argument[i].name;
        view[i].takes_frames = purpose == GR_FOR_RESULTS && request->operation->task == GR_REDUCE;
    }
    view[GR_X_VIEW].takes_times = purpose == GR_FOR_RESULTS;
    if (!read_arguments(self, args[GR_ARG_X], args[GR_ARG_Y]) ||
        (request->operation->argument[GR_WEIGHTS_VIEW].name &&
         !read_array(self, self->option.weights, GR_WEIGHTS_VIEW)) ||
        (args[GR_ARG_WHERE] != Py_True && !read_array(self, args[GR_ARG_WHERE], GR_WHERE_VIEW)) ||
        (args[GR_ARG_OUT] != Py_None && !read_array(self, args[GR_ARG_OUT], GR_RESULT_VIEW)))
        return false;
    for (int i = 0; i < GR_MOST_ARGUMENTS; i++) {
        request->argument[i] = gr_array_in(&view[i]);
        request->missing[i] = gr_array_in(&view[GR_MASK_VIEW + i]);
    }
    request->where = gr_array_in(&view[GR_WHERE_VIEW]);
    request->out = gr_array_in(&view[GR_RESULT_VIEW]);
    return true;
}

// A part says where a chunk lies in a larger array. It is two tuples: the chunk's start along each
// reduced axis, and the larger array's lengths.
static bool read_part(gr_reduction *self, PyObject *part) {
    PyObject *start = NULL;
    PyObject *whole = NULL;
    int count = 0;
    self->request.part = &self->part;
    return PyArg_ParseTuple(part, "OO", &start, &whole) &&
           ((gr_read_integers(start, self->part.start, &count) &&
             gr_read_integers(whole, self->part.whole, &count)) ||
            GR_RAISE(PyExc_TypeError, "part must be two tuples of integers, not %R", part));
}

// Reads a gpureduce._base.operations.Window.
static bool read_window(PyObject *given, gr_window *window) {
    int64_t field[GR_MAX_DIMS];
    int count = 0;
    if (!gr_read_integers(given, field, &count) || count != 3)
        return GR_RAISE(PyExc_TypeError, "window must be three integers, not %R", given);
    *window = (gr_window){field[0], field[1], field[2]};
    return true;
}

static bool read_list(gr_reduction *self, PyObject *given, int place, const gr_array **list) {
    gr_view *view = &self->call.view[place];
    const bool ok = given == Py_None || gr_view_of(given, self->call.execution.stream, view, NULL);
    *list = gr_array_in(view);
    if (view->is_lazy && place == GR_INITIAL_VIEW)
        self->taker = gr_py.hook.reduce_lazily;
    if (view->is_traced && view->takes_dask)
        self->taker = gr_py.hook.reduce_traced;
    return ok;
}

static bool read_groups(gr_reduction *self, PyObject *grouping) {
    gr_group_options *options = &self->request.groups;
    return gr_read_grouping(grouping, options) &&
           read_list(self, PyTuple_GetItem(grouping, GR_GROUPING_OFFSETS), GR_OFFSETS_VIEW,
                     &options->offsets) &&
           read_list(self, PyTuple_GetItem(grouping, GR_GROUPING_INDICES), GR_INDICES_VIEW,
                     &options->indices);
}

// A built-in number is read later, as it takes the type of the results.
static bool read_initial_array(gr_reduction *self) {
    PyObject *given = self->option.initial;
    return is_number(given) ||
           read_list(self, given, GR_INITIAL_VIEW, &self->request.groups.initial);
}

// A fill that is no number is refused later.
static bool is_nan(PyObject *number) {
    const double value = PyFloat_AsDouble(number);
    PyErr_Clear();
    return value != value;
}

// A Call gives all options by position, and a public function a few of them by name.
static bool gather_options(gr_reduction *self, PyObject *const *args, Py_ssize_t count,
                           PyObject *keywords) {
    if (count != GR_ARGS && count != GR_ARGS + sizeof(gr_options) / sizeof(PyObject *))
        return GR_RAISE(PyExc_TypeError, "a reduction takes an operation and its arguments");
    PyObject *const *next = args + GR_ARGS;
#define BY_PLACE(name) self->option.name = count > GR_ARGS ? *next++ : Py_None;
    GR_OPTIONS(BY_PLACE)
#undef BY_PLACE
    if (count == GR_ARGS)
        self->option.ddof = self->option.strategy = NULL;
    for (Py_ssize_t i = 0; keywords && i < PyTuple_Size(keywords); i++) {
        PyObject *given = PyTuple_GetItem(keywords, i);
        PyObject **option = NULL;
        // Python interns the names that its source spells out.
#define BY_NAME(name) option = given == gr_py.key.name ? &self->option.name : option;
        GR_OPTIONS(BY_NAME)
#undef BY_NAME
        if (!option)
            return GR_RAISE(PyExc_TypeError, "a reduction has no option %R", given);
        *option = args[count + i];
    }
    return true;
}

static bool read_options(gr_reduction *self, PyObject *const *args) {
    gr_request *request = &self->request;
    const gr_options *option = &self->option;
    const int keepdims = PyObject_IsTrue(args[GR_ARG_KEEPDIMS]);
    if (keepdims < 0)
        return false;
    request->keepdims = keepdims;
    request->fill_is_nan = option->fill != Py_None && is_nan(option->fill);
    request->checks = option->checks == Py_None   ? GR_USUAL_CHECKS
                      : option->checks == Py_True ? GR_ALL_CHECKS
                                                  : GR_NO_CHECKS;
    request->quantiles.in_percent = option->in_percent == Py_True;
    const bool has_groups = option->groups != Py_None;
    request->initial = option->initial == Py_None || has_groups ? NULL : &self->initial;
    // Running sums have no groups, so their carry-ins take the place of the offsets.
    return gr_read_dtype(args[GR_ARG_DTYPE], "dtype", &request->dtype) &&
           gr_read_axes(args[GR_ARG_AXIS], request->operation->axes, self->axes, &request->axes) &&
           (!has_groups || (read_groups(self, option->groups) && read_initial_array(self))) &&
           (!option->ddof || gr_read_ddof(option->ddof, &request->ddof)) &&
           (!option->strategy || gr_read_strategy(option->strategy, &request->strategy)) &&
           (option->fractions == Py_None || gr_read_fractions(option->fractions, request)) &&
           (option->part == Py_None || read_part(self, option->part)) &&
           (option->window == Py_None || read_window(option->window, &request->window)) &&
           (option->carry_ins == Py_None ||
            read_list(self, option->carry_ins, GR_OFFSETS_VIEW, &request->carry_ins));
}

PyObject *gr_places_of(const gr_reduction *self, int argument) {
    const gr_broadcast *broadcast = &self->spec.inputs;
    if (!broadcast->is_moved[argument])
        return Py_NewRef(Py_None);
    int64_t places[GR_MAX_DIMS];
    const int ndim = self->request.argument[argument]->shape.ndim;
    for (int axis = 0; axis < ndim; axis++)
        places[axis] = (uint8_t)broadcast->axis_of[argument][axis];
    return gr_tuple_of(places, ndim);
}

static bool check_indexes(const gr_reduction *self, PyObject *const *args) {
    const gr_view *view = self->call.view;
    int with_indexes = 0;
    for (int i = 0; i <= GR_WHERE_VIEW; i++)
        with_indexes += view[i].has_indexes;
    if (with_indexes < 2)
        return true;
    return gr_succeeded(PyObject_CallFunction(
        gr_py.hook.check_indexes, "i(sON)(zON)(sON)(sOO)", self->spec.inputs.shape.ndim,
        view[GR_X_VIEW].array.name, args[GR_ARG_X], gr_places_of(self, 0),
        view[GR_Y_VIEW].array.name, args[GR_ARG_Y], gr_places_of(self, 1), "weights",
        self->request.groups.weighs_entries ? Py_None : self->option.weights, gr_places_of(self, 2),
        "where", args[GR_ARG_WHERE], Py_None));
}

// Both parts of a complex result take the fill.
static bool check_fill(const gr_reduction *self) {
    return !gr_is_complex(self->request.argument[0]->dtype) || self->fill == 0 ||
           gr_is_nan(self->spec.recipe.result_type, self->fill) ||
           GR_RAISE(PyExc_ValueError, "fill must be 0 or NaN for complex numbers");
}

static bool read_initial_number(gr_reduction *self) {
    gr_array *array = &self->call.view[GR_INITIAL_VIEW].array;
    if (gr_is_complex(self->spec.dtype))
        return GR_RAISE(PyExc_TypeError, "initial must be a complex array for complex results");
    *array = (gr_array){"initial", (char *)&self->initial, self->spec.dtype, .device = GR_CPU};
    self->request.groups.initial = array;
    return gr_read_initial(self->option.initial, &self->spec.recipe, &self->initial);
}

// `fill` and `initial` take the type of the results, so they are read last.
static bool read_numbers(gr_reduction *self) {
    const gr_recipe *recipe = &self->spec.recipe;
    PyObject *fill = self->option.fill;
    self->request.fill = fill == Py_None ? NULL : &self->fill;
    if (self->option.groups != Py_None && self->option.initial != Py_None) {
        if (fill != Py_None)
            return GR_RAISE(PyExc_ValueError,
                            "fill cannot be given with initial, which leaves no group empty");
        if (is_number(self->option.initial))
            return read_initial_number(self);
    }
    return (fill == Py_None ||
            (gr_read_number(fill, "fill", recipe->result_type, &self->fill) && check_fill(self))) &&
           (!self->request.initial ||
            gr_read_initial(self->option.initial, recipe, &self->initial));
}

// Python rewrites a call on annotated arrays as one that takes them `as_plain`.
static bool look_for_annotations(gr_reduction *self, PyObject *const *args) {
    PyObject *operands[] = {args[GR_ARG_X], args[GR_ARG_Y], self->option.weights};
    int found = false;
    for (int i = 0; found == false && i < GR_MOST_ARGUMENTS; i++)
        found = gr_is_annotated(operands[i]);
    if (found == true && self->option.as_plain != Py_True)
        self->taker = gr_py.hook.reduce_annotated;
    return found >= 0;
}

static bool infer(gr_reduction *self) {
    gr_call *call = &self->call;
    const gr_request *request = &self->request;
    return gr_check(call, gr_infer(request, &self->spec, &call->error)) &&
           (request->dtype != GR_DEFAULT_DTYPE || request->out ||
            gr_follow_autocast(call->view, GR_MOST_ARGUMENTS, &self->spec));
}

bool gr_read_reduction(gr_reduction *self, gr_purpose purpose, PyObject *const *args,
                       Py_ssize_t count, PyObject *keywords) {
    gr_call *call = &self->call;
    gr_call_init(call);
    self->taker = NULL;
    if (!gather_options(self, args, count, keywords))
        return false;
    // The first field of a gpureduce._base.operations.Operation is its number.
    const long number = PyLong_AsLong(PyTuple_GetItem(args[GR_ARG_OPERATION], 0));
    self->request = (gr_request){.operation = gr_operation_numbered(number),
                                 .makes_states = purpose == GR_FOR_STATES};
    if (!self->request.operation || !gr_read_device(args[GR_ARG_DEVICE], &call->execution.device) ||
        !gr_read_stream(args[GR_ARG_STREAM], &call->execution.stream) ||
        (purpose == GR_FOR_RESULTS && !look_for_annotations(self, args)) ||
        (!self->taker && !read_arrays(self, purpose, args)))
        return false;
    return self->taker || (read_options(self, args) && infer(self) && check_indexes(self, args) &&
                           read_numbers(self));
}
