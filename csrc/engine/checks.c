// Runs a request, and checks that each integer result fits its type and is not an extreme of
// nothing. An empty output is found by further requests, which count each output's elements.
#include "engine/engine.h"

#include "engine/initial.h"
#include "engine/overflow.h"
#include "host/gpu.h"
#include "reducers/state.h"

static int64_t most_elements(const gr_request *request, const gr_result_spec *spec) {
    // What came before the carry-ins of a running sum is not known.
    return request->carry_ins        ? INT64_MAX
           : request->groups.indices ? request->groups.indices->shape.extent[0]
                                     : gr_elements_of_output(&spec->inputs);
}

static bool has_integer_results(const gr_request *request, const gr_result_spec *spec) {
    return !gr_is_real(spec->recipe.result_type) && !request->makes_states &&
           request->checks != GR_NO_CHECKS && gr_shape_size(&spec->shape) > 0;
}

static gr_recipe recipe_of(const gr_request *request, const gr_result_spec *spec) {
    gr_recipe recipe = spec->recipe;
    recipe.fills = request->fill != NULL;
    recipe.has_initial = request->initial != NULL;
    recipe.adds_to_out = request->groups.initial != NULL;
    recipe.fill = request->fill ? *request->fill : request->initial ? *request->initial : 0;
    return recipe;
}

static bool may_overflow(const gr_request *request, const gr_result_spec *spec,
                         const gr_recipe *recipe) {
    const bool is_named = request->dtype != GR_DEFAULT_DTYPE || request->out;
    return has_integer_results(request, spec) && (!is_named || request->checks == GR_ALL_CHECKS) &&
           gr_may_overflow(recipe, most_elements(request, spec));
}

static bool may_choose_from_nothing(const gr_request *request, const gr_result_spec *spec) {
    const gr_recipe *recipe = &spec->recipe;
    return recipe->traits.selects && !request->fill && !request->initial &&
           !gr_gives_positions(recipe) &&
           (gr_makes_groups(request->operation) || request->where || request->missing[0]) &&
           has_integer_results(request, spec);
}

bool gr_checks_results(const gr_request *request, const gr_result_spec *spec) {
    const gr_recipe recipe = recipe_of(request, spec);
    return may_overflow(request, spec, &recipe) || may_choose_from_nothing(request, spec);
}

// Reduces a whole array, where it lies, to a word on the host.
static bool reduce_to_word(const char *name, const gr_array *array, const gr_execution *outer,
                           uint64_t *word, gr_error *error) {
    const gr_request request = {gr_find_operation(name), {array}, .dtype = GR_DEFAULT_DTYPE};
    gr_execution execution = *outer;
    execution.device = array->device;
    gr_result_spec spec;
    if (!gr_infer(&request, &spec, error))
        return false;
    *word = 0;
    const gr_array result = {"a word", (char *)word, spec.dtype, .device = GR_CPU};
    return gr_run_recipe(&request, &spec, &spec.recipe, &execution,
                         (const gr_array *[]){&result, NULL}, error);
}

static bool refuse_first_empty(const gr_operation *operation, const gr_array *has_elements,
                               const gr_execution *execution, gr_error *error) {
    uint64_t position = 0;
    if (!reduce_to_word("argmin", has_elements, execution, &position, error))
        return false;
    gr_shape index = has_elements->shape;
    for (int axis = index.ndim - 1; axis >= 0; axis--) {
        index.extent[axis] = (int64_t)position % has_elements->shape.extent[axis];
        position /= (uint64_t)has_elements->shape.extent[axis];
    }
    char text[GR_SHAPE_TEXT];
    gr_write_shape(text, &index);
    return GR_FAIL(error, GR_VALUE_ERROR,
                   "%.*s has nothing to choose from for output %s, and an integer has no NaN%s",
                   gr_name_length(operation), operation->name, text,
                   gr_cure_for_nothing(operation));
}

// This is not inlined, since its arrays would grow the stack of every call.
static __attribute__((noinline)) bool require_elements(const gr_request *request,
                                                       const gr_execution *execution,
                                                       const gr_array *result, gr_error *error) {
    gr_request counting = *request;
    counting.out = NULL;
    counting.dtype = GR_DEFAULT_DTYPE;
    counting.operation = gr_find_operation("group_count");
    if (!gr_makes_groups(request->operation)) { // an integer always equals itself
        counting.operation = gr_find_operation("count_eq");
        counting.argument[1] = counting.argument[0];
    }
    gr_result_spec spec;
    if (!gr_infer(&counting, &spec, error))
        return false;
    spec.dtype = spec.recipe.result_type = GR_BOOL;
    const int device = execution->device == GR_CPU ? GR_CPU : result->device;
    gr_array counts = {"the counts", .dtype = GR_BOOL, .device = device,
                       .stream = execution->stream, .shape = spec.shape};
    gr_set_dense_strides(&counts);
    const int64_t bytes = gr_shape_size(&counts.shape);
    if (device == GR_CPU && !(counts.data = malloc((size_t)bytes)))
        return GR_FAIL(error, GR_MEMORY_ERROR, "no memory to count each output's elements");
    if (device != GR_CPU &&
        !gr_gpu_allocate(device, counts.stream, execution->caller, bytes, &counts.data, error))
        return false;
    uint64_t all = 0;
    const bool ok = gr_run_recipe(&counting, &spec, &spec.recipe, execution,
                                  (const gr_array *[]){&counts, NULL}, error) &&
                    reduce_to_word("all", &counts, execution, &all, error) &&
                    (all || refuse_first_empty(request->operation, &counts, execution, error));
    if (device == GR_CPU)
        free(counts.data);
    else
        gr_gpu_release(device, counts.stream, execution->caller, counts.data);
    return ok;
}

