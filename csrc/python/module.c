// This is the module gpureduce._core. Importing it starts no thread and does not touch the driver.
#define GR_IMPORTS_NUMPY
#include "python/binding.h"

#include "engine/operations.h"
#include "expr/formula.h"
#include "python/functions.h"
#include "xla/handlers.h"

static PyObject *set_hooks(PyObject *module, PyObject *hooks) {
    (void)module;
#define SET_HOOK(name) (gr_py.hook.name = PyObject_GetAttrString(hooks, #name)) &&
    return gr_none_if(GR_HOOKS(SET_HOOK) true);
#undef SET_HOOK
}

#define REDUCING(name)                                                                             \
    {#name, (PyCFunction)(void (*)(void))gr_py_##name, METH_FASTCALL | METH_KEYWORDS, NULL},
#define OTHER(name) {#name, gr_py_##name, METH_VARARGS, NULL},

// clang-format off
static PyMethodDef methods[] = {
    GR_REDUCING_FUNCTIONS(REDUCING)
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

static PyObject *operation_numbers(void) {
    PyObject *numbers = PyDict_New();
    for (int i = 0; numbers && i < gr_operation_count; i++) {
        PyObject *number = PyLong_FromLong(i);
        if (!number || PyDict_SetItemString(numbers, gr_operations[i].name, number) < 0)
            Py_CLEAR(numbers);
        Py_XDECREF(number);
    }
    return numbers;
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
    gr_py.libraries = PyDict_New();
    gr_py.cuda_error = PyErr_NewExceptionWithDoc(
        "gpureduce.CudaError", "There is no usable GPU, or its driver reported a failure.",
        PyExc_RuntimeError, NULL);
#define INTERN(name) (gr_py.key.name = PyUnicode_InternFromString(#name)) &&
    return gr_py.libraries && gr_py.cuda_error &&
           GR_KEYS(INTERN) add(module, "CudaError", Py_NewRef(gr_py.cuda_error)) &&
           add(module, "OPERATIONS", operation_numbers()) &&
           add(module, "XLA_WORDS_TAG", PyLong_FromLong(GR_XLA_WORDS_TAG)) &&
           add(module, "OPERATORS", operator_numbers()) &&
           add(module, "OPERAND_COUNTS", operand_counts()) &&
           add(module, "TYPE_NAMES", gr_tuple_of_names(gr_dtype_names, GR_DTYPES));
#undef INTERN
}

PyMODINIT_FUNC PyInit__core(void) {
    import_array();
    PyObject *module = PyModule_Create(&definition);
    if (module && !fill(module))
        Py_CLEAR(module);
    return module;
}
