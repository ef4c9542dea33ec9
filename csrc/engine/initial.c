// Runs a grouped sum that has initial elements. They are copied to the results, and the job then
// adds to what it finds there (reducers/in_place.h).
#include "engine/initial.h"

#include "host/gpu.h"

static bool is_same_array(const gr_array *a, const gr_array *b) {
    bool is_same = a->data == b->data && !a->expression && a->dtype == b->dtype &&
                   a->swapped == b->swapped && gr_same_shape(&a->shape, &b->shape);
    for (int axis = 0; is_same && axis < a->shape.ndim; axis++)
        is_same = a->shape.extent[axis] == 1 || a->stride[axis] == b->stride[axis];
    return is_same;
}

// Copies on the device of whichever array is on one.
static bool copy(const gr_execution *outer, const gr_array *from, const gr_array *to,
                 gr_error *error) {
    gr_execution execution = *outer;
    execution.device = gr_is_on_gpu(to) ? to->device : from->device;
    gr_array spread = *from;
    spread.shape = to->shape;
    for (int axis = to->shape.ndim - 1, own = from->shape.ndim - 1; axis >= 0; axis--, own--)
        spread.stride[axis] = own >= 0 && from->shape.extent[own] > 1 ? from->stride[own] : 0;
    // A single number is no array on the host to a GPU, so a graph can capture it.
    if (!gr_is_on_gpu(from) && from->shape.ndim == 0 && from->dtype == to->dtype &&
        !from->swapped && !gr_is_complex(to->dtype))
        return gr_fill(&execution, gr_load_bits(from->data, gr_dtype_size(to->dtype)), to, error);
    return gr_copy(&execution, &spread, to, false, error);
}

// Stopping halfway would leave some cells with their sums added, and nobody could tell which.
static gr_execution without_interruptions(gr_execution execution) {
    if (execution.device == GR_CPU)
        execution.caller = NULL;
    return execution;
}

static bool run_through_temporary(const gr_request *request, const gr_result_spec *spec,
                                  const gr_recipe *recipe, const gr_execution *outer,
                                  const gr_array *result, gr_error *error) {
    const int device = outer->device;
    gr_execution execution = *outer;
    if (device != GR_CPU && !execution.stream)
        execution.stream = GR_LEGACY_STREAM;
    gr_array temporary = {"a temporary", .dtype = result->dtype, .device = device,
                          .stream = execution.stream, .shape = result->shape};
    gr_set_dense_strides(&temporary);
    const int64_t bytes = gr_shape_size(&result->shape) * gr_dtype_size(result->dtype);
    gr_caller *caller = execution.caller;
    if (device == GR_CPU && caller && caller->has_room && !caller->has_room(caller, bytes, error))
        return false;
    if (device == GR_CPU && !(temporary.data = malloc((size_t)bytes)))
        return GR_FAIL(error, GR_MEMORY_ERROR, "no memory for a temporary copy of out");
    if (device != GR_CPU &&
        !gr_gpu_allocate(device, temporary.stream, caller, bytes, &temporary.data, error))
        return false;
    gr_request unguarded = *request;
    unguarded.out = NULL;
    bool ok = copy(&execution, request->groups.initial, &temporary, error) &&
              gr_run_recipe(&unguarded, spec, recipe, &execution,
                            (const gr_array *[]){&temporary, NULL}, error);
    execution = without_interruptions(execution);
    ok = ok && copy(&execution, &temporary, result, error);
    if (device == GR_CPU)
        free(temporary.data);
    else
        gr_gpu_release(device, temporary.stream, caller, temporary.data);
    return ok;
}

bool gr_may_take_passes(const gr_job *job, gr_error *error) {
    if (!job->recipe.adds_to_out || !job->groups.spec.guards_out)
        return true;
    if (job->report)
        gr_report_line(job->report, "temporary: a copy of out, since passes could fail halfway");
    return job->report || GR_FAIL(error, GR_NEEDS_TEMPORARY, "the sums take several passes");
}

bool gr_run_from_initial(const gr_request *request, const gr_result_spec *spec,
                         const gr_recipe *recipe, const gr_execution *outer,
                         const gr_array *const results[GR_MOST_RESULTS], gr_error *error) {
    const gr_array *result = results[0];
    if (gr_shape_size(&result->shape) == 0)
        return gr_run_recipe(request, spec, recipe, outer, results, error);
    // A given `out` must stay as it is until the labels have been checked.
    const bool is_in_place = is_same_array(request->groups.initial, result);
    if ((request->out && !is_in_place) || result->device != outer->device ||
        !gr_writes_directly(request, spec, outer, result))
        return run_through_temporary(request, spec, recipe, outer, result, error);
    const gr_execution execution = is_in_place ? without_interruptions(*outer) : *outer;
    if ((is_in_place || copy(&execution, request->groups.initial, result, error)) &&
        gr_run_recipe(request, spec, recipe, &execution, results, error))
        return true;
    return error->kind == GR_NEEDS_TEMPORARY &&
           run_through_temporary(request, spec, recipe, outer, result, error);
}
