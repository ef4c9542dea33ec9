// Infers a request's recipe and the shape and type of its results, and refuses a request that
// makes no sense.
#include "engine/engine.h"

#include "plan/overlap.h"

static bool takes_complex(const gr_operation *operation, int argument) {
    return operation->parts == GR_PARTS_JOINED ||
           (argument == 0 &&
            (operation->parts == GR_PARTS_APART || operation->parts == GR_PARTS_TOGETHER));
}

static bool check_input_types(const gr_request *request, gr_error *error) {
    for (int i = 0; i < GR_MOST_ARGUMENTS; i++) {
        const gr_array *array = request->argument[i];
        GR_ASSERT(!array == !request->operation->argument[i].name);
        if (array && gr_is_complex(array->dtype) && !takes_complex(request->operation, i))
            return GR_FAIL(error, GR_TYPE_ERROR,
                           "%s has type %s, and %.*s needs real numbers there", array->name,
                           gr_dtype_names[array->dtype], gr_name_length(request->operation),
                           request->operation->name);
        if (array && gr_is_complex(array->dtype) && request->initial)
            return GR_FAIL(error, GR_TYPE_ERROR, "initial cannot be given with complex numbers");
    }
    return !request->where || request->where->dtype == GR_BOOL ||
           GR_FAIL(error, GR_TYPE_ERROR, "where must be of type bool, not %s",
                   gr_dtype_names[request->where->dtype]);
}

bool gr_set_result_type(gr_result_spec *spec, gr_dtype dtype, const char *source, gr_error *error) {
    spec->dtype = dtype == GR_DEFAULT_DTYPE ? spec->natural : dtype;
    spec->recipe.result_type = gr_part_type(spec->dtype);
    return gr_dtype_holds_kind(spec->dtype, spec->natural) ||
           GR_FAIL(error, GR_TYPE_ERROR, "%s is %s, which cannot hold a %s result", source,
                   gr_dtype_names[spec->dtype], gr_dtype_names[spec->natural]);
}

static bool infer_types(const gr_request *request, gr_result_spec *spec, gr_error *error) {
    const gr_array *x = request->argument[0];
    // Labels take no part in the arithmetic.
    const gr_array *other = request->argument[gr_makes_groups(request->operation) ? 2 : 1];
    const gr_array *y = other ? other : x;
    spec->recipe = gr_default_recipe(request->operation, x->dtype, y->dtype);
    spec->recipe.ddof = request->ddof;
    spec->recipe.in_percent = request->quantiles.in_percent;
    spec->results = gr_result_count(&spec->recipe);
    spec->natural = gr_natural_dtype(request->operation, x->dtype, &spec->recipe);
    const gr_dtype usual = request->fill_is_nan && !gr_is_real(gr_part_type(spec->natural))
                               ? GR_FLOAT64
                               : spec->natural;
    const gr_dtype asked = request->dtype == GR_DEFAULT_DTYPE ? usual : request->dtype;
    return gr_set_result_type(spec, asked, "dtype", error) &&
           (!request->out ||
            gr_set_result_type(spec, request->out->dtype, "the type of out", error));
}

// The groups take the place of the axes that are reduced.
static bool infer_shape_of_groups(const gr_request *request, gr_result_spec *spec,
                                  gr_error *error) {
    const gr_broadcast *inputs = &spec->inputs;
    gr_shape *shape = &spec->shape;
    const int group_axis = gr_group_axis(inputs);
    shape->ndim = 0;
    for (int axis = 0; axis < gr_max(inputs->shape.ndim, 1); axis++)
        if (axis == group_axis || !gr_is_reduced(inputs, axis))
            shape->extent[shape->ndim++] =
                axis == group_axis ? request->groups.size : inputs->shape.extent[axis];
    int64_t bytes = gr_dtype_size(spec->dtype);
    for (int axis = 0; axis < shape->ndim; axis++)
        if (__builtin_mul_overflow(bytes, gr_max(shape->extent[axis], 1), &bytes))
            return GR_FAIL(error, GR_MEMORY_ERROR, "the result would take 2**63 bytes or more");
    return true;
}

