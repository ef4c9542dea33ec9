#include "python/options.h"

#include "cpu/cpu.h"
#include "threads/pool.h"

// NULL if unset or empty. Read under the GIL, which orders it with os.environ.
static const char *variable(const char *name) {
    const char *value = getenv(name); // NOLINT(concurrency-mt-unsafe)
    return value && *value ? value : NULL;
}

// The number that `text` starts with, if one of `ends` or nothing follows it; otherwise -1.
static int leading_number(const char *text, const char *ends) {
    enum { MOST_DIGITS = 9 };
    size_t digits = strspn(text, "0123456789");
    return digits > 0 && digits <= MOST_DIGITS && strchr(ends, text[digits])
               ? (int)strtol(text, NULL, 10)
               : -1;
}

static bool parse_device(const char *text, const char *source, int *ordinal) {
    if (strcmp(text, "cpu") == 0)
        *ordinal = GR_CPU;
    else if (strcmp(text, "cuda") == 0)
        *ordinal = GR_ANY_GPU;
    else if (strncmp(text, "cuda:", 5) != 0 || (*ordinal = leading_number(text + 5, "")) < 0)
        return GR_RAISE(PyExc_ValueError, "%s must be 'cpu', 'cuda' or 'cuda:N', not '%s'", source,
                        text);
    return true;
}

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

bool gr_read_device(PyObject *device, int *ordinal) {
    *ordinal = GR_ANY_DEVICE;
    if (device == Py_None)
        return true;
    const char *text = text_of(device, "device");
    return text && parse_device(text, "device", ordinal);
}

bool gr_read_default_device(int *ordinal) {
    const char *text = variable("GPUREDUCE_DEVICE");
    *ordinal = GR_ANY_DEVICE;
    return !text || parse_device(text, "GPUREDUCE_DEVICE", ordinal);
}

bool gr_read_strategy(PyObject *strategy, gr_strategy *chosen) {
    const char *text = text_of(strategy, "strategy");
    if (!text)
        return false;
    for (*chosen = GR_AUTO; *chosen < GR_STRATEGIES; ++*chosen)
        if (strcmp(text, gr_strategy_names[*chosen]) == 0)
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
    // Beyond every count, its exact value does not matter.
    return same >= 0 &&
           ((same && gr_is_finite(*value)) || *value > 0x1p63 ||
            GR_RAISE(PyExc_ValueError,
                     "ddof must be a number that a finite float64 holds exactly, not %R", ddof));
}

bool gr_read_axis(PyObject *axis, int ndim, int *number) {
    if (PyBool_Check(axis) || !PyIndex_Check(axis))
        return GR_RAISE(PyExc_TypeError, "axis must be an integer, not %R", axis);
    Py_ssize_t given = PyNumber_AsSsize_t(axis, NULL);
    if (given == -1 && PyErr_Occurred())
        return false;
    if (given < -ndim || given >= ndim) {
        PyObject *error = PyObject_CallFunction(gr_py.hook.AxisError, "Oi", axis, ndim);
        if (error)
            PyErr_SetObject(gr_py.hook.AxisError, error);
        Py_XDECREF(error);
        return false;
    }
    *number = (int)(given < 0 ? given + ndim : given);
    return true;
}

static bool add_axis(PyObject *axis, int ndim, gr_given_axes *axes) {
    int number = 0;
    if (!gr_read_axis(axis, ndim, &number))
        return false;
    if (axes->reduced >> number & 1)
        return GR_RAISE(PyExc_ValueError, "duplicate value in 'axis': %R", axis);
    axes->reduced |= (uint64_t)1 << number;
    axes->order[axes->count++] = number;
    return true;
}

bool gr_read_axes(const gr_operation *operation, PyObject *axis, int ndim, gr_given_axes *axes) {
    axes->reduced = 0;
    axes->count = 0;
    if (operation->axes == GR_FIRST_OF_TWO_AXES) {
        axes->reduced = 1;
        return ndim == 2 || GR_RAISE(PyExc_ValueError, "%s must be 2-D for %s, and is %d-D",
                                     operation->x_name, operation->name, ndim);
    }
    if (operation->axes == GR_ALL_BUT_LAST_AXIS) {
        axes->reduced = gr_first_axes(ndim) >> 1;
        return ndim > 0 || GR_RAISE(PyExc_ValueError, "%s must have a shape (..., k), and is 0-D",
                                    operation->x_name);
    }
    if (axis == Py_None) {
        axes->reduced = gr_first_axes(ndim);
        return true;
    }
    if (PyList_Check(axis) && operation->axes != GR_ONE_AXIS_OR_ALL)
        return GR_RAISE(PyExc_TypeError,
                        "axis must be an integer or a tuple, not the list %R; pass tuple(axis)",
                        axis);
    if (!PyTuple_Check(axis) || operation->axes == GR_ONE_AXIS_OR_ALL) {
        // NumPy lets a scalar be summed along axis 0 or -1.
        int unused = 0;
        return ndim == 0 ? gr_read_axis(axis, 1, &unused) : add_axis(axis, ndim, axes);
    }
    for (Py_ssize_t i = 0; i < PyTuple_Size(axis); i++)
        if (!add_axis(PyTuple_GetItem(axis, i), ndim, axes))
            return false;
    return true;
}

bool gr_read_loops(const gr_loops **loops) {
    const gr_loops *sets[GR_MOST_INSTRUCTION_SETS];
    int count = gr_cpu_instruction_sets(sets);
    const char *wanted = variable("GPUREDUCE_ISA");
    for (int i = 0; i < count; i++) {
        *loops = sets[i];
        if (!wanted || strcmp(wanted, sets[i]->name) == 0)
            return true;
    }
    return GR_RAISE(PyExc_ValueError,
                    "GPUREDUCE_ISA is '%s', which this processor does not run; its best is '%s'",
                    wanted, sets[0]->name);
}

_Thread_local bool gr_works_alone;

bool gr_read_thread_count(int *threads) {
    if (gr_py.threads == 0) {
        const char *own = variable("GPUREDUCE_NUM_THREADS");
        const char *openmp = variable("OMP_NUM_THREADS");
        // OpenMP's may be a list. It is not ours to refuse, so a bad one is ignored.
        int cap = own ? leading_number(own, "") : openmp ? leading_number(openmp, ",") : -1;
        if (own && cap < 1)
            return GR_RAISE(PyExc_ValueError,
                            "GPUREDUCE_NUM_THREADS must be a positive integer, not '%s'", own);
        int available = gr_available_processors();
        gr_py.threads = cap >= 1 && cap < available ? cap : available;
    }
    *threads = gr_works_alone ? 1 : gr_py.threads;
    return true;
}

bool gr_exact_pass_is_forced(void) {
    const char *value = variable("GPUREDUCE_FORCE_EXACT");
    return value && strcmp(value, "0") != 0;
}