// An extreme of nothing is its type's identity. Few results equal that, so it pays to compute them
// first, and to count the elements only if one does.
static bool can_look_afterwards(const gr_request *request, const gr_recipe *recipe) {
    return !request->out && recipe->result_type == recipe->x_type &&
           (recipe->finalizer[0] == GR_LEAST || recipe->finalizer[0] == GR_GREATEST);
}

static __attribute__((noinline)) bool require_elements_afterwards(const gr_request *request,
                                                                  const gr_recipe *recipe,
                                                                  const gr_execution *execution,
                                                                  const gr_array *result,
                                                                  gr_error *error) {
    uint64_t furthest = 0;
    return reduce_to_word(recipe->finalizer[0] == GR_LEAST ? "max" : "min", result, execution,
                          &furthest, error) &&
           (furthest != gr_round_nothing(recipe) ||
            require_elements(request, execution, result, error));
}

static bool check_not_captured(const gr_request *request, const gr_execution *execution,
                               gr_error *error) {
    bool captured = false;
    return execution->device == GR_CPU ||
           (gr_gpu_is_capturing(execution->device, execution->stream, &captured, error) &&
            (!captured ||
             GR_FAIL(error, GR_VALUE_ERROR,
                     "an integer output may have nothing to choose from, and that check cannot be "
                     "captured in a graph%s",
                     gr_cure_for_nothing(request->operation))));
}

// States may be rounded to any type later, and a bool tells whether the whole sum is zero. To rule
// out an overflow the factors must be measured, which only the loops of like, wide types do.
static bool can_sum_modulo(const gr_request *request, const gr_recipe *recipe, bool checks) {
    return recipe->finalizer[0] == GR_DOT && !gr_makes_groups(request->operation) &&
           !request->makes_states && !gr_is_real(recipe->result_type) &&
           recipe->result_type != GR_BOOL &&
           (!checks || (recipe->x_type == recipe->y_type && gr_type_size(recipe->x_type) >= 4));
}

static gr_recipe quickest_recipe(const gr_request *request, const gr_result_spec *spec,
                                 gr_recipe recipe, bool checks) {
    if (can_sum_modulo(request, &recipe, checks)) {
        const uint64_t elements = (uint64_t)gr_elements_of_output(&spec->inputs);
        gr_set_reducer(&recipe, GR_INTEGER_DOT);
        recipe.product_bits = (int8_t)(8 * gr_type_size(recipe.result_type) - 1 -
                                       (64 - gr_leading_zeros(elements | 1)));
    }
    return recipe;
}

static bool run_unchecked(const gr_request *request, const gr_result_spec *spec,
                          const gr_recipe *recipe, const gr_execution *execution,
                          const gr_array *const *results, gr_error *error) {
    return (recipe->adds_to_out ? gr_run_from_initial : gr_run_recipe)(request, spec, recipe,
                                                                       execution, results, error);
}

static bool run_watched(const gr_request *request, const gr_result_spec *spec, gr_recipe recipe,
                        const gr_execution *execution, const gr_array *const *results,
                        gr_error *error) {
    uint32_t word = 0;
    return gr_watch_for_overflow(execution, &recipe, &word, error) &&
           gr_end_watch(execution, &recipe,
                        run_unchecked(request, spec, &recipe, execution, results, error), error);
}

static bool run_within_range(const gr_request *request, const gr_result_spec *spec,
                             const gr_recipe *recipe, const gr_execution *execution,
                             const gr_array *const *results, gr_error *error) {
    const bool checks = may_overflow(request, spec, recipe);
    const gr_recipe quickest = quickest_recipe(request, spec, *recipe, checks);
    if (!checks)
        return run_unchecked(request, spec, &quickest, execution, results, error);
    // A sum modulo 2^64 only suspects an overflow.
    return run_watched(request, spec, quickest, execution, results, error) ||
           (error->kind == GR_OVERFLOW_ERROR && quickest.reducer != recipe->reducer &&
            run_watched(request, spec, *recipe, execution, results, error));
}

static bool explain(const gr_request *request, const gr_result_spec *spec, const gr_recipe *recipe,
                    const gr_execution *execution, const gr_array *const *results,
                    gr_error *error) {
    const bool checks = may_overflow(request, spec, recipe);
    const gr_recipe quickest = quickest_recipe(request, spec, *recipe, checks);
    const bool ok = gr_run_recipe(request, spec, &quickest, execution, results, error);
    gr_report *report = execution->report;
    const char *wait = execution->device == GR_CPU ? "" : ", so the call waits for the GPU";
    if (checks)
        gr_report_line(report, "check: an integer result could overflow%s", wait);
    if (may_choose_from_nothing(request, spec))
        gr_report_line(report, "check: an output could have no element to choose from%s", wait);
    return ok;
}

bool gr_run(const gr_request *request, const gr_result_spec *spec, const gr_execution *execution,
            const gr_array *const results[GR_MOST_RESULTS], gr_error *error) {
    const gr_recipe recipe = recipe_of(request, spec);
    if (execution->report)
        return explain(request, spec, &recipe, execution, results, error);
    if (!may_choose_from_nothing(request, spec))
        return run_within_range(request, spec, &recipe, execution, results, error);
    const bool afterwards = can_look_afterwards(request, &recipe);
    return check_not_captured(request, execution, error) &&
           (afterwards || require_elements(request, execution, results[0], error)) &&
           run_within_range(request, spec, &recipe, execution, results, error) &&
           (!afterwards ||
            require_elements_afterwards(request, &recipe, execution, results[0], error));
}