// The shape is checked at every call, since an array can be resized in place.
static bool check_list(const gr_array *list, int64_t length, gr_error *error) {
    return (list->shape.ndim == 1 && list->shape.extent[0] == length)
               ? gr_check_integers(list, error)
               : gr_refuse_shape(error, GR_VALUE_ERROR, list, "and must have",
                                 &(gr_shape){1, {length}});
}

static bool check_members(const gr_group_options *groups, gr_error *error) {
    const gr_array *indices = groups->indices;
    return !groups->offsets ||
           (check_list(groups->offsets, groups->size + 1, error) &&
            (!indices ||
             check_list(indices, indices->shape.ndim > 0 ? indices->shape.extent[0] : 1, error)));
}

static bool broadcast_inputs(const gr_request *request, gr_broadcast *broadcast, gr_error *error) {
    const gr_array *argument[GR_MOST_ARGUMENTS];
    for (int i = 0; i < GR_MOST_ARGUMENTS; i++) {
        const gr_array *given = request->argument[i];
        const bool is_apart = gr_lies_along_entries(request, i);
        if (is_apart && given->shape.ndim > 1)
            return gr_refuse_shape(error, GR_VALUE_ERROR, given,
                                   "but the weights of indices must be 1-D, and broadcast to",
                                   &request->groups.indices->shape);
        if (is_apart &&
            !gr_check_broadcasts_to(given, &request->groups.indices->shape, GR_VALUE_ERROR, error))
            return false;
        argument[i] = is_apart ? NULL : given;
    }
    return gr_broadcast_arguments(request->operation->name, request->operation->axes, argument,
                                  request->where, request->axes, broadcast, error);
}

// A quantile of nothing is NaN, if its type has one.
static bool needs_elements(const gr_request *request, const gr_result_spec *spec) {
    const gr_recipe *recipe = &spec->recipe;
    return recipe->traits.selects && !request->makes_states && !request->initial &&
           !(gr_is_quantile(recipe->finalizer[0]) && gr_is_real(recipe->result_type));
}

// Running sums over all axes are those of the flattened array.
static void infer_shape_of_scan(const gr_request *request, gr_result_spec *spec) {
    const gr_shape *whole = &spec->inputs.shape;
    gr_copy_shape(&spec->shape, whole);
    if (request->axes.given && whole->ndim > 0)
        return;
    spec->shape.ndim = 1;
    spec->shape.extent[0] = gr_shape_size(whole);
}

static bool check_window(const gr_request *request, const gr_result_spec *spec, gr_error *error) {
    const gr_window window = request->window;
    if (!request->axes.given || spec->inputs.shape.ndim == 0)
        return GR_FAIL(error, GR_VALUE_ERROR, "a window needs an axis to lie along");
    if (window.length < 1)
        return GR_FAIL(error, GR_VALUE_ERROR, "window must be at least 1, and is %lld",
                       (long long)window.length);
    if (window.min_count < 0 || window.min_count > window.length)
        return GR_FAIL(error, GR_VALUE_ERROR,
                       "min_count must be from 0 to the window of %lld, and is %lld",
                       (long long)window.length, (long long)window.min_count);
    if (window.lead < 0 || window.lead >= window.length)
        return GR_FAIL(error, GR_VALUE_ERROR, "a window must hold its own position");
    const int64_t line = gr_elements_of_output(&spec->inputs);
    return gr_window_within(window, line).length <= GR_LONGEST_WINDOW ||
           GR_FAIL(error, GR_VALUE_ERROR, "a window may span at most 2**29 elements");
}

static bool add_axis_of_quantiles(const gr_request *request, gr_shape *shape, gr_error *error) {
    const int whole = request->quantiles.in_percent ? 100 : 1;
    for (int64_t i = 0; i < request->quantiles.count; i++)
        if (!(request->quantiles.fraction[i] >= 0 && request->quantiles.fraction[i] <= whole))
            return GR_FAIL(error, GR_VALUE_ERROR, "q must be from 0 to %d, and has %g", whole,
                           request->quantiles.fraction[i]);
    if (request->quantiles.is_bare)
        return true;
    if (shape->ndim == GR_MAX_DIMS)
        return GR_FAIL(error, GR_VALUE_ERROR, "the result would have more than 64 dimensions");
    memmove(shape->extent + 1, shape->extent, (size_t)shape->ndim++ * sizeof *shape->extent);
    shape->extent[0] = request->quantiles.count;
    return true;
}

