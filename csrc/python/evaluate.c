// Stores the terms of an Expression, or their mask, in an array.
#include "python/functions.h"

#include "python/arguments.h"
#include "python/options.h"
#include "python/results.h"

static bool check_out(const gr_array *terms, const gr_array *out, gr_error *error) {
    if (!gr_same_shape(&out->shape, &terms->shape))
        return gr_refuse_shape(error, GR_VALUE_ERROR, out, "but the terms have shape",
                               &terms->shape);
    if (gr_is_complex(out->dtype) || !gr_dtype_holds_kind(out->dtype, terms->dtype))
        return GR_FAIL(error, GR_TYPE_ERROR, "the type of out is %s, which cannot hold %s terms",
                       gr_dtype_names[out->dtype], gr_dtype_names[terms->dtype]);
    return gr_check_writable(out, error);
}

// Returns NULL with no exception if the terms are traced or lazy, which a hook must take over.
static PyObject *evaluate(gr_call *call, PyObject *expression, PyObject *out, bool of_mask) {
    gr_view *terms = &call->view[GR_X_VIEW];
    gr_view *mask = &call->view[GR_MASK_VIEW];
    gr_view *result = &call->view[GR_RESULT_VIEW];
    terms->array.name = "the expression";
    terms->takes_expression = terms->takes_traced = terms->takes_dask = true;
    if (!gr_view_of(expression, call->execution.stream, terms, mask))
        return NULL;
    if (terms->is_traced || terms->is_lazy)
        return NULL;
    if (of_mask && !mask->is_present)
        return gr_none_if(true);
    const gr_array *from = of_mask ? &mask->array : &terms->array;
    const gr_new_results wanted = {gr_leading_view(terms, 1), &from->shape, from->dtype, 1};
    if ((out != Py_None && !(gr_view_of(out, call->execution.stream, result, NULL) &&
                             gr_check(call, check_out(from, &result->array, &call->error)))) ||
        !gr_prepare_unary(call, GR_FOLLOW_SETTING) ||
        !(out == Py_None ? gr_make_results(call, &wanted) : gr_announce_write(result)))
        return NULL;
    if (!GR_IN_ENGINE(call, gr_copy(&call->execution, from, &result->array, false, &call->error)))
        return NULL;
    return out == Py_None ? gr_deliver_results(call, &wanted) : Py_NewRef(out);
}

PyObject *gr_py_evaluate(PyObject *module, PyObject *args) {
    PyObject *expression = NULL;
    PyObject *out = NULL;
    PyObject *device = NULL;
    PyObject *stream = NULL;
    int of_mask = 0;
    if (!PyArg_ParseTuple(args, "OOOOp", &expression, &out, &device, &stream, &of_mask))
        return NULL;
    gr_call *call = gr_new_call();
    if (!call)
        return NULL;
    PyObject *result = gr_read_device(device, &call->execution.device) &&
                               gr_read_stream(stream, &call->execution.stream)
                           ? evaluate(call, expression, out, of_mask)
                           : NULL;
    const gr_view *terms = &call->view[GR_X_VIEW];
    PyObject *hook = PyErr_Occurred()   ? NULL
                     : terms->is_lazy   ? gr_py.hook.evaluate_lazily
                     : terms->is_traced ? gr_py.hook.evaluate_traced
                                        : NULL;
    gr_free_call(call);
    return hook ? PyObject_CallFunctionObjArgs(hook, expression, out, device, stream, NULL)
                : result;
}
