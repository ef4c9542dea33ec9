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

bool gr_set_result_type(gr_outline *outline, gr_dtype natural, gr_dtype dtype, const char *source,
                        gr_error *error) {
    outline->dtype = dtype;
    outline->recipe.result_type = gr_part_type(dtype);
    return gr_dtype_holds_kind(dtype, natural) ||
           GR_FAIL(error, GR_TYPE_ERROR, "%s is %s, which cannot hold a %s result", source,
                   gr_dtype_names[dtype], gr_dtype_names[natural]);
}

static bool infer_types(const gr_request *request, gr_outline *outline, gr_error *error) {
    const gr_array *x = request->argument[0];
    // Labels take no part in the arithmetic.
    const gr_array *other = request->argument[gr_makes_groups(request->operation) ? 2 : 1];
    const gr_array *y = other ? other : x;
    outline->recipe = gr_default_recipe(request->operation, x->dtype, y->dtype);
    outline->recipe.ddof = request->ddof;
    outline->recipe.in_percent = request->quantiles.in_percent;
    outline->results = gr_result_count(&outline->recipe);
    const gr_dtype natural = gr_natural_dtype(request->operation, x->dtype, &outline->recipe);
    const gr_dtype usual =
        request->fill_is_nan && !gr_is_real(gr_part_type(natural)) ? GR_FLOAT64 : natural;
    const gr_dtype asked = request->dtype == GR_DEFAULT_DTYPE ? usual : request->dtype;
    return gr_set_result_type(outline, natural, asked, "dtype", error) &&
           (!request->out ||
            gr_set_result_type(outline, natural, request->out->dtype, "the type of out", error));
}

// The groups take the place of the axes that are reduced.
static bool infer_shape_of_groups(const gr_request *request, gr_outline *outline, gr_error *error) {
    const gr_lineup *inputs = &outline->inputs;
    gr_shape *shape = &outline->shape;
    const int group_axis = gr_group_axis(inputs);
    shape->ndim = 0;
    for (int axis = 0; axis < gr_max(inputs->shape.ndim, 1); axis++)
        if (axis == group_axis || !gr_is_reduced(inputs, axis))
            shape->extent[shape->ndim++] =
                axis == group_axis ? request->groups.size : inputs->shape.extent[axis];
    int64_t bytes = gr_dtype_size(outline->dtype);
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

static bool line_up(const gr_request *request, gr_lineup *lineup, gr_error *error) {
    const gr_array *argument[GR_MOST_ARGUMENTS];
    for (int i = 0; i < GR_MOST_ARGUMENTS; i++) {
        const gr_array *given = request->argument[i];
        const bool is_apart = gr_lies_along_entries(request, i);
        if (is_apart &&
            !gr_check_broadcasts_to(given, &request->groups.indices->shape, GR_VALUE_ERROR, error))
            return false;
        argument[i] = is_apart ? NULL : given;
    }
    return gr_line_up(request->operation->name, request->operation->axes, argument, request->where,
                      request->axes, lineup, error);
}

// A quantile of nothing is NaN, if its type has one.
static bool needs_elements(const gr_request *request, const gr_outline *outline) {
    const gr_recipe *recipe = &outline->recipe;
    return recipe->traits.selects && !request->makes_states && !request->initial &&
           !(gr_is_quantile(recipe->finish[0]) && gr_is_real(recipe->result_type));
}

// Running sums over all axes are those of the flattened array.
static void infer_shape_of_prefixes(const gr_request *request, gr_outline *outline) {
    const gr_shape *whole = &outline->inputs.shape;
    gr_copy_shape(&outline->shape, whole);
    if (request->axes.given && whole->ndim > 0)
        return;
    outline->shape.ndim = 1;
    outline->shape.extent[0] = 1;
    for (int axis = 0; axis < whole->ndim; axis++)
        outline->shape.extent[0] *= whole->extent[axis];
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

static bool infer_shape(const gr_request *request, gr_outline *outline, gr_error *error) {
    const gr_lineup *inputs = &outline->inputs;
    gr_shape *shape = &outline->shape;
    if (request->operation->task == GR_SUM_PREFIXES) {
        infer_shape_of_prefixes(request, outline);
        return true;
    }
    shape->ndim = 0;
    for (int axis = 0; axis < inputs->shape.ndim; axis++) {
        const bool is_reduced = gr_is_reduced(inputs, axis);
        if (is_reduced && inputs->shape.extent[axis] == 0 && needs_elements(request, outline))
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

static bool check_out(const gr_request *request, const gr_outline *outline, gr_error *error) {
    const gr_array *out = request->out;
    // Kernels written by hand keep a single result in an array of shape (1,), so that fits too.
    const bool is_single =
        !gr_makes_groups(request->operation) && request->operation->task != GR_SUM_PREFIXES &&
        (request->operation->task != GR_SELECT || request->quantiles.is_bare) &&
        __builtin_popcountll(outline->inputs.reduced) == outline->inputs.shape.ndim;
    if (!gr_same_shape(&out->shape, &outline->shape) &&
        !(is_single && out->shape.ndim == 1 && out->shape.extent[0] == 1))
        return gr_refuse_shape(error, GR_VALUE_ERROR, out, "but the result has shape",
                               &outline->shape);
    return gr_check_writable(out, error);
}

bool gr_infer(const gr_request *request, gr_outline *outline, gr_error *error) {
    const gr_operation *operation = request->operation;
    return check_input_types(request, error) && infer_types(request, outline, error) &&
           check_members(&request->groups, error) && line_up(request, &outline->inputs, error) &&
           (gr_makes_groups(operation) ? infer_shape_of_groups : infer_shape)(request, outline,
                                                                              error) &&
           (operation->task != GR_SELECT ||
            add_axis_of_quantiles(request, &outline->shape, error)) &&
           (!request->out || check_out(request, outline, error));
}
