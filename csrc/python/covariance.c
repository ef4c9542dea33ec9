// Finds covariances and correlations, or their exact states, for gpureduce/_api/covariance.py.
#include "python/functions.h"

#include "engine/covariance.h"
#include "python/arguments.h"
#include "python/options.h"
#include "python/results.h"

// Reads a gpureduce._chunked.covariances.Options, as a converter of PyArg_ParseTuple.
static int as_request(PyObject *tuple, void *target) {
    gr_covariance_request *request = target;
    int flags[3] = {0};
    long long numbers[2] = {0};
    PyObject *types = NULL;
    if (!PyArg_ParseTuple(tuple, "pppLLO", &flags[0], &flags[1], &flags[2], &numbers[0],
                          &numbers[1], &types))
        return false;
    *request = (gr_covariance_request){.correlates = flags[0],
                                       .rows_are_variables = flags[1],
                                       .skips_nan = flags[2],
                                       .ddof = numbers[0],
                                       .least_rows = numbers[1],
                                       .makes_states = types != Py_None};
    return types == Py_None ||
           PyArg_ParseTuple(types, "ii", &request->state_types[0], &request->state_types[1]);
}

static bool read_inputs(gr_call *call, PyObject *const given[2], gr_covariance_request *request) {
    gr_view *view = call->view;
    view[GR_X_VIEW].array.name = request->correlates ? "x" : "m";
    for (int i = 0; i < (given[1] == Py_None ? 1 : 2); i++) {
        view[i].takes_expression = true;
        if (!gr_view_of(given[i], call->execution.stream, &view[i], &view[GR_MASK_VIEW + i]))
            return false;
        request->input[i] = gr_array_in(&view[i]);
        request->missing[i] = gr_array_in(&view[GR_MASK_VIEW + i]);
    }
    return true;
}

PyObject *gr_py_covariance(gr_call *call, PyObject *args) {
    PyObject *given[2];
    PyObject *device = NULL;
    PyObject *stream = NULL;
    gr_dtype dtype = GR_DEFAULT_DTYPE;
    gr_covariance_request request;
    gr_result_spec spec;
    if (!PyArg_ParseTuple(args, "OOO&iOO", &given[0], &given[1], as_request, &request, &dtype,
                          &device, &stream) ||
        !gr_read_device(device, &call->execution.device) ||
        !gr_read_stream(stream, &call->execution.stream) || !read_inputs(call, given, &request) ||
        !gr_check(call, gr_infer_covariance(&request, &spec, &call->error)))
        return NULL;
    spec.recipe.traits.sums = 1; // so autocast applies
    if (dtype != GR_DEFAULT_DTYPE)
        spec.dtype = dtype;
    else if (!gr_follow_autocast(call->view, 2, &spec))
        return NULL;
    const gr_array *inputs[] = {request.input[0], request.input[1], request.missing[0],
                                request.missing[1]};
    const gr_new_results wanted = {request.makes_states ? NULL : gr_leading_view(call->view, 2),
                                   &spec.shape, spec.dtype, 1};
    gr_report report;
    report.text[0] = 0;
    call->execution.report = gr_explanations ? &report : NULL;
    if (!gr_check(call,
                  gr_prepare(&call->execution, inputs, 4, NULL, GR_FOLLOW_SETTING, &call->error)) ||
        !gr_make_results(call, &wanted) ||
        !GR_IN_ENGINE(call, gr_run_covariance(&request, &call->execution,
                                              &call->view[GR_RESULT_VIEW].array, &call->error)))
        return NULL;
    if (!gr_explanations)
        return gr_deliver_results(call, &wanted);
    return gr_none_if(
        gr_succeeded(PyObject_CallMethod(gr_explanations, "append", "s", report.text)));
}

// The states and the results are dense NumPy arrays.
PyObject *gr_py_round_covariances(gr_call *call, PyObject *args) {
    PyObject *given[2];
    gr_covariance_request request;
    gr_view *states = &call->view[GR_X_VIEW];
    gr_view *result = &call->view[GR_RESULT_VIEW];
    call->execution.device = GR_CPU;
    return gr_none_if(
        PyArg_ParseTuple(args, "OO&O", &given[0], as_request, &request, &given[1]) &&
        gr_view_of(given[0], NULL, states, NULL) && gr_view_of(given[1], NULL, result, NULL) &&
        gr_prepare_unary(call, GR_STAY_ON_HOST) &&
        GR_IN_ENGINE(call, gr_round_covariance_states(&request, &call->execution, &states->array,
                                                      &result->array, &call->error)));
}
