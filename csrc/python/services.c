// These are the module's small functions: GPU memory and streams, threads, and what tests look at.
#include "python/functions.h"

#include "cpu/cpu.h"
#include "cpu/exact/pass.h"
#include "engine/settings.h"
#include "host/gpu.h"
#include "python/arguments.h"
#include "threads/pool.h"

static int as_pointer(PyObject *number, void *pointer) {
    *(void **)pointer = PyLong_AsVoidPtr(number);
    return !PyErr_Occurred();
}

PyObject *gr_py_gpu_count(gr_call *call, PyObject *args) {
    int count = 0;
    return GR_IN_ENGINE(call, gr_gpu_count(&count, &call->error)) ? PyLong_FromLong(count) : NULL;
}

PyObject *gr_py_check_gpu(gr_call *call, PyObject *args) {
    int ordinal = 0;
    return gr_none_if(PyArg_ParseTuple(args, "i", &ordinal) &&
                      GR_IN_ENGINE(call, gr_gpu_probe(ordinal, &call->error)));
}

PyObject *gr_py_describe(PyObject *module, PyObject *args) {
    PyObject *array = NULL;
    const char *name = NULL;
    if (!PyArg_ParseTuple(args, "Os", &array, &name))
        return NULL;
    gr_view view;
    gr_view missing;
    gr_view_init(&view, name);
    gr_view_init(&missing, name);
    view.takes_expression = view.takes_traced = true;
    PyObject *described =
        gr_view_of(array, NULL, &view, &missing)
            ? Py_BuildValue("Ni", gr_tuple_of_shape(&view.array.shape), view.array.dtype)
            : NULL;
    gr_view_clear(&view);
    gr_view_clear(&missing);
    return described;
}

PyObject *gr_py_explanations(PyObject *module, PyObject *args) {
    return Py_NewRef(gr_explanations ? gr_explanations : Py_None);
}

PyObject *gr_py_swap_explanations(PyObject *module, PyObject *args) {
    PyObject *list = NULL;
    if (!PyArg_ParseTuple(args, "O", &list))
        return NULL;
    PyObject *earlier = gr_explanations;
    gr_explanations = list == Py_None ? NULL : Py_NewRef(list);
    return earlier ? earlier : Py_NewRef(Py_None);
}

PyObject *gr_py_new_array(gr_call *call, PyObject *args) {
    int ordinal = 0;
    void *stream = NULL;
    long long bytes = 0;
    char *memory = NULL;
    int zeros = 0;
    const bool ok =
        PyArg_ParseTuple(args, "iO&Lp", &ordinal, as_pointer, &stream, &bytes, &zeros) &&
        GR_IN_ENGINE(call, gr_gpu_new_array(ordinal, stream, bytes, zeros, &memory, &call->error));
    return ok ? PyLong_FromVoidPtr(memory) : NULL;
}

PyObject *gr_py_drop_array(PyObject *module, PyObject *args) {
    int ordinal = 0;
    void *memory = NULL;
    long long bytes = 0;
    int was_lent = 0;
    if (!PyArg_ParseTuple(args, "iO&Lp", &ordinal, as_pointer, &memory, &bytes, &was_lent))
        return NULL;
    PyThreadState *state = PyEval_SaveThread();
    gr_gpu_drop_array(ordinal, memory, bytes, was_lent);
    PyEval_RestoreThread(state);
    return gr_none_if(true);
}

PyObject *gr_py_order(gr_call *call, PyObject *args) {
    int ordinal = 0;
    void *earlier = NULL;
    void *later = NULL;
    return gr_none_if(
        PyArg_ParseTuple(args, "iO&O&", &ordinal, as_pointer, &earlier, as_pointer, &later) &&
        GR_IN_ENGINE(call, gr_gpu_order(ordinal, earlier, later, &call->error)));
}

PyObject *gr_py_synchronize(gr_call *call, PyObject *args) {
    int ordinal = 0;
    void *stream = NULL;
    return gr_none_if(PyArg_ParseTuple(args, "iO&", &ordinal, as_pointer, &stream) &&
                      GR_IN_ENGINE(call, gr_gpu_synchronize(ordinal, stream, &call->error)));
}

