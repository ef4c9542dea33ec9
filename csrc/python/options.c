// Turns Python's options into the engine's. What depends on the arrays is checked by the engine.
#include "python/options.h"

#include "engine/settings.h"
#include "engine/states.h"
#include "numeric/rounding.h"

static const char *text_of(PyObject *value, const char *name) {
    if (!PyUnicode_Check(value)) {
        PyErr_Format(PyExc_TypeError, "%s must be a string, not %R", name, value);
        return NULL;
    }
    Py_ssize_t length = 0;
    const char *text = PyUnicode_AsUTF8AndSize(value, &length);
    if (text && strlen(text) != (size_t)length) {
        PyErr_Format(PyExc_ValueError, "%s cannot be %R", name, value);
        return NULL;
    }
    return text;
}

bool gr_read_device(PyObject *given, int *device) {
    *device = GR_ANY_DEVICE;
    if (given == Py_None)
        return true;
    const char *text = text_of(given, "device");
    gr_error error;
    return text && (gr_parse_device(text, "device", device, &error) || gr_raise(&error));
}

bool gr_read_dtype(PyObject *given, const char *name, gr_dtype *dtype) {
    *dtype = GR_DEFAULT_DTYPE;
    if (given == Py_None)
        return true;
    for (int code = GR_DTYPES - 1; code >= 0 && PyUnicode_CheckExact(given); code--) {
        *dtype = (gr_dtype)code;
        if (PyUnicode_CompareWithASCIIString(given, gr_dtype_names[code]) == 0)
            return true;
    }
    PyObject *code = PyObject_CallFunction(gr_py.hook.type_code, "Os", given, name);
    if (code)
        *dtype = (gr_dtype)PyLong_AsLong(code);
    return gr_succeeded(code);
}

bool gr_read_strategy(PyObject *strategy, gr_strategy *chosen) {
    static const char *const names[GR_STRATEGIES] = {"auto", "atomic", "thread", "shared", "tree"};
    const char *text = text_of(strategy, "strategy");
    if (!text)
        return false;
    for (*chosen = GR_AUTO; *chosen < GR_STRATEGIES; ++*chosen)
        if (strcmp(text, names[*chosen]) == 0)
            return true;
    return GR_RAISE(PyExc_ValueError,
                    "strategy must be 'auto', 'atomic', 'thread', 'shared' or 'tree', not %R",
                    strategy);
}

bool gr_read_stream(PyObject *stream, void **handle) {
    *handle = NULL;
    if (stream == Py_None)
        return true;
    PyObject *number = PyObject_CallFunctionObjArgs(gr_py.hook.stream_handle, stream, NULL);
    if (number)
        *handle = PyLong_AsVoidPtr(number);
    Py_XDECREF(number);
    return *handle != NULL;
}

bool gr_read_ddof(PyObject *ddof, double *value) {
    // NumPy's integers would be compared with a float after rounding.
    PyObject *exact =
        PyIndex_Check(ddof) && !PyArray_Check(ddof) ? PyNumber_Index(ddof) : Py_NewRef(ddof);
    *value = exact ? PyFloat_AsDouble(exact) : -1;
    PyObject *held = PyErr_Occurred() ? NULL : PyFloat_FromDouble(*value);
    int same = held ? PyObject_RichCompareBool(held, exact, Py_EQ) : -1;
    Py_XDECREF(held);
    Py_XDECREF(exact);
    if (same < 0 && PyErr_ExceptionMatches(PyExc_TypeError)) {
        PyErr_Clear();
        return GR_RAISE(PyExc_TypeError, "ddof must be a real number, not %R", ddof);
    }
    // The exact value of a ddof beyond every count does not matter.
    return same >= 0 &&
           ((same && gr_is_finite(*value)) || *value > 0x1p63 ||
            GR_RAISE(PyExc_ValueError,
                     "ddof must be a number that a finite float64 holds exactly, not %R", ddof));
}

static bool read_axis(PyObject *axis, int64_t *number) {
    if (PyBool_Check(axis) || !PyIndex_Check(axis))
        return GR_RAISE(PyExc_TypeError, "axis must be an integer, not %R", axis);
    *number = PyNumber_AsSsize_t(axis, NULL);
    return *number != -1 || !PyErr_Occurred();
}