static bool infer_shape(const gr_request *request, gr_result_spec *spec, gr_error *error) {
    const gr_broadcast *inputs = &spec->inputs;
    gr_shape *shape = &spec->shape;
    if (gr_has_result_per_element(request->operation->task)) {
        infer_shape_of_scan(request, spec);
        return request->operation->task != GR_ROLL || check_window(request, spec, error);
    }
    shape->ndim = 0;
    for (int axis = 0; axis < inputs->shape.ndim; axis++) {
        const bool is_reduced = gr_is_reduced(inputs, axis);
        if (is_reduced && inputs->shape.extent[axis] == 0 && needs_elements(request, spec))
            return GR_FAIL(error, GR_VALUE_ERROR,
                           "%.*s has nothing to choose from: axis %d has length 0%s",
                           gr_name_length(request->operation), request->operation->name, axis,
                           gr_cure_for_nothing(request->operation));
        if (!is_reduced || request->keepdims)
            shape->extent[shape->ndim++] = is_reduced ? 1 : inputs->shape.extent[axis];
    }
    return true;
}

bool gr_check_writable(const gr_array *out, gr_error *error) {
    if (out->read_only)
        return GR_FAIL(error, GR_VALUE_ERROR, "out is read-only");
    return !gr_may_overlap_itself(out->shape.extent, out->stride, out->shape.ndim,
                                  gr_dtype_size(out->dtype)) ||
           GR_FAIL(error, GR_VALUE_ERROR, "out has a stride that makes its elements overlap");
}

static bool check_out(const gr_request *request, const gr_result_spec *spec, gr_error *error) {
    const gr_array *out = request->out;
    // Kernels written by hand keep a single result in an array of shape (1,), so that fits too.
    const bool is_single = !gr_makes_groups(request->operation) &&
                           !gr_has_result_per_element(request->operation->task) &&
                           (request->operation->task != GR_SELECT || request->quantiles.is_bare) &&
                           __builtin_popcountll(spec->inputs.reduced) == spec->inputs.shape.ndim;
    if (!gr_same_shape(&out->shape, &spec->shape) &&
        !(is_single && out->shape.ndim == 1 && out->shape.extent[0] == 1))
        return gr_refuse_shape(error, GR_VALUE_ERROR, out, "but the result has shape",
                               &spec->shape);
    return gr_check_writable(out, error);
}

// A float holds the integers that are narrower than itself.
static bool holds_exactly(gr_type type, gr_type other) {
    const bool is_wider = gr_type_size(type) > gr_type_size(other);
    const bool holds_integers = gr_is_signed_integer(type) || !gr_is_signed_integer(other);
    return type == other || other == GR_BOOL ||
           (is_wider && (gr_is_real(type) || (!gr_is_real(other) && holds_integers)));
}

static bool check_initial(const gr_request *request, const gr_result_spec *spec, gr_error *error) {
    const gr_array *initial = request->groups.initial;
    if (!initial)
        return true;
    if (gr_is_complex(initial->dtype) != gr_is_complex(spec->dtype) ||
        !holds_exactly(spec->recipe.result_type, gr_type_of(initial)))
        return GR_FAIL(error, GR_TYPE_ERROR,
                       "initial has type %s, which the result's type %s does not hold exactly",
                       gr_dtype_names[initial->dtype], gr_dtype_names[spec->dtype]);
    return gr_check_broadcasts_to(initial, &spec->shape, GR_VALUE_ERROR, error);
}

bool gr_infer(const gr_request *request, gr_result_spec *spec, gr_error *error) {
    const gr_operation *operation = request->operation;
    return check_input_types(request, error) && infer_types(request, spec, error) &&
           check_members(&request->groups, error) &&
           broadcast_inputs(request, &spec->inputs, error) &&
           (gr_makes_groups(operation) ? infer_shape_of_groups : infer_shape)(request, spec,
                                                                              error) &&
           (operation->task != GR_SELECT || add_axis_of_quantiles(request, &spec->shape, error)) &&
           check_initial(request, spec, error) &&
           (!request->out || check_out(request, spec, error));
}
