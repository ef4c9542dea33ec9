// This is the module gpureduce._core. Importing it starts no thread and does not touch the driver.
#define GR_IMPORTS_NUMPY
#include "python/binding.h"

#include "engine/operations.h"
#include "expr/formula.h"
#include "host/gpu.h"
#include "python/functions.h"
#include "xla/handlers.h"

static PyObject *set_hooks(PyObject *module, PyObject *hooks) {
#define SET_HOOK(name) (gr_py.hook.name = PyObject_GetAttrString(hooks, #name)) &&
    return gr_none_if(GR_HOOKS(SET_HOOK) true);
#undef SET_HOOK
}

#define IN_NEW_CALL(name)                                                                          \
    static PyObject *name##_in_new_call(PyObject *module, PyObject *args) {                        \
        gr_call *call = gr_new_call();                                                             \
        if (!call)                                                                                 \
            return NULL;                                                                           \
        PyObject *result = gr_py_##name(call, args);                                               \
        gr_free_call(call);                                                                        \
        return result;                                                                             \
    }
GR_VISITING_FUNCTIONS(IN_NEW_CALL)

#define VISITING(name) {#name, name##_in_new_call, METH_VARARGS, NULL},
#define REDUCING(name)                                                                             \
    {#name, (PyCFunction)(void (*)(void))gr_py_##name, METH_FASTCALL | METH_KEYWORDS, NULL},
#define OTHER(name) {#name, gr_py_##name, METH_VARARGS, NULL},

// clang-format off
static PyMethodDef methods[] = {
    GR_REDUCING_FUNCTIONS(REDUCING)
    GR_VISITING_FUNCTIONS(VISITING)
    GR_OTHER_FUNCTIONS(OTHER)
    {"set_hooks", set_hooks, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};
// clang-format on

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "gpureduce._core",
                                        .m_size = -1, .m_methods = methods};

// Takes over the reference to `value`.
static bool add(PyObject *module, const char *name, PyObject *value) {
    bool ok = PyModule_AddObjectRef(module, name, value) == 0;
    Py_XDECREF(value);
    return ok;
}

// Returns the fields of gpureduce._base.operations.Operation, by name.
static PyObject *describe_operation(int number) {
    const gr_operation *row = &gr_operations[number];
    const gr_recipe recipe = gr_default_recipe(row, GR_FLOAT64, GR_FLOAT64);
    const gr_traits traits = recipe.traits;
    const gr_operation *other_form = gr_nan_form(row, !row->skips_nan);
    // clang-format off
#define FLAGS(X) \
    X(skips_nan, row->skips_nan) \
    X(scans, row->task == GR_SCAN) \
    X(rolls, row->task == GR_ROLL) \
    X(makes_groups, gr_makes_groups(row)) \
    X(has_labelled_axis, row->axes == GR_LABELLED_AXIS) \
    X(has_one_axis, row->axes == GR_ONE_AXIS_OR_ALL || gr_makes_groups(row)) \
    X(has_fixed_axes, row->axes == GR_FIRST_OF_TWO_AXES || row->axes == GR_ALL_BUT_LAST_AXIS || \
                      row->axes == GR_TWO_VECTORS) \
    X(is_weighted_by_y, row->axes == GR_WEIGHTED_AXES) \
    X(compares_x_with_y, gr_argument_with(row, GR_COMPARED) >= 0) \
    X(counts, traits.compares) \
    X(counts_nan, row->relations & GR_UNORDERED) \
    X(finds_positions, traits.finds_positions) \
    X(gives_positions, gr_gives_positions(&recipe)) \
    X(chooses, traits.selects && !gr_gives_positions(&recipe)) \
    X(needs_elements, traits.selects && !gr_makes_groups(row) && row->task == GR_REDUCE) \
    X(keeps_parts_apart, row->parts == GR_PARTS_APART) \
    X(tests_both_parts, row->parts == GR_PARTS_COMPUTED) \
    X(conjugates, row->conjugates)
    // clang-format on
#define FORMAT(name, value) "sO"
#define ITEM(name, value) , #name, (value) ? Py_True : Py_False
    return Py_BuildValue("{sisssNss#siss" FLAGS(FORMAT) "}", "number", number, "name", row->name,
                         "statistics", gr_tuple_of_names(row->statistic, gr_result_count(&recipe)),
                         "function", row->name, (Py_ssize_t)gr_name_length(row), "other_nan_form",
                         other_form ? (int)(other_form - gr_operations) : number,
                         "cure_for_nothing", gr_cure_for_nothing(row) FLAGS(ITEM));
#undef ITEM
#undef FORMAT
#undef FLAGS
}

static PyObject *operation_table(void) {
    PyObject *table = PyTuple_New(gr_operation_count);
    for (int i = 0; table && i < gr_operation_count; i++) {
        PyObject *row = describe_operation(i);
        if (!row || PyTuple_SetItem(table, i, row) < 0)
            Py_CLEAR(table);
    }
    return table;
}

static PyObject *operator_numbers(void) {
#define FORMAT(name, ...) "si"
#define ITEM(name, ...) , #name, GR_OP_##name
    return Py_BuildValue("{" GR_OPERATOR_TABLE(FORMAT) "}" GR_OPERATOR_TABLE(ITEM));
#undef ITEM
#undef FORMAT
}

static PyObject *operand_counts(void) {
#define FORMAT(name, count) "i"
#define ITEM(name, count) , count
    return Py_BuildValue("(" GR_OPERATOR_TABLE(FORMAT) ")" GR_OPERATOR_TABLE(ITEM));
#undef ITEM
#undef FORMAT
}

static bool fill(PyObject *module) {
    gr_py.adapters = PyDict_New();
    gr_py.cuda_error = PyErr_NewExceptionWithDoc(
        "gpureduce.CudaError",
        "There is no usable GPU, or its driver reported a failure. The message names the cause.\n\n"
        ">>> try:\n"
        "...     total = gr.sum([1, 2], device='cuda')\n"
        "... except gr.CudaError:\n"
        "...     total = gr.sum([1, 2], device='cpu')\n"
        ">>> total\n"
        "np.int64(3)",
        PyExc_RuntimeError, NULL);
#define INTERN(name) (gr_py.key.name = PyUnicode_InternFromString(#name)) &&
    return gr_py.adapters && gr_py.cuda_error &&
           GR_KEYS(INTERN) add(module, "CudaError", Py_NewRef(gr_py.cuda_error)) &&
           add(module, "OPERATION_TABLE", operation_table()) &&
           add(module, "XLA_WORDS_TAG", PyLong_FromLong(GR_XLA_WORDS_TAG)) &&
           add(module, "OPERATORS", operator_numbers()) &&
           add(module, "OPERAND_COUNTS", operand_counts()) &&
           add(module, "TYPE_NAMES", gr_tuple_of_names(gr_dtype_names, GR_DTYPES));
#undef INTERN
}

PyMODINIT_FUNC PyInit__core(void) {
    import_array();
    Py_AtExit(gr_gpu_stop_compiling); // which runs before the destructors of any library
    PyObject *module = PyModule_Create(&definition);
    if (module && !fill(module))
        Py_CLEAR(module);
    return module;
}