bool gr_read_axes(PyObject *axis, gr_axis_rule rule, int64_t numbers[GR_MOST_NAMED_AXES],
                  gr_axes *axes) {
    const bool needs_one = rule == GR_LABELLED_AXIS;
    const bool takes_several = !needs_one && rule != GR_ONE_AXIS_OR_ALL;
    *axes = (gr_axes){.given = axis != Py_None || needs_one, .count = 1, .number = numbers};
    if (!axes->given)
        return true;
    if (takes_several && PyList_Check(axis))
        return GR_RAISE(PyExc_TypeError,
                        "axis must be an integer or a tuple, not the list %R; pass tuple(axis)",
                        axis);
    if (!takes_several || !PyTuple_Check(axis))
        return read_axis(axis, numbers);
    axes->is_list = true;
    axes->count = (int)gr_min(PyTuple_Size(axis), GR_MOST_NAMED_AXES);
    for (int i = 0; i < axes->count; i++)
        if (!read_axis(PyTuple_GetItem(axis, i), &numbers[i]))
            return false;
    return true;
}

bool gr_read_number(PyObject *given, const char *name, gr_type type, uint64_t *bits) {
    // A float that the type holds needs no call into Python.
    if (PyFloat_CheckExact(given) && gr_is_real(type)) {
        const double value = PyFloat_AsDouble(given);
        *bits = gr_round_double_to(type, value);
        if (gr_bits_of_double(gr_real_value(type, *bits)) == gr_bits_of_double(value) &&
            !gr_is_nan(type, *bits))
            return true;
    }
    PyObject *number = PyObject_CallFunction(gr_py.hook.number_bits, "Osi", given, name, (int)type);
    if (number)
        *bits = PyLong_AsUnsignedLongLong(number);
    return gr_succeeded(number);
}

bool gr_read_initial(PyObject *initial, const gr_recipe *recipe, uint64_t *bits) {
    return gr_read_number(initial, "initial",
                          recipe->traits.selects ? recipe->x_type : recipe->result_type, bits);
}

bool gr_read_fractions(PyObject *given, gr_request *request) {
    PyArrayObject *array = (PyArrayObject *)given;
    if (!PyArray_Check(given) || PyArray_TYPE(array) != NPY_FLOAT64 ||
        !PyArray_ISCARRAY_RO(array) || PyArray_NDIM(array) > 1)
        return GR_RAISE(PyExc_TypeError, "fractions must be a dense vector of float64, or one");
    request->quantiles.fraction = PyArray_DATA(array);
    request->quantiles.count = PyArray_SIZE(array);
    request->quantiles.is_bare = PyArray_NDIM(array) == 0;
    return true;
}

bool gr_read_grouping(PyObject *grouping, gr_group_options *options) {
    long long size = 0;
    int raises = 0;
    int density = 0;
    int weighs_entries = 0;
    PyObject *given = NULL;
    PyObject *offsets = NULL;
    PyObject *indices = NULL;
    PyObject *memo = NULL; // only Python reads it
    if (!PyArg_ParseTuple(grouping, "LpOpOOpO", &size, &raises, &given, &density, &offsets,
                          &indices, &weighs_entries, &memo))
        return false;
    *options = (gr_group_options){.size = size,
                                  .raises = raises,
                                  .density = density,
                                  .weighs_entries = weighs_entries && indices != Py_None};
    if (PyArray_Check(given)) {
        PyArrayObject *edges = (PyArrayObject *)given;
        options->edges = PyArray_DATA(edges);
        options->edge_type = PyArray_ISFLOAT(edges)    ? GR_FLOAT64
                             : PyArray_ISSIGNED(edges) ? GR_INT64
                                                       : GR_UINT64;
    } else if (given != Py_None) {
        gr_spacing *spacing = &options->spacing;
        int narrow[2] = {0};
        if (!PyArg_ParseTuple(given, "ddddpp", &spacing->start, &spacing->step, &spacing->stop,
                              &spacing->slack, &narrow[0], &narrow[1]))
            return false;
        spacing->steps_in_float32 = narrow[0];
        spacing->ends_in_float32 = narrow[1];
    }
    return true;
}

const gr_operation *gr_operation_numbered(long number) {
    if (number >= 0 && number < gr_operation_count)
        return &gr_operations[number];
    PyErr_Format(PyExc_ValueError, "there is no operation %ld", number);
    return NULL;
}

int gr_as_kind(PyObject *tuple, void *target) {
    long number = 0;
    int x_dtype = 0;
    int y_dtype = 0;
    if (!PyArg_ParseTuple(tuple, "lii", &number, &x_dtype, &y_dtype))
        return false;
    if ((unsigned)x_dtype >= GR_DTYPES || (unsigned)y_dtype >= GR_DTYPES)
        return GR_RAISE(PyExc_ValueError, "%R is no kind of state", tuple);
    gr_state_kind *kind = target;
    *kind = (gr_state_kind){gr_operation_numbered(number), x_dtype, y_dtype, NULL};
    return kind->operation != NULL;
}