PyObject *gr_py_wait_for_gpu(gr_call *call, PyObject *args) {
    int ordinal = 0;
    return gr_none_if(PyArg_ParseTuple(args, "i", &ordinal) &&
                      GR_IN_ENGINE(call, gr_gpu_follow_all(ordinal, NULL, true, &call->error)));
}

PyObject *gr_py_mark(gr_call *call, PyObject *args) {
    int ordinal = 0;
    void *stream = NULL;
    void *mark = NULL;
    const bool ok = PyArg_ParseTuple(args, "iO&", &ordinal, as_pointer, &stream) &&
                    GR_IN_ENGINE(call, gr_gpu_mark(ordinal, stream, &mark, &call->error));
    return ok ? PyLong_FromVoidPtr(mark) : NULL;
}

PyObject *gr_py_wait_for_mark(PyObject *module, PyObject *args) {
    int ordinal = 0;
    void *mark = NULL;
    if (!PyArg_ParseTuple(args, "iO&", &ordinal, as_pointer, &mark))
        return NULL;
    PyThreadState *state = PyEval_SaveThread();
    gr_gpu_await(ordinal, mark);
    PyEval_RestoreThread(state);
    return gr_none_if(true);
}

PyObject *gr_py_find_compiler_in(PyObject *module, PyObject *args) {
    const char *lines = NULL;
    if (!PyArg_ParseTuple(args, "y", &lines))
        return NULL;
    gr_gpu_find_compiler_in(lines);
    return gr_none_if(true);
}

PyObject *gr_py_compiled_kernels(PyObject *module, PyObject *args) {
    return PyLong_FromLong(gr_gpu_compiled_kernels());
}

PyObject *gr_py_available_memory(PyObject *module, PyObject *args) {
    return PyLong_FromLongLong(gr_available_memory());
}

PyObject *gr_py_get_num_threads(PyObject *module, PyObject *args) {
    int threads = 0;
    gr_error error;
    return gr_thread_count(&threads, &error) || gr_raise(&error) ? PyLong_FromLong(threads) : NULL;
}

PyObject *gr_py_set_num_threads(PyObject *module, PyObject *args) {
    PyObject *given = NULL;
    if (!PyArg_ParseTuple(args, "O", &given))
        return NULL;
    if (PyBool_Check(given) || !PyIndex_Check(given))
        return PyErr_Format(PyExc_TypeError, "n must be an integer, not %R", given);
    Py_ssize_t threads = PyNumber_AsSsize_t(given, NULL);
    if (PyErr_Occurred())
        return NULL;
    if (threads < 1 || threads > GR_MOST_THREADS)
        return PyErr_Format(PyExc_ValueError, "n must be from 1 to %d, not %R", GR_MOST_THREADS,
                            given);
    gr_set_thread_count((int)threads);
    return gr_none_if(true);
}

// Defines a function that hands its one argument, in a format of PyArg_ParseTuple, to a setter.
#define SETTER(name, format, set)                                                                  \
    PyObject *gr_py_##name(PyObject *module, PyObject *args) {                                     \
        int value = 0;                                                                             \
        if (!PyArg_ParseTuple(args, format, &value))                                               \
            return NULL;                                                                           \
        set(value);                                                                                \
        return gr_none_if(true);                                                                   \
    }
SETTER(force_group_plan, "i", gr_force_group_plan)
SETTER(imitate_small_gpu, "p", gr_gpu_imitate_small)
SETTER(plan_as_large, "p", gr_gpu_plan_as_large)
SETTER(work_alone, "p", gr_work_alone)

PyObject *gr_py_instruction_sets(PyObject *module, PyObject *args) {
    const gr_loops *sets[GR_MOST_INSTRUCTION_SETS];
    const char *names[GR_MOST_INSTRUCTION_SETS];
    int count = gr_cpu_instruction_sets(sets);
    for (int i = 0; i < count; i++)
        names[i] = sets[i]->name;
    return gr_tuple_of_names(names, count);
}

PyObject *gr_py_exact_outputs(gr_call *call, PyObject *args) {
    int ordinal = 0;
    int64_t count = gr_cpu_exact_outputs();
    const bool ok = PyArg_ParseTuple(args, "i", &ordinal) &&
                    (ordinal == GR_CPU ||
                     GR_IN_ENGINE(call, gr_gpu_exact_outputs(ordinal, &count, &call->error)));
    return ok ? PyLong_FromLongLong(count) : NULL;
}
